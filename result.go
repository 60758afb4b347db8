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

// report turns a handler's outcome into a result. It also returns the output as contracts see it.
func (f *flight) report(status journal.Status, out Output, err error) (*journal.Result, Output) {
	result := &journal.Result{ID: f.call.ID, Tool: f.call.Tool, Status: status, Elapsed: journal.Duration(time.Since(f.began))}
	if err == nil {
		if out, err = f.tidy(out); err != nil {
			result.Status = journal.StatusInvalid
		}
	}
	if err != nil {
		f.fail(result, err)
		return result, Output{}
	}
	result.Failure = out.Failure
	value := out.Value()
	shown := cmp.Or(out.Text, value)
	shown, result.Cut = cut(shown, f.tool.MaxResult)
	result.Block = llm.ToolResult{ID: result.ID, Text: shown, Media: out.Media}.Block()
	if value != shown && (len(value) <= keptOutput || f.runner.readsHistory) {
		result.Output = value
	}
	result.Unkept = value != shown && result.Output == "" && out.Structured != nil
	return result, out
}

// tidy masks secrets, and moves text blocks into the text so that one limit covers it all.
func (f *flight) tidy(out Output) (Output, error) {
	secrets := f.runner.secrets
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
		default:
			out.Media = append(out.Media, secrets.HideBytes(block))
		}
	}
	out.Text, out.Structured = secrets.Hide(strings.Join(texts, "\n")), secrets.HideBytes(out.Structured)
	return out, nil
}

// fail makes result tell the model of an error, in the words that suit its status.
func (f *flight) fail(result *journal.Result, err error) {
	secrets := f.runner.secrets
	text, _ := cut(secrets.Hide(err.Error()), f.tool.MaxResult)
	switch result.Status {
	case journal.StatusInvalid:
		invalid, _ := errors.AsType[invalidResult](err)
		result.Faults = slices.Clone(invalid.Faults)
		for i, fault := range result.Faults {
			result.Faults[i].Message = secrets.Hide(fault.Message)
		}
		text, _ = cut(feedback.Withheld(result.Faults), max(f.tool.MaxResult, DefaultMaxResult))
	case journal.StatusUnknown:
		text = feedback.Unknown(f.tool.Effect, text)
	case journal.StatusNotRun:
		text = feedback.NotRun(text)
	}
	result.Block = llm.ToolResult{ID: result.ID, Text: text, IsError: true}.Block()
	result.Output, result.Cut, result.Unkept = "", false, false
}

// recordResult checks a successful result against the contracts, and records it in the same step.
func (f *flight) recordResult(result *journal.Result, out Output) {
	r := f.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	if result.Status == journal.StatusOK {
		faults := f.tool.checkResult(*f.call, out, &r.state.History)
		if len(faults) > 0 {
			result.Status = journal.StatusInvalid
			f.fail(result, InvalidResult(faults...))
		}
	}
	r.recordLocked(Event{Kind: journal.KindResult, Thread: r.thread, Result: result})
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

// unrun returns the result of a call that no handler is going to answer.
func unrun(slot *journal.Slot, status journal.Status, text string) Event {
	return Event{Kind: journal.KindResult, Thread: slot.Thread, Result: &journal.Result{ID: slot.Use.ID, Tool: slot.Use.Name, Status: status,
		Block: llm.ToolResult{ID: slot.Use.ID, Text: text, IsError: true}.Block()}}
}

// interrupted returns the result of a call that was running when its process stopped.
func interrupted(slot *journal.Slot, why string) Event {
	e := unrun(slot, journal.StatusUnknown, feedback.Unknown(slot.Call.Effect, why))
	e.Result.Interrupted = true
	return e
}

func denied(slot *journal.Slot, reason string) Event {
	return unrun(slot, journal.StatusDenied, feedback.Denied(reason))
}
