package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// WithMeter puts a client of the official SDK under an account's budgets. Each attempt at a
// message, streamed or not, is held and settled. A refusal is not retried, and matches
// [spend.ErrBudget] or [spend.ErrUnbounded]. Paid endpoints that it cannot meter, such as batches,
// are refused; so are server-side threads, which makes the SDK's tool runner send the whole history.
//
// Put it before the option for Bedrock or Vertex, and after any middleware that resends requests.
// Do not give it to [New]: an agent meters its model itself.
//
// Reads, deletes, token counts, files, skills and administration are free, and pass. An account is one
// run, so its Run cap covers all that the client ever spends.
func WithMeter(account *spend.Account) option.RequestOption {
	return option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		switch {
		case req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/v1/messages"):
			return meterMessage(account, req, next)
		case isFree(req):
			return next(req)
		}
		return refuse(req, fmt.Errorf("%w: %s %s may cost money and cannot be metered; use a client without WithMeter for it "+
			"(with Bedrock or Vertex, put WithMeter first)", spend.ErrUnbounded, req.Method, req.URL.Path))
	})
}

// isFree reports whether a request is known to start no paid work.
func isFree(req *http.Request) bool {
	if req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == http.MethodDelete {
		return true
	}
	start := strings.LastIndex(req.URL.Path, "/v1/")
	if start < 0 {
		return false
	}
	path := req.URL.Path[start+len("/v1/"):]
	switch resource, _, _ := strings.Cut(path, "/"); resource {
	case "files", "skills", "organizations", "user_profiles", "vaults", "memory_stores", "oauth":
		return true
	}
	return path == "messages/count_tokens" || strings.HasSuffix(path, "/cancel")
}

func meterMessage(account *spend.Account, req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	body, err := readRequest(req)
	if err != nil {
		return refuse(req, err)
	}
	parsed, err := wire.ParseRequest(body)
	if err != nil {
		return refuse(req, fmt.Errorf("the meter cannot read the request: %w", err))
	}
	if thread, ok := parsed.Fields["thread"]; ok && string(thread) != "null" {
		return refusal(req, "thread_unsupported_request", "a request on a server-side thread cannot be metered: send the whole history"), nil
	}
	hold, err := account.Hold(req.Context(), spend.Call{Model: parsed.Model, Request: &parsed.Request, Counter: counter{parsed.Model, req, next}})
	if err != nil {
		return refuse(req, err)
	}
	if hold.MaxTokens() != parsed.MaxTokens {
		body = rawjson.Value(bytes.TrimSpace(body)).With(rawjson.Member{Name: "max_tokens", Value: []byte(strconv.Itoa(hold.MaxTokens()))})
	}
	call := &meteredCall{hold: hold, attempt: wire.Begin(req.Context(), -1)} // timeouts stay the program's own
	return call.send(req, body, next)
}

func readRequest(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	defer req.Body.Close()
	var body bytes.Buffer
	body.Grow(int(min(max(req.ContentLength, 0), wire.MaxRequestBytes)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(req.Body, wire.MaxRequestBytes+1)); err != nil {
		return nil, err
	}
	if body.Len() > wire.MaxRequestBytes {
		return nil, wire.TooLarge(max(body.Len(), int(req.ContentLength)))
	}
	return body.Bytes(), nil
}

func withBody(ctx context.Context, req *http.Request, body []byte) *http.Request {
	req = req.Clone(ctx)
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(body))
	return req
}

// refuse returns a response beside the error, because the SDK retries any error that has none.
func refuse(req *http.Request, err error) (*http.Response, error) {
	return refusal(req, "toolgate_refused", err.Error()), err
}

func refusal(req *http.Request, code, message string) *http.Response {
	body, _ := json.Marshal(map[string]any{ // strings alone cannot fail
		"type":  "error",
		"error": map[string]any{"type": "invalid_request_error", "message": message, "details": map[string]string{"error_code": code}},
	})
	return &http.Response{
		Status: "400 Bad Request", StatusCode: http.StatusBadRequest, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {"application/json"}, "X-Should-Retry": {"false"}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: req,
	}
}

// A counter counts tokens with the address, key and headers of the request being metered.
type counter struct {
	model   string
	message *http.Request
	next    option.MiddlewareNext
}

func (c counter) CountTokens(ctx context.Context, request *llm.Request) (int64, error) {
	body, err := wire.EncodeCount(c.model, request)
	if err != nil {
		return 0, err
	}
	attempt := wire.Begin(ctx, -1)
	defer attempt.End()
	req := withBody(attempt.Context, c.message, body)
	req.URL = req.URL.JoinPath("count_tokens")
	req.Header.Del("Idempotency-Key")
	res, err := c.next(req)
	if err != nil {
		return 0, attempt.Fail(err)
	}
	tokens, failure := readCount(attempt, res)
	if failure != nil {
		return 0, failure
	}
	return tokens, nil
}
