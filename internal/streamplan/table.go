// Package streamplan holds the decisions of a stream's coordinator about one table:
// when to plan it, which files may go in a part, and what follows from a receipt or
// a failure. It does no I/O, reads no clock and draws no random number. Package
// coordinating reads the table and the receipts, passes in what it found and the
// time, and saves the state.
//
// A step calls [Table.Settle] for each part in flight, plans a [Round] if one is
// due, and calls [Table.EndStep].
package streamplan

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
)

// StateVersion is that of both a saved [Cursor] and saved [Files]: see package saved.
const StateVersion = 4

const (
	// maxTableBackoff bounds the wait before a failing table is tried again.
	maxTableBackoff = time.Minute
	// skipBackoff is the wait before an unsupported table with the same schema is.
	skipBackoff = 5 * time.Minute
)

// Poll is what the decisions need of a watching.Poll.
type Poll struct {
	Time             time.Time
	Interval         time.Duration
	Version, Problem string
	SchemaID         int64
}

// Cursor is how far a table has been followed: enough to tell whether a poll
// calls for a step.
type Cursor struct {
	// Settings digests the run and the params under which the table was followed.
	Settings string
	// Version and SchemaID are those of the poll that began the last round, at RoundAt.
	Version  string
	SchemaID int64
	RoundAt  time.Time

	// Read is the snapshot that the pending files reflect, and ReadSchema the id of
	// its schema. If it is zero, the next round is a scan.
	Read       compaction.Basis
	ReadSchema int64
	// LastRead is the id of the last snapshot that a round has seen, even in part.
	LastRead int64

	// RoundDue asks for a round even if the table has not changed. AwaitsReceipts
	// says that there are receipts to read or remove.
	RoundDue, AwaitsReceipts bool
	// NextRetry, if set, is when the first backoff of a partition ends, or time alone makes work due.
	NextRetry time.Time

	// Problem is why the last poll or round failed, or the table is Skipped.
	Problem   string
	Skipped   bool
	Failures  int
	NotBefore time.Time
	// Unreadable says that the last round met missing or corrupt metadata.
	Unreadable bool
	// MayExpire says that the table's first parts have been reported, and that it is
	// neither skipped, failing nor damaged.
	MayExpire bool

	Keyed   Keyed
	Warned  []string
	Summary Summary
}

// Summary sums up a table's [Files], for the polls that do not load them.
type Summary struct {
	Pending, InFlight, Quarantined int
	// Problem says why a partition is failing. Damage describes a missing or corrupt
	// file that the table needs.
	Problem, Damage string
}

// Table is the coordinator's state for one table.
type Table struct {
	Cursor
	Files
	// Messages are for the caller to log.
	Messages []Message
}

// Message is a log line about a table.
type Message struct {
	Level slog.Level
	Text  string
	Args  []any
}

func (t *Table) say(level slog.Level, text string, args ...any) {
	t.Messages = append(t.Messages, Message{level, text, args})
}

// WarnOnce adds a warning, unless the table has had it.
func (t *Table) WarnOnce(text string, args ...any) {
	if !slices.Contains(t.Warned, text) {
		t.Warned = append(t.Warned, text)
		t.say(slog.LevelWarn, text, args...)
	}
}

// NeedsStep reports whether a poll calls for any work.
func (c Cursor) NeedsStep(poll Poll) bool {
	switch {
	case poll.Time.Before(c.RoundAt):
		return false // it waited in a queue, and a round has read the table since
	case poll.Problem != "":
		return poll.Problem != c.Problem
	}
	return c.AwaitsReceipts || c.needsRound(poll)
}

func (c Cursor) needsRound(poll Poll) bool {
	if poll.SchemaID == c.SchemaID && poll.Time.Before(c.NotBefore) {
		return false
	}
	return c.RoundDue || poll.Version != c.Version || !c.NextRetry.IsZero() && !poll.Time.Before(c.NextRetry)
}

// TakeOver starts afresh on a table that is new, or was followed under other
// settings. Only the parts in flight carry over, so that none is planned twice.
func (t *Table) TakeOver(settings, receiptsDir string, now time.Time) {
	deadline := now.Add(inheritedTimeout)
	for i := range t.InFlight {
		part := &t.InFlight[i]
		if part.EarlierDirs = append(part.EarlierDirs, t.ReceiptsDir); part.Deadline.After(deadline) {
			part.Deadline = deadline
		}
	}
	t.Cursor = Cursor{Settings: settings, RoundDue: true}
	t.Files = Files{InFlight: t.InFlight, Settled: t.Settled, ReceiptsDir: receiptsDir}
}

// rescan drops the pending files, and has the next round scan.
func (t *Table) rescan() {
	t.Pending, t.Commits, t.Read, t.RoundDue = compaction.Memory{}, nil, compaction.Basis{}, true
}

// PollFailed is the whole step for a poll with a problem. The watcher paces the retries.
func (t *Table) PollFailed(problem string) {
	t.RoundDue, t.NotBefore = true, time.Time{}
	t.setProblem(problem, false)
}

// FoundEmpty is for a round that found no snapshot. If the table is gone, a later
// poll says so.
func (t *Table) FoundEmpty() {
	t.rescan()
	t.RoundDue, t.Buckets = false, nil
	t.clearProblem()
}

// Fail is for a step that could not read the table or its receipts.
func (t *Table) Fail(problem compaction.Problem, poll Poll, now time.Time) {
	t.rescan()
	// Once is not enough, since the snapshot may have expired while it was read.
	t.Unreadable = problem.Damaged && t.Failures > 0
	skipped, wait := problem.Status == compaction.Skipped, skipBackoff
	if !skipped {
		wait = backoff(poll.Interval, t.Failures, maxTableBackoff)
	}
	t.Failures, t.NotBefore = t.Failures+1, now.Add(wait)
	t.setProblem(problem.Reason, skipped)
}

// backoff doubles with each failure. The first retry comes with the next poll.
func backoff(interval time.Duration, failures int, limit time.Duration) time.Duration {
	return min(min(interval, limit)<<min(failures, 20)/2, limit)
}

// setProblem logs a problem when it begins, and not at each retry.
func (t *Table) setProblem(problem string, skipped bool) {
	switch {
	case skipped && problem != t.Problem:
		t.say(slog.LevelInfo, "table skipped", "reason", problem)
	case !skipped && (t.Problem == "" || t.Skipped):
		t.say(slog.LevelWarn, "table is failing; it will be tried again", "error", problem)
	}
	t.Problem, t.Skipped = problem, skipped
}

func (t *Table) clearProblem() {
	if t.Problem != "" {
		t.say(slog.LevelInfo, "table is followed again")
	}
	t.Problem, t.Skipped, t.Unreadable, t.Failures, t.NotBefore = "", false, false, 0, time.Time{}
}

// EndStep brings the cursor up to date with the files.
func (t *Table) EndStep() {
	s := Summary{Pending: t.Pending.Files(), Quarantined: len(t.Quarantined)}
	for task := range t.tasksInFlight {
		s.InFlight += len(task.Names)
	}
	t.NextRetry = cmp.Or(t.nextDueBucket(), t.Pending.Due) // A table has buckets or pending files.
	for _, b := range t.Backoffs {
		if s.Problem = max(s.Problem, b.Reason); !b.Until.IsZero() && (t.NextRetry.IsZero() || b.Until.Before(t.NextRetry)) {
			t.NextRetry = b.Until
		}
	}
	for _, reason := range t.Damaged {
		s.Damage = max(s.Damage, reason)
	}
	if t.Unreadable {
		s.Damage = t.Problem
	}
	if s.Damage != "" && t.Summary.Damage == "" {
		t.say(slog.LevelWarn, "table is damaged, so none of its snapshots will expire; dredge check shows which are whole", "error", s.Damage)
	}
	t.Summary, t.AwaitsReceipts = s, len(t.InFlight)+len(t.Settled) > 0
	t.MayExpire = t.LastRead != 0 && t.Problem == "" && s.Damage == "" && !slices.ContainsFunc(t.InFlight, func(p Part) bool { return p.First })
}
