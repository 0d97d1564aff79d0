// Package hivetest runs real Hive metastores, with Java Paimon as their client, and has a
// small fake for the faults that a real one cannot be made to show.
package hivetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/netns"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

const startTimeout = 5 * time.Minute

// Install builds the servers, and starts none. Give it to [netns.Isolate].
func Install() error {
	_, err2 := oracle.Hive2Jar()
	_, err4 := oracle.Hive4Jar()
	return errors.Join(err2, err4)
}

// JVM is a Java process that lasts until its test ends.
type JVM struct {
	dir     string
	exited  chan struct{}
	mu      sync.Mutex
	stdin   io.Writer
	replies *json.Decoder
}

// database keeps a metastore's tables in the memory of its process, and has it fail without long retries.
var database = map[string]string{
	"javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true", "datanucleus.schema.autoCreateAll": "true",
	"hive.metastore.schema.verification": "false", "hive.hmshandler.retry.interval": "10ms",
}

func start(t testing.TB, jar func() (string, error), properties map[string]string, args ...string) *JVM {
	t.Helper()
	path, err := jar()
	must(t, errors.Join(err, netns.Check())) // Hive 2 listens on every interface.
	j := &JVM{dir: t.TempDir(), exited: make(chan struct{})}
	flags := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=" + j.dir, "-Dhive.metastore.warehouse.dir=file:" + j.dir + "/warehouse"}
	for _, all := range []map[string]string{database, properties} {
		for name, value := range all {
			flags = append(flags, "-D"+name+"="+value)
		}
	}
	cmd := oracle.QuickJava(path, flags...)
	cmd.Args, cmd.Dir = append(cmd.Args, args...), j.dir
	j.run(t, cmd)
	return j
}

func (j *JVM) run(t testing.TB, cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(j.dir, "log"))
	must(t, err)
	defer func() { _ = log.Close() }() // The process has its own copy.
	cmd.Stderr = log
	stdin, err := cmd.StdinPipe() // It ends when this closes, however the test does.
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	j.stdin, j.replies = stdin, json.NewDecoder(stdout)
	go func() {
		_ = cmd.Wait() // Its log says why.
		close(j.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-j.exited
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the JVM's log ends:\n%s", text[max(0, len(text)-6000):])
		}
	})
}

// Start runs a JVM for Hive Metastore 2.3.10 and Java Paimon, with no server yet.
func Start(t testing.TB) *JVM { return start(t, oracle.Hive2Jar, nil) }

// Serve starts a metastore with some of Hive's properties, and returns its URI. All those
// of one JVM have the same tables and locks.
func (j *JVM) Serve(t testing.TB, properties map[string]string) string {
	t.Helper()
	port := freePort(t)
	must(t, j.call(request{Command: "serve", Args: map[string]any{"Port": port, "Properties": properties}}, nil))
	return j.await(t, port)
}

// StartHive4 starts Hive Metastore 4.0.1, and returns its URI. It has no tables for locks.
func StartHive4(t testing.TB) string {
	t.Helper()
	port := freePort(t)
	return start(t, oracle.Hive4Jar, map[string]string{
		"metastore.schema.verification": "false", "metastore.thrift.bind.host": "127.0.0.1", "metastore.housekeeping.threads.on": "false",
		"metastore.expression.proxy":    "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy",
		"metastore.task.threads.always": "org.apache.hadoop.hive.metastore.events.EventCleanerTask",
	}, strconv.Itoa(port)).await(t, port)
}

func freePort(t testing.TB) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}

func (j *JVM) await(t testing.TB, port int) (uri string) {
	t.Helper()
	for deadline := time.After(startTimeout); ; {
		if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			must(t, conn.Close())
			return fmt.Sprint("thrift://localhost:", port)
		}
		select {
		case <-j.exited:
			t.Fatal("the metastore has exited")
		case <-deadline:
			t.Fatal("the metastore did not start")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// KDC is a Kerberos realm with the principals user, hive/localhost and other/localhost.
type KDC struct {
	// Server are the properties of a metastore that needs Kerberos, and Client the settings that reach it.
	Server, Client map[string]string
}

// StartKDC must come before the JVM's first metastore.
func (j *JVM) StartKDC(t testing.TB) KDC {
	t.Helper()
	var conf string
	must(t, j.call(request{Command: "kdc", Args: j.dir}, &conf))
	both := map[string]string{"hive.metastore.sasl.enabled": "true", "hive.metastore.kerberos.principal": "hive/_HOST@EXAMPLE.COM"}
	return KDC{
		Server: With(both, "hadoop.security.authentication", "kerberos", "hive.metastore.kerberos.principal", "hive/localhost@EXAMPLE.COM",
			"hive.metastore.kerberos.keytab.file", filepath.Join(j.dir, "hive.keytab")),
		Client: With(both, "security.kerberos.krb5-conf.path", conf, "security.kerberos.login.principal", "user@EXAMPLE.COM",
			"security.kerberos.login.keytab", filepath.Join(j.dir, "user.keytab")),
	}
}

// With returns a copy of settings with more, which are key, value pairs.
func With(settings map[string]string, pairs ...string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, settings)
	for i := 0; i < len(pairs); i += 2 {
		all[pairs[i]] = pairs[i+1]
	}
	return all
}

type request struct {
	Command string
	Catalog map[string]string
	Table   string
	Args    any
}

func (j *JVM) call(r request, result any) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	reply := struct {
		Result any
		Error  string
	}{Result: result}
	if err := json.NewEncoder(j.stdin).Encode(r); err != nil {
		return err
	} else if err := j.replies.Decode(&reply); err != nil {
		return err
	} else if reply.Error != "" {
		return fmt.Errorf("%s %s: %s", r.Command, r.Table, reply.Error)
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
