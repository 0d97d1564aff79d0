package flinktest

import (
	"errors"

	"github.com/lakedredge/dredge/internal/testkit/netns"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// Isolate is [netns.Isolate], which here also installs Flink and the newest Java Paimon.
func Isolate(install ...func() error) {
	netns.Isolate(append(install, func() error {
		_, err := oracle.FlinkJar()
		return errors.Join(err, oracle.InstallJava(oracle.Paimon2))
	})...)
}
