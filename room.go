package toolgate

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A Host holds runs that several agents share, with one journal and one budget. Package chat is
// built on it; use it directly only for a way of taking turns that chat does not have.
type Host struct {
	home     *home
	approver Approver
	shared   *Gate // has no tools: only what all the agents' gates must agree on
}

// NewHost returns a host for the agents. Of config, Store, Prices, OnAlert, Observer and Approver
// apply, and default to the agents'; Budgets cap a whole run; Secrets add to the agents'; and
// Tools are those to be given to [Seat.Call].
func NewHost(config Config, agents ...*Agent) (*Host, error) {
	prices, shared := spend.Prices{}, &Gate{stragglers: &stragglers{}}
	for _, a := range agents {
		if config.Store == nil {
			config.Store = a.config.Store
		} else if own := a.config.Store; own != nil && differ(own, config.Store) {
			return nil, errors.New("agents that share a run must have the same Store, or none")
		}
		if config.OnAlert == nil {
			config.OnAlert = a.config.OnAlert
		}
		if config.Observer == nil {
			config.Observer = a.config.Observer
		}
		maps.Copy(prices, a.config.Prices)
		shared.secrets = shared.secrets.With(a.gate.secrets...)
		shared.readsHistory = shared.readsHistory || a.gate.readsHistory
		shared.needStore = append(shared.needStore, a.gate.needStore...)
	}
	maps.Copy(prices, config.Prices)
	config.Prices = prices
	h := &Host{home: newHome(config), approver: config.Approver, shared: shared}
	shared.secrets = shared.secrets.With(config.Secrets...)
	for _, t := range config.Tools {
		shared.secrets = shared.secrets.With(t.Secrets...)
		shared.readsHistory = shared.readsHistory || t.needsHistory()
	}
	if err := errors.Join(prices.Validate(), h.home.checkBudgets(config.Budgets)); err != nil {
		return nil, err
	}
	return h, nil
}

// Store returns where the host keeps its runs.
func (h *Host) Store() Store { return h.home.store }

// Decide is [Agent.Decide] for the host's runs.
func (h *Host) Decide(ctx context.Context, run string, d Decision, options ...RunOption) error {
	return journal.Decide(ctx, h.home.store.Journal(), run, newRunOptions(options).owner, d)
}

// Pause returns an error that stops a host's run for the given reason, which is no failure.
func Pause(reason StopReason, detail string) error { return &halt{reason: reason, detail: detail} }

// Run opens a run, lends it to lead, and leaves it at rest. Lead returns the run's text, or the
// error that stopped it. The listener, which may be nil, is called on the caller's goroutine.
func (h *Host) Run(ctx context.Context, lead func(*Room) (string, error), listener func(Event), options ...RunOption) (result Result, err error) {
	o := newRunOptions(options)
	if len(o.tools)+len(o.attachments) > 0 {
		return Result{}, errors.New("WithTools and Attach apply to one agent's run, not to a shared one")
	}
	if o.approver == nil {
		o.approver = h.approver
	}
	r, err := h.home.open(ctx, h.shared, o, listener)
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.report(listener), nil
	}
	if err != nil {
		return Result{}, err
	}
	room := &Room{approver: o.approver, runner: r}
	if o.mode != journal.Create {
		if room.past, err = h.home.store.Journal().Read(ctx, r.id, r.owner, 0); err != nil && !errors.Is(err, journal.ErrNotFound) {
			return Result{}, errors.Join(fmt.Errorf("reading the run: %w", err), r.release(ctx))
		}
	}

	text, opened := "", r.nextSeq
	stop := &halt{reason: StopError, detail: "the program panicked"}
	defer func() {
		if r.inFlight.Wait(); stop.reason == StopError && r.nextSeq == opened { // a mistaken resume leaves the run as it was
			result, err = Result{}, errors.Join(stop.err, r.release(ctx))
			return
		}
		result, err = r.rest(ctx, stop, text)
	}()
	if text, err = lead(room); err != nil {
		stop = haltFor(ctx, err)
	} else {
		stop = &halt{reason: StopDone}
	}
	return
}

// A Room is a run that a [Host] holds open. It is not safe for concurrent use.
type Room struct {
	runner   *runner
	past     []Event
	approver Approver
}

// Past returns the records that the run had when it was opened.
func (r *Room) Past() []Event { return r.past }

// Note records a step, and tells the listener of it. It becomes durable together with all that
// came before it: at [Room.Save], and before any request or write.
func (r *Room) Note(note journal.Note) {
	r.runner.record(Event{Kind: journal.KindNote, Note: &note})
	r.runner.deliver()
}

// Save makes all that was recorded durable.
func (r *Room) Save(ctx context.Context) error {
	if err := r.runner.checkOpen(); err != nil {
		return err
	}
	return r.runner.save(ctx)
}

// Seat returns a place in the run for a participant, with the transcript that thread names. It
// spends under its name, within the agent's budgets and the run's. The agent is nil for a
// participant with no model.
func (r *Room) Seat(name, thread string, agent *Agent) *Seat {
	s := &Seat{room: r, thread: thread, agent: agent}
	var budgets []spend.Budget
	if agent != nil {
		budgets = agent.home.budgets
	}
	s.account = r.runner.account.Part(name, budgets...)
	return s
}
