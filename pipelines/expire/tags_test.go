package expire_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
)

// taggedDaily has six snapshots, at 06:00 and 18:00 UTC from 1 March 2025, and the tag of the first.
func taggedDaily(t *testing.T) *lake {
	l := newLake(t, "tag.automatic-creation=process-time", "sink.process-time-zone=UTC", "snapshot.num-retained.min=1")
	for i := range 6 {
		l.Overwrite(write{Partition: []string{"a"}, Age: time.Since(time.Date(2025, 3, 1, 6+12*i, 0, 0, 0, time.UTC))})
	}
	l.Tag("2025-02-28", 1)
	return l
}

func expectTagNote(t *testing.T, got expire.Table, code, text string) {
	t.Helper()
	if !slices.ContainsFunc(got.Notes, func(n sweep.Note) bool { return n.Code == code && strings.Contains(n.Message, text) }) {
		t.Errorf("no note %s says %q: %+v", code, text, got.Notes)
	}
}

func TestASnapshotThatIsDueATagStaysUnlessRetainMaxTakesIt(t *testing.T) {
	l := taggedDaily(t)
	size := must(os.Stat(l.files()[slices.IndexFunc(l.files(), func(path string) bool { return strings.Contains(path, "/data-") })])).Size()
	held := l.run().Tables[0]
	if held.HeldBy != retention.HeldByTag || held.HoldingTag != (retention.DueTag{Name: "2025-03-01", Snapshot: 3}) || held.HeldBytes != 3*size || size == 0 {
		t.Errorf("with files of %d bytes, got %+v", size, held)
	}
	expectTagNote(t, held, sweep.NoteDueTag, "Duties")
	l.expectRetained(4)

	l.Tag("2025-03-01", 3)
	l.run()
	l.expectRetained(2)
	expectTagNote(t, l.run(retain(1)).Tables[0], sweep.NoteTagOverridden, `"2025-03-02"`)
	l.expectRetained(1)
}

func TestASnapshotThatBecomesDueATagAfterPlanningStays(t *testing.T) {
	l := taggedDaily(t)
	l.Tag("2025-03-02", 5)
	if result := l.run(l.afterPlanning(func() { l.DeleteTag("2025-03-02") })); result.SparedFiles == 0 {
		t.Error("nothing was spared")
	}
	l.expectRetained(4)
}

func TestADryRunAllowsForTheTagsThatARunWouldCreateAndDelete(t *testing.T) {
	l := taggedDaily(t)
	l.run()
	edits := []action.Edit{
		{Kind: action.EditCreateTag, Name: "2025-03-01", Snapshot: 3},
		{Kind: action.EditDeleteTag, Name: "2025-02-28", Content: string(must(os.ReadFile(l.meta.TagPath("2025-02-28"))))},
		{Kind: action.EditCreateTag, Name: "2025-03-02", Snapshot: 5},
		{Kind: action.EditDeleteTag, Name: "2025-03-01", Content: string(must(os.ReadFile(l.meta.SnapshotPath(3))))},
	}
	edited := func(c *expire.Config) { c.DeletedTags = map[string][]action.Edit{l.Root(): edits} }
	dry := l.run(edited, func(c *expire.Config) { c.DryRun = true })

	// A real run goes by the tags that are there.
	if result := l.run(edited); result.PlannedFiles > 0 {
		t.Errorf("it took %v", result.Files)
	}
	l.Tag("2025-03-02", 5)
	if err := os.Remove(l.meta.TagPath("2025-02-28")); err != nil {
		t.Fatal(err)
	}
	if got := l.run(edited); !slices.Equal(got.Files, dry.Files) || got.ExpiredSnapshots != 3 {
		t.Errorf("the dry run gave\n%v\nand the real one\n%v", dry.Files, got.Files)
	}
	found := l.files()
	l.DeleteTag("2025-02-28")
	if l.expectRetained(1); !slices.Equal(found, l.files()) {
		t.Errorf("left %q", without(found, l.files()))
	}
}

func TestADeletedTagsFileGoesThoughRetainedSnapshotsShareItsManifest(t *testing.T) {
	l := newLake(t)
	l.Append(in("a"))
	l.Tag("v", l.Append(in("b")).ID)
	l.overwrite(1)
	for range 3 {
		l.Append(in("b"))
	}
	l.Expire(paimontest.Expiry{Retain: 2})
	deleted := action.Edit{Kind: action.EditDeleteTag, Name: "v", Content: string(must(os.ReadFile(l.meta.TagPath("v"))))}
	if err := os.Remove(l.meta.TagPath("v")); err != nil {
		t.Fatal(err)
	}
	l.run(retain(1), func(c *expire.Config) { c.DeletedTags = map[string][]action.Edit{l.Root(): {deleted}} })
	found := l.files()
	l.DeleteTag("v")
	if l.expectRetained(1); !slices.Equal(found, l.files()) {
		t.Errorf("left %q", without(found, l.files()))
	}
}
