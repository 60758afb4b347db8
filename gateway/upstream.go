package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

const (
	versionHeader = "Anthropic-Version"
	betaHeader    = "Anthropic-Beta"
	firstVersion  = "2023-06-01"

	// plainTimeout outlasts the ten minutes that clients wait for a reply that is not streamed.
	plainTimeout = 15 * time.Minute
)

// An upstream is the Messages API, and the one place that has its key.
type upstream struct {
	base    *url.URL
	key     string
	secrets redact.Secrets
}

func newUpstream(baseURL, key string) (*upstream, error) {
	base, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(baseURL), "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the API's base URL must be an http or https URL") // not repeated, since it may hold a password
	}
	if key = strings.TrimSpace(key); key == "" {
		return nil, errors.New("the gateway needs a key for the API")
	}
	return &upstream{base, key, redact.Secrets(nil).With(key)}, nil
}

// A payload is the body of a request to the API. A [wire.Body] is one that needs no copy of its parts.
type payload interface {
	Len() int
	Reader() io.ReadCloser
}

type wholeBody []byte

func (b wholeBody) Len() int              { return len(b) }
func (b wholeBody) Reader() io.ReadCloser { return io.NopCloser(bytes.NewReader(b)) }

// send passes on only the version and the betas of the client's request, which may be nil. Any
// other header might choose a workspace or carry a credential.
func (u *upstream) send(attempt *wire.Attempt, from *http.Request, path, query string, body payload) (*http.Response, *llm.Error) {
	if stopped := attempt.Stopped(); stopped != nil {
		return nil, stopped
	}
	target := *u.base
	target.Path, target.RawPath, target.RawQuery = target.Path+path, "", query
	req := &http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{versionHeader: {firstVersion}, "User-Agent": {"toolgate"}}}
	if body != nil {
		req.Method, req.ContentLength, req.Header["Content-Type"] = http.MethodPost, int64(body.Len()), []string{"application/json"}
		req.GetBody = func() (io.ReadCloser, error) { return body.Reader(), nil }
		req.Body, _ = req.GetBody()
	}
	if from != nil {
		for _, name := range [...]string{versionHeader, betaHeader} {
			if values := from.Header[name]; len(values) > 0 {
				req.Header[name] = values
			}
		}
		if from.URL.RawQuery != "" && from.URL.Query().Get("beta") == "true" {
			target.RawQuery = "beta=true"
		}
	}
	if req.Header[versionHeader][0] == firstVersion { // each version as its own clients speak it
		req.Header["X-Api-Key"] = []string{u.key}
	} else {
		req.Header["Authorization"] = []string{"Bearer " + u.key}
	}
	res, err := wire.Client().Do(req.WithContext(attempt.Context))
	if err != nil {
		return nil, attempt.Fail(err)
	}
	return res, nil
}

// refused reads a response that is not a success. It also returns the body, if a client may see it.
func (u *upstream) refused(attempt *wire.Attempt, res *http.Response) (e *llm.Error, verbatim []byte) {
	body, _ := io.ReadAll(io.LimitReader(attempt.Body(res), 1<<20)) // the status says enough if this fails
	e = attempt.Fail(wire.ParseError(res.StatusCode, res.Header, u.secrets.HideBytes(body)))
	return e, u.passable(body, e)
}

// passable returns an error's body if it is in the API's form and has no trace of the key.
func (u *upstream) passable(body []byte, e *llm.Error) []byte {
	object, _ := rawjson.ParseObject(body)
	if !object.Get("error").IsObject() || strings.Contains(e.Message+e.Type+e.Code+e.RequestID, redact.Mask) ||
		!bytes.Equal(u.secrets.HideBytes(object), object) {
		return nil
	}
	return object
}

// fetch makes a request that costs nothing.
func (u *upstream) fetch(ctx context.Context, from *http.Request, path, query string, body payload) (answer []byte, _ *llm.Error) {
	attempt := wire.Begin(ctx, time.Minute)
	defer attempt.End()
	res, e := u.send(attempt, from, path, query, body)
	if e != nil {
		return nil, e
	}
	if res.StatusCode/100 != 2 {
		e, answer = u.refused(attempt, res)
		return answer, e
	}
	return attempt.ReadBody(res)
}
