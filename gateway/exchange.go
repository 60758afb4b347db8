package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// maxReasks is how often the model may put right a refused turn within one response.
const maxReasks = 2

// An exchange is one request of a client, with all the attempts that it takes.
type exchange struct {
	*Gateway
	client *client
	policy *policy
	key    *store.Key

	buffers []*[]byte // hold a large body, and its translation
	room    int       // what the body counts against its key

	// What the route read from the request.
	format     format
	askedModel string // before any alias
	model      string
	stream     bool
	request    *llm.Request
	declared   []llm.Tool // with the schemas to enforce
	demands

	run      *recall.Run
	rules    *review.Rules
	past     *review.Conversation
	messages recall.Messages
	changed  []rawjson.Member // the request's fields that we have set
	hidden   []llm.Message
	account  *spend.Account
	watcher  toolgate.Watcher // nil unless there is an observer
	attempts int
	reasks   int
	usage    llm.Usage // of all attempts
}

// A format is what differs between the two routes.
type format interface {
	// encode returns the body of the next attempt.
	encode(request *llm.Request) (payload, *failure)
	// relay is given each event of an attempt's stream, once the assembler has taken it.
	relay(event sse.Event) error
	// chunk is given what the assembler makes of the events.
	chunk(llm.Chunk)
	// discard ends an attempt that the client is not to get the rest of.
	discard(reply *llm.Reply)
	// shown returns all that the client will have, if the answer ends in this content.
	shown(final llm.Content) llm.Content
	// deliver ends the answer. Body is the reply as the API sent it, if it was not streamed.
	deliver(reply *llm.Reply, body []byte, edited bool)
}

// prepare joins the request to its run, checks its results and makes the messages to send.
func (x *exchange) prepare(ctx context.Context) *failure {
	header := x.client.request.Header
	values, failed := x.policy.contextFor(x.key, header)
	if failed != nil {
		return failed
	}
	name, failed := runName(header)
	if failed != nil {
		return failed
	}
	if failed := x.bind(); failed != nil {
		return failed
	}
	var err error
	x.run, err = x.memory.Open(ctx, recall.Request{
		Request: x.request, Owner: x.key.Name, Run: name, Context: strings.Join(header.Values(ContextHeader), ","),
		Legacy: x.legacy, DropsThinking: x.client.openAI,
	})
	if err != nil {
		return unavailable(err)
	}
	x.past = x.rules.Begin(toolgate.Call{Run: x.run.ID, Owner: x.key.Name, Context: values, Now: time.Now()})
	if x.client.openAI {
		x.past.ErrorPattern = x.policy.ErrorPattern
	}
	x.messages.List = x.request.Messages
	if !x.policy.binder.IsEmpty() {
		x.run.Replay(x.past, &x.messages, x.withhold)
	}
	x.run.Restore(&x.messages)
	x.adapt()
	return nil
}

func (x *exchange) close() {
	x.releaseRoom()
	if x.run != nil {
		x.run.Close()
	}
}

func (x *exchange) set(field string, value []byte) {
	if x.request.Fields == nil {
		x.request.Fields = map[string]json.RawMessage{}
	}
	x.request.Fields[field] = value
	x.changed = slices.DeleteFunc(x.changed, func(m rawjson.Member) bool { return m.Name == field })
	x.changed = append(x.changed, rawjson.Member{Name: field, Value: value})
}

// converse asks the model until a turn passes the gate, and delivers that one.
func (x *exchange) converse(ctx context.Context) (failed *failure) {
	if failed := x.prepare(ctx); failed != nil {
		return failed
	}
	budgets, err := x.budgetsFor(x.key, x.run.ID)
	if err == nil {
		x.account, err = x.meter.Open(ctx, spend.Scope{Run: x.run.ID, Owner: x.key.Name, Budgets: budgets, OnAlert: x.alert})
	}
	if err != nil {
		return refusal(http.StatusForbidden, "invalid_budget", "%v", err)
	}
	if x.config.Observer != nil {
		x.watcher = x.config.Observer(ctx, x.run.ID, x.key.Name)
		defer func() { x.watchEnd(failed) }()
	}
	for {
		reply, body, failed := x.attempt(ctx)
		if failed != nil && x.canResend(failed) {
			continue
		} else if failed != nil {
			return failed
		}
		turn, failed := x.decide(ctx, reply)
		if failed != nil {
			return failed
		}
		if turn.faults == nil {
			x.client.close()
			x.format.deliver(turn.reply, body, turn.edited)
			if x.attempts == 1 {
				x.recycle()
			}
			return nil
		}
		if x.reasks == maxReasks {
			return refusal(http.StatusBadRequest, "tool_call_refused", "the model's tool calls were refused %d times, and none was delivered. The last faults:\n%s",
				maxReasks+1, strings.Join(turn.faults, "\n"))
		}
		x.reask(reply, turn.feedback)
	}
}

// canResend strips thinking that the API will not take, as when the client changed its history
// after we had added to it. A refused request costs nothing.
func (x *exchange) canResend(failed *failure) bool {
	signature := failed.Status == http.StatusBadRequest && failed.Unbilled && strings.Contains(failed.Message, "thinking` block")
	if !signature || x.policy.Observe && !x.client.openAI || !x.messages.StripThinking() {
		return false
	}
	x.settleThinking()
	return true
}

func (x *exchange) reask(reply *llm.Reply, feedback llm.Content) {
	x.format.discard(reply)
	said := sendable(reply.Content)
	if !slices.ContainsFunc(said, func(b llm.Block) bool { return !b.IsThinking() }) {
		said = llm.Content{llm.Text("(no message)")}
	}
	x.hide(llm.Message{Role: llm.Assistant, Content: said}, llm.Message{Role: llm.User, Content: feedback})
	x.reasks++
	if id := rawjson.Value(reply.Container).Get("id"); id != nil && rawjson.Value(x.request.Fields["container"]).IsNull() {
		x.set("container", id)
	}
	x.metrics.reasks.Inc()
	if x.stream {
		x.client.keepAlive()
	}
}

// hide adds messages that the client will not see, and that its later requests must get back.
func (x *exchange) hide(messages ...llm.Message) {
	x.hidden = append(x.hidden, messages...)
	x.messages.Append(messages...)
}

// sendable leaves out the blank text that the API makes and then refuses.
func sendable(content llm.Content) llm.Content {
	return slices.DeleteFunc(slices.Clone(content), func(b llm.Block) bool {
		return b.Type() == "text" && llm.IsBlank(b.Text())
	})
}

// attempt holds, sends and settles one request, however it ends.
func (x *exchange) attempt(ctx context.Context) (reply *llm.Reply, body []byte, failed *failure) {
	request := *x.request
	request.Messages = x.messages.List
	if x.watcher != nil {
		ctx = x.watcher.Asking(ctx, "", x.model[:min(len(x.model), 100)])
	}
	hold, err := x.account.Hold(ctx, spend.Call{Model: x.model, Request: &request, Counter: x})
	if err != nil {
		return nil, nil, meterFailure(err)
	}
	var cause error
	defer func() {
		charge := hold.Finish(ctx, reply, cause)
		x.charged(charge)
		x.watchAttempt(charge, reply, failed)
	}()

	sent := request
	sent.MaxTokens = hold.MaxTokens()
	encoded, failed := x.format.encode(&sent)
	if failed != nil {
		cause = &llm.Error{Unbilled: true}
		return nil, nil, failed
	}
	x.attempts++
	reply, body, e := x.send(ctx, encoded)
	if e == nil {
		return reply, body, nil
	}
	cause = e
	return reply, nil, passedOn(e, body)
}

// send returns the reply as far as it came, and the body of a plain reply or of an error that may be passed on.
func (x *exchange) send(ctx context.Context, request payload) (_ *llm.Reply, body []byte, _ *llm.Error) {
	idle := plainTimeout
	if x.stream {
		idle = wire.DefaultIdleTimeout
	}
	attempt := wire.Begin(ctx, idle)
	defer attempt.End()
	res, e := x.upstream.send(attempt, x.client.request, messagesPath, "", request)
	if e != nil {
		return nil, nil, e
	}
	x.noteRequestID(res.Header.Get("Request-Id"))
	switch {
	case res.StatusCode/100 != 2:
		e, body = x.upstream.refused(attempt, res)
		return nil, body, e
	case wire.IsStream(res.Header) != x.stream:
		attempt.Body(res)
		return nil, nil, wire.Malformed(fmt.Errorf("it was asked for with stream set to %t, and came in the other form", x.stream))
	case x.stream:
		r := &relay{exchange: x, ReadCloser: res.Body}
		r.OnChunk, res.Body = x.format.chunk, r
		reply, e := attempt.ReadStream(res, r)
		if e != nil && r.reported != nil {
			return reply, x.upstream.passable(r.reported, e), e
		}
		return reply, nil, e
	}
	if body, e = attempt.ReadBody(res); e != nil {
		return nil, nil, e
	}
	reply, err := wire.ParseReply(body)
	if err != nil {
		return reply, nil, attempt.Fail(err)
	}
	return reply, body, nil
}

func (x *exchange) noteRequestID(id string) {
	name := "Request-Id"
	if x.client.openAI {
		name = "X-Request-Id"
	}
	x.client.setHeader(name, x.upstream.secrets.Hide(id))
}

// A relay shows an attempt's events to the format. It stands in for the response's body too, so
// that it can flush just when it would wait, and events that came together leave together.
type relay struct {
	wire.Assembler
	io.ReadCloser
	exchange *exchange
	reported []byte // the API's error event
}

func (r *relay) Read(p []byte) (int, error) {
	if !r.Done() {
		r.exchange.client.flush()
	}
	return r.ReadCloser.Read(p)
}

func (r *relay) Feed(event sse.Event) error {
	err := r.Assembler.Feed(event)
	if err == nil {
		return r.exchange.format.relay(event)
	}
	if e, ok := errors.AsType[*llm.Error](err); ok && e.Type != "" {
		r.reported = slices.Clone(event.Data)
	}
	return err
}
