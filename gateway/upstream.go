package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// plainTimeout outlasts the ten minutes that clients wait for a reply that is not streamed.
const plainTimeout = 15 * time.Minute

// routes returns the ways to reach the request's model, best first.
func (x *exchange) routes() []upstream.Route {
	return x.settings.pool.Routes(x.request.model, x.request.Request, x.run.lastUpstream())
}

// lastUpstream returns the upstream that has the run's prompt in its cache, if any.
func (r *run) lastUpstream() string {
	for _, record := range slices.Backward(r.unsaved) {
		if record.Attempt != nil && record.Attempt.Error == "" {
			return record.Attempt.Upstream
		}
	}
	return r.log.Summary.Upstream
}

// upstreamRequest passes on only the version and the betas of the client's request. Any other header
// might choose a workspace or carry a credential.
func (x *exchange) upstreamRequest(body upstream.Payload) upstream.Request {
	from := x.conn.request
	return upstream.Request{
		Body: body, Stream: x.request.stream, Version: from.Header.Get(upstream.VersionHeader), Betas: from.Header[upstream.BetaHeader],
		BetaQuery: from.URL.RawQuery != "" && from.URL.Query().Get("beta") == "true",
	}
}

// count passes on a client's own request to count tokens.
func (x *exchange) count(ctx context.Context, body upstream.Payload) ([]byte, *failure) {
	answer, e := upstream.Count(ctx, x.routes(), x.upstreamRequest(body))
	if e != nil {
		return nil, passedOn(e, x.passable(answer, e))
	}
	return answer, nil
}

// An upstreamCall is one attempt, as the [llm.Model] that the meter sends to. It sends what the
// responder encodes, and keeps what an [llm.Reply] has no place for.
type upstreamCall struct {
	x        *exchange
	routes   []upstream.Route // it uses the first, and the others can count tokens for it
	outgoing *transcript

	body   []byte // of a plain reply
	failed *failure
}

func (c *upstreamCall) Name() string { return c.routes[0].Name() }

// OutlineOf spares the meter the reading of plain messages.
func (c *upstreamCall) OutlineOf(message int) outline.Outline {
	return c.outgoing.outlineOf(message, c.x.request)
}

// CountTokens lets the meter hold less for a request whose rough bound does not fit.
func (c *upstreamCall) CountTokens(ctx context.Context, request *llm.Request) (int64, error) {
	return upstream.CountTokens(ctx, c.routes, request, c.x.upstreamRequest(nil))
}

func (c *upstreamCall) Send(ctx context.Context, request *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	x := c.x
	encoded, failed := x.responder.encode(c.outgoing, request.MaxTokens)
	if failed != nil {
		c.failed = failed
		return nil, &llm.Error{Unbilled: true}
	}
	x.totals.attempts++
	reply, body, e := c.post(ctx, encoded)
	if !x.conn.isBroken() { // or the fault may be the client's
		c.routes[0].Report(ctx, e)
	}
	if e != nil {
		c.failed = passedOn(e, x.passable(body, e))
		c.failed.FailOver = e.FailOver
		return reply, e
	}
	c.body = body
	return reply, nil
}

// post returns the reply as far as it came, and the body of a plain reply or of an error.
func (c *upstreamCall) post(ctx context.Context, encoded upstream.Payload) (_ *llm.Reply, body []byte, _ *llm.Error) {
	x, stream := c.x, c.x.request.stream
	idle := plainTimeout
	if stream {
		idle = wire.DefaultIdleTimeout
	}
	attempt := wire.Begin(ctx, idle)
	defer attempt.End()
	res, e := c.routes[0].Post(attempt, x.upstreamRequest(encoded))
	if e != nil {
		return nil, nil, e
	}
	x.conn.setHeader(x.conn.format.framing().requestIDHeader, x.settings.pool.Secrets().Hide(res.Header.Get("Request-Id")))
	switch {
	case res.StatusCode/100 != 2:
		body, e = attempt.ReadRefusal(res)
		return nil, body, e
	case wire.IsStream(res.Header) != stream:
		attempt.Body(res)
		return nil, nil, wire.Malformed(fmt.Errorf("it was asked for with stream set to %t, and came in the other form", stream))
	case stream:
		r := &relay{responder: x.responder, conn: x.conn, ReadCloser: res.Body}
		r.OnChunk, res.Body = x.responder.chunk, r
		reply, e := attempt.ReadStream(res, r)
		return reply, r.reported, e
	}
	body, e = attempt.ReadBody(res)
	if e != nil {
		return nil, nil, e
	}
	reply, err := wire.ParseReply(body)
	wire.NoteEndpoint(reply, res)
	if err != nil {
		return reply, nil, attempt.Fail(err)
	}
	return reply, body, nil
}

// passable returns an error's body if it is in the API's form and has no trace of a key.
func (x *exchange) passable(body []byte, e *llm.Error) []byte {
	object, _ := rawjson.ParseObject(body)
	if !object.Get("error").IsObject() || strings.Contains(e.Message+e.Type+e.Code+e.RequestID, redact.Mask) ||
		!bytes.Equal(x.settings.pool.Secrets().HideBytes(object), object) {
		return nil
	}
	return object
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
