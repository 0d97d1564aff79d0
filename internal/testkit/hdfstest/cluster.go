// Package hdfstest runs Hadoop's mini cluster for tests: real name nodes and data nodes in
// one JVM, with or without Kerberos. It needs Java and Maven, and a process that has called
// [Isolate].
package hdfstest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/netns"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

const (
	// Service is the name service of a cluster with a standby.
	Service = "lake"
	// Principal is the user of a cluster with Kerberos, and no superuser.
	Principal = "lake@EXAMPLE.COM"
)

// Isolate is [netns.Isolate], which also installs the cluster.
func Isolate(install ...func() error) {
	netns.Isolate(append(install, func() error { _, err := oracle.HDFSJar(); return err })...)
}

// Options describe a cluster.
type Options struct {
	Kerberos bool
	// Standby adds a second name node.
	Standby bool
	// DataNodes is 1 by default. Each file is on all of them.
	DataNodes int
	// Properties are Hadoop's, for the servers and for their clients.
	Properties map[string]string
}

// Cluster is a running HDFS. Its superuser is the user of this process.
type Cluster struct {
	// Fronts stand before the name nodes, the first of which is active at the start.
	Fronts []*Front
	// Root is hdfs://host:port, or with a standby hdfs://lake.
	Root string
	// ConfDir holds a client's core-site.xml and hdfs-site.xml.
	ConfDir string
	// Keytab has the keys of Principal, and Krb5Conf names the KDC.
	Keytab, Krb5Conf string

	process *exec.Cmd
	log     bytes.Buffer
	mu      sync.Mutex
	in      io.WriteCloser
	out     *bufio.Reader
}

// Start runs a cluster until the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := Run(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// Run starts a cluster that keeps its files in dir. It ends with this process, or at Close.
func Run(dir string, options Options) (*Cluster, error) {
	jar, err := oracle.HDFSJar()
	if err := cmp.Or(err, netns.Check()); err != nil {
		return nil, err
	}
	c := &Cluster{ConfDir: filepath.Join(dir, "conf"), Keytab: filepath.Join(dir, "user.keytab"), Krb5Conf: filepath.Join(dir, "client-krb5.conf")}
	c.process = oracle.QuickJava(jar, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-Dtest.build.data="+dir, "-Djava.io.tmpdir="+dir,
		"--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED")
	c.process.Args = append(c.process.Args, dir, fmt.Sprint("kerberos=", options.Kerberos), fmt.Sprint("standby=", options.Standby),
		fmt.Sprint("dataNodes=", max(options.DataNodes, 1)))
	for key, value := range options.Properties {
		c.process.Args = append(c.process.Args, key+"="+value)
	}
	c.process.Dir, c.process.Stderr = dir, &c.log
	in, inErr := c.process.StdinPipe()
	out, outErr := c.process.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	} else if err := c.process.Start(); err != nil {
		return nil, err
	}
	c.in, c.out = in, bufio.NewReader(out)
	line, err := c.out.ReadString('\n')
	if err == nil {
		err = c.configure(strings.Fields(line), options)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("start HDFS: %w\n%s", err, &c.log)
	}
	return c, nil
}

// configure takes the KDC's port, and then each name node's.
func (c *Cluster) configure(ports []string, options Options) error {
	core, site := map[string]string{}, map[string]string{"dfs.replication": strconv.Itoa(max(options.DataNodes, 1))}
	for i, port := range ports[1:] {
		front, err := newFront("localhost:" + port)
		if err != nil {
			return err
		}
		c.Fronts = append(c.Fronts, front)
		if c.Root = "hdfs://" + front.Address; options.Standby {
			site[fmt.Sprintf("dfs.namenode.rpc-address.%s.nn%d", Service, i+1)] = front.Address
		}
	}
	if options.Standby {
		c.Root = "hdfs://" + Service
		site["dfs.nameservices"], site["dfs.ha.namenodes."+Service] = Service, "nn1,nn2"
		site["dfs.client.failover.sleep.base.millis"], site["dfs.client.failover.max.attempts"] = "20", "30"
		site["dfs.client.failover.proxy.provider."+Service] = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
	}
	if core["fs.defaultFS"] = c.Root; options.Kerberos {
		core["hadoop.security.authentication"], site["dfs.namenode.kerberos.principal"] = "kerberos", "hdfs/_HOST@EXAMPLE.COM"
	}
	for key, value := range options.Properties {
		site[key] = value
	}
	return errors.Join(
		os.MkdirAll(c.ConfDir, 0o755),
		os.WriteFile(filepath.Join(c.ConfDir, "core-site.xml"), siteXML(core), 0o644),
		os.WriteFile(filepath.Join(c.ConfDir, "hdfs-site.xml"), siteXML(site), 0o644),
		os.WriteFile(c.Krb5Conf, fmt.Appendf(nil, krb5Conf, ports[0]), 0o644),
	)
}

const krb5Conf = `[libdefaults]
  default_realm = EXAMPLE.COM
  dns_lookup_kdc = false
  udp_preference_limit = 1
[realms]
  EXAMPLE.COM = {
    kdc = localhost:%s
  }
`

func siteXML(properties map[string]string) []byte {
	text := []byte("<configuration>\n")
	for name, value := range properties {
		text = fmt.Appendf(text, "  <property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	return append(text, "</configuration>\n"...)
}

// Settings returns Paimon's catalog options for the cluster.
func (c *Cluster) Settings() map[string]string {
	settings := map[string]string{"hadoop-conf-dir": c.ConfDir}
	if _, err := os.Stat(c.Keytab); err == nil {
		settings["security.kerberos.login.keytab"], settings["security.kerberos.login.principal"] = c.Keytab, Principal
		settings["security.kerberos.krb5-conf.path"] = c.Krb5Conf
	}
	return settings
}

// Do runs one of the commands in Commands.java, as the superuser and through Hadoop's own
// client. Its paths have no scheme.
func (c *Cluster) Do(words ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintln(c.in, strings.Join(words, "\t"))
	if reply, err := c.out.ReadString('\n'); err != nil {
		return fmt.Errorf("HDFS has exited at %q: %w", words, err)
	} else if reply != "ok\n" {
		return fmt.Errorf("%q: %s", words, reply)
	}
	return nil
}

// Must is Do, and fails the test on an error.
func (c *Cluster) Must(t testing.TB, words ...string) {
	t.Helper()
	if err := c.Do(words...); err != nil {
		t.Fatal(err)
	}
}

// Close stops the cluster.
func (c *Cluster) Close() {
	for _, front := range c.Fronts {
		front.close()
	}
	_ = c.in.Close() // The JVM ends when its input does.
	_ = c.process.Wait()
}
