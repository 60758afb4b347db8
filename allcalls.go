package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

// AllCalls selects admitted calls from every run in the store, as all_calls does in APE.
type AllCalls struct {
	// Tools names the tools whose calls are wanted. There must be at least one.
	Tools []string
	// Same names the fields in which a call must have the values of the one that is being checked,
	// such as "order_id", "payee.iban" or "context.customer". With none, every call is selected.
	Same []string
	// Within is how far back to look. With 0 there is no limit.
	Within time.Duration
	// Keep names the members of the input that the check reads. The store keeps no others.
	Keep []string
}

// RequireAcrossRuns adds a precondition on the calls of all runs. The check is given those that are
// selected, oldest first. Judging and recording the call are one step across processes, so the check
// may run more than once for a call. The tool needs a [Store].
//
// A check should have no effects. Without a Store, the run fails with [ErrNeedsStore]; [NewMemoryStore]
// will do for a test.
func RequireAcrossRuns[In any](rule string, selected AllCalls, check func(in In, call *Call, earlier []*journal.Entry) error) Option {
	return acrossRuns(Fault{Rule: rule}, selected, check)
}

// AskUnlessAcrossRuns is [RequireAcrossRuns] for a rule that a person may overrule. See [AskUnless].
func AskUnlessAcrossRuns[In any](rule string, selected AllCalls, check func(in In, call *Call, earlier []*journal.Entry) error) Option {
	return acrossRuns(Fault{Rule: rule, Ask: true}, selected, check)
}

func acrossRuns[In any](fault Fault, selected AllCalls, check func(in In, call *Call, earlier []*journal.Entry) error) Option {
	return func(t *Tool) {
		if err := selected.validate(); err != nil {
			t.err = errors.Join(t.err, fmt.Errorf("rule %q: %w", fault.Rule, err))
		}
		indexes := selected.indexes()
		precondition(fault, func(in In, call *Call, history *History) error {
			var earlier []*journal.Entry
			for _, index := range indexes {
				values := make([]json.RawMessage, len(index.Same))
				for i, field := range index.Same {
					values[i] = field.Value(call.Input, call.Context)
					if string(values[i]) == "null" { // or a misspelt name would select every call
						return fmt.Errorf("%s is missing, and a rule needs it", field.Name)
					}
				}
				earlier = append(earlier, history.AllCalls(index, values, call.Now)...)
			}
			slices.SortStableFunc(earlier, func(a, b *journal.Entry) int { return a.At.Compare(b.At) })
			return check(in, call, earlier)
		})(t)
		t.Checks[len(t.Checks)-1].Indexes = indexes
	}
}

func (a AllCalls) validate() error {
	switch {
	case len(a.Tools) == 0 || slices.ContainsFunc(a.Tools, func(name string) bool { return !validToolName(name) }):
		return errors.New("AllCalls.Tools must name one or more tools in full")
	case slices.Contains(a.Same, "") || slices.Contains(a.Keep, ""):
		return errors.New("a field in AllCalls has no name")
	case a.Within < 0:
		return errors.New("AllCalls.Within cannot be negative")
	}
	return nil
}

func (a AllCalls) indexes() (indexes []journal.Index) {
	for _, tool := range slices.Compact(slices.Sorted(slices.Values(a.Tools))) {
		index := journal.Index{Tool: tool, Keep: a.Keep, Within: a.Within}
		for _, name := range a.Same {
			index.Same = append(index.Same, journal.Field{Name: name})
		}
		indexes = append(indexes, index)
	}
	return indexes
}

// Indexes returns the indexes that the tool's checks read, and those of a sub-agent's tools. A tool
// that has any needs a [Store].
func (t Tool) Indexes() (indexes []journal.Index) {
	for _, check := range t.Checks {
		indexes = append(indexes, check.Indexes...)
	}
	if t.inner != nil {
		indexes = append(indexes, t.inner.indexes...)
	}
	return indexes
}

// ErrNeedsStore means that a rule reads the calls of all runs, and there is no store to keep them.
var ErrNeedsStore = errors.New("a rule that reads the calls of all runs needs a Store, or a restart would forget them; see package store")

// addIndexes has the store keep what the gate's rules read, from before the run's first call.
func (op *runOpener) addIndexes(ctx context.Context, gate *Gate) error {
	if len(gate.indexes) == 0 {
		return nil
	}
	if op.private {
		return ErrNeedsStore
	}
	store, ok := op.store.Journal().(journal.IndexStore)
	if !ok {
		return errors.New("a rule reads the calls of all runs, and the Store's journal is not a journal.IndexStore")
	}
	return store.AddIndexes(ctx, gate.indexes)
}

// indexReader returns nil if the store cannot keep the calls of all runs. Rules that read them then
// refuse every call.
func (op *runOpener) indexReader() journal.IndexReader {
	if op.private {
		return nil
	}
	reader, _ := op.store.Journal().(journal.IndexReader)
	return reader
}

// judgeAcrossRuns is [execution.recordVerdict] for a tool whose rules read the calls of all runs. An
// admission is appended before it is applied, since the store refuses it if another run was quicker.
func (x *execution) judgeAcrossRuns(ctx context.Context) (*Call, journal.Verdict, error) {
	for try := 1; ; try++ {
		call, verdict, err := x.tryAcrossRuns(ctx)
		if !errors.Is(err, journal.ErrOvertaken) {
			return call, verdict, err
		}
		if err := retry.AfterConflict(ctx, try); err != nil {
			return nil, "", err
		}
	}
}

func (x *execution) tryAcrossRuns(ctx context.Context) (*Call, journal.Verdict, error) {
	d, r := x.dispatcher, x.dispatcher.run
	call, verdict := d.checkInput(x.slot)
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := d.checkAcrossRuns(ctx, x.slot, call, &verdict); err != nil {
		return nil, "", err
	}
	if x.isTooSoon(&verdict) {
		return call, tooSoon, nil
	}
	if verdict.Verdict != journal.Admitted {
		x.recordLocked(verdict)
		return call, verdict.Verdict, nil
	}
	admission := x.eventOf(verdict)
	admission.Seq, admission.Time = r.nextSeq, time.Now()
	if err := r.appendLocked(ctx, admission); err != nil {
		return nil, "", err
	}
	r.applySavedLocked(admission)
	return call, journal.Admitted, nil
}

// checkAcrossRuns is [dispatcher.checkRules] with the store's indexes. The caller holds run.saving
// and run.mu. If the indexes cannot be read, the verdict is a refusal.
func (d *dispatcher) checkAcrossRuns(ctx context.Context, slot *journal.Slot, call *Call, verdict *journal.Call) error {
	r := d.run
	if journal.AffectsIndexes(r.unsaved) { // the run's own calls are read from the store too
		if err := r.appendLocked(ctx); err != nil {
			return err
		}
	}
	view := &journal.IndexView{Reader: r.indexes, Run: r.id, Policy: r.state.Start.Policy}
	usual := r.state.History.View
	r.state.History.View = view
	defer func() { r.state.History.View = usual }()
	unjudged := *verdict
	err := view.Judge(ctx, func() {
		*verdict = unjudged
		d.checkRules(slot, call, verdict)
	})
	if err != nil && ctx.Err() == nil {
		slog.Error("toolgate: the calls of other runs could not be read", "tool", call.Tool, "run", r.id, "error", err)
	}
	return ctx.Err()
}

// appendLocked makes all that was recorded durable, along with further events that have not been
// applied. The caller holds run.saving and run.mu. If it is overtaken, nothing has changed.
func (r *run) appendLocked(ctx context.Context, further ...Event) error {
	if r.saveErr != nil {
		return r.saveErr
	}
	err := r.lease.Append(context.WithoutCancel(ctx), slices.Concat(r.unsaved, further))
	switch {
	case errors.Is(err, journal.ErrOvertaken):
		return err
	case err != nil:
		r.saveErr = fmt.Errorf("recording the run: %w", err)
	}
	r.unsaved = nil
	return r.saveErr
}

// applySavedLocked is [run.recordLocked] for an event that has the next number, and is in the store.
func (r *run) applySavedLocked(e Event) {
	r.nextSeq++
	r.queueLocked(&e)
	r.state.Apply(&e)
	if r.watcher != nil {
		r.watcher.Event(e)
	}
}
