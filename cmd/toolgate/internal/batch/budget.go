package batch

// A batch's spending is counted in a named budget, even while it has no cap, so that a cap given
// later counts what was spent before. The cap itself is recorded with each run that a submission
// starts or continues, and the newest such record is the batch's cap.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

func (l *loader) budgetName() string { return l.legacyBudgetName() + "@" + l.projectDigest }

// legacyBudgetName is the budget of a batch that began before runs had a project. Such a batch keeps it.
func (l *loader) legacyBudgetName() string { return "batch/" + l.Name }

// settleBudget sets the budget that the batch's runs get.
func (l *loader) settleBudget(ctx context.Context) error {
	l.budget = spend.Budget{Name: l.budgetName(), Total: l.Cap}
	_, usedOwn := l.balances[l.budgetName()]
	_, usedLegacy := l.balances[l.legacyBudgetName()]
	hasLegacyRun := slices.ContainsFunc(l.stored, func(run storedRun) bool { return run.id.isLegacy() })
	if !usedOwn && (usedLegacy || hasLegacyRun) {
		l.budget.Name = l.legacyBudgetName()
	}
	finished := l.Finished()
	if finished == (l.Cap == 0) {
		return nil // either nothing will run and no cap is new, or the runs will record the new cap
	}
	last, err := l.lastCap(ctx)
	switch {
	case err != nil:
		return err
	case l.Cap == 0:
		l.budget.Total = last
	case l.Cap != last:
		return l.recordCap(ctx, l.Items[0].id)
	}
	return nil
}

// lastCap returns the cap that the batch was last given, or 0. It looks at all of the batch's
// runs, since the file may no longer have any of their lines.
func (l *loader) lastCap(ctx context.Context) (spend.USD, error) {
	// The ledger has the cap of the latest request, which is all that is left if runs were deleted.
	last := l.balances[l.budget.Name].Budget.Total
	var recorded time.Time
	for _, run := range l.stored {
		if !run.Updated.After(recorded) {
			continue
		}
		records, err := l.read(ctx, run.id)
		if err != nil {
			return 0, err
		}
		for _, r := range records {
			// A submission records one budget. "resume --budget" records two, and copies the run's old cap.
			if r.Start == nil || len(r.Start.Budgets) != 1 || !r.Time.After(recorded) {
				continue
			}
			if budget := r.Start.Budgets[0]; budget.Name == l.budget.Name && budget.Total != 0 {
				last, recorded = budget.Total, r.Time
			}
		}
	}
	return last, nil
}

// recordCap records the batch's cap with a run that has ended, for a submission that has no run to
// start or continue. The run's stop is recorded again after it, so that the run stays ended.
func (l *loader) recordCap(ctx context.Context, id runID) (err error) {
	lease, records, err := l.store.Journal().Acquire(ctx, id.String(), "", journal.Resume)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lease.Release(context.WithoutCancel(ctx))) }()
	state := journal.Replay(records)
	if state.Stop == nil {
		return journal.ErrBusy // it was resumed since it was read
	}
	start := state.Start
	start.Budgets = []spend.Budget{l.budget}
	seq, now := state.NextSeq(), time.Now()
	return lease.Append(ctx, []journal.Record{
		{Seq: seq, Time: now, Kind: journal.KindStart, Start: &start},
		{Seq: seq + 1, Time: now, Kind: journal.KindStop, Stop: state.Stop},
	})
}
