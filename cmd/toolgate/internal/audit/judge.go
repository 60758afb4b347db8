package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A ContextError says that a conversation lacks context that the contracts read.
type ContextError struct{ error }

// A judgement is the audit of one conversation, in progress.
type judgement struct {
	*Report
	policy  *external.Policy
	past    *external.Conversation
	now     time.Time        // that the context gives, if any. It outweighs the log's timestamps
	records []journal.Record // for all_calls
}

// judge adds a conversation's steps and findings to its report. Every call enters the history whatever
// its verdict, since it did happen, unless its result says that it did not run.
func (a *Auditor) judge(report *Report) error {
	values, err := a.contextOf(report.Conversation)
	if err != nil {
		return err
	}
	tools := report.Tools
	if tools == nil {
		tools = a.Tools
	}
	j := &judgement{Report: report, policy: a.Policy, past: a.Policy.Begin(tools, toolgate.Call{Context: values}), now: a.timeOf(values)}
	j.past.AcceptsUndeclared, j.past.AssumesNoWrites = true, !a.AsGateway
	indexes := a.Policy.Indexes()
	steps := slices.DeleteFunc(external.Steps(report.Messages), j.wasDeclined)
	transcript := j.past.Transcript(nil, report.Messages, steps)
	for len(steps) > 0 {
		transcript.HearUpTo(steps[0].Message)
		together := steps[:a.judgedTogether(steps)]
		steps = steps[len(together):]
		first, calls := len(report.Steps), make([]*journal.Call, len(together))
		for i, step := range together {
			if len(indexes) > 0 { // afresh, or each verdict's basis would have the keys of all before it
				j.past.ReadAllCallsFrom(context.Background(), &a.earlier)
			}
			calls[i] = j.judgeCall(step.Use)
		}
		for i, step := range together {
			together[i].Outcome = j.judgeResult(first+i, calls[i], step.Result)
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int { return a.Call - b.Call })
	if len(indexes) > 0 {
		a.earlier.add(indexes, journal.Start{Via: "audit", Policy: a.Policy.Name(), Context: values}, j.records)
	}
	return nil
}

// contextOf returns what contracts read in a conversation. Its "now" may be left to the timestamps.
func (a *Auditor) contextOf(c *logs.Conversation) (toolgate.Context, error) {
	values := a.Context
	if c.Context != nil {
		own, err := external.ParseContext(c.Context)
		if err != nil {
			return nil, err
		}
		values = withFields(values, own)
	}
	given := values
	if !slices.ContainsFunc(c.Calls, func(call logs.Call) bool { return call.At.IsZero() }) {
		given = withFields(toolgate.Context{"now": nil}, values)
	}
	if err := a.Policy.CheckContext(given); err != nil {
		return nil, &ContextError{err}
	}
	return values, nil
}

func withFields(base, fields toolgate.Context) toolgate.Context {
	merged := make(toolgate.Context, len(base)+len(fields))
	maps.Copy(merged, base)
	maps.Copy(merged, fields)
	return merged
}

// timeOf returns zero if a context has no time. A contract that reads it reports a bad one.
func (a *Auditor) timeOf(values toolgate.Context) time.Time {
	if now, given := values["now"]; given {
		text, _ := json.Marshal(now)
		return a.Reading.TimeOf(text)
	}
	return time.Time{}
}

func (j *judgement) judgeCall(use llm.ToolUse) *journal.Call {
	index, _ := strconv.Atoi(use.ID)
	step := Step{Call: j.Calls[index], Tool: use.Name, Input: use.Input}
	at := cmp.Or(j.now, step.At)
	j.past.SetNow(at)
	call := j.past.Judge(use)
	_, step.IsMalformed = llm.InputFault(use.Input)
	step.IsMalformed = step.IsMalformed || slices.ContainsFunc(call.Faults, func(f toolgate.Fault) bool { return f.Rule == "schema" })
	j.Steps = append(j.Steps, step)
	j.Covered = j.Covered || j.policy.Covers(use.Name)
	if call.Verdict != journal.Admitted {
		faults := append([]toolgate.Fault{}, call.Faults...) // never null in JSON
		j.find(Finding{len(j.Steps) - 1, call.Tool, Verdict(call.Verdict), faults, call.Reason})
	}
	call.Overrule()
	j.apply(journal.Record{Kind: journal.KindCall, Call: &call, Time: at}, step.IsRepeat)
	j.past.State.Direct(use.ID).Entry().At = at
	return &call
}

// judgeResult returns the verdict on the result of the nth call, or nil if it has none.
func (j *judgement) judgeResult(n int, call *journal.Call, block llm.Block) *journal.Result {
	if block == nil {
		return nil
	}
	result, step := j.past.JudgeResult(call, block), &j.Steps[n]
	if result == nil {
		return nil
	}
	step.Status, step.Output, step.HasOutput = result.Status, result.Output, result.Status == journal.StatusOK && !result.Unkept
	if result.Status == journal.StatusInvalid {
		j.find(Finding{Call: n, Tool: call.Tool, Verdict: Withheld, Faults: result.Faults})
	}
	j.apply(journal.Record{Kind: journal.KindResult, Result: result, Time: cmp.Or(j.now, step.At)}, step.IsRepeat)
	return result
}

// find leaves out what an earlier conversation has reported.
func (j *judgement) find(finding Finding) {
	if !j.Steps[finding.Call].IsRepeat {
		j.Findings = append(j.Findings, finding)
	}
}

// apply adds a record to the history. There, a record with a time is one that all_calls has in its
// index, which is true only of a call that an earlier conversation had.
func (j *judgement) apply(record journal.Record, isRepeat bool) {
	if !isRepeat {
		j.records = append(j.records, record)
		record.Time = time.Time{}
	}
	j.past.Apply(record)
}

// wasDeclined reports whether a call came from a model that then declined, so that nobody ran it.
func (j *judgement) wasDeclined(step external.Step) bool {
	isIt := func(use llm.ToolUse) bool { return use.ID == step.Use.ID }
	return step.Result == nil && !slices.ContainsFunc(j.Messages[step.Message].Content.WithoutDeclined().ToolUses(), isIt)
}

// judgedTogether returns how many of the first steps are judged before any of their results is known.
func (a *Auditor) judgedTogether(steps []external.Step) int {
	n := 1
	for a.AsGateway && n < len(steps) && steps[n].Message == steps[0].Message {
		n++
	}
	return n
}
