package timeline

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Export writes the run as one line of JSON, in the form that an audit reads.
func (r *Run) Export(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(struct {
		Run      string          `json:"run"`
		Owner    string          `json:"owner,omitempty"`
		Started  time.Time       `json:"started"`
		Context  journal.Context `json:"context,omitempty"`
		Messages []llm.Message   `json:"messages"`
	}{r.Run, r.Owner, r.Started, r.Context, r.messages()})
}

// messages returns the run's transcript. Contracts read the history of the whole run, so one with
// several threads or with direct calls is told as a single conversation, a step at a time.
func (r *Run) messages() []llm.Message {
	messages := []llm.Message{}
	if !slices.ContainsFunc(r.Steps, func(s *Step) bool { return s.Thread != "" || s.Call != nil && s.Call.Direct }) {
		return append(messages, journal.Replay(r.Records).Thread("").Messages...)
	}
	say := func(role llm.Role, block llm.Block) {
		if n := len(messages); n > 0 && messages[n-1].Role == role {
			messages[n-1].Content = append(messages[n-1].Content, block)
			return
		}
		messages = append(messages, llm.Message{Role: role, Content: llm.Content{block}})
	}
	for _, s := range r.Steps {
		switch {
		case s.Kind == Message && s.Text != "":
			say(llm.User, llm.Text(s.Text))
		case s.Kind == Model && s.Text != "":
			say(llm.Assistant, llm.Text(s.Text))
		case s.Kind == Call && !s.Dropped && s.Call.Verdict != "":
			say(llm.Assistant, s.Call.Use().Block())
			if s.Result != nil {
				say(llm.User, exported(s.Call, s.Result))
			}
		}
	}
	return messages
}

// exported returns a result's block. If the journal did not keep it, it returns one that tells an
// audit how the call ended.
func exported(call *journal.Call, result *journal.Result) llm.Block {
	if len(result.Block) > 0 {
		return result.Block
	}
	const why = "the client said so"
	text := feedback.NotKept
	switch result.Status {
	case journal.StatusNotRun:
		text = feedback.NotRun(why)
	case journal.StatusUnknown:
		text = feedback.Unknown(call.Effect, why)
	}
	return llm.ToolResult{ID: call.ID, Text: text, IsError: result.Status != journal.StatusOK}.Block()
}

// WriteCSV writes a row for each run. An unknown cost is an empty cell.
func WriteCSV(w io.Writer, runs iter.Seq2[journal.Summary, error]) error {
	out := csv.NewWriter(w)
	out.Write([]string{"run", "owner", "started", "stop", "model", "turns", "calls", "refused", "pending", "cost_usd", "upper_bound_usd", "prompt"})
	for s, err := range runs {
		if err != nil {
			return err
		}
		cost := s.Cost.Exact.String()
		if s.Cost.Unknown {
			cost = ""
		}
		out.Write([]string{cell(s.Run), cell(s.Owner), s.Started.UTC().Format(time.RFC3339), Status(s), cell(s.Model),
			strconv.Itoa(s.Turns), strconv.Itoa(s.Calls), strconv.Itoa(s.Refused), strconv.Itoa(s.Pending),
			cost, s.Cost.UpperBound.String(), cell(s.Prompt)})
		if out.Flush(); out.Error() != nil { // a row at a time, so that no write ends inside a character
			break
		}
	}
	out.Flush()
	return out.Error()
}

func cell(text string) string { return escape.Cell(Line(text)) }
