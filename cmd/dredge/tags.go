package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	const onOrders = " --warehouse /data/warehouse --database shop --table orders"
	actionCommands = append(actionCommands, actionCommand{
		name: "create_tag", group: tagGroup, oneTable: true, readsTimes: true, readsOptions: true, flags: createTagFlags,
		short:   "Name a snapshot, and keep its files",
		example: "  dredge create_tag" + onOrders + " --tag_name audit-2026 --snapshot 12 --time_retained 90d",
	}, actionCommand{
		name: "delete_tag", group: tagGroup, oneTable: true,
		short:   "Delete tags, and the files that only they need",
		example: "  dredge delete_tag" + onOrders + " --tag_name audit-2026 --dry_run",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			name := tagNameFlag(flags, "the tag's `name`, or several with commas between (required)")
			return func(*performing.Params) (action.Action, error) {
				tagName, err := name()
				return action.DeleteTag{TagName: tagName}, err
			}
		},
	}, actionCommand{
		name: "expire_tags", group: tagGroup, readsTimes: true, flags: expireTagsFlags,
		short:   "Delete the tags whose retention has ended",
		example: "  dredge expire_tags" + onOrders + " --time_zone Asia/Shanghai --dry_run",
	}, actionCommand{
		name: "trigger_tag_automatic_creation", group: tagGroup, readsTimes: true, readsOptions: true,
		short:   "Create the automatic tags that are due, and expire old ones",
		example: "  dredge trigger_tag_automatic_creation --warehouse /data/warehouse --database shop --time_zone Asia/Shanghai",
		flags: func(*pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			return func(*performing.Params) (action.Action, error) { return action.TriggerTagAutomaticCreation{}, nil }
		},
	})
}

// tagNameFlag adds the spellings of Paimon's action and of its procedure.
func tagNameFlag(flags *pflag.FlagSet, help string) func() (string, error) {
	name, other := flags.String("tag_name", "", help), flags.String("tag", "", "")
	flags.Lookup("tag").Hidden = true
	return func() (string, error) { return oneSpelling("tag_name", *name, "tag", *other) }
}

func oneSpelling[T comparable](flag string, value T, otherFlag string, other T) (T, error) {
	if chosen := cmp.Or(value, other); chosen == cmp.Or(other, value) {
		return chosen, nil
	}
	return value, fmt.Errorf("--%s and --%s are the same flag; give one", flag, otherFlag)
}

func createTagFlags(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
	name := tagNameFlag(flags, "the tag's `name` (required)")
	var snapshot, snapshotID int
	positiveFlag(flags, &snapshot, "snapshot", "the snapshot's id (default: the newest)")
	positiveFlag(flags, &snapshotID, "snapshot_id", "")
	flags.Lookup("snapshot_id").Hidden = true
	retained := flags.String("time_retained", "", "let the tag expire after this `duration`, such as 30d (default: never)")
	return func(*performing.Params) (action.Action, error) {
		tagName, nameErr := name()
		id, err := oneSpelling("snapshot", snapshot, "snapshot_id", snapshotID)
		a := action.CreateTag{TagName: tagName, Snapshot: int64(id)}
		if err = cmp.Or(nameErr, err); err != nil || *retained == "" {
			return a, err
		}
		if a.TimeRetained, err = quantity.Duration(*retained); err != nil {
			return a, fmt.Errorf("--time_retained: %w", err)
		} else if a.TimeRetained == 0 {
			return a, errors.New("--time_retained is zero; leave it out for a tag that never expires")
		}
		field.WarnOfDuration("--time_retained", *retained, a.TimeRetained)
		return a, nil
	}
}

func expireTagsFlags(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
	olderThan := flags.String("older_than", "", "also delete every tag from before this `time`, even a permanent one: 90d, \"2024-01-31 08:00:00\" or 2024-01-31T08:00:00Z")
	return func(params *performing.Params) (action.Action, error) {
		// Paimon's action does the same: the option only stops the expiry that follows a commit.
		params.TableOptions = map[string]string{tagging.KeyExpireEnabled: "true"}
		var a action.ExpireTags
		zone, err := action.LoadZone(params.TimeZone)
		if err != nil || *olderThan == "" {
			return a, err
		}
		now := time.Now().Truncate(time.Millisecond).In(zone)
		if a.OlderThan, err = quantity.Cutoff(*olderThan, now); err != nil {
			return a, fmt.Errorf("--older_than: %w", err)
		} else if a.OlderThan.After(now) {
			slog.Warn("--older_than is in the future, so every tag counts as older", "time", a.OlderThan.Format(time.RFC3339))
		}
		return a, nil
	}
}

// printFreedFiles says what went with the deleted tags.
func printFreedFiles(console *ui.Console, r expire.Result) {
	printExpiryRemarks(console, r)
	printIfIncomplete(console, r.Incomplete)
	if r.DryRun {
		console.Printf("Deleting the tags would free %s (%s).\n", human.Plural(r.PlannedFiles, "file"), human.Bytes(r.PlannedBytes))
	} else {
		console.Printf("Freed %s (%s) that only the deleted tags needed.\n", human.Plural(r.DeletedFiles, "file"), human.Bytes(r.DeletedBytes))
	}
}
