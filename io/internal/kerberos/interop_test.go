//go:build interop

package kerberos

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/netns"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

func TestMain(m *testing.M) {
	netns.Isolate(func() error { _, err := installMIT(); return err })
	os.Exit(m.Run())
}

func installMIT() (dir string, _ error) {
	const release = "krb5=1.21.3"
	return oracle.Install("krb5", release, func(dir string) error {
		cmd := exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--channel", "conda-forge", release)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
		return nil
	})
}

// MIT's own programs make the keytab and the ticket cache, and its KDC renews tickets, as
// Hadoop's mini KDC does not.
func TestInteropMITKerberos(t *testing.T) {
	installed, err := installMIT()
	check(t, err)
	dir := t.TempDir()
	const kdc = "127.0.0.1:18888"
	t.Setenv("PATH", installed+"/env/bin:"+installed+"/env/sbin:"+os.Getenv("PATH"))
	t.Setenv("KRB5CCNAME", "FILE:"+dir+"/cache")
	t.Setenv("KRB5_CONFIG", write(t, dir+"/krb5.conf", noKDC+"[realms]\nEXAMPLE.COM = {\nkdc = "+kdc+"\n}\n"))
	t.Setenv("KRB5_KDC_PROFILE", write(t, dir+"/kdc.conf", fmt.Sprintf(`[realms]
EXAMPLE.COM = {
  kdc_listen = %[1]s
  kdc_tcp_listen = %[1]s
  database_name = %[2]s/principals
  key_stash_file = %[2]s/stash
  max_renewable_life = 1d
  supported_enctypes = aes256-cts-hmac-sha384-192:normal aes256-cts-hmac-sha1-96:normal
}
[logging]
  kdc = FILE:%[2]s/log
`, kdc, dir)))
	run := func(program string, args ...string) {
		t.Helper()
		if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
	}
	run("kdb5_util", "create", "-s", "-P", "master")
	for _, name := range []string{"lake", "hdfs/first", "hdfs/second"} {
		run("kadmin.local", "addprinc", "-randkey", "+requires_preauth", name)
	}
	// Its one key is not of the kind that a client offers first.
	export := func() {
		_ = os.Remove(dir + "/keytab") // The first time, there is none.
		run("kadmin.local", "ktadd", "-k", dir+"/keytab", "-e", "aes256-cts-hmac-sha384-192:normal", "lake")
	}
	export()
	server := exec.CommandContext(t.Context(), "krb5kdc", "-n")
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It is killed.
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if socket, err := net.Dial("tcp", kdc); err == nil {
			check(t, socket.Close())
			break
		} else if time.Since(start) > time.Minute {
			t.Fatalf("the KDC did not start: %v", err)
		}
	}

	ticket := func(l *Login, service string) {
		t.Helper()
		_, _, err := l.GSSAPI(t.Context(), service+"@EXAMPLE.COM", Privacy)
		check(t, err)
	}
	after := func(l *Login, d time.Duration) { l.now = func() time.Time { return time.Now().Add(d) } }

	run("kinit", "-k", "-t", dir+"/keytab", "-l", "1h", "-r", "1d", "lake")
	byCache, err := New(nil)
	check(t, err)
	ticket(byCache, "hdfs/first")
	first := byCache.tgt.EndTime
	time.Sleep(1100 * time.Millisecond) // Tickets are dated to the second.
	after(byCache, 40*time.Minute)
	if ticket(byCache, "hdfs/second"); !byCache.tgt.EndTime.After(first) {
		t.Errorf("the ticket was not renewed past %v: %v", first, byCache.err)
	}

	byKeytab, err := New(map[string]string{OptionKeytab: dir + "/keytab", OptionPrincipal: "lake"})
	check(t, err)
	ticket(byKeytab, "hdfs/first")
	old := byKeytab.tgt
	export() // This changes the key.
	after(byKeytab, 13*time.Hour)
	if ticket(byKeytab, "hdfs/second"); byKeytab.tgt == old {
		t.Errorf("there was no login with the new key: %v", byKeytab.err)
	}

	run("kadmin.local", "modprinc", "-allow_tix", "lake")
	locked, err := New(map[string]string{OptionKeytab: dir + "/keytab"})
	check(t, err)
	if _, err := locked.Client(t.Context()); err == nil || !strings.Contains(err.Error(), "locked or disabled") {
		t.Errorf("a disabled principal gave %v", err)
	}
}
