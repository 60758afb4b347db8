package upstream

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Route is a model at one upstream, for one attempt.
type Route struct {
	upstream *upstream
	model    string // as it was asked for
	chosen   time.Time
}

// Upstream returns the upstream's name, such as anthropic or bedrock/us-east-1.
func (r Route) Upstream() string { return r.upstream.name }

// Name returns the name under which the model is priced at this upstream.
func (r Route) Name() string { return r.upstream.provider.billedName(r.model) }

// A Request is one of the Messages API.
type Request struct {
	Body      Payload // names the route's model
	Stream    bool
	Version   string   // of the API; empty means the first
	Betas     []string // values of the header, each of which may list several
	BetaQuery bool     // the client asked with ?beta=true

	operation operation
}

type operation int

const (
	createMessage operation = iota
	countTokens
	listModels
)

// A Payload is the body of a request. A [wire.Body] is one that needs no copy of its parts.
type Payload interface {
	Len() int
	Reader() io.ReadCloser
	Bytes() []byte
}

// Object returns a JSON object as a payload that does not copy its values. It must have a member.
func Object(members []rawjson.Member) Payload {
	all, separator := make(parts, 0, 2*len(members)+1), "{"
	for _, member := range members {
		all = append(all, append(rawjson.Quote(nil, separator, member.Name), ':'), member.Value)
		separator = ","
	}
	return append(all, []byte("}"))
}

type parts [][]byte

func (p parts) Len() (n int) {
	for _, part := range p {
		n += len(part)
	}
	return n
}

func (p parts) Reader() io.ReadCloser {
	unread := net.Buffers(slices.Clone(p))
	return io.NopCloser(&unread)
}

func (p parts) Bytes() []byte { return slices.Concat(p...) }

// Bytes is a payload in one piece.
type Bytes []byte

// Len returns its length.
func (b Bytes) Len() int { return len(b) }

// Reader returns a reader from its start.
func (b Bytes) Reader() io.ReadCloser { return io.NopCloser(bytes.NewReader(b)) }

// Bytes returns the payload itself.
func (b Bytes) Bytes() []byte { return b }

// A provider translates between the Messages API and one company's form of it.
type provider interface {
	billedName(model string) string
	// encode returns the request to send, with its credentials.
	encode(ctx context.Context, model string, req Request) (*http.Request, *llm.Error)
	// decode gives a response the form that the Messages API has.
	decode(res *http.Response, req Request)
}

func newProvider(config Config) (provider, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	switch config.Provider {
	case Bedrock:
		return newBedrock(config)
	case Vertex:
		return newVertex(config)
	}
	return newAnthropic(config)
}

// Post sends a request for a message, and returns the response, whatever its status.
func (r Route) Post(attempt *wire.Attempt, req Request) (*http.Response, *llm.Error) {
	if stopped := attempt.Stopped(); stopped != nil {
		return nil, stopped
	}
	req.Version = cmp.Or(req.Version, claudemodel.OldVersion)
	encoded, failure := r.upstream.provider.encode(attempt.Context, r.model, req)
	if failure != nil {
		return nil, attempt.Fail(failure)
	}
	res, err := wire.Client().Do(encoded.WithContext(attempt.Context))
	if err != nil {
		return nil, attempt.Fail(err)
	}
	r.upstream.provider.decode(res, req)
	return res, nil
}

// smallBody is the size up to which a body is copied into one piece. It then leaves in the same packet as
// the headers, which net/http sends ahead of any body that it does not know to be in memory.
const smallBody = 3 << 10

// newRequest returns a POST of the body, or a GET if it is nil. The path is already escaped.
func newRequest(base *url.URL, path string, body Payload) *http.Request {
	target := *base
	target.RawPath = base.EscapedPath() + path
	target.Path, _ = url.PathUnescape(target.RawPath) // we escaped it
	req := &http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{"User-Agent": {"toolgate"}}}
	if body != nil {
		if body.Len() <= smallBody {
			body = Bytes(body.Bytes())
		}
		req.Method, req.ContentLength, req.Header["Content-Type"] = http.MethodPost, int64(body.Len()), []string{"application/json"}
		req.GetBody = func() (io.ReadCloser, error) { return body.Reader(), nil }
		req.Body = body.Reader()
	}
	return req
}
