package runners

import (
	"bytes"
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"

	"github.com/lakedredge/dredge/internal/prismserver"
	"github.com/lakedredge/dredge/internal/runstate"
	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
	"github.com/lakedredge/dredge/io/store"
)

func init() {
	beam.RegisterDoFn(failFn)
	beam.RegisterDoFn(speakFn)
	beam.RegisterDoFn(slowToStopFn)
	beam.RegisterDoFn(waitFn)
}

func failFn(text string) error { return errors.New(text) }

func speakFn(ctx context.Context, text string) { beamlog.Info(ctx, text) }

var (
	atWork = make(chan struct{})
	tidied atomic.Bool
)

func slowToStopFn(ctx context.Context, run string) error {
	ctx, leave := runstate.Enter(ctx, run)
	defer leave()
	atWork <- struct{}{}
	<-ctx.Done()
	time.Sleep(50 * time.Millisecond)
	tidied.Store(true)
	return ctx.Err()
}

func execute(ctx context.Context, t *testing.T, runner string, fn any, element string) error {
	t.Helper()
	run, err := Start(ctx, Options{Runner: runner, ID: element}, "test", nil)
	if err != nil {
		t.Fatal(err)
	}
	p, s := beam.NewPipelineWithRoot()
	beam.ParDo0(s, fn, beam.Create(s, element))
	err = run.Execute(ctx, p)
	if closeErr := run.Close(ctx); closeErr != nil {
		t.Error(closeErr)
	}
	return err
}

func onLocalRunners(t *testing.T, test func(t *testing.T, runner string)) {
	for _, runner := range []string{Direct, Prism} {
		t.Run(runner, func(t *testing.T) { test(t, runner) })
	}
}

func TestErrorsCarryNoPlan(t *testing.T) {
	onLocalRunners(t, func(t *testing.T, runner string) {
		if err := execute(t.Context(), t, runner, failFn, "disk is full"); err == nil || err.Error() != "disk is full" {
			t.Errorf("got %q", err)
		}
	})
}

func TestOnlyTheUsersLogsAreHeardAndNoFileIsLeft(t *testing.T) {
	Init()
	onLocalRunners(t, func(t *testing.T, runner string) {
		tmp := t.TempDir()
		t.Setenv("TMPDIR", tmp)
		var logs bytes.Buffer
		defer log.SetOutput(log.Writer()) // or the default handler would write to itself
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(quietBeam{slog.NewTextHandler(&logs, nil)}))
		if err := execute(t.Context(), t, runner, speakFn, "hello"); err != nil {
			t.Fatal(err)
		}
		if got := logs.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "msg=hello") {
			t.Errorf("logs:\n%s", got)
		}
		if left, _ := os.ReadDir(tmp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestInterruptWaitsForStepsAtWork(t *testing.T) {
	onLocalRunners(t, func(t *testing.T, runner string) {
		tidied.Store(false)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-atWork; cancel() }()
		if err := execute(ctx, t, runner, slowToStopFn, "linger"); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if !tidied.Load() {
			t.Error("Execute returned while a step was at work")
		}
	})
}

// waitFn has no output, so prism takes its bundle's data for complete.
func waitFn(ctx context.Context, _ string) {
	atWork <- struct{}{}
	<-ctx.Done()
	select {} // As a call on Beam's state can, it never answers.
}

func TestAnInterruptedPrismJobIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-atWork
		cancel()
	}()
	if err := execute(ctx, t, Prism, waitFn, "cancelled"); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	endpoint, _ := prismserver.Endpoint()
	conn, err := grpcx.Dial(t.Context(), endpoint, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close() //nolint:errcheck // It only read.
	jobs, err := jobpb.NewJobServiceClient(conn).GetJobs(t.Context(), &jobpb.GetJobsRequest{})
	if err != nil || len(jobs.GetJobInfo()) == 0 {
		t.Fatal(jobs, err)
	}
	for _, job := range jobs.GetJobInfo() {
		if job.GetState() == jobpb.JobState_RUNNING {
			t.Errorf("%s is still running", job.GetJobId())
		}
	}
}

func TestPrismListensOnLoopbackOnly(t *testing.T) {
	Init()
	endpoint, err := prismserver.Endpoint()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat("/proc/net/tcp"); err != nil {
		t.Skip("needs Linux's table of sockets")
	}
	_, port, _ := net.SplitHostPort(endpoint)
	var addresses []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			const listening = "0A"
			fields := strings.Fields(line)
			address, hexPort, _ := strings.Cut(fields[1], ":")
			if n, _ := strconv.ParseInt(hexPort, 16, 32); fields[3] == listening && strconv.Itoa(int(n)) == port {
				addresses = append(addresses, address)
			}
		}
	}
	if len(addresses) != 1 || addresses[0] != "0100007F" {
		t.Errorf("port %s is bound to %v, want only 127.0.0.1", port, addresses)
	}
}

func TestAuditLogIsNeverOverwritten(t *testing.T) {
	dir := t.TempDir()
	start := func(path string) (string, error) {
		run, err := Start(t.Context(), Options{AuditLog: path}, "test", nil)
		if err != nil {
			return "", err
		}
		return run.Env.Journal, run.Close(t.Context())
	}
	first, err := start(dir)
	if err != nil || filepath.Dir(first) != dir {
		t.Fatalf("in a folder: %q, %v", first, err)
	}
	if second, err := start(dir); err != nil || second == first {
		t.Errorf("a second run in the folder: %q, %v", second, err)
	}
	if _, err := start(first); !errors.Is(err, store.ErrExists) {
		t.Errorf("on an existing file: %v", err)
	}
}

func TestAJobServerIsNotTrustedWithLargeGroups(t *testing.T) {
	ctx, options := onUnhelpful(t)
	if got := mustStart(ctx, t, options).Env.GroupBytes; got != flinkGroupBytes {
		t.Errorf("got %d", got)
	}
}
