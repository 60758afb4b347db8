package wire

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/llm"
)

// Client returns the HTTP client that models share. It keeps a connection for each of many
// concurrent runs, and follows no redirect, which could take the key to another host.
var Client = sync.OnceValue(func() *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			ForceAttemptHTTP2:   true,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 2048,
			IdleConnTimeout:     90 * time.Second,
			DisableCompression:  true, // a decompressor would be most of an open stream's memory
			// Without pings, retries would be sent down a dead HTTP/2 connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		},
	}
})

// A Stream builds a reply from events, as an [Assembler] does for Claude's format.
type Stream interface {
	Feed(sse.Event) error
	Done() bool
	Reply() (*llm.Reply, error)
}

// IsStream reports whether a response holds server-sent events.
func IsStream(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "text/event-stream")
}

// ReadStream feeds a response's events to stream. With an error it returns the reply so far.
func (a *Attempt) ReadStream(res *http.Response, stream Stream) (*llm.Reply, *llm.Error) {
	events := sse.NewReader(a.Body(res))
	defer events.Release()
	var err error
	for err == nil && !stream.Done() {
		var event sse.Event
		event, err = events.Next()
		if err == nil {
			err = stream.Feed(event)
		}
	}
	reply, incomplete := stream.Reply()
	NoteEndpoint(reply, res)
	switch {
	case err == nil:
		a.drain()
		err = incomplete
	case err == io.EOF:
		err = incomplete
	case errors.Is(err, sse.ErrTooLarge):
		err = ReplyTooLarge()
	}
	if err != nil {
		return reply, a.Fail(err)
	}
	return reply, nil
}

// ReadRefusal reads a response that is not a success. The error has no trace of the key, but the body may.
func (a *Attempt) ReadRefusal(res *http.Response) (body []byte, _ *llm.Error) {
	body, _ = io.ReadAll(io.LimitReader(a.Body(res), 1<<20)) // the status says enough if this fails
	return body, a.Fail(ParseError(res.StatusCode, res.Header, body))
}

// ReadBody returns the body of a response that is not a stream. Any status but success is an error.
func (a *Attempt) ReadBody(res *http.Response) ([]byte, *llm.Error) {
	if res.StatusCode/100 != 2 {
		_, refusal := a.ReadRefusal(res)
		return nil, refusal
	}
	body, err := io.ReadAll(io.LimitReader(a.Body(res), MaxReplyBytes+1))
	if len(body) > MaxReplyBytes {
		err = ReplyTooLarge()
	}
	if err != nil {
		return nil, a.Fail(err)
	}
	return body, nil
}

// Receive reads a response of any kind: a refusal, a stream, or a whole reply, which parse
// decodes and onChunk is then given.
func (a *Attempt) Receive(res *http.Response, stream Stream, parse func([]byte) (*llm.Reply, error), onChunk func(llm.Chunk)) (*llm.Reply, *llm.Error) {
	if res.StatusCode/100 == 2 && IsStream(res.Header) {
		return a.ReadStream(res, stream)
	}
	body, failure := a.ReadBody(res)
	if failure != nil {
		return nil, failure
	}
	reply, err := parse(body)
	NoteEndpoint(reply, res)
	if err != nil {
		return reply, a.Fail(err)
	}
	if onChunk != nil {
		Replay(reply.Content, onChunk)
	}
	return reply, nil
}

// Stopped returns an error if the caller has given up already, when nothing need be sent or paid.
func (a *Attempt) Stopped() *llm.Error {
	if a.caller.Err() == nil {
		return nil
	}
	e := a.Fail(a.caller.Err())
	e.Unbilled = true
	return e
}
