//go:build interop

package perform_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/model/action"
)

const historySteps = 12

// history is a table that Java wrote over hours or days of its clock. Every time and
// duration in it is a whole number of minutes, so that many fall exactly on a cutoff.
type history struct {
	dice
	t     *testing.T
	java  oracle.ClockedJVM
	table oracle.Table
	kind  oracle.TableKind
	// layout has no keys if the table is not partitioned.
	layout     layout
	options    map[string]string
	partitions []oracle.Partition
	// times are those of the steps, and now follows the last. They are in the writers' zone.
	times []time.Time
	now   time.Time
	// expiration is the age around which the partitions' values lie.
	expiration time.Duration
	branched   bool
	nextID     int64
}

// drawHistory ends that of an even seed at present, since a compaction's clock cannot be
// set, and that of an odd one near a change to or from daylight saving.
func drawHistory(t *testing.T, seed int) *history {
	h := &history{dice: newDice(seed), t: t, java: oracle.ClockedJava(t), table: newTable(t)}
	zone := must(action.LoadZone(zones[seed%len(zones)]))
	if h.now = nearDaylightSaving(h.dice, zone); seed%2 == 0 {
		h.now = time.Now().In(zone).Truncate(time.Minute)
	}
	gaps := pick(h.dice, []time.Duration{time.Minute, 20 * time.Minute, time.Hour, 130 * time.Minute}, []time.Duration{time.Minute, time.Hour, 7 * time.Hour, day, 30 * time.Hour})
	for at := h.now; len(h.times) < historySteps; {
		at = at.Add(-pick(h.dice, gaps...))
		h.times = slices.Insert(h.times, 0, at)
	}
	h.kind = []oracle.TableKind{oracle.UnawareAppend, oracle.FixedBucket, oracle.UnawareAppend, oracle.DynamicBucket, oracle.BucketedAppend}[seed%5]
	schema := h.drawSchema()
	t.Logf("a %s table at %v, partitioned by %v, with %v", h.kind, h.now, h.layout.keys, h.options)
	ok(t, h.java.Create(h.table, schema))
	for i, at := range h.times {
		ok(t, h.java.SetClock(at))
		t.Logf("%v: %s", at.Format(time.DateTime), h.step(i, at))
		h.dateFiles(at)
	}
	return h
}

func (h *history) hasPrimaryKey() bool {
	return h.kind == oracle.FixedBucket || h.kind == oracle.DynamicBucket
}

// anAge is that of a step, or near it.
func (h *history) anAge() time.Duration {
	return max(time.Minute, h.now.Sub(pick(h.dice, h.times...))+pick(h.dice, 0, 0, -time.Hour, -30*time.Minute, time.Minute, time.Hour))
}

// maybe sets an option to one of some values, or once in n times leaves it out.
func (h *history) maybe(n int, key string, values ...string) {
	if !h.oneIn(n) {
		h.options[key] = pick(h.dice, values...)
	}
}

func (h *history) drawSchema() oracle.Schema {
	// Java is quickest with Avro, but dredge compacts Parquet.
	h.options = map[string]string{"write-only": "true", "file.format": "avro", "bucket": "-1", "compaction.min.file-num": "2"}
	switch h.kind {
	case oracle.UnawareAppend:
		h.options["file.format"] = "parquet"
	case oracle.BucketedAppend:
		h.options["bucket"], h.options["bucket-key"] = "2", "id"
	case oracle.FixedBucket:
		h.options["bucket"] = "1"
	}
	if h.kind != oracle.BucketedAppend && h.oneIn(3) {
		h.options["deletion-vectors.enabled"] = "true"
	}
	if h.hasPrimaryKey() {
		h.maybe(3, "changelog-producer", "input")
	}
	h.maybe(2, "manifest.merge-min-count", "4")
	if !h.oneIn(8) {
		h.drawPartitions()
	}
	h.drawTagOptions()
	h.drawRetention()
	schema := oracle.Schema{Columns: oracle.Columns(append([]string{"id BIGINT", "v INT"}, h.layout.keys...)...), PartitionKeys: h.layout.names(), Options: h.options}
	if h.hasPrimaryKey() {
		schema.PrimaryKeys = append([]string{"id"}, schema.PartitionKeys...)
	}
	return schema
}

func (h *history) drawPartitions() {
	h.layout = pick(h.dice, layouts...)
	maps.Copy(h.options, h.layout.options())
	// The longer ones reach back over a change of offset from most days of the year.
	if h.expiration = pick(h.dice, h.anAge(), day, 120*day, 240*day); h.oneIn(3) {
		h.expiration, h.options["partition.expiration-strategy"] = h.anAge(), "update-time"
	}
	h.maybe(6, "partition.expiration-time", minutes(h.expiration))
	h.maybe(2, "partition.expiration-max-num", "2", "3")
	h.maybe(2, "partition.expiration-batch-size", "1", "2")
	for i := range 6 {
		wall := wallClock(h.now).Add(time.Duration(i-3)*h.layout.period - h.expiration)
		h.partitions = append(h.partitions, h.layout.partition(h.dice, wall, h.oneIn(4), !h.hasPrimaryKey()))
	}
}

func (h *history) drawTagOptions() {
	h.maybe(5, "tag.automatic-creation", "process-time", "process-time", "watermark")
	if span := h.now.Sub(h.times[0]); h.oneIn(5) {
		h.options["tag.creation-period-duration"] = minutes(span / 5)
	} else if span < day {
		h.maybe(8, "tag.creation-period", "hourly", "two-hours")
	}
	h.maybe(2, "tag.period-formatter", "with_dashes", "without_dashes", "without_dashes_and_spaces")
	h.maybe(2, "tag.creation-delay", "1 min", "10 min")
	h.maybe(2, "tag.automatic-completion", "true", "false")
	h.maybe(2, "tag.num-retained-max", "1", "2", "3")
	h.maybe(2, "tag.default-time-retained", minutes(h.anAge()))
	if h.oneIn(4) {
		h.options[pick(h.dice, "sink.process-time-zone", "sink.watermark-time-zone")] = pick(h.dice, zones...)
	}
	if h.oneIn(8) {
		h.options["tag.time-expire-enabled"] = "false"
	}
}

func (h *history) drawRetention() {
	least := 1 + h.IntN(3)
	h.options["snapshot.num-retained.min"] = strconv.Itoa(least)
	h.maybe(3, "snapshot.num-retained.max", strconv.Itoa(least+h.IntN(4)))
	h.maybe(3, "snapshot.time-retained", minutes(h.anAge()))
	h.maybe(2, "snapshot.expire.limit", "3", "50")
	h.maybe(3, "consumer.expiration-time", minutes(h.anAge()))
	if !h.oneIn(3) {
		h.options["changelog.num-retained.min"] = strconv.Itoa(least + 1)
		h.options["changelog.num-retained.max"] = strconv.Itoa(least + 3 + h.IntN(6))
		h.maybe(3, "changelog.time-retained", minutes(h.anAge()), "400 d")
	}
}

// dateFiles gives new tags and consumers the time of the step that made them, which is all that dates some.
func (h *history) dateFiles(at time.Time) {
	ok(h.t, filepath.WalkDir(h.table.Path, func(path string, entry fs.DirEntry, err error) error {
		if folder := filepath.Base(filepath.Dir(path)); err != nil || folder != "tag" && folder != "consumer" {
			return err
		} else if must(entry.Info()).ModTime().After(at) {
			return os.Chtimes(path, at, at)
		}
		return nil
	}))
}

// step commits something, and perhaps makes a tag, a branch or a consumer.
func (h *history) step(i int, at time.Time) string {
	table := h.table
	if h.branched && h.oneIn(4) {
		table = table.OnBranch("b")
	}
	did := h.commit(table, i, at)
	snapshots := must(h.java.Describe(table)).Snapshots
	snapshot := pick(h.dice, snapshots[max(0, len(snapshots)-3):]...)
	switch draw := h.IntN(8); {
	case draw == 0 && !h.branched:
		// This tag is all that keeps Java's later steps from damaging the branch.
		ok(h.t, h.java.Run(table, procedure(action.CreateTag{TagName: "origin", Snapshot: snapshot, TimeRetained: 400 * day}, at)))
		ok(h.t, h.java.CreateBranch(table, "b", "origin"))
		h.branched, did = true, fmt.Sprintf("%s, branch at %d", did, snapshot)
	case draw <= 2:
		tag := action.CreateTag{TagName: fmt.Sprint("v", i), Snapshot: snapshot, TimeRetained: pick(h.dice, 0, h.now.Sub(at)+pick(h.dice, 0, -time.Minute, time.Hour), h.anAge())}
		ok(h.t, h.java.Run(table, procedure(tag, at)))
		did += fmt.Sprintf(", %+v", tag)
	case draw <= 4 && i > historySteps/2:
		consumer := action.ResetConsumer{ConsumerID: pick(h.dice, consumers...), NextSnapshot: snapshot}
		ok(h.t, h.java.Run(table, procedure(consumer, at)))
		did += fmt.Sprintf(", %+v", consumer)
	}
	if table.Branch == "" && i == historySteps-4 {
		did += ", " + h.expire()
	}
	return did + " " + table.Branch
}

var consumers = []string{"audit", "audit-2", "test_1"}

// expire leaves tags without their snapshots, and long-lived changelogs.
func (h *history) expire() string {
	if h.oneIn(3) {
		ok(h.t, h.java.Run(h.table, oracle.Duties(false)))
		return "duties"
	}
	table := h.table.Retaining(1)
	if h.options["changelog.num-retained.max"] != "" {
		table = table.With("changelog.num-retained.max", "99").With("changelog.time-retained", "400 d")
	}
	return fmt.Sprint("expire ", must(h.java.Expire(table)))
}

func (h *history) commit(table oracle.Table, i int, at time.Time) string {
	write := oracle.Write{Seed: h.Int64(), Plain: true, IDColumn: "id", FirstID: h.nextID, RowsPerFile: 2}
	if len(h.partitions) > 0 {
		write.Partitions = []oracle.Partition{h.partitions[i%len(h.partitions)], pick(h.dice, h.partitions...)}[:1+h.IntN(2)]
	}
	if !h.oneIn(4) {
		write.Watermark = at.Add(-pick(h.dice, 0, 10*time.Minute, time.Hour)).UnixMilli()
	}
	what := "append"
	switch draw := h.IntN(10); {
	case i < 2:
	case draw == 0:
		what, write.Overwrite, write.Watermark = "overwrite", true, 0
	case draw == 1 && h.oneIn(2):
		ok(h.t, h.java.Analyze(table))
		return "analyze"
	case draw <= 3 && table.Branch == "":
		return fmt.Sprintf("compact %+v", must(h.java.Compact(table, oracle.Compact{})))
	case draw <= 5 && h.hasPrimaryKey():
		what, write.Kind, write.FirstID = "change keys", pick(h.dice, "+I", "-D"), h.Int64N(h.nextID)
	case draw <= 5 && h.options["deletion-vectors.enabled"] != "":
		return fmt.Sprint("delete ", must(h.java.DeleteRows(table, oracle.Delete{IDColumn: "id", Fraction: 0.3, Seed: h.Int64()})))
	}
	written := must(h.java.Write(table, write))
	h.nextID = max(h.nextID, written.NextID)
	return fmt.Sprintf("%s in %q as snapshot %d", what, write.Partitions, written.Snapshot)
}
