//go:build interop && unix

package maintain_test

import (
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/maintain"
)

const (
	// soakWarehouse makes the test binary a watch, which the soak can kill.
	soakWarehouse = "DREDGE_SOAK_WAREHOUSE"
	// soakDiesAt is the write or delete, counted from 1, at which that watch kills itself.
	soakDiesAt = "DREDGE_SOAK_DIES_AT"
	// While a warehouse has these files, its store fails: always, or in one call of a hundred.
	outageFile, flakyFile = "/outage", "/flaky"

	soakPolicy = "watch: {look_every: 2s, idle_look_every: 4s, list_every: 2s}\ndefaults: {check_every: 30s, orphan_removal_every: 30s}"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// TestInteropSoakWatch is the soak's other process. It serves at the listener that it inherits.
func TestInteropSoakWatch(t *testing.T) {
	warehouse := os.Getenv(soakWarehouse)
	if warehouse == "" {
		t.Skip("the soak starts it")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends with the soak, however that ends.
		os.Exit(1)
	}()
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})).With("pid", os.Getpid()))
	l := &lake{t: t}
	l.Tables, l.Listener = catalog.Selection{Warehouse: warehouse, AllDatabases: true}, must(net.FileListener(os.NewFile(3, "listener")))
	l.configure(soakPolicy)
	l.Runner.Store = storetest.Config(t, dieAt(warehouse, must(strconv.ParseInt(os.Getenv(soakDiesAt), 10, 64))), failOnRequest(warehouse))
	l.Runner.Store.RetryDelay = 5 * time.Millisecond
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	defer stop()
	must(maintain.Watch(ctx, l.Config))
}

// dieAt kills the process in the middle of its work, which a timer would seldom hit.
func dieAt(warehouse string, change int64) storetest.Hook {
	var changes atomic.Int64
	return func(call storetest.Call) error {
		if call.Mutates && strings.HasPrefix(call.Path, warehouse) && changes.Add(1) == change {
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		return nil
	}
}

// failOnRequest obeys outageFile and flakyFile.
func failOnRequest(warehouse string) storetest.Hook {
	var listed atomic.Bool
	return func(call storetest.Call) error {
		switch chance := rand.IntN(1000); {
		case !strings.HasPrefix(call.Path, warehouse):
		case !listed.Load(): // A watch that cannot list its tables at the start ends.
			listed.CompareAndSwap(false, strings.HasSuffix(call.Path, "/LATEST"))
		case exists(warehouse + outageFile):
			return store.ErrUnavailable
		case chance >= 10 || !exists(warehouse+flakyFile):
		case chance == 0 && time.Now().Second() < 15: // It is not retried, so long jobs need a time without it.
			return storetest.ErrInjected
		case chance%2 == 0:
			return storetest.LostReply(store.ErrUnavailable)
		default:
			return store.ErrUnavailable
		}
		return nil
	}
}

// process is a watch that runs by itself.
type process struct {
	*exec.Cmd
	watch
}

// spawn starts a watch that dies at the given write or delete, or at none for 0.
func (l *lake) spawn(log *os.File, scratch string, diesAt int) *process {
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	socket := must(listener.File())
	p := &process{Cmd: exec.CommandContext(l.t.Context(), must(os.Executable()), "-test.run=^TestInteropSoakWatch$")}
	p.watch = watch{t: l.t, url: "http://" + listener.Addr().String(), stop: func() upkeep.Report { return upkeep.Report{} }}
	p.Env = append(os.Environ(), soakWarehouse+"="+l.Tables.Warehouse, soakDiesAt+"="+strconv.Itoa(diesAt), "TMPDIR="+scratch)
	p.ExtraFiles, p.Stdout, p.Stderr = []*os.File{socket}, log, log
	must(p.StdinPipe())
	ok(errors.Join(p.Start(), socket.Close(), listener.Close()))
	return p
}
