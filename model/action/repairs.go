package action

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
)

// RollbackTo makes an earlier snapshot the branch's newest. It deletes the later
// snapshots, tags and long-lived changelogs, and no data file. Their ids are used
// again, so stop every job that writes to the branch first.
type RollbackTo struct {
	// Version is a snapshot's id if it is all digits, and otherwise a tag's name. A
	// snapshot that is gone is written again from its tag.
	Version string
	// AllowMissingFiles accepts a snapshot whose data files are missing or out of reach,
	// for [RemoveUnexistingFiles] to follow. Its metadata must still be whole.
	AllowMissingFiles bool
}

// Name implements [Action].
func (RollbackTo) Name() string { return "rollback_to" }

// Validate implements [Action].
func (a RollbackTo) Validate() error {
	if strings.TrimSpace(a.Version) == "" {
		return field.Error("say which snapshot or tag, with {Version}")
	} else if strings.Trim(a.Version, "0123456789") != "" {
		return nil
	} else if id, err := strconv.ParseInt(a.Version, 10, 64); err != nil || id == 0 {
		return fmt.Errorf("%s is not a snapshot's id", a.Version)
	}
	return nil
}

// RemoveUnexistingFiles commits the removal of the data files that the newest snapshot
// has and the store does not. Their rows are given up.
type RemoveUnexistingFiles struct {
	// AllowAllMissing goes on though every data file in the table's folder, or under one
	// external root, is absent. Storage that is not mounted looks the same.
	AllowAllMissing bool
}

// Name implements [Action].
func (RemoveUnexistingFiles) Name() string { return "remove_unexisting_files" }

// Validate implements [Action].
func (RemoveUnexistingFiles) Validate() error { return nil }

func (RemoveUnexistingFiles) commits() {}
