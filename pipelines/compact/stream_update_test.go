package compact

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"google.golang.org/protobuf/proto"

	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/statetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/watching"
)

// startOnCluster contacts no cluster, since nothing is submitted.
func startOnCluster(t *testing.T, change func(*StreamConfig)) (*runners.Run, StreamConfig) {
	t.Helper()
	config := StreamConfig{Config: Config{
		Tables: catalog.Selection{Warehouse: t.TempDir(), AllDatabases: true},
		Runner: runners.Options{
			Runner: runners.Flink, Store: storetest.Config(t), Cluster: runners.ClusterOptions{TempLocation: t.TempDir()},
			Portable: runners.PortableOptions{Endpoint: "127.0.0.1:1", Environment: runners.Loopback},
		},
	}}
	change(&config)
	if err := config.Validate(); err != nil {
		t.Fatal(err)
	}
	run, err := runners.Start(t.Context(), config.Runner, StreamJob, nil)
	if err != nil {
		t.Fatal(err)
	}
	workers, err := permit.Open(t.Context(), run.Env.Store, run.Env.Control, run.Env.Run)
	if err == nil {
		err = workers.Grant(t.Context()) // as a submission would
	}
	if err != nil {
		t.Fatal(err)
	}
	return run, config
}

// stepsOf gives, by each step's name, what a runner compares before it hands state
// on: the coders of its inputs, its state and its restrictions. Steps without state
// count too, since Beam names a shuffle by the number of steps before it.
func stepsOf(t *testing.T, change func(*StreamConfig)) map[string]string {
	t.Helper()
	run, config := startOnCluster(t, change)
	p, s := beam.NewPipelineWithRoot()
	if err := buildStream(s, run.Env, config, config.bucketPolicy(time.Now())); err != nil {
		t.Fatal(err)
	}
	edges, _, err := p.Build()
	if err != nil {
		t.Fatal(err)
	}
	model, err := graphx.Marshal(edges, &graphx.Options{Environment: &pipepb.Environment{}})
	if err != nil {
		t.Fatal(err)
	}
	components := model.GetComponents()
	var coder func(id string) string
	coder = func(id string) string {
		c := components.GetCoders()[id]
		text := fmt.Sprintf("%s#%.4x(", c.GetSpec().GetUrn(), sha256.Sum256(c.GetSpec().GetPayload()))
		for _, component := range c.GetComponentCoderIds() {
			text += coder(component)
		}
		return text + ")"
	}
	steps := map[string]string{}
	for _, step := range components.GetTransforms() {
		var coders []string
		for _, input := range step.GetInputs() {
			coders = append(coders, "input "+coder(components.GetPcollections()[input].GetCoderId()))
		}
		var parDo pipepb.ParDoPayload
		if step.GetSpec().GetUrn() == graphx.URNParDo {
			if err := proto.Unmarshal(step.GetSpec().GetPayload(), &parDo); err != nil {
				t.Fatal(err)
			}
		}
		for name, spec := range parDo.GetStateSpecs() {
			coders = append(coders, "state "+name+" "+coder(spec.GetReadModifyWriteSpec().GetCoderId()))
		}
		if id := parDo.GetRestrictionCoderId(); id != "" {
			coders = append(coders, "restriction "+coder(id))
		}
		slices.Sort(coders)
		steps[step.GetUniqueName()] = fmt.Sprint(step.GetSpec().GetUrn(), coders)
	}
	return steps
}

func TestNoFlagChangesTheStepsOrCodersOfAStreamOnACluster(t *testing.T) {
	want := stepsOf(t, func(*StreamConfig) {})
	all := strings.Join(slices.Collect(maps.Values(want)), "\n")
	for _, kept := range []string{"restriction ", "state cursor ", "state holdings ", "state pace ", graphx.URNGBK} {
		if !strings.Contains(all, kept) {
			t.Errorf("no step was seen to have a %q", kept)
		}
	}
	for flag, change := range map[string]func(*StreamConfig){
		"keep_snapshots":   func(c *StreamConfig) { c.KeepSnapshots = true },
		"duties":           func(c *StreamConfig) { c.Duties, c.TimeZone = []string{"all"}, "Asia/Tokyo" },
		"one duty":         func(c *StreamConfig) { c.Duties, c.TimeZone = []string{"tag_expiry"}, "UTC" },
		"table":            func(c *StreamConfig) { c.Tables.AllDatabases, c.Tables.Database, c.Tables.Table = false, "db", "t" },
		"path":             func(c *StreamConfig) { c.Tables = catalog.Selection{Path: t.TempDir()} },
		"excluding_tables": func(c *StreamConfig) { c.Tables.ExcludingTables = "db.t" },
		"partition":        func(c *StreamConfig) { c.Partitions.Partitions = []string{"dt=a"} },
		"where":            func(c *StreamConfig) { c.Partitions.Where = "dt = 'a'" },
		"commit_files":     func(c *StreamConfig) { c.CommitFiles = 10 },
		"commit_guard":     func(c *StreamConfig) { c.Guard = commit.Guard{Kind: commit.Conditional} },
		"audit_log":        func(c *StreamConfig) { c.Runner.AuditLog = t.TempDir() },
		"parallelism":      func(c *StreamConfig) { c.Runner.Parallelism = 1 },
		"rate limit":       func(c *StreamConfig) { c.Runner.Store.OpsPerSecond = 100 },
		"one worker":       func(c *StreamConfig) { c.Runner.Cluster.Workers = 1 },
		"many workers":     func(c *StreamConfig) { c.Runner.Cluster.Workers = 100 },
		"table_conf": func(c *StreamConfig) {
			c.TableOptions = map[string]string{"branch": "b", watching.IntervalOption: "1s", "snapshot.num-retained.max": "20", "sink.parallelism": "1"}
		},
	} {
		got := stepsOf(t, change)
		names := maps.Clone(want)
		maps.Copy(names, got)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if got[name] != want[name] {
				t.Errorf("%s turns the step %s from %q into %q", flag, name, want[name], got[name])
			}
		}
	}
}

func TestExpiryOfAnUpdatedJobFollowsItsOwnSettings(t *testing.T) {
	table := appendtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "snapshot.num-retained.min", "1")
	for range 6 {
		table.Append(1, "a")
	}
	cells := statetest.NewProvider()
	newJob := func(retained string) *expiryFn {
		run, _ := startOnCluster(t, func(*StreamConfig) {})
		return &expiryFn{Env: run.Env, Options: paimon.Options{"snapshot.num-retained.max": retained}, Schedule: state.MakeValueState[[]byte]("pace")}
	}
	// The table stays as it is, so that only new settings call for a pass.
	expect := func(when string, fn, poller *expiryFn, want int) {
		t.Helper()
		poll := watching.Poll{
			Run: poller.Env.Run, Table: catalog.Table{Name: "t", Path: table.Root()},
			Time: time.Now(), Interval: time.Second, Version: "6", SnapshotID: 6,
		}
		if err := fn.ProcessElement(t.Context(), cells.Of(fn.Env.Run), "", poll, nil); err != nil || len(table.Snapshots()) != want {
			t.Fatalf("%s, the snapshots are %v; want %d: %v", when, table.Snapshots(), want, err)
		}
	}
	first, second, keeping := newJob("5"), newJob("4"), newJob("1")
	expect("at first", first, first, 5)
	expect("after an update", second, second, 4)
	expect("after a poll of a table that only the job before selected", newJob("1"), second, 4)
	keeping.KeepSnapshots = true
	expect("with KeepSnapshots", keeping, keeping, 4)

	second.Options["snapshot.num-retained.max"] = "3"
	expect("with other options under the same run id", second, second, 3)
	table.Alter(func(s *paimon.Schema) { s.Options["snapshot.time-retained"] = "1 ms" })
	expect("with the same settings", second, second, 3)
	later, err := saved.Marshal(expiryScheduleVersion+1, expirySchedule{})
	if err != nil {
		t.Fatal(err)
	}
	cells.Cells["pace"] = later
	expect("with state of another version", second, second, 1)
}

func TestAJobsLastStepExpiresNothingInADamagedTable(t *testing.T) {
	run, _ := startOnCluster(t, func(*StreamConfig) {})
	tables := map[bool]*appendtest.Table{}
	for _, damaged := range []bool{false, true} {
		table := appendtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
		table.Append(1, "a")
		table.Append(1, "a")
		outcome := compaction.Outcome{Table: table.Target(), Tasks: []compaction.TaskReport{{Status: compaction.Failed, Reason: "a reason", Damaged: damaged}}}
		err := errors.Join(compactlog.Surveyed(t.Context(), run.Journal, table.Target(), compaction.Survey{}), compactlog.Settled(t.Context(), run.Journal, outcome))
		if tables[damaged] = table; err != nil {
			t.Fatal(err)
		}
	}
	err := (&lastExpiryFn{Env: run.Env}).ProcessElement(t.Context(), nil, nil)
	if sound, damaged := tables[false].Snapshots(), tables[true].Snapshots(); err != nil || len(sound) != 1 || len(damaged) != 2 {
		t.Errorf("the sound table has the snapshots %v, and the damaged one %v: %v", sound, damaged, err)
	}
}

func TestAJobsLastStepExpiresNothingBesideAnotherCompactor(t *testing.T) {
	run, _ := startOnCluster(t, func(*StreamConfig) {})
	table := keyedtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
	table.Put("a", 1)
	table.CompactAs("flink", nil)
	if err := compactlog.Surveyed(t.Context(), run.Journal, table.Target(), compaction.Survey{Buckets: &compaction.BucketSurvey{}}); err != nil {
		t.Fatal(err)
	}
	if err := (&lastExpiryFn{Env: run.Env}).ProcessElement(t.Context(), nil, nil); err != nil || len(table.Snapshots()) != 2 {
		t.Errorf("the snapshots are %v: %v", table.Snapshots(), err)
	}
}

func TestAJobsLastStepKeepsAWritersLastSnapshotForTheTimeGiven(t *testing.T) {
	run, _ := startOnCluster(t, func(*StreamConfig) {})
	table := appendtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
	for _, user := range []string{"flink", paimon.DredgeUserPrefix} {
		table.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry {
			if next.CommitUser = user; user == "flink" {
				next.CommitIdentifier = 7
			}
			return nil
		})
	}
	if err := compactlog.Surveyed(t.Context(), run.Journal, table.Target(), compaction.Survey{}); err != nil {
		t.Fatal(err)
	}
	for i, retained := range []time.Duration{0, -1} {
		err := (&lastExpiryFn{Env: run.Env, WriterTimeRetained: retained}).ProcessElement(t.Context(), nil, nil)
		if got := table.Snapshots(); err != nil || got[0] != int64(1+i) {
			t.Errorf("with the time %v, the snapshots are %v: %v", retained, got, err)
		}
	}
}

// poller makes the passes of a stream with all duties, one for each call.
func poller(t *testing.T, table *appendtest.Table) (poll func(), schedule func(change func(*expirySchedule))) {
	run, config := startOnCluster(t, func(c *StreamConfig) { c.Duties, c.TimeZone = []string{"all"}, "UTC" })
	fn, cells := &expiryFn{Env: run.Env, Duties: config.dutyParams(), Schedule: state.MakeValueState[[]byte]("pace")}, statetest.NewProvider()
	schedule = func(change func(*expirySchedule)) {
		p, err := saved.Load[expirySchedule, state.Provider](cells, &fn.Schedule, expiryScheduleVersion)
		if change(&p); errors.Join(err, saved.Store[state.Provider](cells, &fn.Schedule, expiryScheduleVersion, p)) != nil {
			t.Fatal("the schedule cannot be changed")
		}
	}
	return func() {
		schedule(func(p *expirySchedule) { p.NextFrom = 0 })
		id := table.Latest().ID
		poll := watching.Poll{Run: run.Env.Run, Table: catalog.Table{Name: "t", Path: table.Root()}, Time: time.Now(), Interval: time.Second, Version: fmt.Sprint(id), SnapshotID: id}
		if err := fn.ProcessElement(t.Context(), cells.Of(fn.Env.Run), "", poll, nil); err != nil {
			t.Fatal(err)
		}
	}, schedule
}

func TestAStreamLooksForExpiredPartitionsByTheCheckInterval(t *testing.T) {
	table := appendtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "partition.expiration-time", "7 d", "partition.expiration-check-interval", "100 d")
	poll, schedule := poller(t, table)
	expect := func(when string, files int) {
		t.Helper()
		if poll(); len(table.Live()) != files {
			t.Fatalf("%s, %d files are live", when, len(table.Live()))
		}
	}
	table.Append(1, "2020-01-01", "2999-01-01")
	expect("at first", 1)
	table.Append(1, "2020-01-02")
	expect("within the interval", 2)
	schedule(func(p *expirySchedule) {
		interval := (100 * 24 * time.Hour).Milliseconds()
		p.PartitionsChecked, p.PartitionsNext = p.PartitionsChecked-interval, p.PartitionsNext-interval
	})
	expect("after the interval, with no change to the table", 1)
}

func TestAStreamDropsNothingWhileItsExpiryIsRefused(t *testing.T) {
	table := appendtest.Create(t, storetest.Open(t, storetest.Config(t)), t.TempDir(), "partition.expiration-time", "7 d", "partition.expiration-check-interval", "0 s")
	table.Append(1, "2999-01-01")
	table.Write(table.ConsumerPath("reader"), []byte("damaged"))
	poll, _ := poller(t, table)
	poll()
	table.Append(1, "2020-01-01")
	if poll(); len(table.Live()) != 2 {
		t.Error("a partition was dropped")
	}
	table.Remove(table.ConsumerPath("reader"))
	poll()
	if poll(); len(table.Live()) != 1 {
		t.Error("after the repair, no partition was dropped")
	}
}

func TestThePaceOfExpiryChangesOnlyWithItsVersion(t *testing.T) {
	statetest.Pin[expirySchedule](t, expiryScheduleVersion, `1 {Settings:string Version:string Last:int64 NextFrom:int64 Failures:int WriterSnapshot:int64 TagSnapshot:int64 TagBytes:int64 PartitionsChecked:int64 PartitionsNext:int64 TagsChecked:int64 Warned:[]string Refused:bool Other:{Read:{SnapshotID:int64 Digest:string} SnapshotID:int64 User:string TimeMillis:int64}}`)
}

func TestAClustersTotalsAreUnknownOnceItsLogWasRotated(t *testing.T) {
	run, _ := startOnCluster(t, func(c *StreamConfig) { c.Runner.AuditLog = t.TempDir() })
	run.Journal.AllowRotation(run.Env.Run, StreamJob)
	var whole, rotated StreamResult
	err := errors.Join(whole.read(t.Context(), run.Journal), os.Remove(run.Journal.Path()), rotated.read(t.Context(), run.Journal))
	if err != nil || !whole.Counted || rotated.Counted {
		t.Errorf("counted = %v, and after a rotation %v: %v", whole.Counted, rotated.Counted, err)
	}
}
