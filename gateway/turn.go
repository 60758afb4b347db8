package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A turn is a reply on its way to the client.
type turn struct {
	reply   *llm.Reply    // as the API made it
	content llm.Content   // the same, without the calls that must not be delivered
	uses    []llm.ToolUse // the calls in content

	live bool      // it is the responder's latest attempt, and not one from the store
	body []byte    // the API's own, if it is live and was not streamed
	from *heldTurn // set if it has waited, and all of its pending calls were approved

	// What judging it found.
	outcome  outcome
	verdicts []journal.Call // one for each of uses
	callless bool           // it has no call, although tool_choice demands one

	admission external.Admission
}

// An outcome is what becomes of a turn.
type outcome int

const (
	delivered outcome = iota
	refused           // the model is told why, and asked again
	held              // a stored turn waits for a person: this one, or another answer to the same request
)

// newTurn leaves out the calls that must not be run. They are those of a reply that did not stop in
// order to make them, which may be cut short; those of a model that declined and was replaced; and
// any past the one that a client without ids can take.
func (x *exchange) newTurn(reply *llm.Reply) *turn {
	t := &turn{reply: reply, content: reply.Content}
	if x.changesNothing() || !slices.ContainsFunc(reply.Content, isCall) {
		t.uses = t.content.ToolUses()
		return t
	}
	if reply.StopReason == llm.StopToolUse {
		t.uses = reply.Content.WithoutDeclined().ToolUses()
	}
	if x.request.withoutIDs {
		t.uses = t.uses[:min(len(t.uses), 1)]
	}
	t.content = slices.DeleteFunc(slices.Clone(reply.Content), func(b llm.Block) bool {
		use, ok := b.ToolUse()
		return ok && t.indexOf(use.ID) < 0
	})
	return t
}

func (t *turn) indexOf(id string) int {
	return slices.IndexFunc(t.uses, func(use llm.ToolUse) bool { return use.ID == id })
}

// answer returns the reply as the client is to get it, and reports whether that differs from the API's.
// A call has the input that was checked, which has the client's own names where the API's differed.
func (x *exchange) answer(t *turn) (_ *llm.Reply, edited bool) {
	reply := *t.reply
	reply.Content, edited = slices.Clone(t.content), len(t.content) != len(t.reply.Content)
	if edited && len(t.uses) == 0 && reply.StopReason == llm.StopToolUse {
		reply.StopReason = llm.StopEndTurn
	}
	verdicts := t.verdicts
	for i, block := range reply.Content {
		if !isCall(block) {
			continue
		}
		if verdicts[0].Sent != nil && !x.changesNothing() {
			reply.Content[i], edited = llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "input", Value: verdicts[0].Input})), true
		}
		verdicts = verdicts[1:]
	}
	return &reply, edited
}

func (t *turn) has(verdict journal.Verdict) bool {
	return slices.ContainsFunc(t.verdicts, func(call journal.Call) bool { return call.Verdict == verdict })
}

// noteUndeliveredSiblings is for a turn that is refused or held. Each of its calls was judged as if those
// before it ran, and a replay cannot find those in the history.
func (t *turn) noteUndeliveredSiblings() {
	earlier := 0
	for _, verdict := range t.verdicts {
		verdict.External.Imported += earlier
		if verdict.Verdict != journal.Refused {
			earlier++
		}
	}
}

// What the model is told of a call that was not at fault itself.
const (
	siblingRefused = "Not run, because another call of this turn was refused. Make this call again if it is still needed."
	siblingDenied  = "Not run, because another call of this turn was denied. Make this call again if it is still needed."
)

// feedback answers every call of a refused turn, so that the conversation stays valid.
func (t *turn) feedback() llm.Content {
	if t.callless {
		return llm.Content{llm.Text("System: Answer by calling a tool.")}
	}
	return t.answerCalls(siblingRefused, func(i int) string {
		if t.verdicts[i].Verdict == journal.Refused {
			return feedback.Refused(t.verdicts[i].Faults)
		}
		return siblingRefused
	})
}

// answerCalls returns an error result for each call that the API will be sent back. The text of one
// that is among t.uses comes from textOf.
func (t *turn) answerCalls(otherwise string, textOf func(i int) string) (results llm.Content) {
	for _, use := range t.reply.Content.WithoutDeclined().ToolUses() {
		text := otherwise
		if i := t.indexOf(use.ID); i >= 0 {
			text = textOf(i)
		}
		results = append(results, llm.ToolResult{ID: use.ID, Text: text, IsError: true}.Block())
	}
	return results
}

// faults returns a line for each reason why the turn was refused.
func (t *turn) faults() (lines []string) {
	if t.callless {
		return []string{"- no tool was called, though tool_choice requires one"}
	}
	for _, verdict := range t.verdicts {
		for _, fault := range verdict.Faults {
			lines = append(lines, "- "+verdict.Tool+" ("+fault.Rule+"): "+fault.String())
		}
	}
	return lines
}
