package toolgate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Host holds runs that several agents share, with one journal and one budget. Package chat is
// built on it; use it directly only for a way of taking turns that chat does not have.
type Host struct {
	opener   *runOpener
	approver Approver
	shared   *Gate // has no tools: only what all the agents' gates must agree on
}

// hostFields are those of a Config that a Host applies. The others belong to each agent.
var hostFields = []string{"Store", "Prices", "OnAlert", "Observer", "Approver", "Project", "Budgets", "Secrets", "Tools"}

// NewHost returns a host for the agents. In config, Store, Prices, OnAlert, Observer and Approver
// default to the agents'; Budgets cap a whole run; Secrets add to the agents'; Project is that of
// its runs; and Tools are those to be given to [Participant.Call]. Any other field is an error.
func NewHost(config Config, agents ...*Agent) (*Host, error) {
	var unusable []string
	for field, value := range reflect.ValueOf(config).Fields() {
		if !value.IsZero() && !slices.Contains(hostFields, field.Name) {
			unusable = append(unusable, "Config."+field.Name)
		}
	}
	if err := cannotApply("NewHost", unusable); err != nil {
		return nil, fmt.Errorf("%w; set that on each agent", err)
	}
	prices, shared := spend.Prices{}, &Gate{abandoned: &abandonedHandlers{}}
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
		shared.indexes = append(shared.indexes, a.gate.indexes...)
		shared.readsOrigin = shared.readsOrigin || a.gate.readsOrigin
		shared.needStore = append(shared.needStore, a.gate.needStore...)
	}
	maps.Copy(prices, config.Prices)
	config.Prices = prices
	h := &Host{opener: newRunOpener(config), approver: config.Approver, shared: shared}
	shared.secrets = shared.secrets.With(config.Secrets...)
	for _, t := range config.Tools {
		shared.secrets = shared.secrets.With(t.Secrets...)
		shared.readsHistory = shared.readsHistory || t.needsHistory()
		shared.indexes = append(shared.indexes, t.Indexes()...)
		shared.readsOrigin = shared.readsOrigin || t.needsOrigin()
	}
	if err := errors.Join(prices.Validate(), h.opener.checkBudgets(config.Budgets)); err != nil {
		return nil, err
	}
	return h, nil
}

// Store returns where the host keeps its runs.
func (h *Host) Store() Store { return h.opener.store }

// Decide is [Agent.Decide] for the host's runs.
func (h *Host) Decide(ctx context.Context, run string, d Decision, options ...RunOption) error {
	return h.opener.decide(ctx, run, d, options)
}

// Pause returns an error that stops a host's run for the given reason, which is no failure.
func Pause(reason StopReason, detail string) error { return &halt{reason: reason, detail: detail} }

// Run opens a run, calls converse with it, and leaves it at rest. Converse gives the participants
// their turns, and returns the run's text or the error that stopped it. The listener, which may be
// nil, is called on the caller's goroutine.
func (h *Host) Run(ctx context.Context, converse func(*SharedRun) (string, error), listener func(Event), options ...RunOption) (result Result, err error) {
	o := newRunOptions(options)
	if err := o.reject("a shared run", "WithTools", "Attach"); err != nil {
		return Result{}, fmt.Errorf("%w; that is for one agent's run", err)
	}
	if o.approver == nil {
		o.approver = h.approver
	}
	d, err := h.opener.open(ctx, h.shared, o, listener)
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.report(listener), nil
	}
	if err != nil {
		return Result{}, err
	}
	r, shared := d.run, &SharedRun{main: d}
	if o.mode != journal.Create {
		shared.past, err = h.opener.store.Journal().Read(ctx, r.id, r.owner, 0)
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return Result{}, errors.Join(fmt.Errorf("reading the run: %w", err), r.release(ctx))
		}
	}

	// Deferred, so that a panic in converse still leaves the run free and whole.
	text, firstSeq := "", r.nextSeq
	stop := &halt{reason: StopError, detail: "the program panicked"}
	defer func() {
		r.unended.Wait()
		if stop.reason == StopError && r.nextSeq == firstSeq { // a mistaken resume leaves the run as it was
			result, err = Result{}, errors.Join(stop.err, r.release(ctx))
			return
		}
		result, err = d.stopRun(ctx, stop, text)
	}()
	text, err = converse(shared)
	if err != nil {
		stop = haltFor(ctx, err)
	} else {
		stop = &halt{reason: StopDone}
	}
	return
}

// A SharedRun is a run that a [Host] holds open for several participants. It is not safe for
// concurrent use.
type SharedRun struct {
	main *dispatcher // of the run's own thread, whose gate has no tools
	past []Event
}

// Past returns the records that the run had when it was opened.
func (s *SharedRun) Past() []Event { return s.past }

// Note records a step, and tells the listener of it. It becomes durable together with all that
// came before it: at [SharedRun.Save], and before any request or write.
func (s *SharedRun) Note(note journal.Note) {
	s.main.record(Event{Kind: journal.KindNote, Note: &note})
	s.main.notifyListener()
}

// Hear tells rules about origin of text that enters the conversation, and of who wrote it. It changes
// no transcript. Give the text to participants with [Participant.Relay].
func (s *SharedRun) Hear(author journal.Author, text string) {
	if !llm.IsBlank(text) {
		s.main.record(passageBy(author, text))
	}
}

// Save makes all that was recorded durable.
func (s *SharedRun) Save(ctx context.Context) error {
	if err := s.main.run.checkOpen(); err != nil {
		return err
	}
	return s.main.run.save(ctx)
}

// Participant returns a participant with the transcript that thread names. It spends under its
// name, within the agent's budgets and the run's. The agent is nil for one with no model.
func (s *SharedRun) Participant(name, thread string, agent *Agent) *Participant {
	var budgets []spend.Budget
	if agent != nil {
		budgets = agent.opener.budgets
	}
	return &Participant{shared: s, thread: thread, agent: agent, account: s.main.account.Part(name, budgets...)}
}
