package claude

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"runtime"
	"sync"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A meteredCall is one request of the SDK's, from its hold until it is settled.
//
// It cannot go through [spend.Account.Send], because the program reads a stream after the
// middleware has returned. A stream is settled by whichever comes first: its last event, a failed
// read, Close, the end of its context, or the collection of a body that the program dropped.
type meteredCall struct {
	hold    *spend.Attempt
	attempt *wire.Attempt

	mu      sync.Mutex // needed once send has returned a stream
	res     *http.Response
	stream  *wire.Assembler // nil unless the response is a stream
	reply   *llm.Reply
	failure error
}

func (c *meteredCall) send(req *http.Request, body []byte, next option.MiddlewareNext) (*http.Response, error) {
	defer func() {
		if c.stream == nil {
			c.end()
		}
	}()
	if stopped := c.attempt.Stopped(); stopped != nil {
		c.failure = stopped
		return nil, req.Context().Err()
	}
	res, err := next(withBody(c.attempt.Context, req, body))
	if err != nil {
		c.failure = c.attempt.Fail(err)
		return res, err
	}
	c.res = res
	out, succeeded := *res, res.StatusCode/100 == 2
	if succeeded && wire.IsStream(res.Header) {
		out.Body = c.streamBody()
		return &out, nil
	}
	if !succeeded {
		c.failure = &llm.Error{Status: res.StatusCode, Unbilled: true}
	}
	data, err := io.ReadAll(io.LimitReader(c.attempt.Body(res), wire.MaxReplyBytes+1))
	if len(data) > wire.MaxReplyBytes {
		return refuse(req, wire.ReplyTooLarge())
	}
	if succeeded {
		c.reply, _ = wire.ParseReply(data) // the SDK reports a bad reply; here it only lacks usage
	}
	out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), failingReader{err}))
	return &out, nil
}

// settle may be called often: the hold counts only the first outcome, and final usage after it.
func (c *meteredCall) settle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream != nil {
		c.reply, _ = c.stream.Reply()
	}
	wire.NoteEndpoint(c.reply, c.res)
	c.hold.Finish(c.attempt.Context, c.reply, c.failure)
}

func (c *meteredCall) end() {
	c.attempt.End()
	c.settle()
}

// feed reports whether the stream has ended or failed.
func (c *meteredCall) feed(event sse.Event) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stream.Feed(event) != nil || c.stream.Done()
}

func (c *meteredCall) streamBody() io.ReadCloser {
	c.stream = new(wire.Assembler)
	body := &meteredBody{events: sse.NewReader(c.attempt.Body(c.res)), call: c}
	context.AfterFunc(c.attempt.Context, c.settle)
	runtime.AddCleanup(body, func(attempt *wire.Attempt) { go attempt.End() }, c.attempt)
	return body
}

// A meteredBody passes a stream's bytes on unchanged. Its call does not refer back to it, so that
// it can be collected.
type meteredBody struct {
	events *sse.Reader
	unread []byte
	call   *meteredCall
}

func (b *meteredBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	if len(b.unread) == 0 {
		event, err := b.events.Next()
		// Settling comes first, so that a program which has seen the end finds the cost recorded.
		if err != nil || b.call.feed(event) {
			b.call.settle()
		}
		if err != nil {
			return 0, err
		}
		b.unread = event.Raw
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *meteredBody) Close() error {
	b.call.end()
	return nil
}

// A failingReader ends a buffered body as the real one ended, so that the SDK treats it the same.
type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	return 0, io.EOF
}
