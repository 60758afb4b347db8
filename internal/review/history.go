// Package review applies the gate's checks to tool calls that are run elsewhere: those of a log,
// of a gateway's client or of a recorded run.
package review

import (
	"regexp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Conversation rebuilds the history that contracts see from calls and results, given in the order
// in which they happened. It is not safe for concurrent use.
type Conversation struct {
	// ErrorPattern, if set, matches further results that are failures. It is for OpenAI's form alone.
	ErrorPattern *regexp.Regexp

	rules   *Rules
	shared  toolgate.Call // what all its calls have in common
	history journal.History
	open    map[string]openCall
}

type openCall struct {
	use   llm.ToolUse
	entry *journal.Entry
}

// Begin starts a conversation. Its calls take their Run, Owner, Context and Now from shared.
func (r *Rules) Begin(shared toolgate.Call) *Conversation {
	return &Conversation{rules: r, shared: shared, open: map[string]openCall{}}
}

func (c *Conversation) call(use llm.ToolUse) toolgate.Call {
	call := c.shared
	call.ID, call.Tool, call.Input = use.ID, use.Name, use.Input
	return call
}

// Check returns the verdict on a call that comes next. It does not enter the history.
func (c *Conversation) Check(use llm.ToolUse) journal.Call {
	return c.rules.checker.Check(c.call(use), &c.history)
}

// CheckLogged is [Conversation.Check] for a log, whose definitions may be missing or incomplete:
// a tool that is not among them answers only to its contract, if it has one.
func (c *Conversation) CheckLogged(use llm.ToolUse) journal.Call {
	switch {
	case c.rules.Declares(use.Name):
		return c.Check(use)
	case c.rules.binder.Covers(use.Name):
		return c.rules.binder.contracts.Check(c.call(use), &c.history)
	}
	return journal.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Verdict: journal.Admitted}
}

// Reads reports whether contracts have any use for the result of a call. If not, the caller can
// spare itself decoding it.
func (c *Conversation) Reads(id string) bool {
	open, ok := c.open[id]
	return ok && c.rules.binder.Covers(open.use.Name)
}

// Called enters a call in the history. A later result with its id answers it.
func (c *Conversation) Called(use llm.ToolUse) {
	c.open[use.ID] = openCall{use, c.history.Admit(use.Name, use.Input)}
}

// Withdraw removes an unanswered call that turns out not to have run.
func (c *Conversation) Withdraw(id string) {
	if open, ok := c.open[id]; ok {
		delete(c.open, id)
		c.history.Withdraw(open.entry)
	}
}

// Failed reports whether a result is an error, by its flag or by the pattern.
func (c *Conversation) Failed(result llm.ToolResult) bool {
	return result.IsError || c.ErrorPattern != nil && c.ErrorPattern.MatchString(result.Text)
}

// Answered takes the result of a call, and returns the tool's name and the reasons to withhold the
// result. One that is an error, or has such a reason, stays out of the history's results.
func (c *Conversation) Answered(result llm.ToolResult) (tool string, faults []toolgate.Fault) {
	open, ok := c.open[result.ID]
	if delete(c.open, result.ID); !ok || c.Failed(result) {
		return open.use.Name, nil
	}
	faults = c.rules.binder.contracts.CheckResult(c.call(open.use), toolgate.Output{Text: result.Text, Media: result.Media}, &c.history)
	if len(faults) == 0 {
		c.history.Succeed(open.entry, result.Text)
	}
	return open.use.Name, faults
}

// DefaultErrorPattern matches the results that are failures in OpenAI's form, which has no flag for it.
const DefaultErrorPattern = "^Error"
