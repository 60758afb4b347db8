package spend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/llm"
)

const countTimeout = 30 * time.Second

// A Charge is what one attempt cost.
type Charge struct {
	ID    string     `json:"id,omitempty"`    // of its row in the ledger
	Model string     `json:"model,omitempty"` // whose price applies; empty if nothing was sent
	Usage *llm.Usage `json:"usage,omitempty"` // as far as it arrived
	Cost  Cost       `json:"cost"`
	Saved USD        `json:"cache_saved_usd,omitzero"`

	// Cached is set if the reply came from the response cache: it is what the request would have cost.
	Cached *Amounts `json:"cached,omitempty"`

	// LoweredMaxTokens is the max_tokens that was sent, if a cap made it lower than was asked for.
	LoweredMaxTokens int `json:"lowered_max_tokens,omitzero"`
}

// Send makes one attempt at a request: it holds the worst case, sends, and settles, also after a
// cancel or a panic. It may send a copy of req with a lower MaxTokens. It returns what the model
// returned, or an error from [Account.Hold]. onChunk may be nil.
//
// A reply that is paid for is not thrown away because the ledger then fails: its hold goes on
// counting, and the meter tries again to settle it.
func (a *Account) Send(ctx context.Context, model llm.Model, req *llm.Request, prior Prior, onChunk func(llm.Chunk)) (reply *llm.Reply, charge Charge, err error) {
	if model.Name() == "" { // a Charge with no model means that nothing was sent
		return nil, Charge{}, errors.New("the model's name is empty, so its cost cannot be recorded")
	}
	if overrider, ok := model.(llm.Overrider); ok {
		req = req.With(overrider.Overrides())
	}
	reply, charge = a.recall(model, req)
	if reply != nil {
		return reply, charge, nil
	}
	counter, _ := model.(llm.TokenCounter)
	outlines, _ := model.(outline.Source)
	attempt, err := a.Hold(ctx, Call{Model: model.Name(), Request: req, Prior: prior, Counter: counter, outlines: outlines})
	if err != nil {
		return nil, Charge{}, err
	}
	if attempt.maxTokens != req.MaxTokens {
		req = new(*req)
		req.MaxTokens = attempt.maxTokens
	}
	if onChunk == nil {
		onChunk = func(llm.Chunk) {}
	}
	defer func() { charge = attempt.Finish(ctx, reply, err) }()
	reply, err = model.Send(ctx, req, onChunk)
	return reply, charge, usable(err)
}

// usable replaces an error that holds a nil *llm.Error, which would panic whoever looked into it.
func usable(err error) error {
	if e, ok := errors.AsType[*llm.Error](err); ok && e == nil {
		return errors.New("the model returned a nil *llm.Error as its error; on success it must return a plain nil")
	}
	return err
}

// A Call is a request that its caller will send.
type Call struct {
	Model   string
	Request *llm.Request // must not change until the attempt is settled
	Prior   Prior
	Counter llm.TokenCounter // optional: asked about PDFs, and when the rough bound does not fit

	outlines outline.Source // nil unless the messages have been read already
}

// An Attempt is the hold for one request. The caller must end it with [Attempt.Finish].
type Attempt struct {
	account   *Account
	call      Call
	bound     bound
	read      depth
	counted   bool
	maxTokens int
	loweredBy Alert // the cap that lowered maxTokens, as it then stood

	mu     sync.Mutex
	row    Row
	charge Charge
}

// Hold sets aside the worst-case cost of a call, for a caller that sends the request itself, once,
// with [Attempt.MaxTokens]. It waits while other holds are in the way. It fails with [ErrBudget],
// [ErrUnbounded], [ErrLeaseLost], the context's error or the ledger's; then nothing may be sent.
func (a *Account) Hold(ctx context.Context, call Call) (*Attempt, error) {
	t := &Attempt{account: a, call: call, maxTokens: call.Request.MaxTokens}
	// With no cap, the hold's amount matters only if it outlives the process, as an upper bound.
	if a.capped || !a.run.meter.local {
		t.read = afterPrior
	}
	t.bound = a.bound(&t.call, t.read)
	if a.capped && t.bound.unpriced == "" && t.bound.uncounted != "" && (t.bound.unbounded == "" || a.allowance > 0) {
		err := t.count(ctx)
		if err != nil && !t.bound.complete() {
			return nil, fmt.Errorf("counting the tokens of a request with %s: %w", t.bound.uncounted, err)
		}
	}
	if a.capped && !t.bound.complete() {
		return nil, t.bound.refusal()
	}
	t.row.Model, t.row.Held, t.row.Cost.Unknown = call.Model, t.bound.cost(t.maxTokens), !t.bound.complete()
	if err := a.acquire(ctx, &t.row, func(short *Shortfall) bool { return t.shrink(ctx, short) }); err != nil {
		return nil, err
	}
	return t, nil
}

// MaxTokens returns the max_tokens to send. It is below the request's when a cap is nearly spent.
func (t *Attempt) MaxTokens() int { return t.maxTokens }

// shrink lowers the hold by the cheapest means that is left: reading the whole request, then
// counting its tokens, then lowering max_tokens. The last two are not used merely to avoid a wait.
func (t *Attempt) shrink(ctx context.Context, short *Shortfall) bool {
	t.readEverything()
	room := short.room()
	if t.bound.cost(t.maxTokens) > room && t.mayFitIfCounted(room) {
		_ = t.count(ctx) // without a count, the rough bound stands
	}
	maxTokens, fits := t.bound.fit(t.maxTokens, room)
	short.Need = t.bound.cost(maxTokens)
	if !fits || short.Need >= t.row.Held {
		return false
	}
	if maxTokens != t.maxTokens {
		t.loweredBy = short.standing()
	}
	t.maxTokens, t.row.Held = maxTokens, short.Need
	return true
}

func (t *Attempt) readEverything() {
	if t.read == everything {
		return
	}
	counted := t.bound
	t.read, t.bound = everything, t.account.bound(&t.call, everything)
	if t.counted {
		t.bound.tokens, t.bound.uncounted = counted.tokens, counted.uncounted
	}
}

// mayFitIfCounted keeps a spent budget from causing a count for every refusal.
func (t *Attempt) mayFitIfCounted(room USD) bool {
	best := t.bound
	best.tokens = requestTokens
	_, fits := best.fit(t.maxTokens, room)
	return fits
}

func (t *Attempt) count(ctx context.Context) error {
	if t.counted || t.call.Counter == nil {
		return nil
	}
	t.counted = true
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	tokens, err := t.call.Counter.CountTokens(ctx, t.call.Request)
	if err == nil && tokens > 0 {
		t.bound.useCount(tokens)
	}
	return usable(err)
}

// Finish ends the hold, given what an [llm.Model] would return: the reply as far as it arrived,
// and the failure, if any. It works after ctx is cancelled.
//
// Final usage is priced exactly, an unbilled [llm.Error] costs nothing, and anything else is an
// upper bound. A later Finish with final usage replaces an upper bound; any other changes nothing.
// If the ledger fails, the charge is still right: the failure is logged, and the meter tries again.
func (t *Attempt) Finish(ctx context.Context, reply *llm.Reply, failure error) Charge {
	t.mu.Lock()
	defer t.mu.Unlock()
	if reply == nil {
		reply = &llm.Reply{}
	}
	final := reply.StopReason != "" && isReported(reply.Usage)
	if t.row.State == Settled || t.row.State == Bounded && !final {
		return t.charge
	}
	prices := t.account.run.meter.prices
	model := prices.billedAs(t.call.Model, reply.Model)
	state := Settled
	var lines []line
	refused, _ := errors.AsType[*llm.Error](failure)
	switch {
	case final:
		lines = t.coverUnknown(prices.bill(t.bound.terms, reply))
	case refused != nil && refused.Unbilled:
		lines = []line{{Model: model}}
	default:
		state, lines = Bounded, []line{{model, t.upperBound(model, reply.Usage)}}
	}

	t.charge = Charge{ID: t.row.ID, Model: model, Usage: reply.Usage, Cost: costOf(lines)}
	if t.maxTokens != t.call.Request.MaxTokens {
		t.charge.LoweredMaxTokens = t.maxTokens
	}
	outcome := make([]Row, len(lines))
	for i, share := range lines {
		row := &outcome[i]
		*row = t.row
		row.State, row.Model, row.ReplyID, row.Amounts = state, share.Model, reply.ID, share.Amounts
		if i > 0 {
			row.ID += "." + strconv.Itoa(i)
		}
		t.charge.Saved += share.Saved
	}
	warnIfUnsettled(ctx, t.account.settle(ctx, &t.row, outcome))
	if t.charge.LoweredMaxTokens != 0 && reply.StopReason == llm.StopMaxTokens {
		t.account.run.notifyOfCut(ctx, t.loweredBy, t.charge.Cost.counted())
	}
	return t.charge
}

// isReported tells real usage from the zeros of a server that reports none.
func isReported(usage *llm.Usage) bool {
	return usage != nil && (usage.Tokens != llm.Tokens{} || len(usage.Iterations) > 0 || usage.NoModelCall)
}

// coverUnknown makes a call with no exact price count against caps for all that was held.
func (t *Attempt) coverUnknown(lines []line) []line {
	if cost := costOf(lines); cost.Unknown {
		lines[0].Cost.UpperBound += max(cmp.Or(t.row.Held, t.row.Cost.UpperBound)-cost.counted(), 0)
	}
	return lines
}

// upperBound returns the most that a request can have cost, given the usage that arrived, if any.
func (t *Attempt) upperBound(model string, partial *llm.Usage) Amounts {
	t.readEverything()
	amounts := Amounts{Calls: 1, Cost: Cost{UpperBound: t.bound.cost(t.maxTokens), Unknown: !t.bound.complete()}}
	if partial == nil || partial.Prompt() <= 0 {
		return amounts
	}
	amounts.addTokens(partial.Tokens)
	full := *partial
	full.Output = max(full.Output, int64(t.maxTokens))
	switch seen := t.account.run.meter.prices.Cost(model, &full); {
	case seen.Unknown:
		amounts.Cost.Unknown = true
	case t.bound.single():
		amounts.Cost = Cost{UpperBound: seen.counted()}
	default:
		amounts.Cost.UpperBound = max(amounts.Cost.UpperBound, seen.counted())
	}
	return amounts
}
