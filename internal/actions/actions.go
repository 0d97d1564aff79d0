// Package actions carries out the actions of model/action on one table. Each file
// here registers the function of some of them.
//
// A function makes every change through [Work.Edit], which records it first and does
// nothing in a dry run. It may be called twice for one table, so it must take what it
// finds already done for success.
package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/sweep"
)

// Call is an action in a form that can travel to a worker.
type Call struct {
	Name string
	// Params is the action as JSON.
	Params []byte
}

var functions = map[string]func(context.Context, *Work, []byte) error{}

func register[A action.Action](do func(context.Context, *Work, A) error) {
	var zero A
	functions[zero.Name()] = func(ctx context.Context, w *Work, params []byte) error {
		var a A
		if err := json.Unmarshal(params, &a); err != nil {
			return err
		}
		return do(ctx, w, a)
	}
}

// Calls checks some actions, and encodes them.
func Calls(all ...action.Action) ([]Call, error) {
	calls := make([]Call, len(all))
	for i, a := range all {
		if a == nil || functions[a.Name()] == nil {
			return nil, fmt.Errorf("%T is not one of the actions of model/action", a)
		}
		params, err := json.Marshal(a)
		if err := cmp.Or(a.Validate(), err); err != nil {
			return nil, err
		}
		calls[i] = Call{a.Name(), params}
	}
	return calls, nil
}

// Job is what the tables of a run share. It can be a DoFn's field.
type Job struct {
	Calls []Call
	// Branch is main if it is empty.
	Branch string
	// Options replace each table's own, where [Uses] allows.
	Options map[string]string
	// Zone is for [action.LoadZone].
	Zone string
	// NowMillis is the time to judge by. Zero means when each table's work begins.
	NowMillis int64
	DryRun    bool
	Guard     commit.Guard
	// RefuseDamaged and PendingCommits are as in performing.Params.
	RefuseDamaged  bool
	PendingCommits map[string]int
}

// optionPrefixes are those of the table options that say when partitions and tags
// come and go. None says what a table is, so a job may replace them.
var optionPrefixes = []string{"partition.expiration-", "partition.timestamp-", "tag.", "sink.process-time-zone", "sink.watermark-time-zone"}

const icebergOption = "metadata.iceberg.storage"

// Uses reports whether a job heeds a table option that it is given.
func Uses(key string) bool { return key == icebergOption || replaceable(key) }

func replaceable(key string) bool {
	tunesCommit := compaction.Overridable(key) && (strings.HasPrefix(key, "manifest.") || strings.HasPrefix(key, "commit."))
	return tunesCommit || key != "tag.callbacks" && slices.ContainsFunc(optionPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

var (
	// aboutExpiry fits misspelt options too, and expiryOptions are those that it fits rightly.
	aboutExpiry   = regexp.MustCompile(`(?i)^(partitions?|tags?)[._-].*(expir|retai|retent|timestamp)|^(expiration|timestamp)[._-]`)
	expiryOptions = []string{
		partitions.TimeOption, partitions.StrategyOption, partitions.FormatterOption, partitions.PatternOption, partitions.MaxOption, partitions.BatchOption,
		"partition.expiration-check-interval", "partition.timestamp-format.strict", tagging.KeyRetainedMax, tagging.KeyTimeRetained, tagging.KeyExpireEnabled,
	}
)

// CheckOptions refuses an unknown option that seems meant to say which partitions or tags
// stay. To pass over it would take them by the table's own rule.
func CheckOptions(options map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if aboutExpiry.MatchString(key) && !slices.Contains(expiryOptions, key) {
			return fmt.Errorf("there is no option %q; partitions and tags expire by %s", key, strings.Join(expiryOptions, ", "))
		}
	}
	return nil
}

// Setting is what a worker has opened for a run.
type Setting struct {
	Run     string
	Store   store.Store
	Journal *journal.Journal
	Workers int
}

// Perform carries out the job's actions on a table, in order, until one fails. What
// went wrong with the table is in the report. The error is the journal's, or ctx's.
func (j Job) Perform(ctx context.Context, s Setting, t catalog.Table) (action.Report, error) {
	w := &Work{Setting: s, Table: t, DryRun: j.DryRun, job: j}
	w.Report = action.Report{Name: t.String(), Path: t.Path, Branch: cmp.Or(j.Branch, table.MainBranch), Status: sweep.Done}
	err := w.open(ctx)
	var skips []string
	for i := 0; i < len(j.Calls) && err == nil; i++ {
		err = functions[j.Calls[i].Name](ctx, w, j.Calls[i].Params)
		if skip, ok := errors.AsType[format.Skip](err); ok {
			skips, err = append(skips, string(skip)), nil
		}
	}
	if err == nil && len(skips) == len(j.Calls) && len(skips) > 0 {
		err = format.Skip(skips[0])
	}
	if err := cmp.Or(w.journalErr, ctx.Err()); err != nil {
		return w.Report, err
	}
	if err != nil {
		w.Report.Status, w.Report.Reason = formats.StatusOf(err), store.Redact(err.Error())
		if !j.DryRun && len(w.Report.Edits) > 0 {
			w.Report.Status = sweep.Partial
		}
	}
	w.Report.Notes = w.notes.List()
	return w.Report, recordEnd(ctx, s.Journal, w.Report)
}
