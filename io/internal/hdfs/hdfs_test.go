package hdfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
)

// These tests are of what the mini cluster cannot be made to do.

// newClient takes Hadoop's properties as name=value.
func newClient(properties ...string) (*Client, error) {
	options := map[string]string{OptionUser: "lake", hadoopconf.OptionLoader: "option"}
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		options[hadoopconf.OptionPrefix+name] = value
	}
	return New(options, nil)
}

func TestAuthorities(t *testing.T) {
	services := []string{
		"dfs.nameservices=east, west,empty", "dfs.ha.namenodes.east=a, b", "dfs.namenode.rpc-address.east.a=nn1:8020",
		"dfs.namenode.rpc-address.east.b=nn2", "dfs.namenode.rpc-address.west=nn3:9000", "fs.defaultFS=hdfs://east/",
	}
	const east = "[nn1:8020 nn2:8020]"
	for _, c := range []struct{ authority, property, want string }{
		{"", "", east}, {"east", "", east}, {"east:8020", "", east}, {"nn2", "", east}, {"nn1:8020", "", east},
		{"west", "", "[nn3:9000]"}, {"nn1:9000", "", "[nn1:9000]"}, {"[::1]", "", "[[::1]:8020]"},
		{"empty", "", "has no name nodes"},
		{"ada@nn1", "", "cannot name a user"},
		{"", "fs.defaultFS=viewfs://all", `"viewfs://all", not an hdfs: URI`},
		{"east", "fs.hdfs.impl=org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme", "viewfs mount table"},
		{"", "hadoop.security.authentication=ldap", "only simple and kerberos"},
		{"", "hadoop.rpc.protection=private", "write authentication, integrity or privacy"},
		{"", "dfs.blocksize=128 MB", "dfs.blocksize"},
		{"", "fs.permissions.umask-mode=088", "in octal"},
	} {
		client, err := newClient(append(services, "fs.viewfs.mounttable.east.link./wh=hdfs://west/wh", c.property)...)
		var addresses []string
		if err == nil {
			addresses, err = client.addressesOf(c.authority)
		}
		if got := fmt.Sprint(addresses, err); !strings.Contains(got, c.want) {
			t.Errorf("%q with %q gave %s, want %s", c.authority, c.property, got, c.want)
		}
	}
}

func TestSettings(t *testing.T) {
	c, err := newClient("dfs.blocksize=256M", "fs.permissions.umask-mode=u=rwx,g=rx,o=", "dfs.data.transfer.protection=privacy, Integrity")
	if err != nil || c.blockBytes != 256<<20 || c.umask != 0o027 || c.dataProtection != "integrity" {
		t.Errorf("got %+v, %v", c, err)
	}
}

// serve runs a name node that answers each call with a body, or with an exception and its message.
func serve(t *testing.T, answer func(method string, request message) (body encoded, exception string)) *Cluster {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	talk := func(socket net.Conn) {
		defer func() { _ = socket.Close() }()
		_, err := io.CopyN(io.Discard, socket, 7)
		for err == nil {
			header, parts, readErr := readFrame(socket)
			if err = readErr; len(parts) != 2 {
				continue
			}
			call, _ := decode(parts[0])
			request, _ := decode(parts[1])
			reply := encoded{}.number(1, uint64(protowire.DecodeZigZag(header.number(3))))
			if body, exception := answer(call.text(1), request); exception == "" {
				_, err = socket.Write(frame(reply.number(2, statusSuccess), body))
			} else {
				class, text, _ := strings.Cut(exception, ": ")
				_, err = socket.Write(frame(reply.number(2, statusError).text(4, "org.apache."+class).text(5, text+"\n\tat a.stack")))
			}
		}
	}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go talk(socket)
		}
	}()
	client, err := newClient()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.CloseIdleConnections(); _ = listener.Close() })
	return newCluster(client, []string{listener.Addr().String()})
}

func statusNamed(name string, kind Kind, id uint64) encoded {
	return encoded{}.number(1, uint64(kind)).text(2, name).number(3, 10).number(7, 1e12).number(13, id).number(14, 1)
}

func listingOf(entry encoded, remaining uint64) encoded {
	return encoded{}.bytes(1, encoded{}.bytes(1, entry).number(2, remaining))
}

func TestNoOtherReplyIsAnEmptyListing(t *testing.T) {
	for _, c := range []struct {
		body      encoded
		exception string
		kind      error
	}{
		{exception: "StandbyException: Operation category READ is not supported", kind: ErrUnavailable},
		{exception: "RetriableException: NameNode still not started", kind: ErrUnavailable},
		{exception: "RetriableException: Server too busy", kind: ErrBusy},
		{exception: "AccessControlException: Permission denied", kind: fs.ErrPermission},
		{exception: "UnresolvedPathException: /link"},
		{exception: "NoLocationException: Cannot find locations for /wh"},
		{body: encoded{0xff}},
		{body: encoded{}.bytes(1, nil)},
		{body: encoded{}.bytes(1, encoded{}.number(2, 5)), kind: ErrUnavailable},
		{body: listingOf(encoded{0xff}, 0)},
		{body: listingOf(statusNamed("../other", File, 1), 0)},
		{body: listingOf(statusNamed("", File, 1), 0)},
	} {
		cluster := serve(t, func(string, message) (encoded, string) { return c.body, c.exception })
		_, _, err := cluster.List(t.Context(), "/wh", "", true)
		if err == nil || errors.Is(err, fs.ErrNotExist) || c.kind != nil && !errors.Is(err, c.kind) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestHadoop2SaysWhichFilesAreOpenInAListing(t *testing.T) {
	cluster := serve(t, func(method string, request message) (encoded, string) {
		switch method {
		case "getFileInfo":
			return encoded{}.bytes(1, statusNamed("", File, 1)), ""
		case "getListing":
			return listingOf(statusNamed("", File, 1).bytes(12, encoded{}.flag(3, request.text(1) == "/open")), 0), ""
		}
		return nil, "RpcNoSuchMethodException: Unknown method " + method
	})
	for _, name := range []string{"open", "closed"} {
		if s, err := cluster.Stat(t.Context(), "/"+name); err != nil || s.Name != name || s.Closed != (name == "closed") {
			t.Errorf("%s gave %+v, %v", name, s, err)
		}
	}
}

// A name node that has forgotten a rename refuses to repeat it.
func TestARenameRecognisesItsOwnFile(t *testing.T) {
	for exception, kind := range map[string]error{"FileNotFoundException: rename source": fs.ErrNotExist, "FileAlreadyExistsException: it exists": fs.ErrExist} {
		cluster := serve(t, func(method string, _ message) (encoded, string) {
			if method == "rename2" {
				return nil, exception
			}
			return encoded{}.bytes(1, statusNamed("", File, 7)), ""
		})
		if err := cluster.Rename(t.Context(), 7, "/tmp", "/snapshot-1", false); err != nil {
			t.Errorf("its own file gave %v", err)
		}
		if err := cluster.Rename(t.Context(), 8, "/tmp", "/snapshot-1", false); !errors.Is(err, kind) {
			t.Errorf("another's file gave %v", err)
		}
	}
}

func TestAClockThatIsBehindIsNoticed(t *testing.T) {
	for behind, want := range map[time.Duration]time.Duration{3 * time.Hour: 3 * time.Hour, 3 * time.Second: 0, -time.Hour: 0} {
		cluster := serve(t, func(_ string, request message) (encoded, string) {
			if request.text(1) == "/table" {
				return listingOf(statusNamed("schema", Dir, 1), 0), ""
			}
			heard := func(ago time.Duration) encoded {
				return encoded{}.number(6, uint64(time.Now().Add(-behind-ago).UnixMilli()))
			}
			block := encoded{}.bytes(3, heard(9*time.Minute)).bytes(3, heard(0)) // The first data node has died.
			return listingOf(statusNamed("schema-0", File, 2).bytes(12, encoded{}.bytes(2, block).flag(3, false)), 0), ""
		})
		if now, err := cluster.Now(t.Context(), "/table"); err != nil || (time.Since(now)-want).Abs() > time.Minute {
			t.Errorf("a clock that is %v behind reads %v (%v)", behind, now, err)
		}
	}
}
