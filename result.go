package toolgate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// keptOutput is how much of a result is journalled whole even though no contract reads history.
const keptOutput = 1 << 20

// makeResult turns a handler's outcome into a result. It also returns the output as contracts see it.
func (x *execution) makeResult(status journal.Status, out Output, err error) (*journal.Result, Output) {
	result := &journal.Result{ID: x.call.ID, Tool: x.call.Tool, Status: status, Elapsed: journal.Duration(time.Since(x.began))}
	if err == nil {
		out, err = x.normalise(out)
		if err != nil {
			result.Status = journal.StatusInvalid
		}
	}
	if err != nil {
		x.setError(result, err)
		return result, Output{}
	}
	result.Failure = out.Failure
	value := out.Value()
	shown := cmp.Or(out.Text, value)
	shown, result.Cut = cut(shown, x.tool.MaxResult)
	result.Block = llm.ToolResult{ID: result.ID, Text: shown, Media: out.Media}.Block()
	if value != shown && (len(value) <= keptOutput || x.dispatcher.run.readsHistory) {
		result.Output = value
	}
	result.Unkept = value != shown && result.Output == "" && out.Structured != nil
	return result, out
}

// normalise masks secrets, and moves text blocks into the text so that one limit covers it all.
func (x *execution) normalise(out Output) (Output, error) {
	secrets := x.dispatcher.secrets
	media := out.Media
	out.Media = nil
	var texts []string
	if out.Text != "" {
		texts = append(texts, out.Text)
	}
	for _, block := range media {
		switch {
		case !isBlock(block):
			return out, InvalidResult(Fault{Rule: "result", Message: "the result holds something that is not a content block"})
		case block.Type() == "text":
			texts = append(texts, block.Text())
		case x.byCode: // the API takes only text as the answer to running code
			texts = append(texts, fmt.Sprintf("[%s content, which code cannot be given]", block.Type()))
		default:
			out.Media = append(out.Media, secrets.HideBytes(block))
		}
	}
	out.Text, out.Structured = secrets.Hide(strings.Join(texts, "\n")), secrets.HideBytes(out.Structured)
	return out, nil
}

// setError makes result tell the model of an error, in the words that suit its status.
func (x *execution) setError(result *journal.Result, err error) {
	secrets := x.dispatcher.secrets
	text, _ := cut(secrets.Hide(err.Error()), x.tool.MaxResult)
	switch result.Status {
	case journal.StatusInvalid:
		invalid, _ := errors.AsType[invalidResult](err)
		result.Faults = slices.Clone(invalid.Faults)
		for i, fault := range result.Faults {
			result.Faults[i].Message = secrets.Hide(fault.Message)
		}
		text, _ = cut(feedback.Withheld(result.Faults), max(x.tool.MaxResult, DefaultMaxResult))
	case journal.StatusUnknown:
		text = feedback.Unknown(x.tool.Effect, text)
	case journal.StatusNotRun:
		text = feedback.NotRun(text)
	}
	result.Block = llm.ToolResult{ID: result.ID, Text: text, IsError: true}.Block()
	result.Output, result.Cut, result.Unkept = "", false, false
}

// recordResult checks a successful result against the contracts, and records it in the same step.
func (x *execution) recordResult(result *journal.Result, out Output) {
	d := x.dispatcher
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	if result.Status == journal.StatusOK {
		faults := x.tool.checkResult(*x.call, out, &d.run.state.History)
		if len(faults) > 0 {
			result.Status = journal.StatusInvalid
			x.setError(result, InvalidResult(faults...))
		}
	}
	d.run.recordLocked(Event{Kind: journal.KindResult, Thread: d.thread, Result: result})
}

// cut shortens text to at most limit bytes, between characters, and adds a note saying so.
func cut(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	end := limit
	for end > 0 && end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return fmt.Sprintf("%s\n[Cut: this is the first %d of %d bytes.]", text[:end], end, len(text)), true
}

// errorResult returns the result of a call that no handler is going to answer.
func errorResult(slot *journal.Slot, status journal.Status, text string) Event {
	return Event{Kind: journal.KindResult, Thread: slot.Thread, Result: &journal.Result{ID: slot.Use.ID, Tool: slot.Use.Name, Status: status,
		Block: llm.ToolResult{ID: slot.Use.ID, Text: text, IsError: true}.Block()}}
}

// interrupted returns the result of a call that was running when its process stopped.
func interrupted(slot *journal.Slot, why string) Event {
	e := errorResult(slot, journal.StatusUnknown, feedback.Unknown(slot.Call.Effect, why))
	e.Result.Interrupted = true
	return e
}

func denied(slot *journal.Slot, reason string) Event {
	return errorResult(slot, journal.StatusDenied, feedback.Denied(reason))
}
