package scopes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
)

// ExpiryParams configure PaimonExpiry. The zero value applies each table's own
// retention to its main branch.
type ExpiryParams struct {
	// Branch is the one whose history expires. What any branch needs is kept.
	Branch string
	// Overrides without a TimeZone take this machine's, and on a cluster leave it unknown.
	Overrides retention.Overrides
	// DeletedTags has, by a table's path, the edits that deleted tags of the branch. What
	// only those tags needed goes too. Edits of other kinds are passed over.
	DeletedTags map[string][]action.Edit
	// PendingTags is DeletedTags for a dry run only. It decides as if the edits that create
	// and delete tags had been made.
	PendingTags map[string][]action.Edit
	// PendingCommits is for a dry run only. By a table's path, it decides as if dredge
	// had made that many more commits.
	PendingCommits map[string]int
}

// Expiry is the decision about one table.
type Expiry struct {
	// Scope carries out Plan. It is of use only if the plan is not empty.
	Scope  sweep.Scope
	Policy retention.Policy
	Plan   retention.Plan
	// Later counts the snapshots that pending commits would expire beyond Plan.
	Later int
	// HeldBytes is at most what the plan's HoldingTag keeps from being freed.
	HeldBytes int64
	// Stranded are the consumers whose next changelog goes, as only DeleteAll allows.
	Stranded []retention.Consumer
	// Duties are what the table asks for besides.
	Duties []retention.Duty
	// OwnOptions are those of the table's options that Policy rests on: not overridden.
	OwnOptions paimon.Options
	// Status and Reason are set if the table was skipped or refused.
	Status sweep.Status
	Reason string
}

// PaimonExpiry decides what expires from each table, at the cost of a few
// requests for a table where nothing does. Listing such a scope gives the files
// that the expiring roots reach; pass it to antijoin.Subtract.
func PaimonExpiry(ctx context.Context, env transforms.Env, tables []catalog.Table, params ExpiryParams) ([]Expiry, error) {
	st, err := env.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	expiries, now := make([]Expiry, len(tables)), time.Now().Truncate(time.Millisecond)
	assumedZone := ""
	if env.Control == "" { // A worker's zone says nothing of the writers'.
		assumedZone = localzone.Name()
	}
	workersEach := max(env.Workers()/max(len(tables), 1), 1)
	err = par.Each(ctx, env.Workers(), len(tables), func(ctx context.Context, i int) error {
		e := &expiries[i]
		e.Scope = sweep.Scope{Name: tables[i].String(), Root: tables[i].Path, Settings: map[string]string{}}
		if err := e.decide(ctx, st, tables[i], params, now, assumedZone, workersEach); err != nil {
			e.Plan, e.Status, e.Reason = retention.Plan{}, formats.StatusOf(err), err.Error()
		}
		return ctx.Err()
	})
	return expiries, err
}

func (e *Expiry) decide(ctx context.Context, st store.Store, t catalog.Table, params ExpiryParams, now time.Time, assumedZone string, workers int) error {
	if t.Linked {
		return format.Skip(errLinked.Error())
	}
	branch := table.Open(st, t.Path).Branch(params.Branch)
	schema, err := branch.LatestSchema(ctx)
	if errors.Is(err, table.ErrNoSchema) && branch.BranchName() != table.MainBranch {
		return fmt.Errorf("it has no branch %q", params.Branch)
	} else if errors.Is(err, table.ErrNoSchema) {
		return paimonfmt.WhyNoSchema(ctx, branch)
	} else if err := cmp.Or(err, paimonfmt.CheckServed(branch, t.Served)); err != nil {
		return err
	}
	e.Duties = retention.UnperformedDuties(schema.Options)
	e.OwnOptions = maps.Clone(schema.Options)
	maps.DeleteFunc(e.OwnOptions, func(key, _ string) bool { return !retention.Uses(key) || params.Overrides.Options[key] != "" })
	if e.Policy, err = retention.Resolve(schema.Options, params.Overrides, now); err != nil {
		return err
	}
	if tags := e.Policy.AutomaticTags; tags != nil && tags.TimeZone == "" {
		tags.TimeZone, tags.ZoneAssumed = assumedZone, assumedZone != ""
	}
	earlier := paimonfmt.Earlier{DeletedTags: params.DeletedTags[t.Path], PendingCommits: params.PendingCommits[t.Path], PendingTags: params.PendingTags[t.Path]}
	order, err := paimonfmt.NewOrder(ctx, branch, e.Policy, earlier, workers)
	if err != nil {
		return err
	}
	for key, value := range params.Overrides.Options {
		if paimon.ShapesLayout(key) {
			e.Scope.Settings[paimonfmt.OptionPrefix+key] = value
		}
	}
	e.Plan, e.Later, e.HeldBytes = order.Plan, order.Later, order.HeldBytes
	e.Stranded = order.Stranded
	e.Scope, err = order.Scope(e.Scope)
	return err
}
