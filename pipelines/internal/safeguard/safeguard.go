// Package safeguard is what orphan removal, on Paimon and Fluss, and expiry share around
// their pipelines: saved plans, the trash, and whether a run can be undone.
package safeguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/hostless"
	"github.com/lakedredge/dredge/internal/ownfiles"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/deletion"
	"github.com/lakedredge/dredge/transforms/scopes"
)

// The names of the jobs in audit logs.
const (
	CleanJob  = "remove_orphan_files"
	ApplyJob  = "apply"
	ExpireJob = "expire_snapshots"
)

// Settings are the fields of orphans.Config of the same names.
type Settings struct {
	OlderThan      time.Time
	DryRun         bool
	Plan, Trash    string
	Only           *plan.Plan
	Cleaner        deletion.CleanerRef
	BeforeDeleting func(audit.Undo)
	Runner         runners.Options
	// Unused are the keys of the runner's storage settings that a plan leaves out.
	Unused []string
	// Guarded are folders, besides those of the scopes, that no file of the run may lie in.
	Guarded []string
	// Expiry says that the run is one. Only a trash then lets it be undone.
	Expiry bool
}

// Validate returns the first fault that shows without any connection, or nil.
func (s Settings) Validate() error {
	_, err := s.canonical()
	return err
}

func (s Settings) canonical() (_ Settings, err error) {
	if (s.Trash != "" || s.Plan != "") && s.Cleaner != (deletion.CleanerRef{}) {
		return s, errors.New("a cleaner of the caller's cannot be combined with a trash folder or a saved plan")
	}
	if s.Plan != "" {
		if s.Plan, err = store.Canonical(s.Plan); err != nil {
			return s, field.Errorf("{Plan}: %w", err)
		}
	}
	if s.Trash != "" {
		if s.Trash, err = store.Canonical(s.Trash); err != nil {
			return s, field.Errorf("{Trash}: %w", err)
		}
	}
	if s.Plan != "" && s.Runner.Detaches() {
		return s, field.Error("{Plan} needs to wait for the job, since the plan is saved when it ends")
	}
	return s, s.Runner.CheckPaths(s.workersPaths()...)
}

// workersPaths leaves out a plan that is being saved, which the launcher writes.
func (s Settings) workersPaths() (paths []string) {
	if s.Only != nil {
		paths = append(paths, s.Only.Path)
		for _, t := range s.Only.Tables {
			paths = append(paths, t.Path)
		}
	}
	return append(paths, s.Trash)
}

// Run is a run that has started.
type Run struct {
	*runners.Run
	// Only and Deletion are for the pipeline's transforms.
	Only     plan.Ref
	Deletion deletion.Params
	Undo     audit.Undo
	// AuditLog is empty if the journal is not kept, and Trash if no file is moved.
	AuditLog, Trash string

	settings Settings
	store    store.Store
}

// Start checks the plan's and the trash's paths, and starts a run over the scopes.
// The runner's ID must be set, and the caller must Close the run.
func Start(ctx context.Context, given Settings, found []sweep.Scope) (*Run, error) {
	s, err := given.canonical()
	if err != nil {
		return nil, err
	}
	r := &Run{settings: s, Deletion: deletion.Params{DryRun: s.DryRun, Cleaner: s.Cleaner}}
	if r.store, err = launch.Env(s.Runner).OpenStore(ctx); err != nil {
		return nil, err
	}
	var folders []string
	for _, scope := range found {
		folders = append(folders, scopes.Folders(scope)...)
	}
	if err := r.checkPaths(ctx); err != nil {
		return nil, err
	}
	job, details := CleanJob, audit.Details{DryRun: s.DryRun, OlderThan: s.OlderThan, Cleaner: s.Cleaner.Name}
	details.Storage = s.Runner.Store.Record(store.UnusedSettings(s.Runner.Store.Settings)) // An undo needs only the stores.
	if s.Only != nil {
		job, r.Only, details.Plan = ApplyJob, s.Only.Ref, s.Only.Path
	} else if s.Expiry {
		job = ExpireJob
	}
	places := []ownfiles.Place{{What: "the trash folder", URI: s.Trash}, {What: "the plan", URI: s.Plan}}
	if s.Runner.AuditLog == "" { // A dry run writes none there, and is refused as the real one would be.
		places = append(places, ownfiles.Place{What: "the audit log", URI: s.defaultLog()})
	}
	if !s.DryRun {
		s.Runner.AuditLog = cmp.Or(s.Runner.AuditLog, s.defaultLog())
		if s.Trash != "" {
			r.Trash = store.Join(s.Trash, s.Runner.ID)
			r.Deletion.Cleaner = deletion.Trash(r.Trash)
		}
	}
	r.Undo = s.undo(ctx, r.store, folders)
	details.Trash, details.Undo = r.Trash, r.Undo
	if r.Run, err = launch.Start(ctx, s.Runner, job, details, append(folders, s.Guarded...), places...); err != nil {
		return nil, err
	}
	if s.Runner.AuditLog != "" {
		r.AuditLog = r.Env.Journal
	}
	if !s.DryRun && s.BeforeDeleting != nil {
		s.BeforeDeleting(r.Undo)
	}
	return r, nil
}

// defaultLog keeps the record that an undo needs with the trash, or beside the plan.
func (s Settings) defaultLog() string {
	switch {
	case s.Trash != "":
		return s.Trash + "/"
	case s.Only != nil:
		return s.Only.Path + "." + s.Runner.ID + ".log"
	}
	return ""
}

func (r *Run) checkPaths(ctx context.Context) error {
	s := r.settings
	if info, err := os.Stat(s.Trash); err == nil && store.IsLocal(s.Trash) && !info.IsDir() {
		return fmt.Errorf("the trash %q is not a directory", s.Trash)
	}
	if s.Plan == "" {
		return nil
	}
	if log, _ := store.Canonical(s.Runner.AuditLog); s.Runner.AuditLog != "" && store.IsLocal(log) == store.IsLocal(s.Plan) && hostless.Path(log) == hostless.Path(s.Plan) {
		return field.Error("{Plan} and {AuditLog} name the same file")
	}
	return plan.CheckAbsent(ctx, r.store, s.Plan)
}

// SavePlan saves a finished dry run's plan if that was asked for, and returns its
// path. Of the header it needs only the format's part.
func (r *Run) SavePlan(ctx context.Context, header plan.Header, reports []sweep.Report) (string, error) {
	s := r.settings
	if s.Plan == "" {
		return "", nil
	}
	header.Run, header.Time, header.OlderThan = s.Runner.ID, time.Now().UTC().Truncate(time.Second), s.OlderThan
	header.Trash, header.Storage = s.Trash, s.Runner.Store.Record(s.Unused)
	if err := plan.Save(ctx, r.store, s.Plan, header, reports, r.Journal); err != nil {
		return "", err
	}
	return s.Plan, nil
}

// Storage returns the settings that reach what a plan or a log is about.
func Storage(recorded store.Recorded, given store.Config) store.Config {
	merged, lacking := recorded.Under(given)
	if len(lacking) > 0 {
		slog.Warn(field.Text("the earlier run had secrets, which are never saved; unless ambient credentials will do, give them again with {Store.Settings}"), "keys", lacking)
	}
	if _, asksCatalog := merged.Settings["catalog.tables"]; !asksCatalog {
		// The earlier run may have gone by a path, and past a REST catalog that is given now.
		merged = catalog.Selection{Path: "/", Settings: merged.Settings}.Storage(merged)
	}
	return merged
}
