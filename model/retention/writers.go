package retention

import (
	"cmp"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// DefaultWriterTimeRetained is how long after its last commit a streaming writer
// can count on finding what it needs to be restored.
const DefaultWriterTimeRetained = 7 * 24 * time.Hour

const (
	// stoppedAfter is the silence after which a streaming writer may have stopped.
	stoppedAfter = time.Hour
	// longestWrite bounds the time from a file's writing to the checkpoint that names
	// it, which a writer's own compaction makes long. Paimon's cleaner assumes the same.
	longestWrite = 24 * time.Hour
)

// Writer is a streaming writer and its last commit.
type Writer struct {
	User      string    `json:"commit_user"`
	Snapshot  int64     `json:"snapshot"`
	Committed time.Time `json:"committed"`
}

func writerOf(s *paimon.Snapshot) Writer {
	return Writer{User: s.CommitUser, Snapshot: s.ID, Committed: s.Time()}
}

// fromCheckpoint is false for a batch job's commit, and for the last of a stream
// whose input has ended.
func fromCheckpoint(s *paimon.Snapshot) bool {
	return s.CommitIdentifier != paimon.BatchCommitIdentifier
}

// HoldingWriter returns the writer with the oldest snapshot that must stay for its
// sake. Like [Policy.MayExpire], it checks a plan that is being carried out.
func (p Policy) HoldingWriter(h History) (Writer, bool) {
	writers := p.writersOf(h)
	for i := range h.Snapshots {
		if w, needed := writers.writerNeeding(i); needed && !p.maxOverridesWriter(h, i) {
			return w, true
		}
	}
	return Writer{}, false
}

func (p Policy) maxOverridesWriter(h History, i int) bool {
	return p.MaxOverridesWriters && p.beyondMax(h, i)
}

func (p Policy) beyondMax(h History, i int) bool {
	return h.Snapshots[len(h.Snapshots)-1]-h.Snapshots[i] >= p.Snapshots.Max
}

// writerScan finds the snapshots that a streaming writer needs, and that would expire
// only because of dredge's own commits. A restored writer that does not find its newest
// snapshot commits its checkpoint a second time.
//
// It is asked in ascending order, and reads each snapshot once and no further
// ahead than the answer needs.
type writerScan struct {
	policy  Policy
	history History
	// read counts the snapshots that have been taken in.
	read int
	// newest maps a user to the index of its last snapshot among those.
	newest map[string]int
	// others are those after the one last asked about that dredge did not commit.
	others []*paimon.Snapshot
}

func (p Policy) writersOf(h History) *writerScan {
	return &writerScan{policy: p, history: h, newest: map[string]int{}}
}

// writerNeeding returns the writer that needs the snapshot at index i, if there is one.
func (w *writerScan) writerNeeding(i int) (Writer, bool) {
	if w.history.Snapshot == nil || w.policy.WritersSince.IsZero() {
		return Writer{}, false
	}
	s := w.history.Snapshot(w.history.Snapshots[i])
	// Fluss's tiering too looks for its last snapshot, to learn how far it had got.
	if s == nil || !s.ByStream() || older(s.Time(), w.policy.WritersSince) {
		return Writer{}, false
	}
	for len(w.others) > 0 && w.others[0].ID <= s.ID {
		w.others = w.others[1:]
	}
	for w.read = max(w.read, i+1); w.newest[s.CommitUser] <= i && !w.expiresAnyway(); w.read++ {
		if w.read == len(w.history.Snapshots) {
			return writerOf(s), true
		}
		if later := w.history.Snapshot(w.history.Snapshots[w.read]); later != nil && !later.ByDredge() {
			w.newest[later.CommitUser], w.others = w.read, append(w.others, later)
		}
	}
	return Writer{}, false
}

// expiresAnyway applies the limits to the snapshot last asked about, as if dredge had never committed.
func (w *writerScan) expiresAnyway() bool {
	n, limits := int64(len(w.others)), w.policy.Snapshots
	return n >= max(limits.Min, 1) && (n >= limits.Max || older(w.others[0].Time(), limits.OlderThan))
}

// StoppedWriter returns, of the streaming writers that fell silent within the time
// retained, the one that did so first. Roots are all of a table's, in any order.
func StoppedWriter(roots []*paimon.Snapshot, now time.Time, retained time.Duration) (first Writer, found bool) {
	newest := map[string]*paimon.Snapshot{}
	for _, s := range roots {
		if last := newest[s.CommitUser]; last == nil || cmp.Or(cmp.Compare(s.TimeMillis, last.TimeMillis), cmp.Compare(s.ID, last.ID)) > 0 {
			newest[s.CommitUser] = s
		}
	}
	for _, s := range newest {
		if silence := now.Sub(s.Time()); !fromCheckpoint(s) || silence < stoppedAfter || silence > retained {
			continue
		}
		if w := writerOf(s); !found || cmp.Or(w.Committed.Compare(first.Committed), cmp.Compare(w.User, first.User)) < 0 {
			first, found = w, true
		}
	}
	return first, found
}

// UncommittedSince is the earliest that a file can have been written which the
// writer's last checkpoint names, and which it has yet to commit.
func (w Writer) UncommittedSince() time.Time { return w.Committed.Add(-longestWrite) }
