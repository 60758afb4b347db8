package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// maxReasks is how often the model may put right a refused turn within one response.
const maxReasks = 2

// An exchange is one request of a client, with all the attempts that it takes.
type exchange struct {
	gateway   *Gateway
	settings  *settings
	conn      *connection
	key       *store.Key
	keySecret string
	assumed   *assumedKey // nil unless the key has to be confirmed
	began     time.Time
	bodySize  int // what the body counts against the limits on memory

	request   *request
	responder responder
	run       *run
	outgoing  transcript    // the client's messages, as the API must get them
	hidden    []llm.Message // what this exchange has added after them, unseen by the client

	account *spend.Account
	watcher toolgate.Watcher // nil unless there is an observer
	totals  totals
	reasks  int

	waiting *heldTurn // the stored turn whose decisions come next, if any
	denied  *heldTurn // the stored turn that the model has been told was denied, until it has answered
}

// totals are the sums of an exchange's attempts.
type totals struct {
	attempts int
	tokens   llm.Tokens
}

// serve does what every request of the API needs: a key before it, and a log line after it.
func (x *exchange) serve(route string, handle func(context.Context) *failure) {
	g, ctx := x.gateway, x.conn.request.Context()
	x.began = time.Now()
	g.metrics.open.Inc()
	defer g.metrics.open.Dec()
	defer x.countBody(0)
	var failed *failure
	if !x.assumeKey(ctx) {
		failed = x.admit()
	}
	if failed == nil {
		failed = handle(ctx)
	}
	if failed != nil {
		x.conn.fail(failed)
	}
	x.logRequest(ctx, route, failed)
}

// prepare reads the request, joins it to its run, checks its results and makes the messages to send.
func (x *exchange) prepare(ctx context.Context) *failure {
	if failed := x.readUnderKey(func(body []byte) *failure { return x.read(ctx, body) }); failed != nil {
		return failed
	}
	x.noteUnmatched()
	x.outgoing = transcript{messages: x.request.Messages}
	x.withholdResults()
	x.restoreTurns()
	x.adapt()
	return nil
}

// read changes nothing outside the exchange, and may be called twice; see admit.go.
func (x *exchange) read(ctx context.Context, body []byte) (failed *failure) {
	x.request, x.responder, failed = x.conn.format.read(x, body)
	if failed != nil {
		return failed
	}
	if failed := x.checkModels(); failed != nil {
		return failed
	}
	if failed := x.checkServerTools(); failed != nil {
		return failed
	}
	if failed := x.checkResources(ctx); failed != nil {
		return failed
	}
	return x.openRun(ctx)
}

// serveCount counts the request as it would be sent, hidden turns and all.
func (x *exchange) serveCount(ctx context.Context) *failure {
	if failed := x.prepare(ctx); failed != nil {
		return failed
	}
	body, failed := x.responder.encode(x.outgoing.with(x.hidden), x.request.MaxTokens)
	if failed != nil {
		return failed
	}
	answer, failed := x.count(ctx, body)
	if failed != nil {
		return failed
	}
	x.conn.send(http.StatusOK, answer)
	return nil
}

// serveTurn answers a request for the model's next turn.
func (x *exchange) serveTurn(ctx context.Context) *failure {
	if failed := x.prepare(ctx); failed != nil {
		return failed
	}
	budgets, err := x.settings.budgetsFor(x.key, x.run.journal.ID)
	if err == nil {
		scope := spend.Scope{Run: x.run.journal.ID, Owner: x.key.Name, Budgets: budgets, Context: x.run.context, OnAlert: x.gateway.logAlert}
		x.account, err = x.settings.meter.Open(ctx, scope)
	}
	if err != nil {
		return refusal(http.StatusForbidden, "invalid_budget", "%v", err)
	}
	x.account = x.account.Batched()
	defer x.account.Flush(ctx)
	if x.settings.Observer != nil {
		x.watcher = x.settings.Observer(ctx, x.run.journal.ID, x.key.Name)
		defer x.watcher.Done()
	}
	failed := x.converse(ctx)
	if failed != nil {
		x.recordFailure(ctx, failed)
	}
	return failed
}

// converse takes turns, from the model or from the store, until one is delivered.
func (x *exchange) converse(ctx context.Context) *failure {
	if failed := x.refundFirst(ctx); failed != nil {
		return failed
	}
	if failed := x.takeUpEarlierAnswer(ctx); failed != nil {
		return failed
	}
	for {
		next := x.ask
		if x.waiting != nil {
			next = x.awaitDecisions
		}
		t, failed := next(ctx)
		if failed != nil {
			return failed
		}
		if t == nil { // the turn was denied, or has gone, so the model is asked
			continue
		}
		if failed := x.decide(ctx, t); failed != nil {
			return failed
		}
		switch t.outcome {
		case delivered:
			x.conn.stopPings()
			x.responder.deliver(t)
			return nil
		case refused:
			x.hideTurn(t, t.feedback())
			if x.reasks == maxReasks {
				return refusal(http.StatusBadRequest, "tool_call_refused", "the model's tool calls were refused %d times, and none was delivered. The last faults:\n%s",
					maxReasks+1, strings.Join(t.faults(), "\n"))
			}
			x.reasks++
			x.gateway.metrics.reasks.Inc()
		}
	}
}

// hideTurn keeps a turn from the client, and has the next attempt tell the model why.
func (x *exchange) hideTurn(t *turn, feedback llm.Content) {
	x.discard(t)
	said := sendable(t.reply.Content)
	if !slices.ContainsFunc(said, func(b llm.Block) bool { return !b.IsThinking() }) {
		said = llm.Content{llm.Text(noMessage)}
	}
	x.hidden = append(x.hidden, llm.Message{Role: llm.Assistant, Content: said}, llm.Message{Role: llm.User, Content: feedback})
	if id := containerID(t.reply); id != "" && x.request.field("container").IsNull() {
		x.request.set("container", encodeJSON(id))
	}
}

// discard tells the responder that the client is not to get the rest of a turn.
func (x *exchange) discard(t *turn) {
	if t.live {
		x.responder.discard(t.reply)
		t.live = false
	}
	if x.request.stream {
		x.conn.startPings()
	}
}

// noMessage stands for a turn that has nothing which the API would take back.
const noMessage = "(no message)"

// sendable returns a reply's content as the API takes it back. It leaves out the blank text that
// the API makes and then refuses.
func sendable(content llm.Content) llm.Content {
	return slices.DeleteFunc(slices.Clone(content.WithoutDeclined()), func(b llm.Block) bool {
		return b.Type() == "text" && llm.IsBlank(b.Text())
	})
}

// totalsMember returns the value of the member "toolgate" of a response's usage, or nil if the usual
// members say it all. Those describe the delivered attempt alone, because clients take them for the
// size of their conversation.
func (x *exchange) totalsMember(t *turn) []byte {
	if x.totals.attempts == 1 && t.live && !x.run.chargedTools {
		return nil
	}
	return encodeJSON(map[string]any{"attempts": x.totals.attempts, "usage": x.totals.tokens, "cost_usd": x.account.Cost().Total()})
}
