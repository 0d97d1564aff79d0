package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/javatime"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() {
	register(expirePartitions)
	register(dropPartition)
}

const (
	noteKeptPartition = "kept_partition"
	noteMoreExpired   = "more_expired"
	noteSkippedTime   = "skipped_time"
)

// expiryCommitFiles ends a commit of expired partitions, which holds their entries in memory.
const expiryCommitFiles = 50_000

func expirePartitions(ctx context.Context, w *Work, a action.ExpirePartitions) error {
	expiry, err := w.partitionExpiry(a)
	if err != nil {
		return err
	}
	records, err := w.openRecords(true)
	if err != nil {
		return err
	}
	defer records.close()
	w.Report.Cutoff = expiry.Cutoff
	if expiry.ByValue() && !javatime.Wall(expiry.Cutoff).Equal(expiry.WallCutoff) {
		w.Notef(noteSkippedTime, "values are compared with %s, a time that the zone's clocks skipped", expiry.WallCutoff.Format(time.DateTime))
	}
	scan := w.newPartitionScan(func(row string) (bool, error) {
		return !expiry.ByValue() || expiry.Judge(partitions.Partition{Row: row}) != partitions.Young, nil
	})
	var basis *commit.Base
	var choice partitions.Choice
	err = w.onNewest(ctx, w.Target(), func(base *commit.Base) error {
		all, _, err := scan.read(ctx, base)
		if basis, choice = base, expiry.Choose(all, expiry.Max); err != nil || len(choice.Drop) == 0 || w.DryRun {
			return err
		}
		dropped, err := w.droppedAlready(ctx, base)
		if dropped > 0 {
			choice = expiry.Choose(all, expiry.Max-dropped)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.noteKept(expiry, choice)
	for rest := choice.Drop; len(rest) > 0; {
		n := 0
		for files := int64(0); n < min(len(rest), expiry.Batch) && files < expiryCommitFiles; n++ {
			files += rest[n].Files
		}
		drop := &partitionDrop{w: w, scan: scan, records: records, planned: rest[:n]}
		drop.choose = func(_ *commit.Base, all []partitions.Partition) (going []partitions.Partition, _ error) {
			for _, planned := range drop.planned {
				if p := all[scan.places[planned.Row]]; p.Files > 0 && expiry.Judge(p) == partitions.Expired {
					going = append(going, p)
				} else if p.Files > 0 {
					w.Notef(noteKeptPartition, "kept %s, which was written to after it was chosen", partitions.NewPrinter(w.Schema).Name(p.Row))
				}
			}
			return going, nil
		}
		if err := drop.commit(ctx, basis); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// partitionExpiry returns the table's rule, with the action's fields in place of its options.
func (w *Work) partitionExpiry(a action.ExpirePartitions) (*partitions.Expiry, error) {
	schema := w.WithOptions(w.Schema)
	given := map[string]string{
		partitions.TimeOption: a.ExpirationTime, partitions.StrategyOption: a.ExpireStrategy,
		partitions.FormatterOption: a.TimestampFormatter, partitions.PatternOption: a.TimestampPattern,
	}
	if a.MaxExpires > 0 {
		given[partitions.MaxOption] = strconv.Itoa(a.MaxExpires)
	}
	maps.DeleteFunc(given, func(_, value string) bool { return value == "" })
	maps.Copy(schema.Options, given)

	expiry, err := partitions.ReadExpiry(schema, w.Now)
	// Paimon's action needs these two, and then ignores the table's strategy and pattern.
	actionsForm := a.ExpirationTime != "" && a.TimestampFormatter != ""
	pattern, hasPattern := schema.Options[partitions.PatternOption]
	switch {
	case err != nil:
		return nil, err
	case len(schema.PartitionKeys) == 0:
		return nil, format.Skip("it is not partitioned")
	case expiry == nil:
		return nil, format.Skip(field.Text("its partitions never expire; set partition.expiration-time, or give {ExpirationTime}"))
	case actionsForm && !expiry.ByValue() && cmp.Or(a.ExpireStrategy, w.job.Options[partitions.StrategyOption]) == "":
		return nil, field.Error("it has partition.expiration-strategy=update-time, which Paimon's procedure would follow and its action would not; give {ExpireStrategy}")
	case actionsForm && expiry.ByValue() && hasPattern && pattern != "$"+schema.PartitionKeys[0] && cmp.Or(a.TimestampPattern, w.job.Options[partitions.PatternOption]) == "":
		return nil, field.Errorf("it has partition.timestamp-pattern=%s, which Paimon's procedure would follow and its action would not; give {TimestampPattern}", pattern)
	}
	return expiry, nil
}

// droppedAlready counts the partitions that this run has dropped since the time that it
// judges by. A bundle that runs twice must not take the limit twice.
func (w *Work) droppedAlready(ctx context.Context, base *commit.Base) (int, error) {
	dropped := map[string]bool{}
	for s := base.Snapshot; s.TimeMillis >= w.Now.UnixMilli(); {
		var manifests []paimon.ManifestMeta
		var err error
		if s.CommitUser == paimon.DredgeUserPrefix+w.Run && s.CommitKind == paimon.CommitOverwrite {
			manifests, _, err = base.Table.ManifestList(ctx, s.DeltaManifestList, s.DeltaManifestListSize)
		}
		for i := 0; i < len(manifests) && err == nil; i++ {
			_, err = base.Table.ScanManifest(ctx, manifests[i], func(file *table.FileRef) error {
				dropped[string(file.Partition)] = true
				return nil
			})
		}
		if err == nil {
			s, err = base.Table.Snapshot(ctx, s.ID-1)
		}
		if errors.Is(err, store.ErrNotFound) {
			break
		} else if err != nil {
			return 0, err
		}
	}
	return len(dropped), nil
}

func (w *Work) noteKept(expiry *partitions.Expiry, c partitions.Choice) {
	printer := partitions.NewPrinter(w.Schema)
	some := func(kept []partitions.Partition) string {
		if len(kept) == 1 {
			return printer.Name(kept[0].Row)
		}
		return fmt.Sprintf("%d partitions, such as %s", len(kept), printer.Name(kept[0].Row))
	}
	if len(c.Unreadable) > 0 {
		w.Notef(noteKeptPartition, "kept %s, whose time cannot be read: %s", some(c.Unreadable), expiry.WhyUnreadable(c.Unreadable[0]))
	}
	if len(c.Unaddressable) > 0 {
		w.Notef(noteKeptPartition, "kept %s, which has expired, since Paimon's own expiry cannot drop a partition with such values", some(c.Unaddressable))
	}
	if c.Deferred > 0 {
		w.Notef(noteMoreExpired, "the limit of %d leaves %d more that have expired; run it again, or raise %s", expiry.Max, c.Deferred, partitions.MaxOption)
	}
}

// errNewPartition means that a partition which is to go is not in the audit log yet.
const errNewPartition = commit.Conflict("writers keep adding partitions that match; stop them, and run it again")

func dropPartition(ctx context.Context, w *Work, a action.DropPartition) error {
	filter, err := compaction.Selection{Partitions: a.Partitions}.Bind(w.Schema)
	if err := cmp.Or(err, w.checkInstants(a.Partitions)); err != nil {
		return err
	}
	records, err := w.openRecords(false)
	if err != nil {
		return err
	}
	defer records.close()
	scan := w.newPartitionScan(func(row string) (bool, error) { return filter.Picks([]byte(row)) })
	unmatched := filter.Unmatched()
	const attempts = 5
	for attempt := 1; ; attempt++ {
		var basis *commit.Base
		drop := &partitionDrop{w: w, scan: scan, records: records}
		err := w.onNewest(ctx, w.Target(), func(base *commit.Base) error {
			all, _, err := scan.read(ctx, base)
			basis, drop.planned = base, scan.existing(base, all)
			return err
		})
		if err != nil {
			return err
		}
		recorded := map[string]bool{}
		for _, p := range drop.planned {
			recorded[p.Row] = true
			unmatched.See([]byte(p.Row))
		}
		drop.choose = func(base *commit.Base, all []partitions.Partition) ([]partitions.Partition, error) {
			going := scan.existing(base, all)
			if slices.ContainsFunc(going, func(p partitions.Partition) bool { return !recorded[p.Row] }) {
				return nil, errNewPartition
			}
			return going, nil
		}
		if err = drop.commit(ctx, basis); errors.Is(err, errNewPartition) && attempt < attempts {
			continue
		}
		for _, part := range unmatched.Parts() {
			w.Notef(noteUnmatched, "no partition matches %q", part)
		}
		return err
	}
}

// checkInstants refuses a value that Java would read in the local zone, and a selection in UTC.
func (w *Work) checkInstants(specs []string) error {
	for pair := range strings.SplitSeq(strings.Join(specs, ","), ",") {
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		column, _ := w.Schema.Field(key)
		_, err := time.Parse(time.RFC3339, strings.Replace(value, " ", "T", 1))
		if column.Type.Kind == paimon.TypeTimestampLTZ && err != nil && value != w.Schema.Options.Text("partition.default-name", paimon.DefaultPartitionName) {
			return fmt.Errorf("%q has a local time zone, so give %q with its offset, as in 2024-01-01T08:00:00+08:00", key, value)
		}
	}
	return nil
}
