package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/sse"
)

const (
	pingEvery = time.Second
	// writeSize is how much a reader must take within each timeout.
	writeSize = 256 << 10
)

// A client is the connection of one request. It cuts off a sender or a reader that stalls.
type client struct {
	w       http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	timeout time.Duration
	openAI  bool // the form of its errors and pings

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
