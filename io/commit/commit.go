// Package commit changes a Paimon table beside its other writers.
// [Committer.Apply] commits any [Change], and [Committer.Commit] makes changes of
// rewritten files. They keep these rules:
//
//  1. Data is written first, then manifests, then the snapshot, which is created
//     only if absent. A crash leaves the table as it was, plus orphan files.
//  2. A commit may be repeated, and recognises itself by the files that it adds
//     and removes. New files are deleted only when the whole history since planning
//     has been read, shows an old one removed, and never adds them, and the table
//     has no tag or branch.
//  3. Conflicts are checked against the newest snapshot, and drop one change each.
//  4. On an object store a commit needs a [Guard].
//  5. Metadata that we do not understand is never rewritten.
//  6. The base is confirmed before and after publishing, and a snapshot that a
//     rollback or an expiry cut off is withdrawn.
//
// It does not expire snapshots or partitions, create tags or run callbacks.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Config is what every commit of a job shares.
type Config struct {
	// User is the snapshots' commitUser. It must be unique to the job. Start it with
	// [paimon.DredgeUserPrefix], or expiry counts these commits against a stopped writer.
	User  string
	Guard Guard
	// Workers bounds concurrent storage operations. Zero means one.
	Workers int
}

// Committer commits to any number of tables. It remembers which manifests name
// which files, to read fewer of them next time, and is not safe for concurrent use.
type Committer struct {
	store  store.Store
	config Config
	lock   Lock
	names  nameCache
	// probed holds the buckets whose create-if-absent is known to work.
	probed map[string]bool
	// others holds, by branch folder, how far other compactors have been looked for.
	others map[string]compaction.OtherCompactor
}

// New returns a committer. It makes no request.
func New(st store.Store, config Config) (*Committer, error) {
	if config.User == "" {
		return nil, errors.New("a committer needs a commit user")
	}
	open, err := config.Guard.opener()
	if err != nil {
		return nil, err
	}
	lock, err := open(config.Guard.Settings)
	if err != nil {
		return nil, fmt.Errorf("open commit guard %s: %w", config.Guard.Kind, err)
	}
	return &Committer{store: st, config: config, lock: lock, probed: map[string]bool{}, others: map[string]compaction.OtherCompactor{}}, nil
}

// baseReader reads the base of an attempt, and refuses a table that does not suit.
type baseReader func(context.Context, store.Store, compaction.Table) (*Base, error)

func (c *Committer) apply(ctx context.Context, t compaction.Table, changes []Change, read baseReader) ([]Result, []string) {
	tx := &transaction{Committer: c, table: t}
	for i := range changes {
		tx.changes = append(tx.changes, &pendingChange{given: &changes[i]})
	}
	tx.open = slices.Clone(tx.changes)
	err := tx.run(ctx, read)
	results := make([]Result, len(changes))
	for i, p := range tx.changes {
		if !p.closed {
			p.drop(err)
		}
		results[i] = p.result
	}
	tx.cleanUp(ctx)
	return results, tx.notes
}

// transaction is the state of one commit, across its attempts.
type transaction struct {
	*Committer
	table   compaction.Table
	changes []*pendingChange
	// open holds the changes whose result is not yet known.
	open      []*pendingChange
	base      *Base
	finder    *finder
	publisher *publisher
	notes     []string

	// Work that a later attempt can reuse, which keeps it short enough to win.
	writer *table.Writer
	delta  writtenDelta
	merged mergedManifests

	// indexFiles and the writer's files are all that the attempts wrote, and
	// published are those of them that the table now uses.
	indexFiles []string
	published  []string
	// inDoubt holds the snapshots that others may have seen, and that are not known
	// to stand. If there is one, nothing is cleaned up.
	inDoubt []*draft
}

func (tx *transaction) note(format string, args ...any) {
	tx.notes = append(tx.notes, store.Redact(fmt.Sprintf(format, args...)))
}

func (tx *transaction) run(ctx context.Context, read baseReader) (err error) {
	for _, p := range tx.changes {
		if kind := p.given.Kind; kind != tx.changes[0].given.Kind || kind != paimon.CommitCompact && kind != paimon.CommitOverwrite {
			return errors.New("the changes of a commit must all be COMPACT, or all OVERWRITE")
		}
	}
	if tx.publisher, err = tx.openPublisher(); err != nil {
		return err
	}
	defer tx.publisher.close()
	if err := tx.publisher.askServer(ctx, tx.config.Guard, tx.table); err != nil {
		return err
	}
	started := time.Now()
	for retries := int64(0); len(tx.open) > 0; retries++ {
		base, err := read(ctx, tx.store, tx.table)
		if err != nil {
			return err
		}
		tx.base = base
		if err = tx.attempt(ctx); err == nil || !worthRetrying(ctx, base, err) {
			return err
		}
		if retries >= base.retry.maxRetries || time.Since(started) >= base.retry.timeout {
			return fmt.Errorf("gave up the commit after %d attempts (see commit.max-retries and commit.timeout): %w", retries+1, err)
		}
		if err := base.retry.wait(ctx, retries); err != nil {
			return err
		}
	}
	return nil
}

// attempt tries to commit the open changes on top of the base.
func (tx *transaction) attempt(ctx context.Context) error {
	for _, d := range tx.inDoubt {
		if stands, err := tx.publisher.recheck(ctx, d); err != nil {
			return err
		} else if stands {
			tx.finish(d)
			return nil
		}
	}
	manifests, unknown, err := tx.base.Table.Manifests(ctx, tx.base.Snapshot)
	if err != nil {
		return err
	}
	if err := compaction.CheckKnown("manifest list", unknown); err != nil {
		return err
	}
	if err := tx.validate(ctx, manifests); err != nil || len(tx.open) == 0 {
		return err
	}
	if err := tx.probe(ctx); err != nil {
		return err
	}
	d, err := tx.prepare(ctx, manifests)
	if err != nil || d == nil {
		return err
	}
	if err = tx.publisher.publish(ctx, d); err == nil {
		tx.finish(d)
	} else if d.inDoubt {
		// If it did appear, a rollback may have taken it again and deleted the files
		// that it named. So no later attempt relies on those.
		tx.inDoubt, tx.delta, tx.merged = append(tx.inDoubt, d), writtenDelta{}, mergedManifests{}
		for _, p := range tx.open {
			p.filesChecked = false
		}
	}
	return err
}

// finish records that a draft is part of the table.
func (tx *transaction) finish(d *draft) {
	for _, p := range d.changes {
		p.commitIn(d.snapshot.ID)
	}
	tx.published = d.uses
}

// cleanUp deletes the new files that are proven unused, and the metadata of the
// attempts that lost. What it misses is left to orphan removal.
func (tx *transaction) cleanUp(ctx context.Context) {
	if len(tx.inDoubt) > 0 {
		return
	}
	garbage := slices.Clone(tx.indexFiles)
	if tx.writer != nil {
		garbage = append(garbage, tx.writer.Written()...)
	}
	garbage = slices.DeleteFunc(garbage, func(path string) bool { return slices.Contains(tx.published, path) })
	unused, err := tx.unusedFiles(ctx)
	if err != nil {
		tx.note("the new files of tasks that were dropped were left for remove_orphan_files: %v", err)
	}
	garbage = append(garbage, unused...)
	err = par.Each(ctx, tx.config.Workers, len(garbage), func(ctx context.Context, i int) error {
		if !store.Within(tx.table.Path, garbage[i]) {
			return fmt.Errorf("%q lies outside the table", garbage[i])
		}
		return store.Remove(ctx, tx.store, garbage[i])
	})
	if err != nil {
		tx.note("unused files were left for remove_orphan_files: %v", err)
	}
}

// unusedFiles returns the new files that the history never added, unless a tag
// or a branch could hold them: a rollback erases our commit from the history, but
// not from what was taken from it.
func (tx *transaction) unusedFiles(ctx context.Context) (paths []string, _ error) {
	// Another change of this commit may have added the same file.
	kept := map[vectors.DataFile]bool{}
	for _, p := range tx.changes {
		for i := 0; !p.unused && i < len(p.Added); i++ {
			kept[keyOf(&p.Added[i])] = true
		}
	}
	for _, p := range tx.changes {
		for _, file := range p.unusedFiles(kept) {
			path, err := p.pathOf(ctx, tx.base, file)
			if err != nil {
				return nil, err
			}
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	// Tags come first, since a branch is made from one and outlives it.
	main := table.Open(tx.store, tx.table.Path)
	tags, err := main.TagNames(ctx)
	if err != nil {
		return nil, err
	}
	branches, err := main.Branches(ctx)
	if err != nil || len(tags)+len(branches) > 0 {
		return nil, cmp.Or(err, errors.New("the table has tags or branches"))
	}
	return paths, nil
}

// unusedFiles returns the change's new files, if the history has proven them unused.
func (p *pendingChange) unusedFiles(kept map[vectors.DataFile]bool) (files []table.Address) {
	unused := 0
	for i := 0; p.unused && i < len(p.newFiles); i++ {
		if e := &p.newFiles[i]; !kept[keyOf(e)] {
			files, unused = append(append(files, addressOf(e)), sidecarsOf(e)...), unused+1
		}
	}
	// The history is searched for data files alone. A bucket's changelog and index file are
	// committed with its new data files or not at all, so they are unused if those are.
	if p.bucket == nil || unused == 0 || unused < len(p.newFiles) {
		return files
	}
	for i := range p.Changelog {
		files = append(files, addressOf(&p.Changelog[i]))
	}
	for i := range p.IndexAdded {
		files = append(files, indexAddressOf(&p.IndexAdded[i]))
	}
	return files
}
