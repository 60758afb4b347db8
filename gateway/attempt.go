package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// ask gets the model's next turn.
func (x *exchange) ask(ctx context.Context) (*turn, *failure) {
	reply, body, failed := x.attempt(ctx)
	if failed != nil && x.dropRefusedThinking(failed) {
		reply, body, failed = x.attempt(ctx)
	}
	switch {
	case failed != nil:
		return nil, failed
	case reply.StopReason == llm.StopSchemaFailed && x.request.translated: // its format has no such reason
		return nil, upstreamFailure(&llm.Error{Message: "the API could not hold the reply to its schema", Retryable: true})
	}
	if err := wire.DistinctIDs(reply.Content.ToolUses()); err != nil && !x.settings.Policy.Observe {
		return nil, upstreamFailure(&llm.Error{Message: "the reply's tool calls do not have distinct ids", Retryable: true})
	}
	t := x.newTurn(reply)
	t.live, t.body = true, body
	return t, nil
}

// dropRefusedThinking strips all thinking if the API has refused a signature, as it does when hidden
// turns have expired. It reports whether the request is worth sending again; a refused one costs nothing.
func (x *exchange) dropRefusedThinking(failed *failure) bool {
	if !failed.Unbilled || failed.Status != http.StatusBadRequest || !strings.Contains(failed.Message, "thinking` block") || x.changesNothing() {
		return false
	}
	hidden := transcript{messages: x.hidden}
	inOutgoing, inHidden := x.outgoing.stripThinking(), hidden.stripThinking()
	x.hidden = hidden.messages
	x.settleThinking()
	return inOutgoing || inHidden
}

// attempt holds, sends and settles one request, however it ends.
func (x *exchange) attempt(ctx context.Context) (reply *llm.Reply, body []byte, failed *failure) {
	outgoing := x.outgoing.with(x.hidden)
	request := *x.request.Request
	request.Messages = outgoing.messages
	if x.watcher != nil {
		ctx = x.watcher.Asking(ctx, "", x.request.model)
	}
	hold, err := x.account.Hold(ctx, spend.Call{Model: x.request.model, Request: &request, Counter: tokenCounter{x}})
	if err != nil {
		return nil, nil, meterFailure(err)
	}
	began := time.Now()
	var cause error
	defer func() {
		charge := hold.Finish(ctx, reply, cause)
		x.countCharge(charge)
		x.noteAttempt(charge, time.Since(began), reply, failed)
	}()

	encoded, failed := x.responder.encode(outgoing, hold.MaxTokens())
	if failed != nil {
		cause = &llm.Error{Unbilled: true}
		return nil, nil, failed
	}
	x.totals.attempts++
	reply, body, e := x.send(ctx, encoded)
	if e != nil {
		cause = e
		failed = passedOn(e, body)
	}
	if err := x.grantResources(ctx, reply); err != nil && failed == nil {
		failed = unavailable(err)
	}
	return reply, body, failed
}

// send returns the reply as far as it came, and the body of a plain reply or of an error that may be passed on.
func (x *exchange) send(ctx context.Context, request payload) (_ *llm.Reply, body []byte, _ *llm.Error) {
	upstream, stream := x.gateway.upstream, x.request.stream
	idle := plainTimeout
	if stream {
		idle = wire.DefaultIdleTimeout
	}
	attempt := wire.Begin(ctx, idle)
	defer attempt.End()
	res, e := upstream.send(attempt, x.conn.request, messagesPath, "", request)
	if e != nil {
		return nil, nil, e
	}
	x.conn.setHeader(x.conn.format.framing().requestIDHeader, upstream.secrets.Hide(res.Header.Get("Request-Id")))
	switch {
	case res.StatusCode/100 != 2:
		e, body = upstream.refused(attempt, res)
		return nil, body, e
	case wire.IsStream(res.Header) != stream:
		attempt.Body(res)
		return nil, nil, wire.Malformed(fmt.Errorf("it was asked for with stream set to %t, and came in the other form", stream))
	case stream:
		r := &relay{responder: x.responder, conn: x.conn, ReadCloser: res.Body}
		r.OnChunk, res.Body = x.responder.chunk, r
		reply, e := attempt.ReadStream(res, r)
		if e != nil && r.reported != nil {
			return reply, upstream.passable(r.reported, e), e
		}
		return reply, nil, e
	}
	body, e = attempt.ReadBody(res)
	if e != nil {
		return nil, nil, e
	}
	reply, err := wire.ParseReply(body)
	if err != nil {
		return reply, nil, attempt.Fail(err)
	}
	return reply, body, nil
}

// A relay shows an attempt's events to the responder. It stands in for the response's body too, so
// that it can flush just when it would wait, and events that came together leave together.
type relay struct {
	wire.Assembler
	io.ReadCloser
	responder responder
	conn      *connection
	reported  []byte // the API's error event
}

func (r *relay) Read(p []byte) (int, error) {
	if !r.Done() {
		r.conn.flush()
	}
	return r.ReadCloser.Read(p)
}

func (r *relay) Feed(event sse.Event) error {
	err := r.Assembler.Feed(event)
	if err == nil {
		return r.responder.relay(event)
	}
	if e, ok := errors.AsType[*llm.Error](err); ok && e.Type != "" {
		r.reported = slices.Clone(event.Data)
	}
	return err
}

// A tokenCounter lets the meter hold less for a request whose rough bound does not fit.
type tokenCounter struct{ x *exchange }

func (c tokenCounter) CountTokens(ctx context.Context, request *llm.Request) (int64, error) {
	body, err := wire.EncodeCount(c.x.request.model, request)
	if err != nil {
		return 0, err
	}
	answer, e := c.x.gateway.upstream.fetch(ctx, c.x.conn.request, countPath, "", wholeBody(body))
	if e != nil {
		return 0, e
	}
	tokens, e := wire.ParseCount(answer)
	if e != nil {
		return 0, e
	}
	return tokens, nil
}
