package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A draft is what an exchange is about to append to its run, in one transaction.
type draft struct {
	journal.Extension
	conversation *external.Conversation // with the draft's records applied
	isFirst      bool                   // only a first draft assumes anything that the append must check
	allCalls     *assumingReader
	refunds      external.Refunds
	stop         *journal.Stop // set if the run comes to rest
}

func (d *draft) add(record journal.Record) {
	record.Time = time.Now()
	d.conversation.Apply(record)
	d.Records = append(d.Records, record)
}

// end gives a call a result of the gateway's own.
func (d *draft) end(call *journal.Call, status journal.Status, text string) {
	d.add(journal.Record{Kind: journal.KindResult, Result: external.Ending(call, apiID(call.ID), status, text)})
}

// record appends what the request has reported, its attempts, and what plan adds. Plan is called
// again, on a new draft, if another request appends first.
func (x *exchange) record(ctx context.Context, plan func(*draft) *failure) *failure {
	r := x.run
	var d *draft
	var failed *failure
	isFirst := true
	err := r.journal.Update(ctx, func(log journal.Log) (journal.Extension, error) {
		d, failed = x.draftOn(ctx, log, plan, isFirst)
		isFirst = false
		restsOnAssumption := len(d.allCalls.assumed) > 0 && (failed != nil || !d.allCalls.isCheckedBy(&log, d.Records))
		if restsOnAssumption {
			d, failed = x.draftOn(ctx, log, plan, false)
		}
		if failed != nil {
			return journal.Extension{}, errNotPlanned
		}
		d.refunds = d.conversation.MarkRefunds(d.Records)
		d.Records = x.withMasked(d.Records)
		x.finishDraft(d)
		return d.Extension, nil
	})
	switch {
	case failed != nil:
		return failed
	case err != nil:
		return storeFailure(err)
	}
	if err := d.refunds.Settle(ctx, x.settings.meter); err != nil {
		x.gateway.log.Warn("a tool's price was not given back", "run", r.journal.ID, "error", err)
	}
	if x.watcher != nil {
		for _, record := range d.Records {
			if record.Attempt == nil && record.Reply == nil { // it had those as they happened
				x.watcher.Event(record)
			}
		}
	}
	r.unsaved, r.recorded = nil, true
	if d.stop != nil && x.mayContinue() {
		r.journal.Keep(d.conversation, r.steps, r.log.Length+int64(len(d.Records)))
	}
	return nil
}

// draftOn has plan add to a new draft.
func (x *exchange) draftOn(ctx context.Context, log journal.Log, plan func(*draft) *failure, isFirst bool) (*draft, *failure) {
	x.catchUp(log)
	d := x.newDraft()
	d.isFirst, d.allCalls = isFirst, &assumingReader{store: x.gateway.store, mayAssume: isFirst}
	d.conversation.ReadAllCallsFrom(ctx, d.allCalls)
	failed := plan(d)
	if err := d.conversation.ReadErr; err != nil && ctx.Err() == nil {
		x.gateway.log.Error("the calls of other runs could not be read", "run", x.run.journal.ID, "error", err)
	}
	x.run.conversation = nil // it has the draft's records now, which may not be appended
	return d, failed
}

var errNotPlanned = errors.New("there is nothing to append")

// newDraft begins with what the request itself brings: its context, its results and the user's words.
func (x *exchange) newDraft() *draft {
	r := x.run
	d := &draft{conversation: r.conversation, Extension: journal.Extension{Lifetime: x.settings.Retention}}
	d.conversation.SetNow(time.Now())
	brought := func(record journal.Record) {
		record.Time = x.began
		d.Records = append(d.Records, record)
	}
	if last := lastStart(r.log.Records); last.Via == "" || last.Policy != x.settings.policy.Name() || len(last.Earlier) < len(r.earlier) || !bytes.Equal(encodeJSON(last.Context), encodeJSON(r.context)) {
		start := &journal.Start{Run: r.journal.ID, Owner: x.key.Name, Project: x.settings.policy.Project(), Via: via,
			Policy: x.settings.policy.Name(), Context: r.context, Earlier: r.earlier}
		brought(journal.Record{Kind: journal.KindStart, Start: start})
	}
	var answered []string
	for _, step := range r.steps {
		if step.IsNews && r.isOwn(step.Recorded) {
			brought(journal.Record{Kind: journal.KindResult, Result: external.Storable(*step.Outcome, x.settings.RecordFull)})
			answered = append(answered, step.Recorded.ID)
		}
	}
	if x.settings.RecordFull && !r.recorded && x.waiting == nil && x.denied == nil {
		if words := newWords(x.request.Messages); len(words) > 0 {
			brought(journal.Record{Kind: journal.KindMessage, Content: words})
		}
	}
	for _, record := range r.passages {
		brought(record)
	}
	x.closeRepeatsOf(d, answered)
	d.Records = append(d.Records, r.unsaved...)
	return d
}

// isOwn reports whether a call is in the run's own records, and not in those of an earlier run.
func (r *run) isOwn(call *journal.Call) bool {
	return !slices.ContainsFunc(r.past, func(record journal.Record) bool { return record.Call == call })
}

// afterLastTurn returns the messages since the model last spoke.
func afterLastTurn(messages []llm.Message) []llm.Message {
	from := len(messages)
	for from > 0 && messages[from-1].Role != llm.Assistant {
		from--
	}
	return messages[from:]
}

// newWords returns what the user has written since the model last spoke.
func newWords(messages []llm.Message) (words llm.Content) {
	for _, message := range afterLastTurn(messages) {
		for _, block := range message.Content {
			if message.Role == llm.User && block.Type() != "tool_result" {
				words = append(words, block)
			}
		}
	}
	return words
}

// finishDraft adds the stop, with the run's cost and its pending calls.
func (x *exchange) finishDraft(d *draft) {
	if d.stop == nil {
		return
	}
	d.conversation.CompleteStop(d.stop, x.run.log.Summary, d.Records)
	d.add(journal.Record{Kind: journal.KindStop, Stop: d.stop})
}

// noteAttempt makes the records of an attempt. They are appended with the verdicts on its reply.
func (x *exchange) noteAttempt(attempt *journal.Attempt, reply *llm.Reply, failed *failure) {
	records := []journal.Record{{Kind: journal.KindAttempt, Time: time.Now(), Attempt: attempt}}
	if failed != nil {
		attempt.Error = x.describe(failed)
	} else if reply != nil {
		records = append(records, journal.Record{Kind: journal.KindReply, Time: time.Now(), Reply: reply})
	}
	if x.watcher != nil {
		for _, record := range x.withMasked(slices.Clip(records)) {
			x.watcher.Event(record)
		}
	}
	for _, record := range records {
		if record.Reply != nil && !x.settings.RecordFull {
			record.Reply = &llm.Reply{ID: reply.ID, Model: reply.Model, StopReason: reply.StopReason}
		}
		x.run.unsaved = append(x.run.unsaved, record)
	}
}

// describe returns a failure as the journal may keep it. The API's own words may quote the prompt.
func (x *exchange) describe(failed *failure) string {
	if failed.fromAPI && !x.settings.RecordFull {
		return strings.TrimSpace("the API answered with an error: " + failed.Type)
	}
	return cmp.Or(failed.Message, "the request failed")
}

// recordFailure records how an exchange ended without an answer.
func (x *exchange) recordFailure(ctx context.Context, failed *failure) {
	r := x.run
	stop := &journal.Stop{Reason: journal.StopError, Detail: x.describe(failed)}
	switch {
	case ctx.Err() != nil:
		stop.Reason, stop.Detail = journal.StopCancelled, "the client hung up"
	case failed.Code == codeBudget:
		stop.Reason = journal.StopBudget
	}
	if x.waiting != nil && x.waiting.turn != nil {
		x.discard(x.waiting.turn)
	}
	shown := x.responder.shown(nil)
	keepsHidden := len(shown) > 0 && len(x.hidden) > 0
	response := x.request.stored.sealUnfinished()
	keepsTurn := keepsHidden || response != nil
	if failed.Code == codeStore || len(r.unsaved) == 0 && !keepsTurn && (r.log.Length == 0 && !r.recorded || x.waiting != nil) {
		return // nothing has happened that the run does not show
	}
	if x.waiting != nil {
		stop = &journal.Stop{Reason: journal.StopApproval}
	}
	failed = x.record(context.WithoutCancel(ctx), func(d *draft) *failure {
		// A client may keep the part of a stream that it got. Its thinking is of several attempts,
		// and is valid only with the hidden turns between them.
		record := &journal.Turn{Response: response}
		if keepsHidden {
			x.keepMessages(record, llm.Content{llm.Text(cmp.Or(strings.TrimSpace(shown.Text()), noMessage))}, shown)
		}
		if keepsTurn {
			d.add(journal.Record{Kind: journal.KindTurn, Turn: record})
		}
		d.stop = stop
		return nil
	})
	if failed != nil {
		x.gateway.log.Error("a failed request was not recorded", "run", r.journal.ID, "error", failed.private)
	}
}
