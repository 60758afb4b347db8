package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A runOpener opens runs in one store, under the caps that apply to all of them.
type runOpener struct {
	store   Store
	private bool // the store is a default one, which nobody else can see
	meter   *spend.Meter
	budgets []spend.Budget
	onAlert func(spend.Alert)
	project journal.Project

	observer Observer // unless the run has its own
}

func newRunOpener(config Config) *runOpener {
	op := &runOpener{store: config.Store, private: config.Store == nil, budgets: slices.Clone(config.Budgets),
		onAlert: config.OnAlert, observer: config.Observer, project: config.Project}
	if op.private {
		op.store = NewMemoryStore()
	}
	op.meter = spend.NewMeter(op.store.Ledger(), config.Prices)
	return op
}

func (op *runOpener) checkBudgets(budgets []spend.Budget) error {
	var errs []error
	for _, b := range budgets {
		errs = append(errs, b.Validate())
		if op.private && b.NeedsStore() {
			errs = append(errs, errors.New("day, month and total caps need a Store, or a restart would forget what was spent; see package store"))
		}
	}
	return errors.Join(errs...)
}

// open takes the lease of a run, makes it safe to go on with, and returns the dispatcher of its
// main thread. The listener may be nil.
func (op *runOpener) open(ctx context.Context, gate *Gate, o *runOptions, listener func(Event)) (*dispatcher, error) {
	id := o.id
	if id == "" && o.mode == journal.Create {
		id = journal.NewRunID()
	}
	values, err := recordable(o.context)
	if err := errors.Join(err, checkName("run id", id, 1), checkName("owner", o.owner, 0), op.checkBudgets(o.budgets), op.checkSubAgents(gate)); err != nil {
		return nil, err
	}
	if err := op.addIndexes(ctx, gate); err != nil {
		return nil, err
	}
	lease, records, err := op.store.Journal().Acquire(ctx, id, o.owner, o.mode)
	if err != nil {
		return nil, err
	}
	project := cmp.Or(o.project, op.project)
	if err := checkProject(records, project); err != nil {
		return nil, cmp.Or(lease.Release(context.WithoutCancel(ctx)), err)
	}
	if o.precondition != nil {
		if err := o.precondition(records); err != nil {
			return nil, cmp.Or(lease.Release(context.WithoutCancel(ctx)), err)
		}
	}
	r := &run{id: id, owner: o.owner, lease: lease, pause: o.pause, abandoned: gate.abandoned, readsHistory: gate.readsHistory,
		readsOrigin: gate.readsOrigin, state: journal.Replay(records), executions: map[*journal.Slot]*execution{}}
	r.indexes = op.indexReader()
	r.state.History.View = &journal.IndexView{} // refuses a check that reads an index without declaring it
	r.nextSeq, r.noChangesUntil = r.state.NextSeq(), endOfInterrupted(r.state)
	if o.observer != nil {
		r.watcher = o.observer(ctx, id, o.owner)
	} else if op.observer != nil {
		r.watcher = op.observer(ctx, id, o.owner)
	}
	if listener != nil {
		r.wake = make(chan struct{}, 1)
	}

	start := r.state.Start
	start.Run, start.Owner = id, o.owner
	if len(records) == 0 {
		start.Project = project
	}
	if values != nil {
		start.Context = values
	}
	if o.budgets != nil {
		start.Budgets = o.budgets
	}
	start.Model = cmp.Or(o.model, start.Model)
	if len(records) == 0 || values != nil || o.budgets != nil || start.Model != r.state.Start.Model {
		r.record(Event{Kind: journal.KindStart, Start: &start})
	}
	r.account, err = op.meter.Open(ctx, spend.Scope{Run: id, Owner: o.owner, Epoch: lease.Epoch(), Resumed: len(records) > 0,
		Budgets: slices.Concat(op.budgets, start.Budgets), Context: start.Context, OnAlert: func(alert spend.Alert) {
			r.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: "budget", Text: alert.String()}})
			if op.onAlert != nil {
				op.onAlert(alert)
			}
		}})
	if err != nil {
		return nil, errors.Join(err, r.release(ctx))
	}
	for _, slot := range r.state.Unfinished() {
		if slot.Started() && slot.Call.Effect == Write {
			r.record(interrupted(slot, "the program stopped while it was running"))
		}
	}
	return &dispatcher{run: r, gate: gate, account: r.account, secrets: gate.secrets, approver: o.approver, listener: listener}, nil
}

// decide approves or denies a pending call of a run that is at rest.
func (op *runOpener) decide(ctx context.Context, run string, d Decision, options []RunOption) error {
	owner, err := ownerOnly("Decide", options)
	if err != nil {
		return err
	}
	return journal.Decide(ctx, op.store.Journal(), run, owner, d)
}

// recordable returns the context as the journal will give it back, so that contracts see the
// same values before and after a resume.
func recordable(values Context) (Context, error) {
	if values == nil {
		return nil, nil
	}
	var copied Context
	data, err := json.Marshal(values)
	if err == nil {
		err = json.Unmarshal(data, &copied)
	}
	if err != nil {
		return nil, fmt.Errorf("the run's context must be JSON: %w", err)
	}
	return copied, nil
}

const maxName = 256

func checkName(what, name string, shortest int) error {
	if name == "" && shortest == 0 {
		return nil
	}
	if err := journal.CheckName(name, maxName); err != nil {
		return fmt.Errorf("the %s %w", what, err)
	}
	return nil
}

// checkProject refuses to go on with a run that another project began, since the run would get
// the wrong tools, contracts and caps.
func checkProject(records []Event, caller journal.Project) error {
	if len(records) == 0 || records[0].Start == nil {
		return nil
	}
	start := records[0].Start
	if !start.Project.Excludes(caller) {
		return nil
	}
	origin := ""
	if start.Project.Config != "" {
		origin = ", with the config " + start.Project.Config
	}
	return fmt.Errorf("%w: %s began in the project %q%s, and this is the project %q",
		journal.ErrOtherProject, start.Run, start.Project.ID, origin, caller.ID)
}
