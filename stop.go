package toolgate

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Result is where a run came to rest.
type Result struct {
	Run    string     // its id, for [Resume]
	Stop   StopReason // only StopDone means that Text is a finished answer
	Detail string     // why it stopped, for people, unless it is done
	Text   string

	Cost     spend.Cost     // of the whole run so far
	Usage    []spend.Total  // the same by model, with tokens
	Cached   []spend.Total  // what replies from the response cache would have added, by model
	Pending  []journal.Call // calls waiting for [Agent.Decide]
	Messages []llm.Message  // the transcript; do not modify it
}

func resultOf(stop *journal.Stop) Result {
	return Result{Run: stop.Run, Stop: stop.Reason, Detail: stop.Detail, Text: stop.Text, Cost: stop.Cost, Cached: stop.Cached, Pending: stop.Pending}
}

// CostWithoutCache returns what the run would have cost with no response cache.
func (r Result) CostWithoutCache() spend.Cost {
	cost := r.Cost
	for _, total := range r.Cached {
		cost = cost.Add(total.Cost)
	}
	return cost
}

// A halt is a reason for a run to stop. It travels as an error, also out of a sub-agent's handler.
type halt struct {
	reason StopReason
	detail string
	err    error // set for StopCancelled and StopError, which the caller sees as errors
}

func (h *halt) Error() string { return h.detail }
func (h *halt) Unwrap() error { return h.err }

// haltFor returns the reason to stop that an error stands for.
func haltFor(ctx context.Context, err error) *halt {
	if h, ok := errors.AsType[*halt](err); ok {
		return h
	}
	switch {
	case ctx.Err() != nil:
		return &halt{reason: StopCancelled, detail: "the run was cancelled", err: ctx.Err()}
	case errors.Is(err, ErrApproval):
		return &halt{reason: StopApproval, detail: ErrApproval.Error()}
	case errors.Is(err, spend.ErrBudget):
		return &halt{reason: StopBudget, detail: err.Error()}
	case contextFull(err):
		return &halt{reason: StopContext, detail: contextFullText}
	}
	return &halt{reason: StopError, detail: err.Error(), err: err}
}

// stopRun leaves the run at rest for the given reason, and returns what its caller is to be told.
func (d *dispatcher) stopRun(ctx context.Context, h *halt, text string) (Result, error) {
	stop := &journal.Stop{Reason: h.reason, Detail: d.secrets.Hide(h.detail), Text: text}
	err, stopErr := h.err, d.run.stop(ctx, stop)
	if stopErr != nil && !errors.Is(err, stopErr) {
		err = errors.Join(err, stopErr)
	}
	d.notifyListener()
	result := resultOf(stop)
	result.Usage = d.account.ByModel()
	return result, mask(err, d.secrets)
}

// masked is an error whose text leaves out the secrets in that of its cause.
type masked struct {
	cause error
	text  string
}

func mask(err error, secrets redact.Secrets) error {
	if err == nil {
		return nil
	}
	if text := secrets.Hide(err.Error()); text != err.Error() {
		return &masked{err, text}
	}
	return err
}

func (m *masked) Error() string { return m.text }
func (m *masked) Unwrap() error { return m.cause }
