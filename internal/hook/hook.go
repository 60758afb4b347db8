// Package hook speaks the hook protocol of Claude Code and the Agent SDK, on top of package calls.
//
// A session is a run. PreToolUse asks about a call, PostToolUse and PostToolUseFailure report it, and
// UserPromptSubmit brings the user's words. A call that is not given permission has neither report, so
// PostToolBatch and Interrupt are read for signs that it did not run.
//
// A pass has no output. An explicit "allow" would skip the prompts that the user's settings ask for.
package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/calls"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Via is what a session's run has as its [journal.Start.Via].
const Via = "hook"

// The events that toolgate acts on.
const (
	UserPromptSubmit   = "UserPromptSubmit"
	PreToolUse         = "PreToolUse"
	PostToolUse        = "PostToolUse"
	PostToolUseFailure = "PostToolUseFailure"
	PostToolBatch      = "PostToolBatch"
	Interrupt          = "Interrupt"
)

// Events lists them.
var Events = []string{UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure, PostToolBatch, Interrupt}

// An Event is a hook's input. Claude Code adds members often, so unknown ones are passed over.
type Event struct {
	Name     string `json:"hook_event_name"`
	Session  string `json:"session_id"`
	PromptID string `json:"prompt_id"`

	toolCall
	Error       string `json:"error"`
	IsInterrupt bool   `json:"is_interrupt"`

	Prompt      string            `json:"prompt"`
	Source      string            `json:"source"`
	Attachments []json.RawMessage `json:"attachments"`

	Batch  []toolCall `json:"tool_calls"`
	Reason string     `json:"reason"`
}

type toolCall struct {
	ID       string          `json:"tool_use_id"`
	Tool     string          `json:"tool_name"`
	Input    json.RawMessage `json:"tool_input"`
	Response json.RawMessage `json:"tool_response"`
}

const longestSession = 64

// Parse reads an event. With an error, it also returns as much as it could read, for [Event.Block].
func Parse(data []byte) (*Event, error) {
	e := new(Event)
	if err := json.Unmarshal(data, e); err != nil {
		e.Name = gjson.GetBytes(data, "hook_event_name").Str
		return e, fmt.Errorf("the input is not a hook event of Claude Code: %w", err)
	}
	if e.Name == "" {
		return e, errors.New("the input has no hook_event_name")
	}
	if err := journal.CheckName(e.Session, longestSession); err != nil {
		return e, fmt.Errorf("session_id: %w", err)
	}
	if e.Name == PreToolUse || e.Name == PostToolUse || e.Name == PostToolUseFailure {
		return e, errors.Join(calls.CheckName("tool_use_id", e.ID), calls.CheckName("tool_name", e.Tool))
	}
	return e, nil
}

// RunName returns the name of the session's run.
func (e *Event) RunName() string { return "claude-code:" + e.Session }

// Handle acts on the event. It returns the hook's output, which is empty for a pass, and the answer
// that the output stands for. After an error, the output to give is that of [Event.Block].
func (e *Event) Handle(ctx context.Context, run *calls.Run) (output []byte, answer calls.Answer, err error) {
	switch e.Name {
	case UserPromptSubmit:
		isPersons := e.Source == "" || e.Source == "user" || e.Source == "sdk"
		err = run.Hear(ctx, calls.Prompt{Text: e.Prompt, Injected: !isPersons, HasAttachments: len(e.Attachments) > 0})
	case PreToolUse:
		answer, err = run.Ask(ctx, e.call())
	case PostToolUse, PostToolUseFailure:
		answer, err = e.report(ctx, run)
	case PostToolBatch:
		err = run.Withdraw(ctx, func(call *journal.Call) bool { return e.showsNotRun(run, call) })
	case Interrupt:
		if e.Reason == "permission_denied" {
			err = run.WithdrawDeclined(ctx, e.PromptID)
		}
	}
	if err != nil {
		return nil, answer, err
	}
	switch answer.Verdict {
	case journal.Refused:
		output = permission("deny", answer.Message)
	case journal.Pending:
		output = permission("ask", askPrefix+answer.Message)
	case calls.Withheld:
		output = e.withhold(answer.Message)
	}
	return output, answer, nil
}

// askPrefix tells the user who is asking.
const askPrefix = "toolgate: "

func (e *Event) call() calls.Call {
	return calls.Call{ToolUse: llm.ToolUse{ID: e.ID, Name: e.Tool, Input: e.Input}, AsksUser: true, PromptID: e.PromptID}
}

func (e *Event) report(ctx context.Context, run *calls.Run) (calls.Answer, error) {
	status, output := journal.StatusOK, readResponse(e.Response)
	if e.Name == PostToolUseFailure {
		status, output = journal.StatusFailed, llm.ToolResult{Text: e.Error}
	}
	if e.IsInterrupt {
		status = journal.StatusUnknown
	}
	output.ID = e.ID
	answer, err := run.Report(ctx, status, output)
	if !errors.Is(err, calls.ErrNoCall) {
		return answer, err
	}
	// The call began before the hook was installed. It has happened, so later rules must know of it.
	observing := *run
	observing.Observe = true
	if _, err := observing.Ask(ctx, e.call()); err != nil {
		return calls.Answer{}, err
	}
	return run.Report(ctx, status, output)
}

// showsNotRun reports whether the batch has a call, with words that say it was not given permission.
func (e *Event) showsNotRun(run *calls.Run, call *journal.Call) bool {
	i := slices.IndexFunc(e.Batch, func(c toolCall) bool { return c.ID == call.ID })
	if i < 0 {
		return false
	}
	shown := readResponse(e.Batch[i].Response).Text
	// With nobody to ask, Claude Code answers the call with our own question.
	return run.Policy.SaysNotRun(shown) || call.External.AskedUser && strings.HasPrefix(shown, askPrefix)
}

// Block returns the output that stops whatever the event concerns, because of a fault of ours.
func (e *Event) Block(fault string) []byte {
	reason := "toolgate could not check this: " + fault
	switch e.Name {
	case PreToolUse:
		return permission("deny", feedback.NotRun(reason))
	case PostToolUse:
		return e.withhold(feedback.Withheld(feedback.Faults{{Message: reason}}))
	}
	return encode(object{"decision": "block", "reason": reason})
}

type object = map[string]any

func permission(decision, reason string) []byte {
	return encode(object{"hookSpecificOutput": object{"hookEventName": PreToolUse, "permissionDecision": decision, "permissionDecisionReason": reason}})
}

func (e *Event) withhold(message string) []byte {
	replaced := object{"hookEventName": PostToolUse, "updatedToolOutput": e.replacement(message)}
	return encode(object{"decision": "block", "reason": message, "hookSpecificOutput": replaced})
}

func encode(output object) []byte {
	data, _ := json.Marshal(output) // it has only decoded JSON and text
	return data
}
