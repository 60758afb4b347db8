// Package testgen turns a recorded run into a Go test and its fixture, which package rerun reads.
package testgen

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/replay"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A Fixture is the calls of a run, in the order that the gate judged them.
type Fixture struct {
	Run   string `json:"run"`
	Owner string `json:"owner,omitempty"`
	Calls []Call `json:"calls"`
}

// A Call is what the model asked for, what the gate knew, and how it ended.
type Call struct {
	Tool     string          `json:"tool"`
	Input    json.RawMessage `json:"input"`
	Time     time.Time       `json:"time"`
	Context  journal.Context `json:"context,omitempty"`
	Approved *bool           `json:"approved,omitempty"` // absent if nobody decided

	Status     journal.Status  `json:"status"` // or "pending"
	Faults     []journal.Fault `json:"faults,omitempty"`
	Text       string          `json:"text,omitempty"`
	Structured string          `json:"structured,omitempty"`

	step *timeline.Step
}

// NewFixture leaves out the calls that had no part in the run's outcome, and those that handed a
// task to a sub-agent, whose own calls it has.
func NewFixture(run *timeline.Run) Fixture {
	agents := map[string]bool{}
	for _, step := range run.Steps {
		if name, _, isSubAgent := strings.Cut(step.Thread, "/"); isSubAgent {
			agents[name] = true
		}
	}
	fixture := Fixture{Run: run.Run, Owner: run.Owner}
	for _, step := range run.Steps {
		if step.Call == nil || step.Dropped || agents[step.Call.Tool] || step.Result == nil && !step.Waiting() || step.Status() == string(journal.StatusNotRun) {
			continue
		}
		call := Call{Tool: step.Call.Tool, Input: step.Call.Use().Input, Time: step.Start, Context: step.Context,
			Status: journal.Status(step.Status()), Faults: step.Faults(), step: step}
		if step.Decision != nil {
			call.Approved = &step.Decision.Approved
		}
		if step.Ran() {
			output := replay.OutputOf(step.Result)
			call.Text, call.Structured = output.Text, string(output.Structured)
		}
		fixture.Calls = append(fixture.Calls, call)
	}
	return fixture
}

// Encode returns the fixture's file.
func (f Fixture) Encode() ([]byte, error) {
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(f)
	return data.Bytes(), err
}

// Decode reads a fixture's file. Inputs lose the indentation that it gave them.
func Decode(data []byte) (f Fixture, err error) {
	var compact bytes.Buffer
	if err = json.Compact(&compact, data); err == nil {
		err = json.Unmarshal(compact.Bytes(), &f)
	}
	return f, err
}

// Writes returns the tools that ran and are not reads.
func (f Fixture) Writes() (tools []string) {
	for _, call := range f.Calls {
		if call.step.Ran() && call.step.Call.Effect != journal.Read && !slices.Contains(tools, call.Tool) {
			tools = append(tools, call.Tool)
		}
	}
	return tools
}
