// Package timeline reads a run's records as steps that people can follow. The command line, the
// dashboard, telemetry and test assertions all share this one reading.
package timeline

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Kind says what a step is.
type Kind string

// The kinds of step.
const (
	Message Kind = "message" // the user wrote
	Model   Kind = "model"   // one request to a model, with its reply or its error
	Call    Kind = "call"    // one tool call, from its first verdict to its result
	Note    Kind = "note"    // a retry, an alert or a change to the transcript
	Stop    Kind = "stop"    // the run came to rest
)

// A Step is what one or more records say about one thing that happened.
type Step struct {
	Kind   Kind      `json:"kind"`
	Seq    int64     `json:"seq"` // of its first record
	Thread string    `json:"thread,omitempty"`
	Start  time.Time `json:"start"` // for a call, the time of its latest verdict
	// Elapsed is the time spent in the model or the handler.
	Elapsed journal.Duration `json:"elapsed_ms,omitempty"`

	Topic    string `json:"topic,omitempty"` // of a note
	Text     string `json:"text,omitempty"`
	Thinking string `json:"thinking,omitempty"`

	Attempt *journal.Attempt `json:"attempt,omitempty"`
	Reply   *llm.Reply       `json:"-"`

	Call     *journal.Call     `json:"call,omitempty"` // the latest verdict
	Judged   int64             `json:"-"`              // the record of that verdict
	Context  journal.Context   `json:"-"`              // the run's, at that time
	Decision *journal.Decision `json:"decision,omitempty"`
	Decided  time.Time         `json:"decided,omitzero"`
	Result   *journal.Result   `json:"result,omitempty"`
	Notes    []journal.Note    `json:"notes,omitempty"`
	// Dropped marks a read that started during a reply that was then void.
	Dropped bool `json:"dropped,omitempty"`

	Stop *journal.Stop `json:"stop,omitempty"`

	// Request is set by a [Source] on a call that is waiting.
	Request *Request `json:"request,omitempty"`
}

// A Request is a call's input as an approver is shown it.
type Request struct {
	Input  json.RawMessage `json:"input"`
	Masked bool            `json:"masked"` // it is not all that would run
	// Briefing is set for a client's call, whose conversation may not be recorded.
	Briefing *journal.Briefing `json:"briefing,omitempty"`
}

// Waiting reports whether the step is a call that waits for a decision.
func (s *Step) Waiting() bool {
	return s.Call != nil && s.Call.Verdict == journal.Pending && s.Decision == nil && s.Result == nil
}

// Ran reports whether the step is a call that reached its handler.
func (s *Step) Ran() bool {
	return s.Call != nil && s.Call.Verdict == journal.Admitted && (s.Result == nil || s.Result.Status != journal.StatusNotRun)
}

// Status returns a word or two for how a call or a request stands.
func (s *Step) Status() string {
	switch {
	case s.Kind == Stop:
		return string(s.Stop.Reason)
	case s.Attempt != nil && s.Attempt.Error != "":
		return "failed"
	case s.Call == nil:
		return ""
	case s.Dropped:
		return "dropped"
	case s.Result != nil:
		return string(s.Result.Status)
	case s.Waiting():
		return "pending"
	case s.Call.Verdict == journal.Admitted && s.Call.External != nil:
		return "delivered"
	case s.Call.Verdict == journal.Admitted:
		return "running"
	case s.Call.Verdict == journal.Refused:
		return "refused"
	case s.Decision.Approved:
		return "approved"
	}
	return "denied"
}

// Title names the step: its tool, its model or its topic.
func (s *Step) Title() string {
	switch {
	case s.Call != nil:
		return s.Call.Tool
	case s.Attempt != nil:
		return s.Attempt.Charge.Model
	case s.Kind == Note:
		return s.Topic
	case s.Kind == Message:
		return "user"
	}
	return string(s.Kind)
}

// Faults returns why a call was refused or its result withheld.
func (s *Step) Faults() []journal.Fault {
	switch {
	case s.Result != nil && len(s.Result.Faults) > 0:
		return s.Result.Faults
	case s.Call != nil && s.Call.Ruling() != journal.Pending: // the rules that ask are in its reason
		return s.Call.Faults
	}
	return nil
}

// Output returns what a call's tool answered, if its faults or its decision do not say it all.
func (s *Step) Output() string {
	if s.Result == nil || len(s.Faults()) > 0 || s.Result.Status == journal.StatusDenied {
		return ""
	}
	text := s.Result.Text()
	gjson.GetBytes(s.Result.Block, `content.#(type!="text")#.type`).ForEach(func(_, kind gjson.Result) bool {
		text += "\n[" + kind.Str + "]"
		return true
	})
	return strings.TrimPrefix(text, "\n")
}

// describe returns the text of a message, with a mention of each block that has none.
func describe(content llm.Content) (text, thinking string) {
	var said, thought strings.Builder
	for _, block := range content {
		switch kind := block.Type(); {
		case kind == "text":
			said.WriteString(block.Text())
		case block.IsThinking():
			thought.WriteString(gjson.GetBytes(block, "thinking").Str)
		case strings.HasSuffix(kind, "_tool_use"):
			said.WriteString("\n[" + gjson.GetBytes(block, "name").Str + " " + gjson.GetBytes(block, "input").Raw + "]\n")
		case kind != "tool_use":
			said.WriteString("\n[" + kind + "]\n")
		}
	}
	return strings.TrimSpace(said.String()), thought.String()
}
