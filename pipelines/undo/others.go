package undo

import (
	"fmt"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/pipelines/internal/safeguard"
)

const (
	noTrash    = "a compaction keeps no trash of what it expires; leave that to expire_snapshots, which can"
	byRollback = "its commit deleted no file, so until the snapshot before it expires, rollback_to goes back there, at the cost of every later commit"
	byTagging  = "a deleted tag's text is in the log, and create_tag makes it again while its snapshot remains; the files that it alone kept do not come back"
	byReset    = "each consumer's former position is in the log, for reset_consumer"
)

// otherWays says, for the jobs that cannot be undone, what can be done instead.
var otherWays = map[string]string{
	"compact": noTrash, "compact_streaming": noTrash,
	"rollback_to": "the text of each snapshot, tag and changelog that it deleted is in the log, and their files stay until orphan removal takes them: " +
		"if nothing was committed since, they can be written back by hand",
	"drop_partition": byRollback, "expire_partitions": byRollback, "remove_unexisting_files": byRollback,
	"compact_manifest": "it changes no row",
	"create_tag":       "delete_tag deletes the tag",
	"delete_tag":       byTagging, "expire_tags": byTagging, "trigger_tag_automatic_creation": byTagging,
	"reset_consumer": byReset, "clear_consumers": byReset,
}

func refuseJob(log, job string) error {
	err := field.Errorf("%q is the log of a run of %q; only %s, %s and an expiry with {Trash} can be undone", log, job, safeguard.CleanJob, safeguard.ApplyJob)
	if way := otherWays[job]; way != "" {
		return fmt.Errorf("%w: %s", err, way)
	}
	return err
}
