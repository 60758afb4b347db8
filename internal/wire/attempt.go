package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/llm"
)

// DefaultIdleTimeout is long because giving up on a slow reply means paying for it twice.
const DefaultIdleTimeout = 5 * time.Minute

var errIdle = errors.New("idle timeout")

// An Attempt is one HTTP exchange with a model. It gives up on a silent server, knows whether the
// request can have left, and keeps the key out of errors.
type Attempt struct {
	// Context is the one to make the request with.
	Context context.Context

	caller context.Context
	cancel context.CancelCauseFunc
	trace  httptrace.ClientTrace
	res    *http.Response
	atEOF  bool

	idle    time.Duration
	began   time.Time
	waiting atomic.Int64 // when the wait for the network started, in ns from began; -1 if not waiting

	dialed    atomic.Bool // net/http looked for a connection
	connected atomic.Bool

	mu      sync.Mutex
	timer   *time.Timer // nil once ended
	secrets []string
	// watched is the timer's way to the attempt. The runtime may keep a stopped timer for long, which
	// must not keep the request's body too.
	watched *atomic.Pointer[Attempt]
}

// Begin starts an attempt, which the caller must End. An idle time of zero is the default, and a
// negative one never expires.
func Begin(ctx context.Context, idle time.Duration) *Attempt {
	a := &Attempt{caller: ctx, idle: cmp.Or(idle, DefaultIdleTimeout), began: time.Now()}
	a.trace.GetConn = func(string) { a.dialed.Store(true) }
	a.trace.GotConn = func(httptrace.GotConnInfo) { a.connected.Store(true) }
	a.trace.WroteHeaderField = a.noteHeader
	a.Context, a.cancel = context.WithCancelCause(httptrace.WithClientTrace(ctx, &a.trace))
	if a.idle > 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		watched := new(atomic.Pointer[Attempt])
		watched.Store(a)
		a.watched, a.timer = watched, time.AfterFunc(a.idle, func() {
			if a := watched.Load(); a != nil {
				a.checkIdle()
			}
		})
	}
	return a
}

// checkIdle runs once per idle period or so, which spares each read from resetting a timer.
func (a *Attempt) checkIdle() {
	a.mu.Lock()
	defer a.mu.Unlock()
	left := a.idle
	if since := a.waiting.Load(); since >= 0 {
		left -= time.Since(a.began) - time.Duration(since)
	}
	switch {
	case a.timer == nil:
	case left > 0:
		a.timer.Reset(left)
	default:
		a.cancel(errIdle)
	}
}

func (a *Attempt) noteHeader(name string, values []string) {
	if !strings.EqualFold(name, "authorization") && !strings.EqualFold(name, "x-api-key") && !strings.EqualFold(name, "api-key") {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, value := range values {
		value = strings.TrimSpace(value)
		a.secrets = append(a.secrets, value[strings.LastIndexByte(value, ' ')+1:])
	}
}

// Body takes charge of a response, and returns its body under the idle timeout.
func (a *Attempt) Body(res *http.Response) io.Reader {
	a.res = res
	a.waiting.Store(-1)
	return (*watchedBody)(a)
}

type watchedBody Attempt

func (a *watchedBody) Read(p []byte) (int, error) {
	a.waiting.Store(int64(time.Since(a.began)))
	n, err := a.res.Body.Read(p)
	a.waiting.Store(-1)
	a.atEOF = err == io.EOF
	return n, err
}

// drain reads what follows a whole reply, since only then is the connection reused. It does not
// wait long for a server that keeps the stream open.
func (a *Attempt) drain() {
	if a.atEOF {
		return
	}
	defer time.AfterFunc(100*time.Millisecond, func() { a.cancel(nil) }).Stop()
	_, _ = io.CopyN(io.Discard, a.res.Body, 64<<10)
}

// End frees the attempt's timer and connection.
func (a *Attempt) End() {
	a.mu.Lock()
	if a.timer != nil {
		a.timer.Stop()
		a.watched.Store(nil)
		a.timer = nil
	}
	a.mu.Unlock()
	if a.res != nil {
		a.res.Body.Close()
	}
	a.cancel(nil)
}

// Fail classifies any error of the attempt, and removes the key from it.
func (a *Attempt) Fail(err error) *llm.Error {
	var e llm.Error
	if known, ok := errors.AsType[*llm.Error](err); ok {
		e = *known
	} else {
		e = a.classify(err)
	}
	if cause := a.caller.Err(); cause != nil {
		e.Retryable, e.Err = false, cause
	}
	if a.res != nil {
		e.RequestID = cmp.Or(e.RequestID, requestID(a.res.Header))
		e.Retryable = e.Retryable && a.res.Header.Get("X-Should-Retry") != "false"
		if a.res.Request != nil { // a transport other than net/http's is not traced
			for name, values := range a.res.Request.Header {
				a.noteHeader(name, values)
			}
		}
	}
	a.redact(&e)
	return &e
}

func (a *Attempt) classify(err error) llm.Error {
	e := llm.Error{Err: err}
	cause := err
	urlErr, fromClient := errors.AsType[*url.Error](err)
	if fromClient {
		cause = urlErr.Err // the URL can hold a password
		e.Err = cause
	}
	unsendable := a.res == nil && !a.dialed.Load() && isUnsendable(cause)
	e.Unbilled = a.res == nil && !a.connected.Load() && (a.dialed.Load() || unsendable)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, network := errors.AsType[net.Error](err)
	switch {
	case a.caller.Err() != nil:
		e.Message = "the request was stopped: " + a.caller.Err().Error()
	case context.Cause(a.Context) == errIdle:
		e.Message, e.Retryable, e.Err = fmt.Sprintf("the API sent nothing for %s", a.idle), true, nil
	case a.res != nil:
		e.Message, e.Retryable = "the connection broke before the reply was complete: "+cause.Error(), true
	case unsendable:
		e.Message, e.Advice = "the request cannot be sent: "+cause.Error(), "check the base URL, and the key for stray line breaks"
	case e.Unbilled:
		e.Message, e.Retryable = "cannot reach the API: "+cause.Error(), !badCertificate
		e.Advice = "check the network and the base URL"
	default:
		e.Message = "the request failed: " + cause.Error()
		e.Retryable = fromClient || network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	}
	return e
}

// isUnsendable recognises the faults of set-up that net/http and the SDK find before they dial.
// These have no types of their own.
func isUnsendable(err error) bool {
	for _, prefix := range []string{
		"net/http: invalid header", "unsupported protocol scheme", "http: no Host", "requestoption: ", "requestconfig: ",
		"option: ", "ANTHROPIC_PROFILE=",
	} {
		if strings.HasPrefix(err.Error(), prefix) {
			return true
		}
	}
	return false
}

func (a *Attempt) redact(e *llm.Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var secrets redact.Secrets
	for _, secret := range a.secrets {
		if len(secret) >= 4 { // a shorter one is a placeholder, whose letters are in any message
			secrets = secrets.With(secret)
		}
	}
	for _, text := range []*string{&e.Message, &e.Type, &e.Code, &e.RequestID} {
		*text = secrets.Hide(*text)
	}
	if e.Err != nil && secrets.Hide(e.Err.Error()) != e.Err.Error() {
		e.Err = nil
	}
	// Cut only now, or half of a key could survive.
	const longest = 2000
	if len(e.Message) > longest {
		e.Message = strings.ToValidUTF8(e.Message[:longest], "") + "..."
	}
}
