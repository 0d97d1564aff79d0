// Package inspect follows a Paimon table's roots down to its files, to check them
// or to explain one.
//
// Marking for deletion stops at the first doubt, and keeps only fingerprints. This
// goes on past damage and keeps names.
//
// A subject is the table with its roots read. A walker makes one visit after another,
// from a root to the files that it needs, and tells an observer: a checker for [Check],
// or an explainer for [Explain].
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// writePause gives a file that Paimon writes in place time to be finished.
const writePause = 50 * time.Millisecond

type root struct {
	health.Root
	branch *branch
	// snapshot is nil if the file vanished or could not be read.
	snapshot *paimon.Snapshot
	// content is the fingerprint of the file's bytes, which are not kept.
	content uint64
}

func (r *root) setSnapshot(s *paimon.Snapshot) {
	r.snapshot, r.ID, r.content = s, s.ID, format.Fingerprint(s.Raw)
	s.Shrink()
}

func (r *root) read(ctx context.Context) (*paimon.Snapshot, error) {
	switch r.Kind {
	case health.Tag:
		return r.branch.table.Tag(ctx, r.Tag)
	case health.Changelog:
		return r.branch.table.Changelog(ctx, r.ID)
	}
	return r.branch.table.Snapshot(ctx, r.ID)
}

// branch is what could be read of one. Schemas and ids are in ascending order.
type branch struct {
	table                       *table.Table
	schemas                     []*paimon.Schema
	snapshots, tags, changelogs []*root
	consumers                   []retention.Consumer
	// unread are the roots that were listed, and vanished or could not be read.
	unread []*root
	// misleadingLatest is the id in a LATEST hint that Java believes and should not, or 0.
	misleadingLatest int64
	// catalogKeepsFrom is that of the branch's [retention.Policy].
	catalogKeepsFrom int64
}

func (b *branch) newRoot(kind health.RootKind, id int64, tag string) *root {
	paths := map[health.RootKind]string{health.Snapshot: b.table.SnapshotPath(id), health.Changelog: b.table.ChangelogPath(id), health.Tag: b.table.TagPath(tag)}
	return &root{branch: b, Root: health.Root{Kind: kind, Branch: b.table.BranchName(), ID: id, Tag: tag, Path: paths[kind]}}
}

func (b *branch) roots() []*root { return slices.Concat(b.snapshots, b.tags, b.changelogs) }

// latestSchema is the newest that could be read, or else an empty one.
func (b *branch) latestSchema() *paimon.Schema {
	if len(b.schemas) == 0 {
		return &paimon.Schema{}
	}
	return b.schemas[len(b.schemas)-1]
}

// subject is the table under inspection: its schemas and roots, and the problems found so far.
type subject struct {
	table   *table.Table
	workers int
	// strict also validates documents by what Java accepts, which no deletion depends on.
	strict bool
	// branches start with the main one.
	branches []*branch
	problems []health.Problem
	notes    []string
	// iceberg is complete unless icebergUnknown is set.
	iceberg        paimonfmt.IcebergFiles
	icebergUnknown bool
}

func (s *subject) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

func (s *subject) addProblem(fault health.Fault, path, kind, detail string) {
	s.problems = append(s.problems, health.Problem{Fault: fault, Path: path, Kind: kind, Detail: detail})
}

// faultOf classifies a failure to read a metadata file.
func faultOf(err error) health.Fault {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return health.Missing
	case errors.Is(err, table.ErrDamaged):
		return health.Unreadable
	}
	return health.Unreachable
}

// readEach reads files that were listed. One that has since gone is no problem.
func (s *subject) readEach(ctx context.Context, n int, describe func(i int) (path, kind string), read func(ctx context.Context, i int) error) error {
	errs := make([]error, n)
	err := par.Each(ctx, s.workers, n, func(ctx context.Context, i int) error {
		if errs[i] = read(ctx, i); errors.Is(errs[i], table.ErrDamaged) {
			time.Sleep(writePause)
			errs[i] = read(ctx, i)
		}
		return ctx.Err()
	})
	for i, readErr := range errs {
		if readErr != nil && !errors.Is(readErr, store.ErrNotFound) {
			path, kind := describe(i)
			s.addProblem(faultOf(readErr), path, kind, readErr.Error())
		}
	}
	return err
}

func (s *subject) readSchemas(ctx context.Context) error {
	names, err := s.table.Branches(ctx)
	if err != nil {
		return err
	}
	for _, name := range append([]string{table.MainBranch}, names...) {
		b := &branch{table: s.table.Branch(name)}
		ids, err := b.table.SchemaIDs(ctx)
		if err != nil {
			return err
		} else if len(ids) == 0 {
			s.addProblem(health.Missing, store.Join(b.table.BranchRoot(), "schema"), "schema", "the branch has no schema")
		}
		b.schemas = make([]*paimon.Schema, len(ids))
		err = s.readEach(ctx, len(ids), func(i int) (string, string) { return b.table.SchemaPath(ids[i]), "schema" },
			func(ctx context.Context, i int) (err error) {
				b.schemas[i], err = b.table.Schema(ctx, ids[i])
				return err
			})
		if err != nil {
			return err
		}
		for i, schema := range b.schemas {
			if schema == nil {
				continue
			}
			if s.reportInvalid(b.table.SchemaPath(ids[i]), "schema", validateSchema(schema, ids[i])); i == len(ids)-1 {
				s.reportInvalid(b.table.SchemaPath(ids[i]), "schema", validateOptions(schema))
			}
		}
		b.schemas = slices.DeleteFunc(b.schemas, func(schema *paimon.Schema) bool { return schema == nil })
		s.branches = append(s.branches, b)
	}
	return nil
}

// schemas starts with the main branch's newest.
func (s *subject) schemas() (all []*paimon.Schema) {
	for _, b := range s.branches {
		for _, schema := range slices.Backward(b.schemas) {
			all = append(all, schema)
		}
	}
	return all
}

func (s *subject) readRoots(ctx context.Context) error {
	for _, b := range s.branches {
		// Snapshots are read before the rest is listed, since tagging and expiry copy them there.
		if err := cmp.Or(s.readSnapshots(ctx, b), s.readTagsAndChangelogs(ctx, b), s.readConsumers(ctx, b)); err != nil {
			return err
		}
	}
	return s.readIceberg(ctx)
}

// load drops the roots that cannot be read.
func (s *subject) load(ctx context.Context, roots *[]*root) error {
	all := *roots
	err := s.readEach(ctx, len(all), func(i int) (string, string) { return all[i].Path, string(all[i].Kind) },
		func(ctx context.Context, i int) error {
			snapshot, err := all[i].read(ctx)
			if err == nil {
				all[i].setSnapshot(snapshot)
			}
			return err
		})
	for _, r := range all {
		if r.snapshot == nil {
			r.branch.unread = append(r.branch.unread, r)
		}
	}
	*roots = slices.DeleteFunc(all, func(r *root) bool { return r.snapshot == nil })
	for _, r := range *roots {
		s.reportInvalid(r.Path, string(r.Kind), validateSnapshot(r.snapshot))
	}
	return err
}

func (s *subject) readSnapshots(ctx context.Context, b *branch) error {
	l, err := s.list(ctx, snapshotsOf(b.table))
	if err != nil {
		return err
	}
	s.checkSnapshotHints(b.table, l)
	ids := l.ids
	b.misleadingLatest = l.latest
	b.catalogKeepsFrom, _ = paimonfmt.CatalogKeepsFrom(ctx, b.table, ids, 0, time.Now()) // Loading the snapshots meets any fault.
	for i, id := range ids {
		if i > 0 && id > ids[i-1]+1 && !s.exists(ctx, b.table.SnapshotPath(ids[i-1]+1)) && s.exists(ctx, b.table.SnapshotPath(ids[i-1])) {
			s.addProblem(health.Missing, b.table.SnapshotPath(ids[i-1]+1), "snapshot", fmt.Sprintf("the ids jump from %d to %d", ids[i-1], id))
		}
		b.snapshots = append(b.snapshots, b.newRoot(health.Snapshot, id, ""))
	}
	return s.load(ctx, &b.snapshots)
}

// exists is also true if the store cannot say.
func (s *subject) exists(ctx context.Context, path string) bool {
	_, err := s.table.Store().Stat(ctx, path)
	return !errors.Is(err, store.ErrNotFound)
}

func (s *subject) readTagsAndChangelogs(ctx context.Context, b *branch) error {
	names, namesErr := b.table.TagNames(ctx)
	changelogs, idsErr := s.list(ctx, changelogsOf(b.table))
	s.checkChangelogs(b.table, changelogs)
	for _, name := range names {
		b.tags = append(b.tags, b.newRoot(health.Tag, 0, name))
	}
	for _, id := range changelogs.ids {
		b.changelogs = append(b.changelogs, b.newRoot(health.Changelog, id, ""))
	}
	return cmp.Or(namesErr, idsErr, s.load(ctx, &b.tags), s.load(ctx, &b.changelogs))
}

func (s *subject) readConsumers(ctx context.Context, b *branch) error {
	ids, err := b.table.ConsumerIDs(ctx)
	if err != nil {
		return err
	}
	b.consumers = make([]retention.Consumer, len(ids))
	err = s.readEach(ctx, len(ids), func(i int) (string, string) { return b.table.ConsumerPath(ids[i]), "consumer" },
		func(ctx context.Context, i int) error {
			consumer, err := b.table.DescribeConsumer(ctx, ids[i])
			if err == nil {
				b.consumers[i] = consumer
			}
			return err
		})
	b.consumers = slices.DeleteFunc(b.consumers, func(c retention.Consumer) bool { return c.ID == "" })
	return err
}
