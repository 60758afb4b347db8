package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A turn with a pending call is held. Its pending calls are recorded, with a Turn record that has the
// digest of the request, and its reply is stored as held data. Any exchange for that request can then
// wait for the decisions: the first, or the same request sent again to any instance.
//
//   - If all are approved, the turn is judged once more and delivered. That is an ordinary append, so
//     of several exchanges only one can make it.
//   - If any is denied, the model is told so in a hidden turn. The held turn is closed only along with
//     the model's next answer, so that a request which fails in between can be sent again.

// pollEvery is how often a waiting exchange looks for a decision.
const pollEvery = 200 * time.Millisecond

// A heldTurn is a stored turn that an exchange is waiting for.
type heldTurn struct {
	record *journal.Turn
	turn   *turn // nil until it has been read from the store
}

// storedTurn is the held data of a turn.
type storedTurn struct {
	Hidden []llm.Message `json:"hidden,omitempty"`
	Reply  *llm.Reply    `json:"reply"`
}

func storedTurnName(record *journal.Turn) string { return "turn:" + record.Calls[0] }

// An earlierAnswer is what the run last recorded in answer to the very same request.
type earlierAnswer struct {
	record *journal.Turn // nil if there is none
	state  *journal.State
}

func (x *exchange) earlierAnswer() earlierAnswer {
	r := x.run
	earlier := earlierAnswer{state: &r.conversation.State}
	if !x.mayHoldTurns() {
		return earlier
	}
	for i := len(r.log.Records) - 1; i >= 0 && earlier.record == nil; i-- {
		if turn := r.log.Records[i].Turn; turn != nil && turn.Request != "" && turn.Request == x.requestDigest() {
			earlier.record = turn
		}
	}
	return earlier
}

// slots returns those of the answer's calls that are recorded. In a held turn, those are the ones that needed approval.
func (e earlierAnswer) slots() (slots []*journal.Slot) {
	if e.record == nil {
		return nil
	}
	for _, id := range e.record.Calls {
		if slot := e.state.Direct(id); slot != nil {
			slots = append(slots, slot)
		}
	}
	return slots
}

// isHeld reports whether the answer is a held turn that has been neither delivered nor closed.
func (e earlierAnswer) isHeld() bool {
	return e.record != nil && e.record.Held && !slices.ContainsFunc(e.slots(), func(slot *journal.Slot) bool { return slot.Result != nil })
}

func (e earlierAnswer) is(h *heldTurn) bool {
	return h != nil && e.record != nil && slices.Equal(e.record.Calls, h.record.Calls)
}

// hold records a turn's pending calls, and stores the turn.
func (x *exchange) hold(d *draft, t *turn) *heldTurn {
	record := &journal.Turn{Request: x.requestDigest(), Opening: x.run.opening, Held: true}
	d.Hold = map[string][]byte{}
	briefing := encodeJSON(x.briefing(t))
	for _, verdict := range t.verdicts {
		record.Calls = append(record.Calls, verdict.ID)
		if verdict.Verdict == journal.Pending {
			if slot := d.conversation.State.Direct(verdict.ID); slot != nil { // it was approved, and must wait again
				verdict.External.Repeats = slot.Call.External.Repeats
			}
			d.add(journal.Record{Kind: journal.KindCall, Call: &verdict})
			d.Hold[journal.BriefingName(verdict.ID)] = briefing
		}
	}
	reply := *t.reply
	reply.Content = t.content
	d.Hold[storedTurnName(record)] = encodeJSON(storedTurn{Hidden: x.hidden, Reply: &reply})
	d.add(journal.Record{Kind: journal.KindTurn, Turn: record})
	d.stop = &journal.Stop{Reason: journal.StopApproval}
	return &heldTurn{record, t}
}

// release erases a held turn's data.
func (d *draft) release(record *journal.Turn) {
	d.Release = append(d.Release, storedTurnName(record))
	for _, id := range record.Calls {
		d.Release = append(d.Release, journal.BriefingName(id))
	}
}

// briefing returns what an approver needs of a conversation that may not be recorded.
func (x *exchange) briefing(t *turn) journal.Briefing {
	briefing := journal.Briefing{Remark: t.content.Text()}
	for _, message := range slices.Backward(x.request.Messages) {
		if text := message.Content.Text(); message.Role == llm.User && !llm.IsBlank(text) {
			briefing.UserMessage = text
			break
		}
	}
	steps := x.run.steps
	for _, step := range steps[max(len(steps)-external.BriefingLookups, 0):] {
		result := step.Result
		if step.Outcome != nil {
			result = step.Outcome.Block // which says so if it was withheld
		}
		briefing.Lookups = append(briefing.Lookups, journal.Lookup{Tool: step.Use.Name, Input: string(step.Use.Input), Output: result.Text()})
	}
	return external.Shortened(briefing)
}

// awaitDecisions waits for the held turn. It returns the turn if it is approved, and nil if the model must be asked.
func (x *exchange) awaitDecisions(ctx context.Context) (*turn, *failure) {
	if x.request.stream && x.settings.ApprovalWait > 0 {
		x.conn.startPings()
	}
	timeout := time.After(x.settings.ApprovalWait)
	for timedOut := false; ; {
		log, err := x.run.journal.Read(ctx, nil)
		if err != nil {
			return nil, storeFailure(err)
		}
		x.catchUp(log)
		earlier := x.earlierAnswer()
		switch {
		case earlier.record == nil:
			return nil, refusal(http.StatusConflict, "run_deleted", "the run was deleted, or expired, while its call waited for approval")
		case !earlier.isHeld() || !earlier.is(x.waiting):
			return nil, alreadyAnswered()
		}
		slots := earlier.slots()
		first := slices.IndexFunc(slots, (*journal.Slot).Pending)
		if first < 0 {
			if failed := x.takeUpChanges(); failed != nil {
				return nil, failed
			}
			return x.actOnDecisions(ctx, x.earlierAnswer())
		}
		if timedOut || isSuspectedRepeat(slots[first].Call) {
			return nil, x.stillPending(slots[first].Call)
		}
		select {
		case <-time.After(pollEvery):
		case <-timeout:
			timedOut = true
		case <-x.gateway.draining.Done():
			timedOut = true
		case <-ctx.Done():
			return nil, refusal(statusHungUp, "", "the request was cancelled")
		}
	}
}

// takeUpChanges applies what has become of the key, its context and its rules while a person decided,
// so that the turn is judged as it would be if the request were sent again.
func (x *exchange) takeUpChanges() *failure {
	key, _, failed := x.gateway.authenticate(x.conn.request)
	if failed != nil {
		return failed
	}
	settings, failed := x.gateway.settings.Load().forKey(key)
	if failed != nil {
		return failed
	}
	if settings.policy.IsEmpty() || settings.Policy.Observe { // those could not end a held turn
		settings = x.settings
	}
	values, failed := settings.contextFor(key, x.conn.request.Header)
	if failed != nil {
		return failed
	}
	x.key, x.settings, x.run.context = key, settings, values
	x.load(x.run.log)
	return nil
}

func (x *exchange) stillPending(call *journal.Call) *failure {
	run := x.run.journal.ID
	failed := refusal(http.StatusConflict, "approval_pending", "the call %s to %s, in the run %s, is waiting for a person: %s. Send the same request again once it is decided",
		call.ID, call.Tool, run, strings.TrimSuffix(call.Reason, "."))
	if isSuspectedRepeat(call) {
		failed.Message += ". If the tool is safe to repeat, give it `effect: read` or `effect: idempotent` in the gateway's config"
	}
	failed.members = map[string]string{"run": run, "call": call.ID}
	failed.Retryable = x.gateway.draining.Err() != nil // another instance can go on waiting
	return failed
}

func alreadyAnswered() *failure {
	return refusal(http.StatusConflict, "already_answered", "the same request was sent more than once, and another of them has had its answer")
}

// actOnDecisions goes on from a held turn whose pending calls have all been decided.
func (x *exchange) actOnDecisions(ctx context.Context, earlier earlierAnswer) (*turn, *failure) {
	h := x.waiting
	if h.turn == nil {
		data, err := x.run.journal.Held(ctx, storedTurnName(h.record))
		if err != nil {
			return nil, storeFailure(err)
		}
		if data == nil {
			return nil, alreadyAnswered()
		}
		var stored storedTurn
		if err := json.Unmarshal(data, &stored); err != nil {
			return nil, unavailable(fmt.Errorf("a held turn is damaged: %w", err))
		}
		x.hidden, h.turn = stored.Hidden, x.newTurn(stored.Reply)
	}
	if !slices.ContainsFunc(earlier.slots(), isDenied) {
		h.turn.from = h
		return h.turn, nil
	}
	x.hideTurn(h.turn, h.turn.answerCalls(siblingDenied, func(i int) string {
		_, text := deniedOutcome(earlier.state.Direct(h.record.Calls[i]))
		return text
	}))
	x.waiting, x.denied, x.reasks = nil, h, 0
	return nil, nil
}

func isDenied(slot *journal.Slot) bool {
	return slot != nil && slot.Decision != nil && !slot.Decision.Approved
}

// deniedOutcome returns how a call ends in a turn of which some call was denied. The slot is nil for
// a call that needed no approval.
func deniedOutcome(slot *journal.Slot) (_ journal.Status, text string) {
	switch {
	case !isDenied(slot):
		return journal.StatusNotRun, siblingDenied
	case slot.Call.External.Repeats == "":
		return journal.StatusDenied, feedback.Denied(slot.Decision.Reason)
	}
	text = feedback.Unknown(journal.Write, "the call was handed over and its result never came, and a person has decided not to hand it over again")
	if slot.Decision.Reason != "" {
		text += " Their reason: " + slot.Decision.Reason
	}
	return journal.StatusDenied, text
}

// closeDenied ends the calls of the turn that the model was told had been denied.
func (x *exchange) closeDenied(d *draft) {
	if x.denied == nil {
		return
	}
	state := &d.conversation.State
	for _, slot := range (earlierAnswer{x.denied.record, state}).slots() {
		if slot.Result != nil {
			continue
		}
		status, text := deniedOutcome(slot)
		d.end(slot.Call, status, text)
		if first := state.Direct(slot.Call.External.Repeats); first != nil && first.Started() && isDenied(slot) {
			unknown := external.Ending(first.Call, apiID(first.Call.ID), journal.StatusUnknown, text)
			unknown.Failure = journal.FailedUnconfined // so that a repeat waits, whatever the tool's effect
			d.add(journal.Record{Kind: journal.KindResult, Result: unknown})
		}
	}
	d.release(x.denied.record)
}

// carryApprovals spares a person approving a call twice. If one call of a turn was approved and
// another denied, the model is asked again, and the approval goes to its next call with that input.
func (x *exchange) carryApprovals(d *draft, uses []llm.ToolUse) {
	if x.denied == nil {
		return
	}
	for _, slot := range (earlierAnswer{x.denied.record, &d.conversation.State}).slots() {
		i := slices.IndexFunc(uses, func(use llm.ToolUse) bool { return slot.Is(use) && d.conversation.State.Direct(use.ID) == nil })
		if i < 0 || slot.Result != nil || isDenied(slot) || slot.Call.External.Repeats != "" {
			continue
		}
		call, decision := *slot.Call, *slot.Decision
		call.ID, decision.ID = uses[i].ID, uses[i].ID
		if d.conversation.Judge(uses[i]).Reason != call.Reason { // the approval was for something else
			continue
		}
		d.add(journal.Record{Kind: journal.KindCall, Call: &call})
		d.add(journal.Record{Kind: journal.KindDecision, Decision: &decision})
	}
}

// takeUpEarlierAnswer has the exchange wait, and not ask the model, if the very same request has come
// before and is still owed something.
func (x *exchange) takeUpEarlierAnswer(ctx context.Context) *failure {
	earlier := x.earlierAnswer()
	if earlier.isHeld() {
		x.waiting = &heldTurn{record: earlier.record}
		return nil
	}
	if !earlier.mayHaveRun() {
		return nil
	}
	var next *heldTurn
	failed := x.record(ctx, func(d *draft) *failure {
		next = x.takeUp(d, x.earlierAnswer())
		return nil
	})
	x.waiting = next
	return failed
}

// takeUp returns the held turn of an earlier answer, or holds its repeat. It returns nil if neither is needed.
func (x *exchange) takeUp(d *draft, earlier earlierAnswer) *heldTurn {
	switch {
	case earlier.isHeld():
		d.stop = &journal.Stop{Reason: journal.StopApproval}
		return &heldTurn{record: earlier.record}
	case earlier.mayHaveRun():
		return x.holdRepeat(d, earlier)
	}
	return nil
}
