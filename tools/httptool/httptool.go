package httptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// DefaultMaxResponse is the default for [Request.MaxResponse].
const DefaultMaxResponse = 10 << 20

// A Request says how a call becomes an HTTP request. In its strings, {name} stands for an
// argument and {{ for a brace.
//
// Arguments that are placed nowhere go in a JSON body for POST, PUT and PATCH, and otherwise in
// the query. With a Body, they are not sent.
//
// If the schema lists its properties and says nothing of others, any others are left out. An array
// repeats a query parameter. A call is not sent if an argument in the path is empty or has a . or ..
// part, or if one in a header holds a line break.
type Request struct {
	Method string // "" means GET
	// URL may have arguments in its path and query.
	URL string
	// A query parameter or header is left out if one of its arguments is absent or null.
	Query, Headers map[string]string
	// Body is a JSON template. A string that is one placeholder takes the argument's own type,
	// and is left out if the argument is absent.
	Body json.RawMessage
	// Encode, if set, places the arguments, for an encoding that templates cannot express. The tool
	// then needs a schema, and URL, Query and Headers hold only what is the same for every call.
	Encode func(input json.RawMessage) (Parts, error)

	// IdempotencyHeader, if set, names a header for the call's idempotency key.
	IdempotencyHeader string
	// MaxResponse is the largest body that is read, after decompression.
	MaxResponse int64
	// Transport, if set, supplies TLS and proxy settings. It is copied.
	Transport *http.Transport
}

// Parts are what [Request.Encode] adds to a request. They cannot climb the path or replace a header
// of the Request.
type Parts struct {
	Path   string // escaped, and empty or starting with a slash; it follows the URL's path
	Query  string // escaped; it follows the Request's own parameters
	Header http.Header
	Body   string
}

// Literal returns a template that stands for the text itself.
func Literal(text string) string { return strings.ReplaceAll(text, "{", "{{") }

// New returns the tool with a handler that makes the request. If the tool has no effect, GET
// and HEAD make it a read. If it has no schema, its arguments are the placeholders, as strings.
func New(tool toolgate.Tool, request Request) (toolgate.Tool, error) {
	request.Method = strings.ToUpper(cmp.Or(request.Method, http.MethodGet))
	if tool.Effect == "" {
		if tool.Effect = toolgate.Write; request.Method == http.MethodGet || request.Method == http.MethodHead {
			tool.Effect = toolgate.Read
		}
	}
	p, err := newPlan(request)
	if err == nil {
		if tool.Schema == nil {
			tool.Schema = p.schema()
		}
		err = p.bind(tool.Schema)
	}
	if request.MaxResponse < 0 {
		err = errors.Join(err, errors.New("the limit on a response cannot be negative"))
	}
	if err != nil {
		return toolgate.Tool{}, fmt.Errorf("tool %q: %w", tool.Name, err)
	}
	tool = tool.With(toolgate.Use(markRepeatable), func(t *toolgate.Tool) { t.Secrets = append(t.Secrets, p.credentials()...) })
	e := &endpoint{plan: p, limit: cmp.Or(request.MaxResponse, DefaultMaxResponse), secrets: redact.Secrets(nil).With(tool.Secrets...), transports: shared}
	if request.Transport != nil {
		e.transports = transportsFrom(request.Transport)
	}
	tool.Handler = e.call
	return tool, nil
}

type endpoint struct {
	*plan
	limit      int64
	secrets    redact.Secrets
	transports func() (pooled, once *http.Transport)
}

var shared = transportsFrom(&http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 90 * time.Second,
})

// transportsFrom adds a transport that never sends a request twice. net/http does so when a
// reused connection drops, and after some HTTP/2 stream errors, so this one has neither.
func transportsFrom(base *http.Transport) func() (pooled, once *http.Transport) {
	return sync.OnceValues(func() (pooled, once *http.Transport) {
		pooled, once = base.Clone(), base.Clone()
		once.DisableKeepAlives, once.TLSNextProto, once.Protocols = true, nil, new(http.Protocols)
		once.Protocols.SetHTTP1(true)
		if once.TLSClientConfig != nil {
			once.TLSClientConfig.NextProtos = nil
		}
		return pooled, once
	})
}

func (e *endpoint) client(write bool) *http.Client {
	pooled, once := e.transports()
	if write {
		return &http.Client{Transport: once, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	}
	return &http.Client{Transport: pooled, CheckRedirect: web.SameOrigin}
}

func (e *endpoint) call(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	ctx, connected := web.Watch(ctx)
	request, err := e.request(ctx, call)
	if err != nil {
		return toolgate.Output{}, guard.Permanent(toolgate.NoEffect(err))
	}
	write := ctx.Value(repeatable{}) != call
	response, err := e.client(write).Do(request)
	if err != nil {
		return toolgate.Output{}, web.Failure(err, connected.Load())
	}
	defer response.Body.Close()
	return e.read(response, write)
}

// repeatable marks the ctx of a call that may be sent twice.
type repeatable struct{}

// markRepeatable is middleware because only that sees the effect that the tool ends up with,
// which its owner may change after New.
func markRepeatable(tool toolgate.Tool, next toolgate.Handler) toolgate.Handler {
	if tool.Effect != toolgate.Read && tool.Effect != toolgate.Idempotent {
		return next
	}
	return func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
		return next(context.WithValue(ctx, repeatable{}, call), call)
	}
}
