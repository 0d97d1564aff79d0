package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// Row has the columns of Paimon's snapshots table, and what holds the snapshot.
type Row struct {
	SnapshotID            int64             `json:"snapshot_id"`
	SchemaID              int64             `json:"schema_id"`
	CommitUser            string            `json:"commit_user"`
	CommitIdentifier      int64             `json:"commit_identifier"`
	CommitKind            paimon.CommitKind `json:"commit_kind"`
	CommitTime            time.Time         `json:"commit_time"`
	BaseManifestList      string            `json:"base_manifest_list"`
	DeltaManifestList     string            `json:"delta_manifest_list"`
	ChangelogManifestList string            `json:"changelog_manifest_list"`
	TotalRecordCount      *int64            `json:"total_record_count"`
	DeltaRecordCount      *int64            `json:"delta_record_count"`
	ChangelogRecordCount  *int64            `json:"changelog_record_count"`
	Watermark             *int64            `json:"watermark"`
	NextRowID             *int64            `json:"next_row_id"`
	Operation             string            `json:"operation"`

	Tags []string `json:"tags"`
	// Consumers read this snapshot next.
	Consumers []string `json:"consumers"`
	// Expired says that only its tags remain.
	Expired bool `json:"expired"`
}

// Listing is the history of one branch.
type Listing struct {
	Branch string `json:"branch"`
	// Snapshots are in order of id.
	Snapshots []Row `json:"snapshots"`
	// Consumers include those that have caught up, or have lost their place.
	Consumers []retention.Consumer `json:"consumers"`
	// Branches are the table's, without the main one.
	Branches []string `json:"branches"`
	// Unreadable are the files that the listing lacks.
	Unreadable []Unreadable `json:"unreadable,omitempty"`
}

// Unreadable is a file that is there, and could not be read.
type Unreadable struct {
	// Kind is "snapshot", "tag" or "consumer", and Name its id or name.
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Error string `json:"error"`
}

// List reads a branch's snapshots, tags and consumers, so many files at a time. If
// some cannot be read, it returns the others together with the first error.
func List(ctx context.Context, branch *table.Table, workers int) (Listing, error) {
	ids, idsErr := branch.SnapshotIDs(ctx)
	tags, tagsErr := branch.TagNames(ctx)
	consumerIDs, consumersErr := branch.ConsumerIDs(ctx)
	branches, branchesErr := branch.Branches(ctx)
	if err := cmp.Or(idsErr, tagsErr, consumersErr, branchesErr); err != nil {
		return Listing{}, err
	}
	read, errs := make([]*paimon.Snapshot, len(ids)+len(tags)), make([]error, len(ids)+len(tags))
	err := par.Each(ctx, max(workers, 1), len(read), func(ctx context.Context, i int) error {
		if i < len(ids) {
			read[i], errs[i] = branch.Snapshot(ctx, ids[i])
		} else {
			read[i], errs[i] = branch.Tag(ctx, tags[i-len(ids)])
		}
		if errs[i] == nil {
			read[i].Shrink()
		}
		return ctx.Err()
	})
	if err != nil {
		return Listing{}, err
	}
	l := Listing{Branch: branch.BranchName(), Snapshots: []Row{}, Consumers: []retention.Consumer{}, Branches: append([]string{}, branches...)}
	wasRead := func(kind, name string, readErr error) bool {
		if readErr != nil && !errors.Is(readErr, store.ErrNotFound) { // One that is not found has gone since the listing.
			l.Unreadable, err = append(l.Unreadable, Unreadable{kind, name, readErr.Error()}), cmp.Or(err, readErr)
		}
		return readErr == nil
	}
	// This waits for a reader that is writing its file.
	if consumers, consumersErr := branch.Consumers(ctx); consumersErr == nil {
		l.Consumers, consumerIDs = append(l.Consumers, consumers...), nil
	}
	for _, id := range consumerIDs {
		if consumer, readErr := branch.DescribeConsumer(ctx, id); wasRead("consumer", id, readErr) {
			l.Consumers = append(l.Consumers, consumer)
		}
	}
	// Ids are reused after a rollback, but a snapshot's lists are its own.
	type identity struct {
		id    int64
		delta string
	}
	rowOf := map[identity]int{}
	for i, s := range read {
		isTag := i >= len(ids)
		if isTag && !wasRead("tag", tags[i-len(ids)], errs[i]) || !isTag && !wasRead("snapshot", strconv.FormatInt(ids[i], 10), errs[i]) {
			continue
		}
		key := identity{s.ID, s.DeltaManifestList}
		if _, known := rowOf[key]; !known {
			rowOf[key], l.Snapshots = len(l.Snapshots), append(l.Snapshots, newRow(s, isTag, l.Consumers))
		}
		if row := &l.Snapshots[rowOf[key]]; isTag {
			row.Tags = append(row.Tags, tags[i-len(ids)])
		}
	}
	slices.SortStableFunc(l.Snapshots, func(a, b Row) int { return cmp.Compare(a.SnapshotID, b.SnapshotID) })
	return l, err
}

func newRow(s *paimon.Snapshot, expired bool, consumers []retention.Consumer) Row {
	row := Row{
		SnapshotID: s.ID, SchemaID: s.SchemaID, CommitUser: s.CommitUser, CommitIdentifier: s.CommitIdentifier,
		CommitKind: s.CommitKind, CommitTime: s.Time(), Operation: s.Operation,
		BaseManifestList: s.BaseManifestList, DeltaManifestList: s.DeltaManifestList, ChangelogManifestList: s.ChangelogManifestList,
		TotalRecordCount: s.TotalRecordCount, DeltaRecordCount: s.DeltaRecordCount, ChangelogRecordCount: s.ChangelogRecordCount,
		Watermark: s.Watermark, NextRowID: s.NextRowID, Tags: []string{}, Consumers: []string{}, Expired: expired,
	}
	for _, c := range consumers {
		if c.Next == s.ID && !expired {
			row.Consumers = append(row.Consumers, c.ID)
		}
	}
	return row
}
