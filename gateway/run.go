package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A request carries no id of its conversation, so it finds its run by the first of these that works:
//
//  1. A header names the run.
//  2. One of its anchors was recorded, and the latest such one leads to the run. The anchor of a call
//     is its id. A turn that has no call id is known by a digest of its text and all that came before,
//     or by the id of its stored response.
//  3. The very same request came before, and its answer is still held, or has a write that was never
//     answered or whose outcome is unknown. For a write that is only suspected, see suspected.go.
//
// Otherwise it begins a run. Anchors that lead to other runs of the key make those part of its
// history, and its run's Start record lists them from then on.

// via is what the gateway's runs have as their [journal.Start.Via].
const via = "gateway"

// A run is one exchange's view of its run.
type run struct {
	journal     *external.Run
	context     toolgate.Context
	earlier     []string          // the other runs that the conversation draws on
	past        []journal.Record  // their delivered calls, results and turns
	opening     bool              // neither a name nor an anchor leads to the run
	sameRequest map[string]string // the runs that the same opening request has had, by [exchange.openingAnchors]

	followsUnanswered bool            // one of those runs has a suspected write with no result
	abandoned         []*journal.Call // see [exchange.findAbandoned]

	steps    []external.Step
	digests  digests
	quoted   []string         // see [external.Transcript.Quotes]
	passages []journal.Record // those of the request that the log lacks

	// The conversation is the fold of log and steps. It is nil once it no longer matches the log.
	log          journal.Log
	conversation *external.Conversation

	unsaved      []journal.Record // of attempts, which are appended with the verdicts on them
	recorded     bool             // this exchange has appended to the run
	chargedTools bool
}

// openRun finds the request's run, reads it, and judges the request's results.
func (x *exchange) openRun(ctx context.Context) *failure {
	header := x.conn.request.Header
	values, failed := x.settings.contextFor(x.key, header)
	if failed != nil {
		return failed
	}
	name, failed := runName(header)
	if failed != nil {
		return failed
	}
	x.run = &run{context: values, steps: external.Steps(x.request.Messages), digests: digests{request: x.request, context: contextHeader(header)}}
	x.settings.readBalancesAhead(values)
	if err := x.findRun(ctx, name); err != nil {
		return storeFailure(err)
	}
	if err := x.loadWithQuotes(ctx); err != nil {
		return storeFailure(err)
	}
	return nil
}

func storeFailure(err error) *failure {
	if errors.Is(err, journal.ErrExists) {
		return refusal(http.StatusBadRequest, "invalid_run", "%s: the name belongs to a run that is not the gateway's", RunHeader)
	}
	return unavailable(err)
}

func (x *exchange) findRun(ctx context.Context, name string) error {
	r, anchors := x.run, x.anchors()
	if x.request.follows != "" && len(r.steps) == 0 {
		anchors = append(anchors, x.request.follows)
	}
	if name != "" {
		if err := x.join(ctx, x.key.Name+":"+name, nil); err != nil {
			return err
		}
	}
	if err := x.followAnchors(ctx, anchors); err != nil {
		return err
	}
	if r.journal == nil {
		r.opening = true
		if err := x.followSameRequest(ctx, nil); err != nil {
			return err
		}
	}
	if r.journal == nil {
		r.journal = x.gateway.runs.Open(x.key.Name, journal.NewRunID())
		r.log = journal.Log{Summary: journal.Summary{Run: r.journal.ID, Owner: x.key.Name}}
	}
	return x.readEarlierRuns(ctx)
}

func (x *exchange) join(ctx context.Context, id string, head *journal.Head) (err error) {
	x.run.journal = x.gateway.runs.Open(x.key.Name, id)
	x.run.log, err = x.run.journal.Read(ctx, head)
	return err
}

// followAnchors joins the run of the latest anchor that has one, unless the request has a run
// already, and notes the other runs that its anchors lead to.
func (x *exchange) followAnchors(ctx context.Context, anchors []string) error {
	r, store := x.run, x.gateway.store.External()
	if len(anchors) == 0 {
		return nil
	}
	// Nearly always the latest anchor is the run's own, and the run lists all others that it draws on.
	if r.journal == nil {
		var err error
		r.journal, r.log, err = x.gateway.runs.Follow(ctx, x.key.Name, anchors)
		if err != nil || r.journal != nil || len(anchors) == 1 {
			return err
		}
	} else if hasAnchor(r.log.Records, anchors[len(anchors)-1]) {
		return nil
	}
	heads, err := store.Find(ctx, x.key.Name, anchors)
	if err != nil || len(heads) == 0 {
		return err
	}
	headOf := map[string]journal.Head{}
	for _, head := range heads {
		headOf[head.Anchor] = head
	}
	var last journal.Head
	for _, anchor := range anchors {
		if head, ok := headOf[anchor]; ok {
			last = head
			r.drawOn(head.Run)
		}
	}
	if r.journal != nil {
		return nil
	}
	return x.join(ctx, last.Run, &last)
}

func hasAnchor(records []journal.Record, anchor string) bool {
	for i := len(records) - 1; i >= 0; i-- {
		if slices.Contains(records[i].Anchors(), anchor) {
			return true
		}
	}
	return false
}

func (r *run) drawOn(id string) {
	if !slices.Contains(r.earlier, id) {
		r.earlier = append(r.earlier, id)
	}
}

// followSameRequest joins the run in which the same opening request is still owed something. If
// nothing is owed, this is another conversation that merely opens alike. Uses has the calls of
// the model's new answer, once there is one.
func (x *exchange) followSameRequest(ctx context.Context, uses []llm.ToolUse) error {
	if !x.mayHoldTurns() {
		return nil
	}
	anchors := x.openingAnchors(uses)
	heads, err := x.gateway.store.External().Find(ctx, x.key.Name, anchors)
	if err != nil {
		return err
	}
	x.run.sameRequest = map[string]string{}
	for _, head := range heads {
		x.run.sameRequest[head.Anchor] = head.Run
	}
	read := map[string]bool{}
	for _, anchor := range anchors {
		at := slices.IndexFunc(heads, func(head journal.Head) bool { return head.Anchor == anchor })
		if at < 0 || read[heads[at].Run] {
			continue
		}
		read[heads[at].Run] = true
		if err := x.join(ctx, heads[at].Run, &heads[at]); err != nil {
			return err
		}
		x.load(x.run.log)
		if earlier := x.earlierAnswer(); earlier.isHeld() || earlier.mayHaveRun() || x.repeatedAnswer(uses).record != nil || x.lastWriteIsUnknown() {
			return nil
		}
		x.run.followsUnanswered = x.run.followsUnanswered || len(unansweredSuspects(&x.run.conversation.State)) > 0
		x.run.journal = nil
	}
	return nil
}

// mayHoldTurns reports whether any call can wait for approval.
func (x *exchange) mayHoldTurns() bool {
	return !x.settings.policy.IsEmpty() && !x.settings.Policy.Observe && len(x.request.declared) > 0
}

// readEarlierRuns reads the runs that the conversation draws on, and those that they draw on.
func (x *exchange) readEarlierRuns(ctx context.Context) error {
	r := x.run
	found := r.earlier
	r.earlier = slices.Clone(lastStart(r.log.Records).Earlier)
	for _, id := range found {
		if id != r.journal.ID {
			r.drawOn(id)
		}
	}
	for i := 0; i < len(r.earlier); i++ {
		log, err := x.gateway.runs.Open(x.key.Name, r.earlier[i]).Read(ctx, nil)
		if err != nil {
			return err
		}
		for _, id := range lastStart(log.Records).Earlier {
			if id != r.journal.ID {
				r.drawOn(id)
			}
		}
		for _, record := range log.Records { // what waits in another run is that run's business
			if record.Call != nil && record.Call.External.Anchor != "" || record.Result != nil || record.Turn != nil || record.Passage != nil || record.Masked != nil {
				r.past = append(r.past, record)
			}
		}
	}
	return nil
}

func lastStart(records []journal.Record) journal.Start {
	for i := len(records) - 1; i >= 0; i-- {
		if start := records[i].Start; start != nil {
			return *start
		}
	}
	return journal.Start{}
}

// anchors gives each step its anchor, and returns those by which the run may be known, in order.
// A conversation that has call ids is known by those, which spares it being hashed.
func (x *exchange) anchors() []string {
	r := x.run
	anchors := make([]string, 0, len(r.steps))
	for i := range r.steps {
		step := &r.steps[i]
		step.Anchor = x.anchorOf(step.Use.ID, step.Message, x.request.Messages[step.Message].Content)
		anchors = append(anchors, step.Anchor)
	}
	if len(x.request.Tools) == 0 || len(anchors) > 0 && !x.request.withoutIDs {
		return anchors
	}
	anchors = anchors[:0]
	for i, message := range x.request.Messages {
		if message.Role == llm.Assistant {
			anchors = append(anchors, r.digests.ofTurn(i, message.Content))
		}
	}
	return anchors
}

// anchorOf returns the anchor of a call in a turn that has the given place and content.
func (x *exchange) anchorOf(id string, index int, content llm.Content) string {
	if x.request.withoutIDs {
		return x.run.digests.ofTurn(index, content)
	}
	return idAnchor(id)
}

// records returns those of the earlier runs, and then the run's own.
func (r *run) records() []journal.Record {
	if len(r.past) == 0 {
		return r.log.Records
	}
	return slices.Concat(r.past, r.log.Records)
}

// load folds the conversation afresh.
func (x *exchange) load(log journal.Log) {
	x.loadCalls(log)
	x.run.passages = x.transcript().Reconcile(x.run.steps, x.run.quoted)
}

func (x *exchange) loadCalls(log journal.Log) {
	r := x.run
	r.log = log
	r.conversation = x.settings.policy.Begin(x.request.declared, x.sharedByCalls())
	r.conversation.Load(r.records(), r.steps, x.request.withoutIDs)
}

// loadFirst goes on with the conversation of the run's last request if it can, and otherwise folds it afresh.
func (x *exchange) loadFirst() {
	r := x.run
	if x.mayContinue() {
		r.conversation = r.journal.Continue(x.settings.policy, x.request.declared, x.sharedByCalls(), r.log, r.steps)
	}
	if !x.mayContinue() || r.conversation == nil {
		x.loadCalls(r.log)
	}
}

func (x *exchange) sharedByCalls() toolgate.Call {
	return toolgate.Call{Run: x.run.journal.ID, Owner: x.key.Name, Context: x.run.context, Now: x.began}
}

// mayContinue reports whether the conversation is the fold of one run, with calls that are known by their ids.
func (x *exchange) mayContinue() bool { return len(x.run.earlier) == 0 && !x.request.withoutIDs }

// catchUp folds the conversation again unless it is the fold of this log.
func (x *exchange) catchUp(log journal.Log) {
	r := x.run
	if r.conversation == nil || log.Length != r.log.Length || !log.Summary.Started.Equal(r.log.Summary.Started) {
		x.load(log)
	}
}
