package action

import (
	"fmt"
	"time"

	"github.com/lakedredge/dredge/model/sweep"
)

// Kind says what an [Edit] does.
type Kind string

// The kinds of edit, and what the Name of each is.
const (
	// EditCreateTag and EditDeleteTag name a tag.
	EditCreateTag Kind = "create_tag"
	EditDeleteTag Kind = "delete_tag"
	// EditWriteSuccessFile names the file that tells readers that a tag is there.
	EditWriteSuccessFile Kind = "write_success_file"
	// EditMoveConsumer and EditDeleteConsumer name a consumer.
	EditMoveConsumer   Kind = "move_consumer"
	EditDeleteConsumer Kind = "delete_consumer"
	// EditDropPartition names a partition, as "k1=v1/k2=v2".
	EditDropPartition Kind = "drop_partition"
	// EditRemoveEntry names a data file that is missing.
	EditRemoveEntry Kind = "remove_entry"
	// EditMergeManifests has no name.
	EditMergeManifests Kind = "merge_manifests"
	// EditDeleteSnapshot, EditRestoreSnapshot and EditDeleteChangelog name an id.
	EditDeleteSnapshot  Kind = "delete_snapshot"
	EditRestoreSnapshot Kind = "restore_snapshot"
	EditDeleteChangelog Kind = "delete_changelog"
	// EditWriteHint names a hint, such as "snapshot/LATEST".
	EditWriteHint Kind = "write_hint"
)

// Edit is one change to a table. Its Kind and Name identify it there.
type Edit struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
	// Snapshot is the one that a tag or consumer is at, or that committed the edit.
	Snapshot int64 `json:"snapshot,omitempty"`
	// Files, Bytes and Rows count what leaves the table's newest snapshot.
	Files int64 `json:"files,omitempty"`
	Bytes int64 `json:"bytes,omitempty"`
	Rows  int64 `json:"rows,omitempty"`
	// Reason says why it is made, where the action chose it.
	Reason string `json:"reason,omitempty"`
	// Content is that of a file which the edit deletes or replaces. It is in the audit
	// log, so that the file can be written again.
	Content string `json:"content,omitempty"`
}

// Report is what some actions did to one table.
type Report struct {
	Name   string       `json:"name"`
	Path   string       `json:"path"`
	Branch string       `json:"branch"`
	Status sweep.Status `json:"status"`
	// Reason says why the table was skipped, refused or done in part.
	Reason string `json:"reason,omitempty"`
	// Cutoff is the time that partitions or tags were judged by, if any.
	Cutoff time.Time `json:"cutoff,omitzero"`
	// Edits were made, or in a dry run would be. They are in the order of making.
	Edits []Edit       `json:"edits"`
	Notes []sweep.Note `json:"notes,omitempty"`
}

// Err says why the actions were not done in full, or is nil.
func (r Report) Err() error {
	switch r.Status {
	case sweep.Refused:
		return fmt.Errorf("table %q was refused: %s", r.Name, r.Reason)
	case sweep.Partial:
		return fmt.Errorf("table %q was done in part: %s; run it again", r.Name, r.Reason)
	case sweep.Unfinished:
		return fmt.Errorf("table %q was not finished; run it again", r.Name)
	}
	return nil
}
