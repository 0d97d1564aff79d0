package oracle

import (
	"sync"
	"testing"
	"time"
)

// ClockedJVM is a Paimon 2 whose clock and time zone a test sets.
type ClockedJVM struct{ *JVM }

var (
	clockHolder  sync.Mutex
	startClocked = sync.OnceValues(func() (*process, error) {
		jar, err := buildJar(Paimon2)
		if err != nil {
			return nil, err
		}
		return startProcess("Paimon "+string(Paimon2), QuickJava(jar, "-javaagent:"+jar))
	})
)

// ClockedJava returns this process's one such JVM, and keeps other tests from it until
// this one ends. Its clock is as the last test left it.
func ClockedJava(t testing.TB) ClockedJVM {
	t.Helper()
	p, err := startClocked()
	if err != nil {
		t.Fatal(err)
	}
	clockHolder.Lock()
	t.Cleanup(clockHolder.Unlock)
	return ClockedJVM{&JVM{p, Paimon2}}
}

// SetClock stops Paimon's clock at a time, and makes that time's zone the JVM's. The
// zone needs a name that Java knows. Files still get their times from the system.
func (j ClockedJVM) SetClock(now time.Time) error {
	return j.Call("setClock", Table{}, map[string]any{"millis": now.UnixMilli(), "zone": now.Location().String()}, nil)
}
