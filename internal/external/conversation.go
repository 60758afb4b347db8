package external

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Conversation judges the calls and results of one client. It is not safe for concurrent use.
type Conversation struct {
	// State is where the run stands. Change it only through [Conversation.Apply].
	State journal.State
	// AcceptsUndeclared lets a call through although its tool is not among the definitions, if it
	// passes what the policy says of that name. It suits a log, whose definitions may be missing.
	AcceptsUndeclared bool
	// AssumesNoWrites keeps a contract alone from making its tool a write. It suits a log of tools whose
	// effects are stated in code that is not at hand.
	AssumesNoWrites bool
	// ReadErr says why the calls of all runs could not be read. The calls that needed them were refused.
	ReadErr error

	policy       *Policy
	definitions  []llm.Tool
	shared       toolgate.Call
	declared     map[string]llm.Tool // made when first needed
	bound        map[string]*boundTool
	imported     int
	continued    []keptStep         // the steps that it was kept with, if it is from an earlier request
	withAllCalls func(judge func()) // calls judge until it has had what it needs of other runs

	key       origin.Key // see [Conversation.Trace]
	keepsText bool
}

// Begin starts a conversation whose client declares those tools. Its calls take their Run, Owner,
// Context and Now from shared.
func (p *Policy) Begin(definitions []llm.Tool, shared toolgate.Call) *Conversation {
	c := &Conversation{policy: p}
	c.State.History.Alias = p.HistoryName
	c.State.Start.Via = "client"
	c.BeginRequest(definitions, shared)
	return c
}

// Apply advances the state by one record. The records may come from several runs, or from none, so
// it numbers them itself.
func (c *Conversation) Apply(record journal.Record) {
	record.Seq = c.State.Seq + 1
	c.State.Apply(&record)
}

// SetNow sets the time at which calls are judged from here on.
func (c *Conversation) SetNow(now time.Time) { c.shared.Now = now }

// Declares reports whether a tool is among the definitions.
func (c *Conversation) Declares(tool string) bool {
	_, ok := c.definition(tool)
	return ok
}

// Declare adds a tool with no schema.
func (c *Conversation) Declare(tool string) {
	if !c.Declares(tool) {
		c.declared[tool] = nil
	}
}

func (c *Conversation) definition(tool string) (llm.Tool, bool) {
	if c.declared == nil {
		c.declared = make(map[string]llm.Tool, len(c.definitions))
		for _, definition := range c.definitions { // a later definition replaces an earlier one
			c.declared[definition.Name()] = definition
		}
		delete(c.declared, "")
	}
	definition, ok := c.declared[tool]
	return definition, ok
}

func (c *Conversation) tool(name string) *boundTool {
	if c.bound[name] == nil {
		definition, _ := c.definition(name)
		c.bound[name] = c.policy.bind(name, definition.Schema(), !c.AssumesNoWrites)
	}
	return c.bound[name]
}

// Price returns what a call to the tool is charged.
func (c *Conversation) Price(tool string) spend.USD { return max(c.tool(tool).price, 0) }

func (c *Conversation) callOf(use llm.ToolUse) toolgate.Call {
	call := c.shared
	call.ID, call.Tool, call.Input = use.ID, use.Name, use.Input
	return call
}

// JudgeTurn returns the verdicts on the calls of one turn, and changes nothing. Each call sees those
// before it that were not refused. A call with the id of one in the state is that one, judged again.
// The calls whose ids are in without are taken not to have run.
func (c *Conversation) JudgeTurn(uses []llm.ToolUse, without ...string) []journal.Call {
	for _, id := range without {
		defer c.State.Suspend(id)()
	}
	var verdicts []journal.Call
	c.withAllCalls(func() { verdicts = c.judgeTurn(uses) })
	return verdicts
}

func (c *Conversation) judgeTurn(uses []llm.ToolUse) []journal.Call {
	verdicts := make([]journal.Call, len(uses))
	var supposed []*journal.Entry
	for i, use := range uses {
		verdicts[i] = c.judge(use)
		if verdicts[i].Verdict != journal.Refused && i < len(uses)-1 {
			entry := c.State.History.Admit(use.Name, verdicts[i].Input)
			entry.At = c.shared.Now
			supposed = append(supposed, entry)
		}
	}
	for _, entry := range slices.Backward(supposed) {
		c.State.History.Withdraw(entry)
	}
	return verdicts
}

// Judge returns the verdict on the call that comes next, and changes nothing.
func (c *Conversation) Judge(use llm.ToolUse) (verdict journal.Call) {
	c.withAllCalls(func() { verdict = c.judge(use) })
	return verdict
}

func (c *Conversation) judge(use llm.ToolUse) journal.Call {
	slot := c.State.Direct(use.ID)
	if slot == nil {
		slot = &journal.Slot{Use: use}
	}
	verdict := c.checkerFor(use.Name).Judge(c.callOf(use), &c.State, slot)
	if c.AcceptsUndeclared && !c.Declares(use.Name) && !c.policy.Covers(use.Name) { // nothing says what its input must be
		verdict.Verdict, verdict.Faults = journal.Admitted, nil
	}
	verdict.Direct, verdict.External = true, &journal.External{Imported: c.imported}
	verdict.External.MayWrite = verdict.Effect != "" && c.tool(use.Name).mayWrite
	if verdict.Verdict != journal.Refused && verdict.Effect == journal.Write && c.State.HasUnansweredRepeat(slot) {
		if verdict.Verdict == journal.Admitted && slot.Decision != nil { // the next approval must cover the same rules
			verdict.Faults = slot.Call.Faults
		}
		verdict.Verdict, verdict.Reason = journal.Pending, feedback.WhyPending(MayHaveRun(use.Name), verdict.Faults)
	}
	return verdict
}

// MayHaveRun is why the repeat of a call that was delivered, and never answered, waits for a person.
func MayHaveRun(tool string) string {
	return fmt.Sprintf("the same call to %s was delivered earlier and never answered, so it may have run; approve it only if it did not", tool)
}

// checkerFor returns, for a name that is not declared, a checker that refuses it and suggests another.
func (c *Conversation) checkerFor(name string) *toolgate.Checker {
	if c.AcceptsUndeclared || c.Declares(name) {
		return c.tool(name).checker
	}
	var others []toolgate.Tool
	for _, definition := range c.definitions {
		if other := definition.Name(); other != "" && !slices.ContainsFunc(others, func(t toolgate.Tool) bool { return t.Name == other }) {
			others = append(others, toolgate.Tool{Name: other})
		}
	}
	checker, _ := toolgate.NewChecker(others...) // the names are distinct, and there are no schemas
	return checker
}

// JudgeResult returns the verdict on what a client reports of a call in the state, and changes
// nothing. It returns nil if the block only says that there is no result, or none yet.
func (c *Conversation) JudgeResult(call *journal.Call, block llm.Block) *journal.Result {
	reported := ReadResult(block)
	if reported.Text == feedback.NoResult || IsInterim(block) {
		return nil
	}
	result := &journal.Result{ID: call.ID, Tool: call.Tool, Status: c.policy.statusOf(reported), Block: block, Delivered: true}
	if result.Status != journal.StatusOK {
		return result
	}
	if reported.Text == clearedText || reported.Text == feedback.NotKept {
		result.Unkept = true
		return result
	}
	c.judgeOutput(call, reported, result)
	return result
}

// judgeOutput completes the result of a call that is said to have succeeded.
func (c *Conversation) judgeOutput(call *journal.Call, reported llm.ToolResult, result *journal.Result) {
	isOfForm := func(f journal.Fault) bool { return f.Rule == journal.RuleResultForm }
	text, saysFailed := reported.Text, hasErrorMember(reported.Text)
	faults := c.checkOutput(call, text, reported.Media)
	if slices.ContainsFunc(faults, isOfForm) {
		text = respelled(text)
		faults = c.checkOutput(call, text, reported.Media)
		saysFailed = saysFailed || looksLikeFailure(text)
	}
	// Such a result is a failure, unless it has the declared form or breaks some other rule.
	brokeRule := slices.ContainsFunc(faults, func(f journal.Fault) bool { return !isOfForm(f) })
	switch {
	case !brokeRule && saysFailed && (len(faults) > 0 || !c.declaresOutput(call.Tool)):
		result.Status = journal.StatusFailed
	case len(faults) > 0:
		withheld := llm.ToolResult{ID: call.ID, Text: feedback.Withheld(faults), IsError: true}
		result.Status, result.Faults, result.Block = journal.StatusInvalid, faults, withheld.Block()
	default:
		result.Output = text
	}
}

func (c *Conversation) checkOutput(call *journal.Call, text string, media llm.Content) []journal.Fault {
	if !c.policy.ChecksResults(call.Tool) {
		return nil
	}
	use := llm.ToolUse{ID: call.ID, Name: call.Tool, Input: call.Input}
	return c.tool(call.Tool).checker.CheckResult(c.callOf(use), toolgate.Output{Text: text, Media: media}, &c.State.History)
}

func (c *Conversation) declaresOutput(tool string) bool {
	task := c.policy.taskFor(tool)
	return task != nil && task.Check().After != nil
}

// ParseContext reads a JSON object as context, with its numbers exact.
func ParseContext(object []byte) (values toolgate.Context, err error) {
	if json.Unmarshal(object, &values) != nil || values == nil {
		return nil, errors.New("must be a JSON object")
	}
	return values, nil
}
