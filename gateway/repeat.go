package gateway

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client sends the same request again if it never got the answer, and also if it ran the answer's
// calls and then crashed. The gateway cannot tell which. So where the answer had a write, the model
// is not asked again: the same calls are held, and a person says whether to deliver them once more.
//
// A call may also be only suspected to be a write: see [journal.External.MayWrite]. People send one request
// again and again while they try out such a tool. So the model is asked again, the earlier calls are held
// only if it repeats one, and the response says so at once.

func isWrite(slot *journal.Slot) bool {
	return slot.Call.Effect == journal.Write || slot.Call.External.MayWrite
}

func needsPersonToRepeat(slot *journal.Slot) bool {
	return slot.Started() && (isWrite(slot) || slot.Decision != nil)
}

func isOnlySuspected(slot *journal.Slot) bool {
	return slot.Call.External.MayWrite && slot.Decision == nil
}

// mayHaveRun reports whether the answer was delivered, with a known write whose result has not come.
func (e earlierAnswer) mayHaveRun() bool {
	isKnown := func(slot *journal.Slot) bool { return needsPersonToRepeat(slot) && !isOnlySuspected(slot) }
	return e.record != nil && !e.record.Held && slices.ContainsFunc(e.slots(), isKnown)
}

// repeatedAnswer returns the latest answer to the very same request that has a suspected write which one
// of the calls repeats, and whose result has not come. Other answers may have followed it.
func (x *exchange) repeatedAnswer(uses []llm.ToolUse) earlierAnswer {
	isRepeated := func(slot *journal.Slot) bool {
		return slot.Started() && isOnlySuspected(slot) && slices.ContainsFunc(uses, func(use llm.ToolUse) bool {
			return x.suspectAnchor(use) == x.suspectAnchor(slot.Call.Use())
		})
	}
	if len(uses) == 0 || !x.mayHoldTurns() {
		return earlierAnswer{}
	}
	for i := len(x.run.log.Records) - 1; i >= 0; i-- {
		turn := x.run.log.Records[i].Turn
		if turn == nil || turn.Request == "" || turn.Held || turn.Request != x.requestDigest() {
			continue
		}
		if answer := (earlierAnswer{turn, &x.run.conversation.State}); slices.ContainsFunc(answer.slots(), isRepeated) {
			return answer
		}
	}
	return earlierAnswer{}
}

// suspectAnchors returns those of the calls that are suspected writes. Each new answer to an opening request
// begins a run, and the request's digest leads only to the latest. These lead to the others.
func (x *exchange) suspectAnchors(uses []llm.ToolUse) (anchors []string) {
	for _, use := range uses {
		if x.settings.policy.MayWrite(use.Name) {
			anchors = append(anchors, x.suspectAnchor(use))
		}
	}
	return anchors
}

// suspectAnchor is shared by the calls that answer one request and differ only in the wording of their prose.
func (x *exchange) suspectAnchor(use llm.ToolUse) string {
	d := newDigest()
	d.add([]byte(x.requestDigest()), []byte(use.Name), withoutProse(use.Input))
	return requestMark + d.sum()
}

// withoutProse returns an input in one spelling, less the members that are texts of several words.
func withoutProse(input []byte) []byte {
	var value any
	var drop func(any)
	drop = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, element := range value {
				drop(element)
			}
		case map[string]any:
			for name, member := range value {
				if text, _ := member.(string); strings.ContainsFunc(text, unicode.IsSpace) {
					delete(value, name)
				}
				drop(member)
			}
		}
	}
	json.Unmarshal(input, &value) // an input that is not JSON has been refused
	drop(value)
	spelled, _ := json.Marshal(value) // which sorts the members
	return spelled
}

// isSuspectedRepeat reports whether a call waits only because it repeats a suspected write.
func isSuspectedRepeat(call *journal.Call) bool {
	return call.External.Repeats != "" && call.External.MayWrite
}

// lastWriteIsUnknown reports whether the last write that was delivered for the very same request has
// an unknown outcome, as it has once a person has denied its repeat.
func (x *exchange) lastWriteIsUnknown() bool {
	isUnknown := func(slot *journal.Slot) bool {
		return slot.Result != nil && slot.Result.Status == journal.StatusUnknown
	}
	for _, record := range slices.Backward(x.run.log.Records) {
		if record.Turn == nil || record.Turn.Held || record.Turn.Request != x.requestDigest() {
			continue
		}
		slots := earlierAnswer{record.Turn, &x.run.conversation.State}.slots()
		if slices.ContainsFunc(slots, isWrite) {
			return slices.ContainsFunc(slots, isUnknown)
		}
	}
	return false
}

// holdRepeat holds an answer again, as far as the journal has it.
func (x *exchange) holdRepeat(d *draft, earlier earlierAnswer) *heldTurn {
	t := &turn{reply: &llm.Reply{ID: "msg_" + apiID(earlier.record.Calls[0]), Model: x.request.model, StopReason: llm.StopToolUse, Usage: &llm.Usage{}}}
	var siblings []llm.ToolUse
	for _, slot := range earlier.slots() {
		use := slot.Call.Use()
		use.ID = apiID(use.ID)
		t.content = append(t.content, use.Block())
		repeat := *slot.Call
		repeat.ID, repeat.External = d.unusedID(use.ID, siblings), &journal.External{Repeats: slot.Call.ID, MayWrite: isOnlySuspected(slot)}
		if needsPersonToRepeat(slot) || isWrite(slot) {
			repeat.Verdict, repeat.Reason = journal.Pending, external.MayHaveRun(repeat.Tool)
		}
		t.verdicts, siblings = append(t.verdicts, repeat), append(siblings, llm.ToolUse{ID: repeat.ID})
	}
	own := x.hidden
	x.hidden = nil
	if stored := earlier.record.Messages; len(stored) > 0 {
		x.hidden, t.content = stored[:len(stored)-1], stored[len(stored)-1].Content
	}
	held := x.hold(d, t)
	x.hidden = own
	return &heldTurn{record: held.record}
}

// withdrawnBy returns the ids of the unanswered calls that an approved turn repeats. The approver has
// said that they did not run, so they leave the history.
func (x *exchange) withdrawnBy(t *turn) (ids []string) {
	if t.from == nil {
		return nil
	}
	state := &x.run.conversation.State
	for _, slot := range (earlierAnswer{t.from.record, state}).slots() {
		if first := state.Direct(slot.Call.External.Repeats); first != nil && first.Started() {
			ids = append(ids, first.Call.ID)
		}
	}
	return ids
}

// closeRepeatsOf ends the held repeats of calls whose results have now come.
func (x *exchange) closeRepeatsOf(d *draft, answered []string) {
	if len(answered) == 0 {
		return
	}
	for i := range x.run.log.Records {
		record := x.run.log.Records[i].Turn
		if record == nil || !record.Held {
			continue
		}
		held := earlierAnswer{record, &d.conversation.State}
		isAnswered := func(slot *journal.Slot) bool { return slices.Contains(answered, slot.Call.External.Repeats) }
		if !held.isHeld() || !slices.ContainsFunc(held.slots(), isAnswered) {
			continue
		}
		for _, slot := range held.slots() {
			d.end(slot.Call, journal.StatusNotRun, feedback.NotRun("the result of the call that it repeats has come"))
		}
		d.release(record)
	}
}
