package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client sends the same request again if it never got the answer, and also if it ran the answer's
// calls and then crashed. The gateway cannot tell which. So where the answer had a write, the model
// is not asked again: the same calls are held, and a person says whether to deliver them once more.

func isWrite(slot *journal.Slot) bool {
	return slot.Call.Effect == journal.Write || slot.Call.External.MayWrite
}

func needsPersonToRepeat(slot *journal.Slot) bool {
	return slot.Started() && (isWrite(slot) || slot.Decision != nil)
}

// mayHaveRun reports whether the answer was delivered, with a known write whose result has not come.
func (e earlierAnswer) mayHaveRun() bool {
	isKnown := func(slot *journal.Slot) bool { return needsPersonToRepeat(slot) && !isOnlySuspected(slot) }
	return e.record != nil && !e.record.Held && slices.ContainsFunc(e.slots(), isKnown)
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
