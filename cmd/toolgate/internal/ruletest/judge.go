package ruletest

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A judge gives verdicts on the cases of one file.
type judge struct{ program *ape.Program }

func newJudge(program *ape.Program) (*judge, error) { return &judge{program}, nil }

func (j *judge) checker(tool string) *toolgate.Checker {
	checker, _ := toolgate.NewChecker(j.program.Checked(tool)...) // the names are distinct, and there are no schemas
	return checker
}

func (j *judge) knows(tool string) bool {
	_, err := j.program.Task(tool)
	return err == nil || len(j.program.UnmatchedPatterns([]string{tool})) < len(j.program.UnmatchedPatterns(nil))
}

func (j *judge) judge(_ context.Context, c *config.Case) (verdict string, faults []journal.Fault, _ error) {
	r := j.start("case", c.RunContext, c.Now)
	r.state.History.Read(journal.Passage{Author: journal.ByOperator, Content: llm.Content{llm.Text(c.System)}})
	for _, past := range c.History {
		r.add(past)
	}
	checker := j.checker(c.Tool)
	use := llm.ToolUse{ID: "call", Name: c.Tool, Input: inputOf(c.Input)}
	call := toolgate.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Run: r.state.Start.Run, Context: c.RunContext, Now: c.Now}
	judged := checker.Judge(call, &r.state, &journal.Slot{Use: use})
	if judged.Verdict != journal.Admitted || c.Output == nil {
		return string(judged.Verdict), judged.Faults, nil
	}
	r.admit(use, c.Now)
	faults = checker.CheckResult(call, toolgate.Output{Text: c.Output.Text()}, &r.state.History)
	if len(faults) > 0 {
		return config.VerdictWithheld, faults, nil
	}
	return string(journal.Admitted), nil, nil
}

func inputOf(written config.Object) json.RawMessage { return llm.SafeInput(json.RawMessage(written)) }

// A run is made of the records that the loop would have written.
type run struct {
	*judge
	now     time.Time
	records []journal.Record
	state   journal.State
}

func (j *judge) start(id string, values toolgate.Context, now time.Time) *run {
	r := &run{judge: j, now: now}
	r.record(journal.Record{Kind: journal.KindStart, Time: now, Start: &journal.Start{Run: id, Context: values}})
	return r
}

func (r *run) record(record journal.Record) {
	record.Seq = r.state.Seq + 1
	r.records = append(r.records, record)
	r.state.Apply(&record)
}

func (r *run) admit(use llm.ToolUse, at time.Time) {
	call := &journal.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Effect: journal.Unstated, Verdict: journal.Admitted, Direct: true}
	r.record(journal.Record{Kind: journal.KindCall, Time: at, Call: call})
}

// add records a message, or a call and its result. The call is taken as admitted. Its output is
// checked, since rules would never see one that was withheld.
func (r *run) add(past config.Past) {
	at := r.now.Add(-time.Duration(past.Ago))
	if past.Tool == "" {
		r.record(journal.Record{Kind: journal.KindMessage, Time: at, Content: llm.Content{llm.Text(past.User)}, Authorship: &journal.Authorship{By: journal.ByUser}})
		return
	}
	use := llm.ToolUse{ID: "earlier-" + strconv.Itoa(len(r.records)), Name: past.Tool, Input: inputOf(past.Input)}
	r.admit(use, at)
	result := &journal.Result{ID: use.ID, Tool: use.Name, Status: cmp.Or(journal.Status(past.Status), journal.StatusOK)}
	text := past.Output.Text()
	if result.Status == journal.StatusOK && past.Output != nil {
		call := toolgate.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Context: r.state.Start.Context, Now: at}
		result.Faults = r.checker(use.Name).CheckResult(call, toolgate.Output{Text: text}, &r.state.History)
	}
	if len(result.Faults) > 0 {
		result.Status, text = journal.StatusInvalid, ""
	}
	result.Block = llm.ToolResult{ID: use.ID, Text: text, IsError: result.Status != journal.StatusOK}.Block()
	r.record(journal.Record{Kind: journal.KindResult, Time: at, Result: result})
}
