package gateway

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// decide judges a turn, records the verdicts, and sets the turn's outcome. Judging and recording are
// one step for the run: if another request records first, on any instance, the turn is judged again
// in the light of that.
func (x *exchange) decide(ctx context.Context, t *turn) *failure {
	var next *heldTurn
	plan := func(d *draft) (failed *failure) {
		next, failed = x.plan(ctx, d, t)
		return failed
	}
	var failed *failure
	if x.run.opening && x.mayHoldTurns() && t.from == nil && x.denied == nil {
		failed = x.recordOpening(ctx, t, plan)
	} else if err := x.findAbandoned(ctx, t); err != nil {
		failed = storeFailure(err)
	} else {
		failed = x.record(ctx, plan)
	}
	if failed != nil && len(t.uses) == 0 && len(x.hidden) == 0 && t.outcome == delivered && ctx.Err() == nil {
		// The reply is paid for and goes into the ledger, and no later verdict depends on it.
		x.gateway.log.Error("an answer was delivered and not recorded", "run", x.run.journal.ID, "error", failed.private)
		failed = nil
	}
	x.settlePrices(ctx, t, failed == nil && t.outcome == delivered)
	x.account.Flush(ctx) // the reply's cost has gone with its records, as a rule
	if failed != nil {
		return failed
	}
	x.countVerdicts(t)
	x.waiting = next
	if t.outcome != refused {
		x.denied = nil
	}
	if next != nil && next.turn != t {
		x.discard(t)
	}
	return nil
}

// plan adds to a draft what becomes of a turn. It returns the turn to wait for, if there is one.
func (x *exchange) plan(ctx context.Context, d *draft, t *turn) (*heldTurn, *failure) {
	t.verdicts = nil
	earlier := x.earlierAnswer()
	switch {
	case t.from != nil && !(earlier.isHeld() && earlier.is(t.from)):
		return nil, alreadyAnswered()
	case t.from == nil && len(t.uses) > 0 && !earlier.is(x.denied) && (earlier.isHeld() || earlier.mayHaveRun()):
		// The same request was answered while the model was working on this one.
		t.outcome = held
		return x.takeUp(d, earlier), nil
	}
	d.hear(t.content)
	x.judge(ctx, d, t)
	switch repeated := x.repeatedAnswer(t.uses); {
	case t.callless || t.has(journal.Refused):
		t.outcome = refused
		t.noteUndeliveredSiblings()
		d.addRefused(t)
		return nil, nil
	case t.from == nil && repeated.record != nil:
		t.outcome, t.verdicts = held, nil
		x.closeDenied(d)
		return x.holdRepeat(d, repeated), nil
	case t.has(journal.Pending):
		t.outcome = held
		t.noteUndeliveredSiblings()
		x.closeDenied(d)
		return x.hold(d, t), nil
	}
	t.outcome = delivered
	if failed := x.takePrices(ctx, d, t); failed != nil {
		return nil, failed
	}
	x.closeDenied(d)
	x.addDelivered(d, t, earlier)
	return nil, nil
}

// judge sets the verdicts on a turn's calls.
func (x *exchange) judge(ctx context.Context, d *draft, t *turn) {
	uses := x.withJournalIDs(d, t)
	x.declareToolsetCalls(t)
	if t.from == nil {
		x.carryApprovals(d, uses)
	}
	t.admission.BeginDraft(x.settings.policy, &d.Extension, d.isFirst)
	t.verdicts = d.conversation.JudgeTurn(uses, x.withdrawnBy(t)...)
	for i := range t.verdicts {
		verdict := &t.verdicts[i]
		if wanted := x.request.mustCallTool; wanted != "" && verdict.Tool != wanted {
			external.Refuse(verdict, external.RuleToolChoice, "the tool to call is "+wanted)
		}
	}
	if t.from == nil && x.mayHoldTurns() {
		x.holdRepeatsOfAbandoned(d, t)
	}
	observing := x.settings.Policy.Observe
	if observing || !t.has(journal.Refused) && !t.has(journal.Pending) {
		x.takeRates(ctx, t)
	}
	if observing {
		for i := range t.verdicts {
			t.verdicts[i].Overrule()
		}
	}
	t.callless = x.request.mustCall && !observing && len(t.uses) == 0 && t.reply.StopReason == llm.StopEndTurn && !slices.ContainsFunc(t.content, isServerCall)
}

// withJournalIDs returns a turn's calls under the ids that the journal has, or is to have, for them.
// That is the API's id, with "~2" or a higher number after it if the run already has a call of that id.
func (x *exchange) withJournalIDs(d *draft, t *turn) []llm.ToolUse {
	uses := slices.Clone(t.uses)
	for i := range uses {
		uses[i].Input = bytes.Clone(uses[i].Input) // the run's records outlive the reply
		if t.from != nil {
			uses[i].ID = t.from.record.Calls[i]
			continue
		}
		uses[i].ID = d.unusedID(uses[i].ID, uses[:i])
	}
	return uses
}

func (d *draft) unusedID(id string, siblings []llm.ToolUse) string {
	unused := id
	isTaken := func(use llm.ToolUse) bool { return use.ID == unused }
	for n := 2; d.conversation.State.Direct(unused) != nil || slices.ContainsFunc(siblings, isTaken); n++ {
		unused = id + "~" + strconv.Itoa(n)
	}
	return unused
}

// apiID undoes [draft.unusedID]. The API's own ids have no "~".
func apiID(journalID string) string {
	id, _, _ := strings.Cut(journalID, "~")
	return id
}

// declareToolsetCalls lets through the calls to a set of tools that the API defines, which have no definitions here.
func (x *exchange) declareToolsetCalls(t *turn) {
	for _, block := range t.content {
		if !isCall(block) {
			continue
		}
		set := rawjson.Value(block).Get("toolset_name").Text()
		isOfSet := func(tool llm.Tool) bool {
			return strings.HasPrefix(rawjson.Value(tool).Get("type").Text(), set+"_toolset")
		}
		if set != "" && slices.ContainsFunc(x.request.declared, isOfSet) {
			x.run.conversation.Declare(rawjson.Value(block).Get("name").Text())
		}
	}
}

// takeRates counts a turn's calls against their tools' rate limits, and refuses the first that is over.
func (x *exchange) takeRates(ctx context.Context, t *turn) {
	refused, err := t.admission.TakeRates(ctx, x.gateway.store, t.uses)
	if errors.Is(err, guard.ErrStartLog) {
		x.gateway.log.Error("a rate limit was not checked", "run", x.run.journal.ID, "error", err)
		err = guard.ErrStartLog // the store's own words are no business of the model's
	}
	if err != nil {
		external.Refuse(&t.verdicts[refused], external.RuleRate, err.Error())
	}
}

func (x *exchange) takePrices(ctx context.Context, d *draft, t *turn) *failure {
	for i := range t.verdicts {
		verdict := &t.verdicts[i]
		if err := t.admission.TakePrice(ctx, x.account, i, verdict, d.conversation.Price(verdict.Tool)); err != nil {
			return meterFailure(err)
		}
	}
	return nil
}

func (x *exchange) settlePrices(ctx context.Context, t *turn, isDelivered bool) {
	if err := t.admission.Settle(ctx, isDelivered); err != nil {
		x.gateway.log.Warn("a tool's price was not settled", "run", x.run.journal.ID, "error", err)
	}
	if isDelivered && slices.ContainsFunc(t.verdicts, func(call journal.Call) bool { return call.External.Price > 0 }) {
		x.run.chargedTools = true
	}
}

// refundFirst records the request's results at once if the latest turn's give a price back, so that the
// caps have that room for the answer.
func (x *exchange) refundFirst(ctx context.Context) *failure {
	r, isDue := x.run, false
	for _, step := range slices.Backward(r.steps) {
		if step.Message != r.steps[len(r.steps)-1].Message {
			break
		}
		isDue = isDue || step.IsNews && external.IsRefunded(step.Recorded, step.Outcome.Status)
	}
	if !isDue {
		return nil
	}
	if failed := x.record(ctx, func(*draft) *failure { return nil }); failed != nil {
		return failed
	}
	log, err := r.journal.Read(ctx, nil)
	if err != nil {
		return storeFailure(err)
	}
	x.load(log)
	return nil
}

// addRefused records the calls of a refused turn, none of which will run.
func (d *draft) addRefused(t *turn) {
	for _, verdict := range t.verdicts {
		d.add(journal.Record{Kind: journal.KindCall, Call: &verdict})
	}
	for _, verdict := range t.verdicts {
		if verdict.Verdict == journal.Refused {
			d.end(&verdict, journal.StatusRefused, feedback.Refused(verdict.Faults))
		} else {
			d.end(&verdict, journal.StatusNotRun, siblingRefused)
		}
	}
	if t.from != nil {
		d.release(t.from.record)
	}
}

// addDelivered records the calls that the client is about to be given, and what its later requests will need.
func (x *exchange) addDelivered(d *draft, t *turn, earlier earlierAnswer) {
	reply, _ := x.answer(t)
	shown := x.responder.shown(reply.Content)
	d.hear(shown) // a stream may also have shown the text of earlier attempts
	place := len(x.request.Messages)
	for _, id := range x.withdrawnBy(t) {
		d.end(d.conversation.State.Direct(id).Call, journal.StatusNotRun, feedback.NotRun("a person approved its repeat"))
	}
	record := &journal.Turn{Response: x.request.stored.seal(shown)}
	mustNotRepeat := false
	for i, verdict := range t.verdicts {
		verdict.External.Anchor = x.anchorOf(t.uses[i].ID, place, shown)
		d.add(journal.Record{Kind: journal.KindCall, Call: &verdict})
		record.Calls = append(record.Calls, verdict.ID)
		mustNotRepeat = mustNotRepeat || needsPersonToRepeat(d.conversation.State.Direct(verdict.ID))
	}
	if x.mayHoldTurns() && (mustNotRepeat || earlier.record != nil) {
		record.Request, record.Opening = x.requestDigest(), x.run.opening
	}
	if record.Opening {
		record.Suspects = x.suspectAnchors(t.uses)
	}
	x.noteResentOpening(record, shown)
	thinkingUnseen := x.request.translated && len(t.uses) > 0 && slices.ContainsFunc(t.content, llm.Block.IsThinking)
	if len(x.hidden) > 0 || thinkingUnseen || len(x.responder.shown(nil)) > 0 {
		x.keepMessages(record, sendable(t.content), shown)
	}
	if record.Request != "" || record.Resent != "" || record.Messages != nil || record.Response != nil {
		d.add(journal.Record{Kind: journal.KindTurn, Turn: record})
	}
	if t.from != nil {
		d.release(t.from.record)
	}
	d.stop = &journal.Stop{Reason: stopReasonOf(t)}
	if x.settings.RecordFull {
		d.stop.Text = t.content.Text()
	}
}

// keepMessages has a turn's record keep the hidden turns and the answer, for the client's later requests.
func (x *exchange) keepMessages(record *journal.Turn, final, shown llm.Content) {
	place := len(x.request.Messages)
	record.Prefix, record.Checksum = x.run.digests.prefix(place), x.request.checksums().before(place)
	record.Messages = append(slices.Clip(x.hidden), llm.Message{Role: llm.Assistant, Content: final})
	record.Plain = outline.OfAll(final).Plain
	if len(record.Calls) == 0 {
		record.Anchor = x.run.digests.ofTurn(place, shown)
	}
}

func stopReasonOf(t *turn) journal.StopReason {
	if len(t.uses) > 0 {
		return journal.StopClient
	}
	switch t.reply.StopReason {
	case llm.StopMaxTokens, llm.StopServerTimeout:
		return journal.StopMaxTokens
	case llm.StopContextFull:
		return journal.StopContext
	case llm.StopRefusal:
		return journal.StopRefusal
	case llm.StopPauseTurn, llm.StopCompaction:
		return journal.StopClient
	}
	return journal.StopDone
}
