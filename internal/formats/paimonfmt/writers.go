package paimonfmt

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

// WriterTimeRetained is the key of a scope's setting: for how long, as a Go duration,
// the files stay that a stopped streaming writer may not have committed yet.
const WriterTimeRetained = "writer_time_retained"

func snapshotsOf(roots []*root) (snapshots []*paimon.Snapshot) {
	for _, r := range roots {
		if r.snapshot != nil {
			snapshots = append(snapshots, r.snapshot)
		}
	}
	return snapshots
}

// lastWritten passes over dredge's own commits if there are others, since those say
// nothing of whether the table's writers are running.
func lastWritten(roots []*paimon.Snapshot) int64 {
	var own, others int64
	for _, s := range roots {
		if s.ByDredge() {
			own = max(own, s.TimeMillis)
		} else {
			others = max(others, s.TimeMillis)
		}
	}
	return cmp.Or(others, own)
}

// keepForWriters sets the cutoff that a stopped writer among the roots calls for.
func keepForWriters(marked *format.Marked, scope sweep.Scope, roots []*paimon.Snapshot) error {
	setting, given := scope.Settings[WriterTimeRetained]
	if !given {
		return nil
	}
	retained, err := time.ParseDuration(setting)
	if err != nil {
		return fmt.Errorf("the scope's %s: %w", WriterTimeRetained, err)
	}
	if w, found := retention.StoppedWriter(roots, time.Now(), retained); found {
		utc := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
		marked.KeepSince = w.UncommittedSince()
		marked.KeepNote = sweep.Note{Code: sweep.NoteStoppedWriter, Message: fmt.Sprintf(
			field.Text("unreferenced files written since %s are kept until %s: the streaming writer %q last committed at %s, and its checkpoint or savepoint may name them; "+
				"if it will not be restored, add {WriterTimeRetained} 0"),
			utc(marked.KeepSince), utc(w.Committed.Add(retained)), w.User, utc(w.Committed))}
	}
	return nil
}
