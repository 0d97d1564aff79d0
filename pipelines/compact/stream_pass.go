package compact

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/performing"
	"github.com/lakedredge/dredge/transforms/scopes"
)

const (
	checkIntervalOption  = "partition.expiration-check-interval"
	defaultCheckInterval = time.Hour
)

// streamPass is one round of a stream's duties in one table.
type streamPass struct {
	fn    *expiryFn
	table catalog.Table
	// now is in Unix milliseconds.
	now int64
	// next starts as the last pass left it.
	next expirySchedule

	performed action.Report
	expired   expire.Table
}

// run performs what is due. A table that we do not compact is someone else's to maintain.
func (p *streamPass) run(ctx context.Context) error {
	st, err := p.fn.Env.OpenStore(ctx)
	if err != nil {
		return err
	}
	p.next.PartitionsNext = 0
	base, err := commit.ReadCompactable(ctx, st, compaction.Table{Path: p.table.Path, Overrides: paimon.Options{"branch": p.fn.Branch}})
	if _, skipped := errors.AsType[compaction.Unsupported](err); skipped || errors.Is(err, table.ErrNoSnapshot) || errors.Is(err, table.ErrNoSchema) {
		return nil
	} else if err != nil {
		return err
	}
	if !compaction.ClusteringOf(base.Schema.Options).IsZero() {
		return nil // Only a batch clusters it.
	}
	// The coordinator goes on with a named table, and reads none that has no room for a part.
	known := p.next.Other
	if active, err := hasOtherCompactor(ctx, base, p.fn.Buckets, &p.next.Other, p.fn.Env.Workers()); active || err != nil {
		if active && p.next.Other.User != known.User {
			slog.Info(leftToOther+p.next.Other.String(), "table", p.table.String())
		}
		return err
	}
	options := maps.Clone(base.Schema.Options)
	maps.Copy(options, p.fn.Duties.Options)
	// The tags that went before a failure have their files freed all the same.
	return errors.Join(p.performActions(ctx, options), p.expireDue(ctx))
}

// performActions performs the chosen duties that have work, and warns once of each other
// that has. Looking first keeps a pass with nothing to do out of the audit log.
func (p *streamPass) performActions(ctx context.Context, options paimon.Options) error {
	d := p.fn.Duties
	setting, job, err := d.search(ctx, p.fn.Env, p.fn.Branch)
	if err != nil {
		return err
	}
	interval, intervalErr := options.Duration(checkIntervalOption, defaultCheckInterval)
	_, partitionsExpire := options[partitions.TimeOption]
	partitionsDue := partitionsExpire && p.now >= p.next.PartitionsChecked+interval.Milliseconds()
	p.warn(duties.FindUnchosen(ctx, setting, job, p.table, p.othersToCheck(partitionsDue)))
	// A table whose expiry was refused may be damaged, and then keeps all that it has.
	if p.next.Refused {
		return nil
	}
	chosen := slices.DeleteFunc(d.Chosen(), func(duty duties.Duty) bool { return duty.Name == duties.PartitionExpiry && !partitionsDue })
	if err := p.perform(ctx, chosen, duties.Find(ctx, setting, job, p.table, chosen)); err != nil || p.performed.Err() != nil {
		return err
	}
	if partitionsDue {
		p.next.PartitionsChecked = p.now
	}
	if partitionsExpire && !slices.Contains(p.next.Warned, duties.PartitionExpiry) {
		p.next.PartitionsNext = p.next.PartitionsChecked + interval.Milliseconds()
	}
	if partitionsExpire && slices.Contains(d.Actions, duties.PartitionExpiry) {
		return intervalErr
	}
	return nil
}

// othersToCheck returns the duties that are not chosen, and whose turn it is to be looked at.
func (p *streamPass) othersToCheck(partitionsDue bool) []duties.Duty {
	tagsDue := p.now >= p.next.TagsChecked+idlePassEvery.Milliseconds()
	if tagsDue {
		p.next.TagsChecked = p.now
	}
	turn := map[string]bool{duties.AutomaticTags: tagsDue, duties.TagExpiry: tagsDue, duties.PartitionExpiry: partitionsDue}
	return slices.DeleteFunc(p.fn.Duties.Others(), func(duty duties.Duty) bool { return !turn[duty.Name] || slices.Contains(p.next.Warned, duty.Name) })
}

// warn goes on looking at a duty that could not be judged, since the store may have been at fault.
func (p *streamPass) warn(due []duties.Due) {
	for _, d := range due {
		if d.Warn(p.table.String()); d.Err == nil {
			p.next.Warned = append(slices.Clip(p.next.Warned), d.Name)
		}
	}
}

// perform starts with the first duty that is due, since that may give the later ones work.
func (p *streamPass) perform(ctx context.Context, chosen []duties.Duty, due []duties.Due) error {
	if len(due) == 0 {
		return nil
	}
	chosen = chosen[slices.IndexFunc(chosen, func(duty duties.Duty) bool { return duty.Name == due[0].Name }):]
	return p.withJournal(ctx, func(env transforms.Env) (err error) {
		p.performed, err = performing.Inline(ctx, env, p.table, p.fn.Duties.actionParams(p.fn.Branch, chosen))
		return err
	})
}

func (p *streamPass) expireDue(ctx context.Context) error {
	params := p.fn.expiry()
	params.DeletedTags = map[string][]action.Edit{p.table.Path: p.performed.Edits}
	if params.Retention.Keep == duties.KeepAll && !actions.DeletesTag(p.performed.Edits) {
		p.next.Refused = false
		return nil
	}
	decided, err := scopes.PaimonExpiry(ctx, p.fn.Env, []catalog.Table{p.table}, scopes.ExpiryParams{
		Branch: params.Branch, Overrides: params.Retention, DeletedTags: params.DeletedTags,
	})
	if err != nil {
		return err
	}
	if d := decided[0]; d.Plan.Empty() {
		p.expired = expire.Table{
			Name: p.table.String(), Status: d.Status, Reason: d.Reason,
			HeldBy: d.Plan.Hold, HoldingWriter: d.Plan.HoldingWriter, HoldingTag: d.Plan.HoldingTag, HeldBytes: d.HeldBytes,
		}
	} else {
		params.Retention.MaxDeletes = int(min(d.Policy.MaxDeletes*commitsPerPass, retention.Unlimited))
		err = p.withJournal(ctx, func(env transforms.Env) (err error) {
			p.expired, err = expire.Inline(ctx, env, p.table, params)
			return err
		})
	}
	p.next.Refused = p.expired.Status == sweep.Refused || p.next.Refused && err != nil
	return err
}

// withJournal gives work the run's journal if that is kept. Otherwise it gives it one of
// its own, and removes that afterwards: the run's would grow for as long as the stream lasts.
func (p *streamPass) withJournal(ctx context.Context, work func(transforms.Env) error) error {
	env := p.fn.Env
	if !p.fn.Audited {
		env.Journal += "." + rand.Text()
	}
	log, err := env.OpenJournal(ctx)
	if err != nil {
		return err
	} else if p.fn.Audited {
		log.AllowRotation(env.Run, StreamJob)
		return work(env)
	}
	if err = log.Create(ctx, env.Run, expire.Job, nil); err == nil {
		err = work(env)
	}
	return cmp.Or(err, log.Remove(context.WithoutCancel(ctx)))
}

func (p *streamPass) whatFailed() string {
	if p.performed.Err() != nil && p.expired.Err() == nil {
		return "a duty"
	}
	return "expiry"
}
