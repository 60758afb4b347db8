package gateway

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// If a request comes again and the model answers it otherwise, an earlier suspected write is abandoned: the
// conversation goes on without it, and no result is to be expected. It may have run all the same, so its
// repeat in a later turn waits for a person.

// findAbandoned reads the abandoned writes of other runs that a turn may repeat. Those runs had the same
// opening request as this one.
func (x *exchange) findAbandoned(ctx context.Context, t *turn) error {
	r := x.run
	r.abandoned = nil
	mayWrite := func(use llm.ToolUse) bool { return x.settings.policy.MayWrite(use.Name) }
	if t.from != nil || !x.mayHoldTurns() || !slices.ContainsFunc(t.uses, mayWrite) {
		return nil
	}
	opening := x.resentOpening()
	if opening == "" {
		return nil
	}
	var anchors []string
	for _, use := range t.uses {
		anchors = append(anchors, suspectAnchor(opening, use))
	}
	heads, err := x.gateway.store.External().Find(ctx, x.key.Name, anchors)
	if err != nil {
		return err
	}
	for _, head := range heads {
		if head.Run == r.journal.ID {
			continue
		}
		log, err := x.gateway.runs.Open(x.key.Name, head.Run).Read(ctx, &head)
		if err != nil {
			return err
		}
		other := x.settings.policy.Begin(nil, x.sharedByCalls())
		other.Load(log.Records, nil, false)
		r.abandoned = append(r.abandoned, unansweredSuspects(&other.State)...)
	}
	return nil
}

// resentOpening returns the digest of the run's opening request, if another run has answered it with a write.
func (x *exchange) resentOpening() string {
	if x.run.opening {
		return x.requestDigest()
	}
	for i := range x.run.log.Records {
		if turn := x.run.log.Records[i].Turn; turn != nil && turn.Resent != "" {
			return turn.Resent
		}
	}
	return ""
}

func unansweredSuspects(state *journal.State) (calls []*journal.Call) {
	for _, slot := range state.Unfinished() {
		if slot.Started() && slot.Call.External != nil && isOnlySuspected(slot) {
			calls = append(calls, slot.Call)
		}
	}
	return calls
}

// holdRepeatsOfAbandoned makes pending each call of a turn that repeats an abandoned write.
func (x *exchange) holdRepeatsOfAbandoned(d *draft, t *turn) {
	for i := range t.verdicts {
		verdict := &t.verdicts[i]
		if verdict.Verdict == journal.Refused || !verdict.External.MayWrite {
			continue
		}
		if first := x.abandonedAs(d, verdict); first != nil {
			verdict.Verdict, verdict.External.Repeats = journal.Pending, first.ID
			verdict.Reason = feedback.WhyPending(external.MayHaveRun(verdict.Tool), verdict.Faults)
		}
	}
}

// abandonedAs returns the abandoned write that a call repeats, if there is one.
func (x *exchange) abandonedAs(d *draft, call *journal.Call) *journal.Call {
	for _, first := range unansweredSuspects(&d.conversation.State) {
		if repeatsLater(call, first) && x.wasAnsweredAgain(first) {
			return first
		}
	}
	// An approval cannot withdraw these calls. But once the run has delivered the repeat, a person has had their say.
	for _, first := range slices.Concat(x.run.abandoned, x.suspectsWithDeniedRepeats(d)) {
		if repeatsLater(call, first) && !x.hasDeliveredRepeatOf(first) {
			return first
		}
	}
	return nil
}

// suspectsWithDeniedRepeats returns the run's suspected writes that [exchange.closeDenied] has ended as unknown.
func (x *exchange) suspectsWithDeniedRepeats(d *draft) (calls []*journal.Call) {
	for i := range x.run.log.Records {
		result := x.run.log.Records[i].Result
		if result == nil || result.Status != journal.StatusUnknown || result.Failure != journal.FailedUnconfined {
			continue
		}
		if slot := d.conversation.State.Direct(result.ID); slot != nil && isOnlySuspected(slot) {
			calls = append(calls, slot.Call)
		}
	}
	return calls
}

func (x *exchange) hasDeliveredRepeatOf(first *journal.Call) bool {
	for _, record := range slices.Backward(x.run.log.Records) {
		if call := record.Call; call != nil && call.External.Anchor != "" && repeatsLater(call, first) {
			return call.ID != first.ID
		}
	}
	return false
}

// repeatsLater is [areAlike] for calls of different turns. There, shell commands and inputs that are all
// prose are the same only word for word.
func repeatsLater(call, first *journal.Call) bool {
	command := rawjson.Value(call.Input).Get("command").Text()
	if command != rawjson.Value(first.Input).Get("command").Text() {
		return false
	}
	if command == "" && string(withoutProse(call.Input)) == "{}" {
		return (&journal.Slot{Use: first.Use()}).Is(call.Use())
	}
	return areAlike(call.Use(), first.Use())
}

// wasAnsweredAgain reports whether the request that a call answered has had another answer since. Otherwise
// its result may be on its way, as when the sub-agents of one run work side by side.
func (x *exchange) wasAnsweredAgain(call *journal.Call) bool {
	request := ""
	for i := range x.run.log.Records {
		switch turn := x.run.log.Records[i].Turn; {
		case turn == nil:
		case slices.Contains(turn.Calls, call.ID):
			request = turn.Request
		case request != "" && turn.Request == request:
			return true
		}
	}
	return false
}

// noteResentOpening has the answer to an opening request say that other runs may have abandoned writes.
func (x *exchange) noteResentOpening(record *journal.Turn, shown llm.Content) {
	r := x.run
	switch {
	case !r.opening:
	case len(record.Calls) > 0 && len(r.sameRequest) > 0:
		record.Resent = x.requestDigest()
	case r.followsUnanswered: // words alone would not lead the next request to this run
		record.Resent, record.Anchor = x.requestDigest(), r.digests.ofTurn(len(x.request.Messages), shown)
	}
}
