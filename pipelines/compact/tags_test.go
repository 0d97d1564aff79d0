package compact_test

import (
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
)

// untagged returns a table that retains one snapshot, and is due a tag on its first.
func (s site) untagged() *appendtest.Table {
	table := s.create("t", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1", "tag.automatic-creation", "process-time")
	table.Append(6, "a")
	return table
}

func TestABatchKeepsASnapshotThatIsDueATag(t *testing.T) {
	s := localSite(t)
	table := s.untagged()
	if held := run(t, s.config()).Expiry.Tables[0]; held.HoldingTag.Snapshot != 1 || held.HeldBytes == 0 {
		t.Errorf("got %+v", held)
	}
	wantEqual(t, "the oldest snapshot", table.Snapshots()[0], 1)
}

func TestAStreamKeepsASnapshotThatIsDueATag(t *testing.T) {
	s := localSite(t)
	table := s.untagged()
	job := startStream(t, s.streamConfig())
	job.until("the log has the bytes held", func() bool {
		log := job.log.String()
		return strings.Count(log, "held_bytes=") > strings.Count(log, "held_bytes=0")
	})
	job.stop()
	wantEqual(t, "the oldest snapshot", table.Snapshots()[0], 1)
}
