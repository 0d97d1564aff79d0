package safeguard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/store"
)

// undo says whether deletes under the folders can be undone. For a dry run it
// speaks of the real run with the same settings, or of applying its plan.
func (s Settings) undo(ctx context.Context, st store.Store, folders []string) audit.Undo {
	switch {
	case s.Trash != "":
		return audit.Undo{Possible: audit.Yes, Reason: fmt.Sprintf("files are moved to %q, and stay there until you remove them", s.Trash)}
	case s.Expiry:
		return audit.Undo{Possible: audit.No, Reason: field.Text("expired snapshots come back only from a trash; {Trash} DIR would keep them")}
	case s.Cleaner.Name != "":
		return audit.Undo{Possible: audit.Unknown, Reason: fmt.Sprintf("files are handed to the cleaner %q", s.Cleaner.Name)}
	case len(folders) == 0:
		return audit.Undo{Possible: audit.Yes, Reason: "there is nothing to delete"}
	}
	var answers []audit.Undo
	asked := map[string]bool{}
	for _, folder := range folders {
		if bucket := bucketOf(folder); !asked[bucket] {
			asked[bucket], answers = true, append(answers, undoIn(ctx, st, bucket, folder))
		}
	}
	rank := func(u audit.Undo) int { return slices.Index([]string{audit.No, audit.Unknown, audit.Yes}, u.Possible) }
	worst := slices.MinFunc(answers, func(a, b audit.Undo) int { return rank(a) - rank(b) })
	if logged := s.Runner.AuditLog != "" || s.Plan != "" || s.Only != nil; !logged && worst.Possible != audit.No {
		return audit.Undo{Possible: audit.No, Reason: field.Text("no record of it is kept without {AuditLog}, though ") + worst.Reason}
	}
	return worst
}

// bucketOf gives "" for the local disk.
func bucketOf(path string) string {
	if store.IsLocal(path) {
		return ""
	}
	scheme, rest, _ := strings.Cut(path, "://")
	name, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + name
}

// undoIn asks through a folder, since only a table's own settings may reach its bucket.
func undoIn(ctx context.Context, st store.Store, bucket, folder string) audit.Undo {
	if bucket == "" {
		return audit.Undo{Possible: audit.No, Reason: field.Text("a local disk keeps no deleted files; {Trash} DIR would keep them")}
	}
	switch recovery, err := st.Recovery(ctx, folder); {
	case err != nil || recovery.Kind == store.RecoveryUnknown:
		return audit.Undo{Possible: audit.Unknown, Reason: "whether " + bucket + " keeps deleted objects could not be read"}
	case recovery.Kind == store.RecoverySoftDelete:
		return audit.Undo{Possible: audit.Yes, Reason: fmt.Sprintf("%s keeps deleted objects for %.3g days", bucket, recovery.Retention.Hours()/24)}
	case recovery.Kind == store.RecoveryVersioning:
		return audit.Undo{Possible: audit.Yes, Reason: bucket + " keeps old versions until its lifecycle rules remove them"}
	}
	return audit.Undo{Possible: audit.No, Reason: bucket + field.Text(" keeps no deleted objects; {Trash} DIR would keep them")}
}
