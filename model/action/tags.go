package action

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/paimon"
)

const errNoTag = field.Error("say which tag, with {TagName}")

// CreateTag gives a snapshot a name, and keeps its files for as long as that exists. It
// replaces no tag, and takes one that is already as asked for done.
type CreateTag struct {
	TagName string
	// Snapshot may be one that lives on only in another tag. Zero means the newest.
	Snapshot int64
	// TimeRetained is how long the tag lasts. Zero means for good: as in Paimon's action
	// and procedure, tag.default-time-retained does not apply.
	TimeRetained time.Duration
}

// Name implements [Action].
func (CreateTag) Name() string { return "create_tag" }

// Validate implements [Action].
func (a CreateTag) Validate() error {
	switch name := a.TagName; {
	case strings.TrimSpace(name) == "":
		return errNoTag
	// A tag that listings pass over would not keep its files.
	case strings.ContainsAny(name, "/\\\x00") || !utf8.ValidString(name) || strings.HasSuffix(name, ".tmp"):
		return fmt.Errorf("%q cannot be a tag's name, which is text with no slash, and does not end in .tmp", name)
	case name == "success-file":
		return fmt.Errorf("%q cannot be a tag's name, since Paimon has a folder there", name)
	case a.Snapshot < 0:
		return fmt.Errorf("snapshot id %d is negative", a.Snapshot)
	case a.TimeRetained < 0:
		return fmt.Errorf("the time retained, %v, is negative", a.TimeRetained)
	}
	return nil
}

// DeleteTag deletes tags. One that is not there gets a note.
type DeleteTag struct {
	// TagName is a tag's whole name, or else several with commas between. It is refused
	// if it names a tag in both ways.
	TagName string
}

// Name implements [Action].
func (DeleteTag) Name() string { return "delete_tag" }

// Validate implements [Action].
func (a DeleteTag) Validate() error {
	if strings.Trim(a.TagName, ", \t") == "" {
		return errNoTag
	}
	for name := range strings.SplitSeq(a.TagName, ",") {
		// Paimon makes folders of a name with slashes, and such a tag may be deleted.
		if parts := strings.Split("tag-"+strings.TrimSpace(name), "/"); slices.ContainsFunc(parts, func(part string) bool { return paimon.CheckName(part) != nil }) {
			return fmt.Errorf("%q is not a tag's name", name)
		}
	}
	return nil
}

// ExpireTags deletes the tags whose retention has ended. Without OlderThan, it leaves
// alone a table that has tag.time-expire-enabled=false.
type ExpireTags struct {
	// OlderThan, if set, also deletes every tag from before it, permanent ones included.
	OlderThan time.Time
}

// Name implements [Action].
func (ExpireTags) Name() string { return "expire_tags" }

// Validate implements [Action].
func (ExpireTags) Validate() error { return nil }

// CreateAutomaticTags creates the tags that are due by tag.automatic-creation, and deletes
// those that this puts beyond tag.num-retained-max. It commits nothing, so an idle table
// gets its tag on the next snapshot.
type CreateAutomaticTags struct{}

// Name implements [Action]. Paimon does this only as a part of other work.
func (CreateAutomaticTags) Name() string { return "create_automatic_tags" }

// Validate implements [Action].
func (CreateAutomaticTags) Validate() error { return nil }

// TriggerTagAutomaticCreation is [CreateAutomaticTags], and then [ExpireTags].
type TriggerTagAutomaticCreation struct{}

// Name implements [Action].
func (TriggerTagAutomaticCreation) Name() string { return "trigger_tag_automatic_creation" }

// Validate implements [Action].
func (TriggerTagAutomaticCreation) Validate() error { return nil }
