package toolgate

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A run is a journal run that this process holds the lease of. All that changes its state goes
// through record, so the state is always what the journal would rebuild.
type run struct {
	id, owner  string
	lease      journal.Lease
	account    *spend.Account
	approver   Approver
	pause      func() bool
	watcher    Watcher // nil unless the run is observed
	stragglers *stragglers
	inFlight   sync.WaitGroup

	readsHistory bool // some contract does, so results are kept whole

	mu      sync.Mutex // also held from checking a call to recording it
	state   *journal.State
	nextSeq int64
	flights map[*journal.Slot]*flight
	stopped bool
	unsaved []Event
	unseen  []Event       // by the listener
	wake    chan struct{} // tells the listener's goroutine of events; nil if nobody listens

	saving  sync.Mutex
	saveErr error // once a save fails, nothing more may happen
}

// A home is where runs are kept and what they are held to.
type home struct {
	store   Store
	private bool // the store is a default one, which nobody else can see
	meter   *spend.Meter
	budgets []spend.Budget
	onAlert func(spend.Alert)

	observer Observer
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

// newRunID begins with the second, so that the runs in progress share a few pages of a store's
// indexes. The 80 random bits that follow keep it unguessable.
func newRunID() string {
	return "run_" + strconv.FormatInt(time.Now().Unix(), 36) + strings.ToLower(rand.Text()[:16])
}

// open takes the lease of a run and makes it safe to go on with.
func (h *home) open(ctx context.Context, gate *Gate, o *runOptions, listen bool) (*run, error) {
	id := o.id
	if id == "" && o.mode == journal.Create {
		id = newRunID()
	}
	values, err := recordable(o.context)
	if err := errors.Join(err, checkName("run id", id, 1), checkName("owner", o.owner, 0), h.checkBudgets(o.budgets), h.checkSubAgents(gate)); err != nil {
		return nil, err
	}
	lease, records, err := h.store.Journal().Acquire(ctx, id, o.owner, o.mode)
	if err != nil {
		return nil, err
	}
	if o.admit != nil {
		if err := o.admit(records); err != nil {
			return nil, cmp.Or(lease.Release(context.WithoutCancel(ctx)), err)
		}
	}
	r := &run{id: id, owner: o.owner, lease: lease, pause: o.pause, approver: o.approver, stragglers: gate.stragglers, readsHistory: gate.readsHistory,
		state: journal.Replay(records), flights: map[*journal.Slot]*flight{}}
	r.nextSeq = r.state.NextSeq()
	if o.observer != nil {
		r.watcher = o.observer(ctx, id, o.owner)
	} else if h.observer != nil {
		r.watcher = h.observer(ctx, id, o.owner)
	}
	if listen {
		r.wake = make(chan struct{}, 1)
	}

	start := r.state.Start
	start.Run, start.Owner = id, o.owner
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
			r.record(unrun(slot, journal.StatusUnknown, unknownText(Write, "the program stopped while it was running")))
		}
	}
	return r, nil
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

func (r *run) record(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recordLocked(e)
}

func (r *run) recordLocked(e Event) {
	if r.stopped && e.Kind == journal.KindNote { // from an abandoned handler; the stop must stay last
		return
	}
	r.stamp(&e)
	r.unsaved = push(r.unsaved, &e)
	r.state.Apply(&r.unsaved[len(r.unsaved)-1])
	if r.watcher != nil {
		r.watcher.Event(e)
	}
}

// announce tells the listener of an event that is not stored.
func (r *run) announce(e Event) {
	if r.wake != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stamp(&e)
	}
}

func (r *run) stamp(e *Event) {
	e.Seq, e.Time = r.nextSeq, time.Now()
	r.nextSeq++
	if r.wake == nil {
		return
	}
	r.unseen = push(r.unseen, e)
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// A run's queues are nearly always short or empty, so they borrow their room.
var queues = sync.Pool{New: func() any { return new([queueRoom]Event) }}

const queueRoom = 4

func push(queue []Event, e *Event) []Event {
	if queue == nil {
		queue = queues.Get().(*[queueRoom]Event)[:0]
	}
	return append(queue, *e)
}

func recycle(queue []Event) {
	if cap(queue) == queueRoom {
		clear(queue)
		queues.Put((*[queueRoom]Event)(queue[:queueRoom]))
	}
}

// takeUnseen returns the events that are waiting for the listener.
func (r *run) takeUnseen() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.unseen
	r.unseen = nil
	return events
}

// save makes all that was recorded durable. A cancel does not interrupt it.
func (r *run) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	batch := r.unsaved
	r.unsaved = nil
	r.mu.Unlock()
	defer recycle(batch)
	if r.saveErr == nil && len(batch) > 0 {
		if err := r.lease.Append(context.WithoutCancel(ctx), batch); err != nil {
			r.saveErr = fmt.Errorf("recording the run: %w", err)
		}
	}
	return r.saveErr
}

// stop waits for the calls in flight, records why the run is at rest, and frees it.
func (r *run) stop(ctx context.Context, stop *journal.Stop) error {
	r.inFlight.Wait()
	// Saved apart, so that the listener is not told "done" of a run that could not be recorded.
	err := r.save(ctx)
	if err != nil {
		stop.Reason, stop.Detail = StopError, err.Error()
	}
	r.mu.Lock()
	stop.Run, stop.Cost, stop.Pending = r.id, r.account.Cost(), r.state.Pending()
	stop.Cached = slices.Clone(r.state.Cached)
	r.recordLocked(Event{Kind: journal.KindStop, Stop: stop})
	r.stopped = true
	r.mu.Unlock()
	if err = r.save(ctx); err != nil {
		r.release(ctx) // the store has failed, so its second error would say nothing new
		return err
	}
	return r.release(ctx)
}

func (r *run) release(ctx context.Context) error {
	if r.watcher != nil {
		defer r.watcher.Done()
	}
	return r.lease.Release(context.WithoutCancel(ctx))
}
