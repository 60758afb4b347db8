package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
)

const (
	pingEvery = time.Second
	// leastRate, in bytes a second, is what a sender must average once its first timeout is used up.
	leastRate = 32 << 10
	// writeSize is how much a reader must take within each timeout.
	writeSize = 256 << 10
	// trustedBytes is the most memory that a declared length gets before the bytes come.
	trustedBytes = 1 << 20
)

// A client is the connection of one request. It cuts off a sender or a reader that stalls.
type client struct {
	w       http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	timeout time.Duration
	openAI  bool      // the form of its errors and pings
	buffers []*[]byte // hold a large body, and its translation

	mu        sync.Mutex // pings are written from a timer
	status    int
	streaming bool
	unflushed bool
	err       error // of the first write that failed
	deadline  time.Time
	pinger    *time.Timer
}

func newClient(w http.ResponseWriter, r *http.Request, timeout time.Duration) *client {
	c := &client{w: w, control: http.NewResponseController(w), request: r, timeout: timeout}
	path := r.URL.Path
	c.openAI = path == completionsPath || path != messagesPath && path != countPath &&
		r.Header.Get(versionHeader) == "" && r.Header.Get("X-Api-Key") == ""
	if r.ContentLength != 0 { // net/http reads on in a body that is refused unread
		c.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return c
}

// readBody takes memory only as bytes arrive, whatever length the client declared.
func (c *client) readBody() ([]byte, *failure) {
	declared := c.request.ContentLength
	if declared > wire.MaxRequestBytes {
		return nil, tooLarge()
	}
	body, began := c.newBuffer(int(min(max(declared, 511), trustedBytes))+1), time.Now()
	for {
		n, err := c.request.Body.Read(body[len(body):min(cap(body), wire.MaxRequestBytes+1)])
		switch body = body[:len(body)+n]; {
		case len(body) > wire.MaxRequestBytes:
			return nil, tooLarge()
		case err == io.EOF:
			c.control.SetReadDeadline(time.Time{})
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, refusal(http.StatusRequestTimeout, "slow_request", "the request's body came too slowly")
		case err != nil:
			return nil, refusal(http.StatusBadRequest, "", "the request's body could not be read: %v", err)
		case len(body) == cap(body):
			body = slices.Grow(body, len(body))
		}
		if waited := time.Since(began); waited > c.timeout/16 {
			earned := time.Duration(len(body)) * time.Second / leastRate
			c.control.SetReadDeadline(began.Add(c.timeout + min(waited, earned)))
		}
	}
}

// largeBuffers spares the collector the bodies of long conversations, which come again with each turn.
var largeBuffers sync.Pool

func (c *client) newBuffer(size int) []byte {
	if size < 32<<10 {
		return make([]byte, 0, size)
	}
	buffer, _ := largeBuffers.Get().(*[]byte)
	if buffer == nil || cap(*buffer) < size {
		buffer = new(make([]byte, 0, size+size/8))
	}
	c.buffers = append(c.buffers, buffer)
	return *buffer
}

// recycle gives up the body's memory. Only a whole reply shows that the transport has finished with it.
func (c *client) recycle() {
	for _, buffer := range c.buffers {
		largeBuffers.Put(buffer)
	}
}

func tooLarge() *failure {
	return refusal(http.StatusRequestEntityTooLarge, "", "the request is over the limit of 32 MB")
}

// send answers with a whole body of JSON.
func (c *client) send(status int, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	header := c.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	c.status = status
	c.w.WriteHeader(status)
	c.write(body)
}

// stream adds events to the answer, which it begins if need be. They leave at the next flush.
func (c *client) stream(events []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(events) > 0 {
		c.begin()
		c.write(events)
	}
	return c.err
}

func (c *client) begin() {
	if c.streaming {
		return
	}
	header := c.w.Header()
	header.Set("Content-Type", "text/event-stream; charset=utf-8")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	c.streaming, c.status = true, http.StatusOK
}

func (c *client) write(data []byte) {
	for piece := range slices.Chunk(data, writeSize) {
		if c.err == nil {
			c.extendDeadline()
			_, c.err = c.w.Write(piece)
		}
	}
	c.unflushed = true
}

// extendDeadline moves it only now and then, since a stream has thousands of writes.
func (c *client) extendDeadline() {
	if now := time.Now(); c.deadline.Sub(now) < c.timeout*7/8 {
		c.deadline = now.Add(c.timeout)
		c.control.SetWriteDeadline(c.deadline)
	}
}

func (c *client) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushLocked()
}

func (c *client) flushLocked() {
	if !c.unflushed || c.err != nil {
		return
	}
	c.extendDeadline()
	if err := c.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		c.err = err
	}
	c.unflushed = false
	if c.request.ProtoMajor > 1 { // HTTP/2 resets a stream at its deadline, even if no write is waiting
		c.deadline = time.Time{}
		c.control.SetWriteDeadline(c.deadline)
	}
}

// keepAlive pings from now until the answer ends, so that a client does not give up while its
// calls are held.
func (c *client) keepAlive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger == nil {
		c.pinger = time.AfterFunc(pingEvery, c.ping)
	}
}

func (c *client) ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger == nil || c.err != nil {
		return
	}
	if c.begin(); c.openAI {
		c.write([]byte(": ping\n\n"))
	} else {
		c.write([]byte("event: ping\ndata: {\"type\":\"ping\"}\n\n"))
	}
	c.flushLocked()
	c.pinger.Reset(pingEvery)
}

// close stops the pings, and reports whether a stream has begun.
func (c *client) close() (streaming bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger != nil {
		c.pinger.Stop()
		c.pinger = nil
	}
	return c.streaming
}

// setHeader does nothing once a stream has begun.
func (c *client) setHeader(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.streaming && value != "" {
		c.w.Header().Set(name, value)
	}
}

// fail answers with an error: as a status if nothing has been sent, and otherwise as a last event.
func (c *client) fail(f *failure) {
	status, body := f.encode(c.openAI)
	if c.close() {
		name := "error"
		if c.openAI {
			name = ""
		}
		c.stream(sse.Append(nil, name, body))
		c.status = status
		return
	}
	c.setHeader("X-Should-Retry", strconv.FormatBool(f.Retryable))
	if f.RetryAfter > 0 {
		c.setHeader("Retry-After", strconv.Itoa(int((f.RetryAfter+time.Second-1)/time.Second)))
		c.setHeader("Retry-After-Ms", strconv.FormatInt(f.RetryAfter.Milliseconds()+1, 10))
	}
	c.send(status, body)
}
