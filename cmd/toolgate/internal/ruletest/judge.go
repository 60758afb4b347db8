package ruletest

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A judge gives verdicts on the cases of one file.
type judge struct{ policy *external.Policy }

func newJudge(program *ape.Program) (*judge, error) {
	policy, err := external.NewPolicy(external.Settings{Contracts: program})
	return &judge{policy}, err
}

// knows also counts a tool that a rule names only as an exception.
func (j *judge) knows(tool string) bool {
	program := j.policy.Program()
	return j.policy.Covers(tool) || len(program.UnmatchedPatterns([]string{tool})) < len(program.UnmatchedPatterns(nil))
}

// otherRuns returns what all_calls reads of a case's other runs. Each of their calls is a run of its own.
func (j *judge) otherRuns(c *config.Case) *journal.MemoryIndex {
	var calls journal.MemoryIndex
	for _, index := range j.policy.Indexes() {
		calls.Add(index)
	}
	for i, past := range c.OtherRuns {
		other := j.start("other-"+strconv.Itoa(i), past.RunContext, c.Now)
		other.add(past)
		other.addTo(&calls)
	}
	return &calls
}

func (j *judge) judge(ctx context.Context, c *config.Case) (verdict string, faults []journal.Fault, _ error) {
	r := j.start("case", c.RunContext, c.Now)
	r.state.History.Read(journal.Passage{Author: journal.ByOperator, Content: llm.Content{llm.Text(c.System)}})
	for _, past := range c.History {
		r.add(past)
	}
	calls := j.otherRuns(c)
	r.addTo(calls)
	r.state.History.View = &journal.IndexView{Reader: calls, Run: r.state.Start.Run}
	checker := j.policy.Checker(c.Tool)
	use := llm.ToolUse{ID: "call", Name: c.Tool, Input: inputOf(c.Input)}
	call := toolgate.Call{ID: use.ID, Tool: use.Name, Input: use.Input, Run: r.state.Start.Run, Context: c.RunContext, Now: c.Now}
	var judged journal.Call
	err := r.state.History.View.Judge(ctx, func() { judged = checker.Judge(call, &r.state, &journal.Slot{Use: use}) })
	if err != nil {
		return "", nil, err
	}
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
	r.state.History.Alias = j.policy.HistoryName
	r.record(journal.Record{Kind: journal.KindStart, Time: now, Start: &journal.Start{Run: id, Context: values}})
	return r
}

func (r *run) record(record journal.Record) {
	record.Seq = r.state.Seq + 1
	r.records = append(r.records, record)
	r.state.Apply(&record)
}

// addTo indexes the run's calls as a client's, so that any spelling of a tool's name counts.
func (r *run) addTo(calls *journal.MemoryIndex) {
	start, records := r.state.Start, slices.Clone(r.records)
	start.Via = "test"
	records[0].Start = &start
	calls.Fill(start.Run, records)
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
		result.Faults = r.policy.Checker(use.Name).CheckResult(call, toolgate.Output{Text: text}, &r.state.History)
	}
	if len(result.Faults) > 0 {
		result.Status, text = journal.StatusInvalid, ""
	}
	result.Block = llm.ToolResult{ID: use.ID, Text: text, IsError: result.Status != journal.StatusOK}.Block()
	r.record(journal.Record{Kind: journal.KindResult, Time: at, Result: result})
}
