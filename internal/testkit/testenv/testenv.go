// Package testenv cuts a test process, and the processes it starts, off from
// cloud metadata servers and from the developer's own credentials. Import it for
// that effect in every test package that can reach a cloud SDK:
//
//	import _ "github.com/lakedredge/dredge/internal/testkit/testenv"
package testenv

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func init() {
	if os.Getenv(marker) != "" {
		return
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); isCloudVariable(name) {
			must(os.Unsetenv(name))
		}
	}
	absent := filepath.Join(os.DevNull, "absent")
	for name, value := range map[string]string{
		marker: "1",
		// Naming a file ends Google's search before the gcloud file and the metadata server.
		"GOOGLE_APPLICATION_CREDENTIALS":    absent,
		"CLOUDSDK_CONFIG":                   absent,
		"GCE_METADATA_HOST":                 emptyMetadataServer(),
		"GOOGLE_CLOUD_UNIVERSE_DOMAIN":      "googleapis.com",
		"GOOGLE_API_USE_CLIENT_CERTIFICATE": "false",
		"AWS_EC2_METADATA_DISABLED":         "true",
		"AWS_CONFIG_FILE":                   os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE":       os.DevNull,
	} {
		must(os.Setenv(name, value))
	}
}

// marker tells a test binary that a test started it, and chose its environment.
const marker = "DREDGE_TESTENV"

// Anew returns the environment for a process that cannot reach this one's
// loopback, and so must cut itself off again.
func Anew() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, marker+"=") })
}

func isCloudVariable(name string) bool {
	for _, prefix := range []string{"AWS_", "GOOGLE_", "GCE_", "GCLOUD_", "CLOUDSDK_", "HADOOP_", "KRB5", "OSS_", "HIVE_CONF_DIR", "STORAGE_EMULATOR_", "EXPERIMENTAL_GOOGLE_"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// emptyMetadataServer answers 404 on loopback for the life of the process.
// Google's libraries have no switch that turns the look-up off.
func emptyMetadataServer() (host string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	go func() { must(http.Serve(listener, http.NotFoundHandler())) }()
	return listener.Addr().String()
}

func must(err error) {
	if err != nil {
		panic("isolate the test environment: " + err.Error())
	}
}
