// Package restoring brings back the files that a run deleted, from its trash
// folder or from the versions that their store has kept. It never replaces a file.
package restoring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
)

func init() {
	beam.RegisterDoFn(&restoreFn{})
}

// batchFiles is how many outcomes are recorded at a time.
const batchFiles = 1000

// Params configure Restore.
type Params struct {
	// Log is the canonical path of the run's audit log, which workers must reach.
	Log string
	// Trash is that of the log's audit.Details.
	Trash string
	// DryRun records which files would come back, as far as that shows without trying, and changes nothing.
	DryRun bool
	// Expiry says that the run was one, and needs a Trash. Each snapshot then comes back
	// after its files, from the newest down, if it is whole and joins on to the table's
	// history. Each table's outcome is an [audit.ScopeFinished] event.
	Expiry bool
}

// Restore restores each file that the log shows, or may show, as deleted, and
// records the outcomes in env's journal. A repeated bundle finds its files present.
func Restore(s beam.Scope, env transforms.Env, params Params) error {
	if err := env.Validate(); err != nil {
		return fmt.Errorf("restoring.Restore: %w", err)
	} else if env.Journal == "" || params.Log == "" {
		return errors.New("restoring.Restore: it needs a log to read, and a journal to write")
	} else if params.Expiry && params.Trash == "" {
		return errors.New("restoring.Restore: an expiry is undone only from its trash")
	}
	s = s.Scope("restoring.Restore")
	lanes.Sink(s, beam.ParDo(s, &restoreFn{Env: env, Params: params}, beam.Impulse(s)))
	return nil
}

type restoreFn struct {
	Env    transforms.Env
	Params Params
}

func (fn *restoreFn) ProcessElement(ctx context.Context, _ []byte) (string, error) {
	return fn.Params.Log, lanes.Each(ctx, fn.Env, 1, lanes.Values([]string{fn.Params.Log}), fn.restoreAll)
}

func (fn *restoreFn) restoreAll(ctx context.Context, log string, _ lanes.Post) error {
	st, err := fn.Env.OpenStore(ctx)
	if err != nil {
		return err
	}
	outcomes, err := fn.Env.OpenJournal(ctx)
	if err != nil {
		return err
	}
	r := restorer{Params: fn.Params, env: fn.Env, store: st, log: journal.OpenInRun(st, log, fn.Env.Run), outcomes: outcomes}
	if r.Expiry {
		return r.undoExpiry(ctx)
	}
	return r.restoreLogged(ctx, func(audit.Event) bool { return true })
}

type restorer struct {
	Params
	env   transforms.Env
	store store.Store
	// log is that of the run which deleted, and outcomes this run's.
	log, outcomes *journal.Journal
}

// eachDeletion visits each file that the log shows, or may show, as deleted.
func (r restorer) eachDeletion(ctx context.Context, visit func(audit.Event) error) error {
	return audit.EachOutcome(ctx, r.log, []string{audit.Planned, audit.Abandoned, audit.Failed, audit.Spared, audit.Deleted}, func(event audit.Event) error {
		if event.Action == audit.Spared {
			return nil
		}
		return visit(event)
	})
}

// restoreLogged restores the wanted ones of those, in no order.
func (r restorer) restoreLogged(ctx context.Context, wanted func(audit.Event) bool) error {
	var batch []audit.Event
	err := r.eachDeletion(ctx, func(event audit.Event) error {
		if wanted(event) {
			batch = append(batch, event)
		}
		if len(batch) < batchFiles {
			return nil
		}
		full := batch
		batch = batch[:0]
		return r.restoreBatch(ctx, full)
	})
	if err != nil {
		return err
	}
	return r.restoreBatch(ctx, batch)
}

func (r restorer) restoreBatch(ctx context.Context, batch []audit.Event) error {
	return permit.Act(ctx, func(ctx context.Context) error {
		done := make([]audit.Event, len(batch))
		err := par.Each(ctx, r.env.Workers(), len(batch), func(ctx context.Context, i int) error {
			done[i] = r.restore(ctx, batch[i])
			progress.Add(ctx, r.env.Run, progress.Settled, 1)
			return ctx.Err()
		})
		return errors.Join(err, r.record(ctx, done))
	})
}

// record passes over the outcomes that have no action.
func (r restorer) record(ctx context.Context, done []audit.Event) error {
	return journal.AppendOutcome(ctx, r.outcomes, slices.DeleteFunc(done, func(e audit.Event) bool { return e.Action == "" })...)
}

// restore returns the outcome for a deletion's event. It has no action if the
// file never went, or the run was interrupted.
func (r restorer) restore(ctx context.Context, event audit.Event) audit.Event {
	action, err := r.try(ctx, event)
	if err != nil {
		action = ""
	}
	event.Action, event.Reason, event.Time = action, "", time.Now().UTC()
	if err != nil && ctx.Err() == nil {
		event.Action, event.Reason = audit.NotRestored, err.Error()
	}
	return event
}

func (r restorer) try(ctx context.Context, event audit.Event) (action string, err error) {
	if canonical, err := store.Canonical(event.Path); err != nil || canonical != event.Path || event.Version == "" {
		return "", errors.New("its line in the log is damaged")
	}
	switch found, err := r.store.Stat(ctx, event.Path); {
	case err == nil && event.Action != audit.Deleted:
		return "", nil
	case err == nil:
		return r.occupiedBy(ctx, found, event.File)
	case !errors.Is(err, store.ErrNotFound):
		return "", err
	case r.DryRun:
		return audit.WouldRestore, r.checkRestorable(ctx, event.File)
	}
	if r.Trash != "" {
		err = r.fromTrash(ctx, event.File)
	} else {
		err = r.fromVersions(ctx, event.File)
	}
	if err == nil || ctx.Err() != nil && r.cameBack(ctx, event.File) {
		return audit.Restored, nil
	}
	// A reply may have been lost, or another undo been quicker.
	if found, statErr := r.store.Stat(ctx, event.Path); statErr == nil {
		_, err = r.occupiedBy(ctx, found, event.File)
	}
	return audit.Restored, err
}

// cameBack looks at a file whose restoring an interrupt cut short, perhaps after its copy.
func (r restorer) cameBack(ctx context.Context, file sweep.File) bool {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	found, err := r.store.Stat(ctx, file.Path)
	return err == nil && found.Kind == store.File && found.Size == file.Size
}

var errOccupied = errors.New("another file is at its path now, and is not replaced")

// occupiedBy tells a file that an earlier undo restored from another: by its
// bytes while the trash has a copy, and otherwise by its size.
func (r restorer) occupiedBy(ctx context.Context, found store.Entry, file sweep.File) (action string, err error) {
	if found.Kind != store.File || found.Size != file.Size {
		return "", errOccupied
	}
	if r.Trash == "" {
		return audit.Present, nil
	}
	trashed := audit.InTrash(r.Trash, file.Path)
	if _, err = r.store.Stat(ctx, trashed); err == nil && r.DryRun {
		var same bool
		if same, err = store.SameBytes(ctx, r.store, store.Target{Path: trashed}, file.Path); err == nil && !same {
			err = store.ErrExists
		}
	} else if err == nil {
		err = store.Move(ctx, r.store, store.Target{Path: trashed}, file.Path) // It finishes a move that was cut short.
	}
	if errors.Is(err, store.ErrExists) {
		return "", errOccupied
	} else if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	return audit.Present, nil
}

// checkRestorable returns what would keep an absent file from coming back. No request says
// whether a bucket still holds a deleted version, short of restoring it.
func (r restorer) checkRestorable(ctx context.Context, file sweep.File) (err error) {
	if r.Trash != "" {
		_, err = r.inTrash(ctx, file)
	} else if !store.TraitsOf(file.Path).Restores {
		err = errNotKept
	}
	return err
}

var errNotKept = field.Error("its store keeps no deleted files, and the run had no {Trash}")

func (r restorer) inTrash(ctx context.Context, file sweep.File) (store.Target, error) {
	trashed := audit.InTrash(r.Trash, file.Path)
	found, err := r.store.Stat(ctx, trashed)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("it is not in the trash, at %q", trashed)
	} else if err == nil && found.Size != file.Size {
		err = fmt.Errorf("its copy in the trash, at %q, has %d bytes and not %d", trashed, found.Size, file.Size)
	}
	return store.Target{Path: trashed, Version: found.Version}, err
}

func (r restorer) fromTrash(ctx context.Context, file sweep.File) error {
	trashed, err := r.inTrash(ctx, file)
	if err != nil {
		return err
	}
	return store.Move(ctx, r.store, trashed, file.Path)
}

func (r restorer) fromVersions(ctx context.Context, file sweep.File) error {
	err := r.store.Restore(ctx, store.Target{Path: file.Path, Version: file.Version})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return errors.New("the bucket does not hold the deleted version")
	case errors.Is(err, errors.ErrUnsupported) && !store.TraitsOf(file.Path).Restores:
		return errNotKept
	}
	return err
}
