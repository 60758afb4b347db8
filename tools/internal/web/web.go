// Package web holds what the tools that speak HTTP have in common: where a redirect may lead,
// and what a failed exchange says about its effect.
package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/retry"
)

// SameOrigin is a redirect policy that keeps a request, and so its secrets, with one server.
// Any other redirect is returned as the response. So is a 301 or 302 that would turn the request
// into a GET, whose success would pass for that of the request.
func SameOrigin(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	dropped := next.Method != via[len(via)-1].Method && next.Response.StatusCode != http.StatusSeeOther
	if dropped || len(via) > 5 || next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		return http.ErrUseLastResponse
	}
	return nil
}

// CheckURL reports what keeps a URL from being requested. It never quotes one, which may hold a key.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("the URL must be valid, and start with http:// or https:// and a host")
	}
	return nil
}

// Watch returns a ctx for a request, and whether that request has got as far as a connection.
// Until it has, it cannot have had an effect.
func Watch(ctx context.Context) (context.Context, *atomic.Bool) {
	connected := new(atomic.Bool)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), connected
}

// Failure returns the error for a request that got no response, without its URL.
func Failure(err error, connected bool) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	if !connected {
		return toolgate.NoEffect(fmt.Errorf("the server cannot be reached: %w", err))
	}
	return toolgate.OutcomeUnknown(fmt.Errorf("the connection ended without an answer: %w", err))
}

// Refusal returns the error for a response that is not a success.
func Refusal(response *http.Response, detail string) error {
	code := response.StatusCode
	text := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", code, http.StatusText(code)))
	if code < 400 {
		detail = "redirects are followed only on the same host and with the same method, and never for a write"
	}
	if detail != "" {
		text += ": " + detail
	}
	err := errors.New(text)
	switch {
	case code == http.StatusTooManyRequests, code == http.StatusTooEarly:
		return guard.RetryAfter(toolgate.NoEffect(err), retry.After(response.Header))
	// Even a 503 may come from a proxy whose upstream has acted, and timeout middleware answers 408
	// while the handler goes on.
	case code >= 500, code == http.StatusRequestTimeout:
		return guard.RetryAfter(toolgate.OutcomeUnknown(err), retry.After(response.Header))
	case code == http.StatusFound, code == http.StatusSeeOther: // also how a form says "done"
		return guard.Permanent(toolgate.OutcomeUnknown(err))
	}
	return guard.Permanent(err)
}

// Token returns the secret part of an Authorization header.
func Token(authorization string) string {
	return authorization[strings.LastIndexByte(authorization, ' ')+1:]
}
