package toolgate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// AsTool lets another agent hand this one a task. It works in a transcript of its own, inside
// the caller's run: they share the history that contracts read, the context, the store, the prices
// and the approver, and it spends under the caller's budgets as well as its own. If it has a day,
// month or total cap, the caller must have the same Store. If its own is from [NewMemoryStore],
// and so has no record to keep to, any Store of the caller's will do.
//
// If it must wait for approval or money, so does the caller, and a resume goes on where it left
// off. It has no timeout beyond those of its own calls, and to give it one is an error.
func (a *Agent) AsTool(name, description string, options ...Option) Tool {
	type input struct {
		Task string `json:"task" jsonschema:"pattern=\\S,description=What to do\\, with all that is needed to do it"`
	}
	tool := Func(name, description, func(ctx context.Context, in input) (string, error) {
		call := CallFrom(ctx)
		if call == nil || call.execution == nil {
			return "", NoEffect(errors.New("an agent can be called as a tool only through a gate"))
		}
		caller, thread := call.execution.dispatcher, name+"/"+call.IdempotencyKey()[:12]
		l := a.newLoop(&dispatcher{run: caller.run, gate: a.gate, account: caller.account.Part(thread, a.opener.budgets...),
			secrets: caller.secrets, approver: caller.approver, thread: thread}, a.request)
		var message Event
		if len(l.transcript.Messages) == 0 {
			message = messageBy(journal.ByModel, llm.Text(in.Task))
		}
		switch stop := l.advance(ctx, message); stop.reason {
		case StopDone:
			return l.transcript.Text(), nil
		case StopApproval, StopBudget, StopPaused, StopCancelled, StopError:
			return "", stop
		default:
			return "", fmt.Errorf("%s stopped before it finished, and what it did until then is not undone: %s", name, stop.detail)
		}
	}, SafeToRepeat()) // a repeat resumes its thread, whose own writes are journalled
	tool.inner, tool.prices, tool.Secrets = a.gate, overlaid(a.gate.prices, a.config.Prices), a.gate.secrets
	if slices.ContainsFunc(a.opener.budgets, spend.Budget.NeedsStore) {
		tool.store = a.opener.store
	}
	return tool.With(options...)
}

// IsAgent reports whether the tool was made by [Agent.AsTool].
func (t Tool) IsAgent() bool { return t.inner != nil }

// checkSubAgents refuses a sub-agent whose caps would be counted afresh in its caller's store.
func (op *runOpener) checkSubAgents(gate *Gate) error {
	for _, t := range gate.needStore {
		_, inMemory := t.store.(memoryStore) // it has no lasting record to keep to
		if op.private || !inMemory && differ(t.store, op.store) {
			return fmt.Errorf("tool %q: an agent with a day, month or total cap needs the same Store as its caller", t.Name)
		}
	}
	return nil
}

// overlaid returns base with the entries of over, and changes neither.
func overlaid(base, over spend.Prices) spend.Prices {
	if len(over) == 0 {
		return base
	}
	both := spend.Prices{}
	maps.Copy(both, base)
	maps.Copy(both, over)
	return both
}
