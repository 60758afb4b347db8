package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A home is where runs are kept and what they are held to.
type home struct {
	store   Store
	private bool // the store is a default one, which nobody else can see
	meter   *spend.Meter
	budgets []spend.Budget
	onAlert func(spend.Alert)
	project journal.Project

	observer Observer // unless the run has its own
}

func newHome(config Config) *home {
	h := &home{store: config.Store, private: config.Store == nil, budgets: slices.Clone(config.Budgets),
		onAlert: config.OnAlert, observer: config.Observer, project: config.Project}
	if h.private {
		h.store = NewMemoryStore()
	}
	h.meter = spend.NewMeter(h.store.Ledger(), config.Prices)
	return h
}

func (h *home) checkBudgets(budgets []spend.Budget) error {
	var errs []error
	for _, b := range budgets {
		errs = append(errs, b.Validate())
		if h.private && b.NeedsStore() {
			errs = append(errs, errors.New("day, month and total caps need a Store, or a restart would forget what was spent; see package store"))
		}
	}
	return errors.Join(errs...)
}

// open takes the lease of a run and makes it safe to go on with. The listener may be nil.
func (h *home) open(ctx context.Context, gate *Gate, o *runOptions, listener func(Event)) (*runner, error) {
	id := o.id
	if id == "" && o.mode == journal.Create {
		id = journal.NewRunID()
	}
	values, err := recordable(o.context)
	if err := errors.Join(err, checkName("run id", id, 1), checkName("owner", o.owner, 0), h.checkBudgets(o.budgets), h.checkSubAgents(gate)); err != nil {
		return nil, err
	}
	lease, records, err := h.store.Journal().Acquire(ctx, id, o.owner, o.mode)
	if err != nil {
		return nil, err
	}
	project := cmp.Or(o.project, h.project)
	if err := checkProject(records, project); err != nil {
		return nil, cmp.Or(lease.Release(context.WithoutCancel(ctx)), err)
	}
	if o.admit != nil {
		if err := o.admit(records); err != nil {
			return nil, cmp.Or(lease.Release(context.WithoutCancel(ctx)), err)
		}
	}
	r := &run{id: id, owner: o.owner, lease: lease, pause: o.pause, approver: o.approver, stragglers: gate.stragglers, readsHistory: gate.readsHistory,
		state: journal.Replay(records), flights: map[*journal.Slot]*flight{}}
	r.nextSeq, r.noChangesUntil = r.state.NextSeq(), endOfInterrupted(r.state)
	if o.observer != nil {
		r.watcher = o.observer(ctx, id, o.owner)
	} else if h.observer != nil {
		r.watcher = h.observer(ctx, id, o.owner)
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
	if len(records) == 0 || values != nil || o.budgets != nil {
		r.record(Event{Kind: journal.KindStart, Start: &start})
	}
	r.account, err = h.meter.Open(ctx, spend.Scope{Run: id, Owner: o.owner, Epoch: lease.Epoch(), Resumed: len(records) > 0,
		Budgets: slices.Concat(h.budgets, start.Budgets), OnAlert: func(alert spend.Alert) {
			r.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: "budget", Text: alert.String()}})
			if h.onAlert != nil {
				h.onAlert(alert)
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
	return &runner{run: r, gate: gate, account: r.account, secrets: gate.secrets, listener: listener}, nil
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

func checkName(what, name string, shortest int) error {
	if len(name) < shortest || len(name) > 256 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the %s %.40q must be %d to 256 bytes of text, with no control characters", what, name, shortest)
	}
	return nil
}
