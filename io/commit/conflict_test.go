package commit_test

import (
	"slices"
	"testing"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// A pipeline may put a step of its own between rewriting and committing.
func TestRewriteWithOtherRowCountsIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*compaction.Rewrite){
		"no output":        func(r *compaction.Rewrite) { r.Outputs = nil },
		"an output twice":  func(r *compaction.Rewrite) { r.Outputs = slices.Repeat(r.Outputs, 2) },
		"an input too few": func(r *compaction.Rewrite) { r.Task.Files = r.Task.Files[1:] },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "deletion-vectors.enabled", "true")
			f.Append(3, "a", "b")
			f.Delete(1)
			ids, change := f.IDs(), f.rewrite("a", "b")
			spoil(&change.Rewrites[0])
			outcome := f.commit(change)
			f.wantFates(outcome, failed, committed)
			f.wantReason(outcome, "rows")
			f.wantIDs(ids)
		})
	}
}

func TestOutputsOfASchemaThatWasReplacedAreRefused(t *testing.T) {
	add := func(name string) func(*paimon.Schema) {
		return func(schema *paimon.Schema) {
			schema.HighestFieldID++
			schema.Fields = append(schema.Fields, paimon.Field{ID: schema.HighestFieldID, Name: name, Type: paimon.ParseType("INT")})
		}
	}
	for name, test := range map[string]struct {
		rolledBack bool
		added      []string
		want       compaction.Status
	}{
		"a newer schema follows it":    {false, []string{"y"}, committed},
		"it is gone":                   {true, nil, conflicted},
		"the newest schema has its id": {true, []string{"y"}, conflicted},
		"an older schema has its id":   {true, []string{"y", "z"}, conflicted},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Append(3, "a")
			f.Alter(add("x"))
			change := f.rewrite("a")
			if test.rolledBack {
				f.Remove(f.SchemaPath(1))
			}
			for _, column := range test.added {
				f.Alter(add(column))
			}
			f.wantFates(f.commit(change), test.want)
		})
	}
}

func TestAnOutputWhoseSidecarIsGoneIsRefused(t *testing.T) {
	f := newFixture(t, "file-index.bloom-filter.columns", "id")
	f.Append(3, "a")
	change := f.rewrite("a")
	f.Remove(store.Join(change.Rewrites[0].Dir, change.Rewrites[0].Outputs[0].ExtraFiles[0]))
	outcome := f.commit(change)
	f.wantFates(outcome, failed)
	f.wantReason(outcome, ".index")
}
