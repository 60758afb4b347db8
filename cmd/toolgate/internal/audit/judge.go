package audit

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A ContextError says that a conversation lacks context that the contracts read.
type ContextError struct{ error }

// judge adds the findings in a conversation to its report. Every call enters the history whatever its
// verdict, since it did happen, unless its result says that it did not run.
func (a *Auditor) judge(c *conversation, report *Report) error {
	steps := slices.DeleteFunc(external.Steps(c.messages), c.wasDeclined)
	if i := slices.IndexFunc(steps, func(s external.Step) bool { return s.Use.Name == "" }); i >= 0 {
		return fmt.Errorf("call %d names no tool", i)
	}
	if err := a.Policy.CheckContext(c.context); err != nil {
		return &ContextError{err}
	}
	at := timeOf(c.context)
	past := a.Policy.Begin(c.tools, toolgate.Call{Context: c.context, Now: at})
	past.AcceptsUndeclared = true
	var records []journal.Record
	if indexes := a.Policy.Indexes(); len(indexes) > 0 {
		a.earlier.mu.Lock()
		defer a.earlier.mu.Unlock()
		past.ReadAllCallsFrom(context.Background(), &a.earlier.index)
		defer func() {
			a.earlier.add(indexes, journal.Start{Via: "audit", Policy: a.Policy.Name(), Context: c.context}, at, records)
		}()
	}
	transcript := past.Transcript(c.system, c.messages, steps)
	for len(steps) > 0 {
		transcript.HearUpTo(steps[0].Message)
		together := steps[:a.judgedTogether(steps)]
		steps = steps[len(together):]
		calls := make([]journal.Call, len(together))
		for i, step := range together {
			step.Use.ID = strconv.Itoa(report.Calls + i) // a log's own ids may repeat
			calls[i] = past.Judge(step.Use)
			if call := calls[i]; call.Verdict != journal.Admitted {
				faults := append([]toolgate.Fault{}, call.Faults...) // never null in JSON
				report.Findings = append(report.Findings, Finding{report.Calls + i, call.Tool, Verdict(call.Verdict), faults, call.Reason})
			}
			report.Covered = report.Covered || a.Policy.Covers(step.Use.Name)
			calls[i].Overrule()
			records = append(records, journal.Record{Kind: journal.KindCall, Call: &calls[i]})
			past.Apply(records[len(records)-1])
			past.State.Direct(step.Use.ID).Entry().At = at
		}
		for i, step := range together {
			if result := report.answer(past, &calls[i], step.Result); result != nil {
				together[i].Outcome = result
				records = append(records, journal.Record{Kind: journal.KindResult, Result: result})
				past.Apply(records[len(records)-1])
			}
			report.Calls++
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int { return a.Call - b.Call })
	return nil
}

// wasDeclined reports whether a call came from a model that then declined, so that nobody ran it.
func (c *conversation) wasDeclined(step external.Step) bool {
	isIt := func(use llm.ToolUse) bool { return use.ID == step.Use.ID }
	return step.Result == nil && !slices.ContainsFunc(c.messages[step.Message].Content.WithoutDeclined().ToolUses(), isIt)
}

// judgedTogether returns how many of the first steps are judged before any of their results is known.
func (a *Auditor) judgedTogether(steps []external.Step) int {
	n := 1
	for a.AsGateway && n < len(steps) && steps[n].Message == steps[0].Message {
		n++
	}
	return n
}

// answer returns the verdict on a call's result, or nil if it has none.
func (r *Report) answer(past *external.Conversation, call *journal.Call, block llm.Block) *journal.Result {
	if block == nil {
		return nil
	}
	result := past.JudgeResult(call, block)
	if result != nil && result.Status == journal.StatusInvalid {
		r.Findings = append(r.Findings, Finding{Call: r.Calls, Tool: call.Tool, Verdict: Withheld, Faults: result.Faults})
	}
	return result
}
