package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Model is an [llm.Model], an [llm.TokenCounter], an [llm.SettingsChecker] and an [llm.Overrider].
// It is safe for concurrent use.
type Model struct {
	// IdleTimeout ends an attempt when the API has sent nothing for this long. Zero means five
	// minutes, and a negative value no limit. Set it before the first request.
	IdleTimeout time.Duration
	// Fields are members of each request to this model, in place of the agent's: see [llm.Request.With].
	// Set them before the model is given to an agent.
	Fields map[string]json.RawMessage

	name          string
	legacyBedrock bool // it takes neither the SDK's version of the API nor a top-level cache marker
	// client and uncopied are the options of an [anthropic.Client]. A field of that type would keep all
	// of the SDK's services in any binary that calls methods by reflection.
	client []option.RequestOption
	// uncopied sends a body without copying it. That takes a middleware, beside which the SDK no
	// longer notices a missing key, so it is used only once client has had a response.
	uncopied []option.RequestOption
	answered atomic.Bool
}

// New returns the model with that id. The official SDK carries its requests, so the key, the base
// URL, Bedrock and Vertex are set as for the SDK: by its environment variables or its options.
// The SDK's own retries are always off, since each attempt has to pass the budget.
//
// Requests always stream, and one over 32 MB is refused before it is sent. The default HTTP client
// honours HTTPS_PROXY and follows no redirects; option.WithHTTPClient replaces it, with its policy on
// redirects.
func New(model string, opts ...option.RequestOption) *Model {
	first, last := []option.RequestOption{option.WithHTTPClient(wire.Client())}, []option.RequestOption{option.WithMaxRetries(0)}
	opts = anthropic.NewClient(slices.Concat(first, opts, last)...).Options
	uncopied := append([]option.RequestOption{option.WithMiddleware(describeBody)}, opts...)
	return &Model{name: model, legacyBedrock: claudemodel.IsLegacyBedrockID(model), client: opts, uncopied: uncopied}
}

// smallBody is the size up to which a copy is cheaper: it leaves in one write with the headers.
const smallBody = 3 << 10

type sharedBody struct {
	io.ReadCloser
	whole *wire.Body
}

// describeBody tells net/http, and any later middleware, what the SDK cannot know of a reader.
func describeBody(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	if body, ok := req.Body.(sharedBody); ok {
		req.ContentLength = int64(body.whole.Len())
		req.GetBody = func() (io.ReadCloser, error) { return body.whole.Reader(), nil }
	}
	return next(req)
}

// Name returns the model's id.
func (m *Model) Name() string { return m.name }

// CheckSettings reports the settings that the API refuses for this model.
func (m *Model) CheckSettings(req *llm.Request) error {
	return claudemodel.Check(m.name, req.With(m.Fields))
}

// Overrides returns Fields.
func (m *Model) Overrides() map[string]json.RawMessage { return m.Fields }

// Send makes one attempt at a reply, streamed. Its error is always an [*llm.Error].
func (m *Model) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	req = req.With(m.Fields)
	body, err := wire.NewBody(m.name, true, req)
	if err != nil {
		return nil, err
	}
	attempt := wire.Begin(ctx, m.IdleTimeout)
	defer attempt.End()
	client, content := m.clientFor(body)
	res, failure := m.post(attempt, client, "v1/messages", content, req)
	if failure != nil {
		return nil, failure
	}
	m.answered.Store(true)
	reply, failure := attempt.Receive(res, &wire.Assembler{OnChunk: onChunk}, wire.ParseReply, onChunk)
	if failure != nil {
		return reply, m.advise(failure)
	}
	return reply, nil
}

// clientFor returns the client to send a body with, and the body in the form that it takes.
func (m *Model) clientFor(body *wire.Body) ([]option.RequestOption, io.Reader) {
	if m.legacyBedrock {
		return m.client, bytes.NewBuffer(wire.WithoutTopLevelMarker(body.Bytes()))
	}
	if body.Len() <= smallBody || !m.answered.Load() {
		return m.client, bytes.NewBuffer(body.Bytes())
	}
	return m.uncopied, sharedBody{body.Reader(), body}
}

// CountTokens returns the API's estimate of the request's input tokens, which is free.
func (m *Model) CountTokens(ctx context.Context, req *llm.Request) (int64, error) {
	req = req.With(m.Fields)
	body, err := wire.EncodeCount(m.name, req)
	if err != nil {
		return 0, err
	}
	if m.legacyBedrock {
		body = wire.WithoutTopLevelMarker(body)
	}
	attempt := wire.Begin(ctx, m.IdleTimeout)
	defer attempt.End()
	res, failure := m.post(attempt, m.client, "v1/messages/count_tokens", bytes.NewBuffer(body), req)
	var tokens int64
	if failure == nil {
		tokens, failure = readCount(attempt, res)
	}
	if failure != nil {
		failure.Unbilled = true
		return 0, m.advise(failure)
	}
	return tokens, nil
}

func readCount(attempt *wire.Attempt, res *http.Response) (int64, *llm.Error) {
	body, failure := attempt.ReadBody(res)
	if failure != nil {
		return 0, failure
	}
	return wire.ParseCount(body)
}

// post returns the response, whatever its status.
func (m *Model) post(attempt *wire.Attempt, client []option.RequestOption, path string, body io.Reader, req *llm.Request) (*http.Response, *llm.Error) {
	if failure := attempt.Stopped(); failure != nil {
		return nil, failure
	}
	var opts []option.RequestOption
	if len(req.Betas) > 0 {
		opts = append(opts, option.WithHeaderAdd("anthropic-beta", strings.Join(req.Betas, ",")))
	}
	version := claudemodel.VersionFor(req)
	if m.legacyBedrock {
		version = claudemodel.BedrockVersion
	}
	if version != claudemodel.NewVersion { // the option goes first, so that a version which the caller set still wins
		client = append([]option.RequestOption{option.WithHeader("anthropic-version", version)}, client...)
	}
	var res *http.Response
	err := (&anthropic.Client{Options: client}).Post(attempt.Context, path, body, &res, opts...)
	switch {
	case err == nil, res != nil && res.StatusCode >= 400:
		return res, nil
	case strings.HasPrefix(err.Error(), "no Anthropic credentials found"): // the SDK does not export this error
		return nil, &llm.Error{Message: "no API key was found", Advice: "set ANTHROPIC_API_KEY to " + aKey, Unbilled: true, Err: err}
	}
	return nil, attempt.Fail(err)
}

const aKey = "a key from https://platform.claude.com/settings/keys"

func (m *Model) advise(e *llm.Error) *llm.Error {
	switch {
	case e.Advice != "":
	case e.Status == http.StatusUnauthorized:
		e.Advice = "the key is missing, wrong or revoked: set ANTHROPIC_API_KEY, or the model's own api_key, to " + aKey
	case e.Status == http.StatusPaymentRequired:
		e.Advice = "check the account's billing in the Claude Console"
	case e.Status == http.StatusForbidden:
		e.Advice = "check that the key's workspace may use this model and these features"
	case e.Status == http.StatusNotFound && strings.Contains(e.Message, "model"):
		e.Advice = fmt.Sprintf("the model %q is unknown or retired: choose a current one, such as %s", m.name, spend.Prices(nil).Suggest(m.name))
	case e.Status == http.StatusNotFound:
		e.Advice = "check the model's name, and the base URL (ANTHROPIC_BASE_URL), which must not end in /v1"
	}
	return e
}
