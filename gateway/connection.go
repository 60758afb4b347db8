package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	pingEvery = time.Second
	// writeSize is how much a reader must take within each timeout.
	writeSize = 256 << 10
)

// A connection carries one request and its response. It cuts off a sender or a reader that stalls.
type connection struct {
	w       http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	timeout time.Duration
	format  wireFormat

	mu        sync.Mutex // pings are written from a timer
	status    int
	streaming bool
	streamed  int // bytes of events, apart from our own pings
	unflushed bool
	err       error // of the first write that failed
	deadline  time.Time
	pinger    *time.Timer
}

func newConnection(w http.ResponseWriter, r *http.Request, format wireFormat, timeout time.Duration) *connection {
	c := &connection{w: w, control: http.NewResponseController(w), request: r, format: format, timeout: timeout}
	if r.ContentLength != 0 { // net/http reads on in a body that is refused unread
		c.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return c
}

// send answers with a whole body of JSON.
func (c *connection) send(status int, body []byte) {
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
func (c *connection) stream(events []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(events) > 0 {
		c.begin()
		c.write(events)
		c.streamed += len(events)
	}
	return c.err
}

func (c *connection) streamedBytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streamed
}

func (c *connection) isBroken() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err != nil
}

func (c *connection) begin() {
	if c.streaming {
		return
	}
	header := c.w.Header()
	header.Set("Content-Type", "text/event-stream; charset=utf-8")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	c.streaming, c.status = true, http.StatusOK
}

func (c *connection) write(data []byte) {
	for piece := range slices.Chunk(data, writeSize) {
		if c.err == nil {
			c.extendDeadline()
			_, c.err = c.w.Write(piece)
		}
	}
	c.unflushed = true
}

// extendDeadline moves it only now and then, since a stream has thousands of writes.
func (c *connection) extendDeadline() {
	if now := time.Now(); c.deadline.Sub(now) < c.timeout*7/8 {
		c.deadline = now.Add(c.timeout)
		c.control.SetWriteDeadline(c.deadline)
	}
}

func (c *connection) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushLocked()
}

func (c *connection) flushLocked() {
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

// startPings pings from now until the answer ends, so that a client does not give up while its
// calls are held.
func (c *connection) startPings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger == nil {
		c.pinger = time.AfterFunc(pingEvery, c.ping)
	}
}

func (c *connection) ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger == nil || c.err != nil {
		return
	}
	c.begin()
	c.write([]byte(c.format.framing().ping))
	c.flushLocked()
	c.pinger.Reset(pingEvery)
}

// stopPings reports whether a stream has begun.
func (c *connection) stopPings() (streaming bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger != nil {
		c.pinger.Stop()
		c.pinger = nil
	}
	return c.streaming
}

// setHeader does nothing once a stream has begun.
func (c *connection) setHeader(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.streaming && value != "" {
		c.w.Header().Set(name, value)
	}
}

// fail answers with an error: as a status if nothing has been sent, and otherwise as a last event.
func (c *connection) fail(f *failure) {
	status, body := c.format.encodeError(f)
	streaming := c.stopPings()
	if streaming {
		c.stream(c.format.errorEvent(body))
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
