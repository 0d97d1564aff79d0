// Package health holds what a check finds out about a Paimon table: whether it
// is whole, where its bytes are, and why a file is kept.
package health

import (
	"fmt"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
)

// Status is the verdict on a table.
type Status string

// The verdicts.
const (
	// Whole means that every file that is needed is there, at its recorded size.
	Whole Status = "whole"
	// Damaged means that some are not.
	Damaged Status = "damaged"
	// Unverified means that no damage was found, but some files were out of reach.
	Unverified Status = "unverified"
	// Skipped means that the folder is not a table that keeps snapshots.
	Skipped Status = "skipped"
	// Failed means that the check could not be made.
	Failed Status = "failed"
)

// RootKind says what keeps a version of a table.
type RootKind string

// The kinds of root.
const (
	Snapshot  RootKind = "snapshot"
	Tag       RootKind = "tag"
	Changelog RootKind = "changelog"
)

// Root is a snapshot, tag or long-lived changelog.
type Root struct {
	Kind   RootKind `json:"kind"`
	Branch string   `json:"branch"`
	// ID is the snapshot's, also for a tag or changelog that was copied from it.
	ID   int64  `json:"snapshot_id"`
	Tag  string `json:"tag,omitempty"`
	Path string `json:"path"`
	// Due says that the table's own retention would expire it now.
	Due bool `json:"due_to_expire,omitempty"`
}

func (r Root) String() string {
	text := fmt.Sprintf("%s %d", r.Kind, r.ID)
	if r.Kind == Tag {
		text = fmt.Sprintf("tag %q", r.Tag)
	}
	if r.Branch != "main" {
		text += fmt.Sprintf(" of branch %q", r.Branch)
	}
	return text
}

// Fault is what is wrong with a file.
type Fault string

// The faults. All but Unreachable are damage.
const (
	Missing   Fault = "missing"
	WrongSize Fault = "wrong_size"
	// Unreadable metadata is there, but does not parse or contradicts the table.
	Unreadable Fault = "unreadable"
	// Unreachable files could not be looked at or judged, and may be whole.
	Unreachable Fault = "unreachable"
)

// KindHint is the Kind of a problem with a LATEST or EARLIEST file.
const KindHint = "hint"

// Problem is one file that is not as it should be.
type Problem struct {
	Fault Fault  `json:"fault"`
	Path  string `json:"path"`
	// Kind says what the file is, such as "data file".
	Kind   string `json:"kind"`
	Detail string `json:"detail,omitempty"`
	// NeededBy is the longest-lived root that needs the file, if any does.
	NeededBy Root `json:"needed_by,omitzero"`
}

// MaxListedFiles is how many damaged data, changelog, index and sidecar files a
// report names, and also how many unreachable ones. Metadata is always named, and so is
// the first index file.
const MaxListedFiles = 20_000

// Holder is a reason why bytes are stored. A file counts for the first that applies.
type Holder string

// The holders, in order of precedence.
const (
	NewestSnapshot Holder = "newest_snapshot"
	HeldByTag      Holder = "tag"
	// HeldByBranch covers a branch's snapshots, tags and changelogs.
	HeldByBranch Holder = "branch"
	// HeldByConsumer covers the snapshots that it has yet to read, and no faster consumer has.
	HeldByConsumer Holder = "consumer"
	OlderSnapshots Holder = "older_snapshots"
	Changelogs     Holder = "changelogs"
	// HeldByIceberg files are named by Iceberg metadata, and by no history that will stay.
	HeldByIceberg Holder = "iceberg"
	// Superseded files are live nowhere, but a manifest in use still names them.
	Superseded Holder = "superseded"
	// Orphans are what orphan removal takes by default.
	Orphans Holder = "orphans"
	// RecentOrphans are too young for that, and may yet be committed.
	RecentOrphans Holder = "recent_orphans"
	// Undecided files would be orphans, but some metadata could not be understood.
	Undecided    Holder = "undecided"
	ManagedBlobs Holder = "managed_blobs"
	Unrecognized Holder = "unrecognized"
	// Bookkeeping is schemas, hints, consumers and the like.
	Bookkeeping Holder = "bookkeeping"
)

// Holders returns all of them, in the order in which a report has them.
func Holders() []Holder {
	return []Holder{
		NewestSnapshot, OlderSnapshots, Changelogs, HeldByTag, HeldByBranch, HeldByConsumer, HeldByIceberg,
		Superseded, Orphans, RecentOrphans, Undecided, ManagedBlobs, Unrecognized, Bookkeeping,
	}
}

// Amount tallies files.
type Amount struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Count adds one file.
func (a *Amount) Count(bytes int64) { a.Files, a.Bytes = a.Files+1, a.Bytes+bytes }

// Add adds other to a.
func (a *Amount) Add(other Amount) { a.Files, a.Bytes = a.Files+other.Files, a.Bytes+other.Bytes }

// Share is the part of a table's storage that one holder accounts for.
type Share struct {
	Holder Holder `json:"holder"`
	// Name is set for a tag, branch or consumer.
	Name string `json:"name,omitempty"`
	Amount
}

// Partition describes the live data files of a partition that has small ones.
type Partition struct {
	// Name is its folder, and empty in a table without partitions.
	Name string `json:"partition"`
	Amount
	// Small are the files that compaction counts as small.
	Small Amount `json:"small"`
	// Mergeable are those that a batch compaction by dredge would merge now: under
	// the tiered policy in a table that is LeftToDredge, and otherwise under Paimon's. In a
	// primary-key table they are all the files of the [Gains.DueBuckets], and in a
	// clustered one those of the runs that are due.
	Mergeable int64 `json:"mergeable_files"`
}

// File is a live data file.
type File struct {
	Path      string `json:"path"`
	Partition string `json:"partition,omitempty"`
	Bucket    int32  `json:"bucket"`
	Bytes     int64  `json:"bytes"`
	Rows      int64  `json:"rows"`
}

// Gains are what maintenance would achieve now, at its default settings.
type Gains struct {
	// DueSnapshots and DueChangelogs would expire, given enough runs, and free Expiry.
	DueSnapshots  int64  `json:"due_snapshots"`
	DueChangelogs int64  `json:"due_changelogs"`
	Expiry        Amount `json:"expiry"`
	Orphans       Amount `json:"orphans"`
	// MergeableFiles would be compacted.
	MergeableFiles int64 `json:"mergeable_files"`
	// DueBuckets of a primary-key table have rows that readers cannot see yet, or too many
	// sorted runs. None is due where dredge cannot compact it, or another compactor is active.
	DueBuckets int64 `json:"due_buckets,omitempty"`
}

// Bytes is the space that can be freed.
func (g Gains) Bytes() int64 { return g.Expiry.Bytes + g.Orphans.Bytes }

// Report is the check of one table.
type Report struct {
	Database string `json:"database,omitempty"`
	Name     string `json:"name"`
	Path     string `json:"path"`
	Status   Status `json:"status"`
	// Reason says why the table was skipped, or the check failed.
	Reason string `json:"reason,omitempty"`
	// Roots counts the snapshots, tags and changelogs that were checked.
	Roots int64 `json:"roots"`
	// Head is the chosen snapshot, or else the newest of the main branch. Live,
	// Partitions and Files describe its data files.
	Head     Root      `json:"head,omitzero"`
	HeadTime time.Time `json:"head_time,omitzero"`
	Live     Amount    `json:"live"`
	// SmallBytes is the size below which a file is small.
	SmallBytes int64 `json:"small_file_bytes,omitempty"`
	// Partitions have the most small files first.
	Partitions []Partition `json:"small_files,omitempty"`
	// Buckets is set for a primary-key table.
	Buckets *compaction.BucketSurvey `json:"buckets,omitempty"`
	// Files are given only on request.
	Files []File `json:"live_files,omitempty"`
	// Problems are in order of path.
	Problems []Problem `json:"problems"`
	// UnlistedProblems counts the faulty data, changelog, index and sidecar files that
	// are past [MaxListedFiles].
	UnlistedProblems int64 `json:"unlisted_problems,omitempty"`
	// WayBack is set for a damaged table, unless one snapshot was chosen.
	WayBack *WayBack `json:"way_back,omitempty"`
	// Shares add up to Stored, which includes external files in use. A check of one
	// chosen snapshot has neither, and no gains but compaction's.
	Shares []Share `json:"shares,omitempty"`
	Stored Amount  `json:"stored,omitzero"`
	Gains  Gains   `json:"gains"`
	// Holds have the largest first. A damaged table has none, since it may be repaired from them.
	Holds []Hold `json:"holds,omitempty"`
	// Bucketed says that it is an append table with fixed buckets.
	Bucketed bool `json:"bucketed,omitempty"`
	// LeftToDredge says that the table is write-only, that dredge can compact it, and that no
	// other job does. maintain then compacts and expires it without a rule.
	LeftToDredge bool     `json:"left_to_dredge,omitempty"`
	Notes        []string `json:"notes,omitempty"`
}

// StatusOf returns the verdict that problems call for.
func StatusOf(problems []Problem) Status {
	status := Whole
	for _, p := range problems {
		if p.Fault != Unreachable {
			return Damaged
		}
		status = Unverified
	}
	return status
}

// FullName returns "database.name".
func (r Report) FullName() string {
	if r.Database == "" {
		return r.Name
	}
	return r.Database + "." + r.Name
}
