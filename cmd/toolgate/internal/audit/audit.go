// Package audit finds the calls in recorded conversations that the gate would have refused.
// It runs nothing.
package audit

import (
	"context"
	"encoding/json"
	"iter"
	"runtime"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/ordered"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// An Auditor judges conversations, in one audit at a time.
type Auditor struct {
	Policy  *external.Policy
	Reading logs.Options
	// Context is what contracts read. A conversation's own "context" replaces it field by field.
	Context toolgate.Context
	// Tools are the definitions for a conversation that brings none.
	Tools []llm.Tool
	// AsGateway judges all the calls of a turn before any of their results, as the gateway must.
	// Otherwise each call sees the results of those before it, as in toolgate's own loop.
	AsGateway bool

	earlier earlierCalls
}

// CheckRules reports the rules that do not fit the auditor's Tools. See [ape.Program.CheckRules].
func (a *Auditor) CheckRules() error {
	tools := make([]toolgate.Tool, len(a.Tools))
	for i, definition := range a.Tools {
		tools[i] = toolgate.Tool{Name: definition.Name(), Schema: definition.Schema()}
	}
	return a.Policy.Program().CheckRules(tools...)
}

// A Report is the outcome for one conversation, or for a place where one should have been.
type Report struct {
	*logs.Conversation // its Err also says why it could not be judged

	Steps    []Step // in the order of the calls
	Covered  bool   // some call had a contract, a rule or settings
	Findings []Finding
}

// A Step is a call, and how it ended.
type Step struct {
	logs.Call
	Tool   string
	Input  json.RawMessage
	Status journal.Status // empty if the log has no result
	// Output is the text of a result whose status is ok, unless HasOutput is false because the client cleared it.
	Output    string
	HasOutput bool
	// IsMalformed means that the input is not a JSON object, or breaks the tool's schema.
	IsMalformed bool
}

// A Finding is a call that the gate would not have let through, or a result that it would have withheld.
type Finding struct {
	Call    int              `json:"call"` // counts the conversation's calls, from 0
	Tool    string           `json:"tool"`
	Verdict Verdict          `json:"verdict"`
	Faults  []toolgate.Fault `json:"faults"`
	Reason  string           `json:"reason,omitempty"` // why a pending call would have waited
}

// A Verdict says what the gate would have done.
type Verdict string

// The verdicts.
const (
	Refused          = Verdict(journal.Refused)
	Pending          = Verdict(journal.Pending)
	Withheld Verdict = "withheld"
)

// Audit yields a report for each conversation, in order. It works on several at once.
func (a *Auditor) Audit(ctx context.Context, files []logs.File) iter.Seq[Report] {
	return func(yield func(Report) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		workers := runtime.GOMAXPROCS(0)
		if len(a.Policy.Indexes()) > 0 { // each conversation reads those before it
			workers = 1
		}
		for report := range ordered.Map(ctx, logs.Read(ctx, files, a.reading()), workers, a.report) {
			if !yield(report) {
				return
			}
		}
	}
}

// reading returns the options for the logs, with what the auditor knows of tools.
func (a *Auditor) reading() logs.Options {
	listed := map[string]bool{}
	for _, tool := range a.Tools {
		listed[tool.Name()] = true
	}
	options := a.Reading
	options.IsTool = func(name string) bool { return listed[name] || a.Policy.Names(name) }
	options.ListsTools = a.Tools != nil
	return options
}

func (a *Auditor) report(c *logs.Conversation) Report {
	report := Report{Conversation: c}
	if c.Err == nil && !c.IsOtherFile {
		c.Err = a.judge(&report)
	}
	return report
}
