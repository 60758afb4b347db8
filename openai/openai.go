package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Config says where a model is served. The zero value is OpenAI's API, with OPENAI_API_KEY.
type Config struct {
	// BaseURL is the address before /chat/completions, such as http://localhost:11434/v1.
	// The default is OPENAI_BASE_URL, or else OpenAI's.
	BaseURL string
	// APIKey is sent as a bearer token. The default is OPENAI_API_KEY, but only if BaseURL is
	// empty or OpenAI's, so that this key never goes to another server unasked.
	APIKey string
	// Header is added to each request.
	Header http.Header
	// HTTPClient replaces the shared client. Redirects are never followed.
	HTTPClient *http.Client
	// IdleTimeout ends an attempt when the server has sent nothing for this long. Zero means five
	// minutes, and a negative value no limit.
	IdleTimeout time.Duration
	// MaxTokensField is the member that limits a reply. The default is max_completion_tokens for
	// OpenAI, Azure and OpenAI's reasoning models, and elsewhere max_tokens, since some servers
	// ignore the newer name.
	MaxTokensField string
	// Fields are members of each request to this model, in place of the agent's: see [llm.Request.With].
	Fields map[string]json.RawMessage
}

// A Model is an [llm.Model], an [llm.SettingsChecker] and an [llm.Overrider]. It is safe for concurrent use.
type Model struct {
	target   completions.Target
	hosted   bool // by OpenAI or Azure
	endpoint string
	header   http.Header
	client   http.Client
	idle     time.Duration
	unusable *llm.Error // what is wrong with the Config
}

const officialHost = "api.openai.com"

// New returns the model of that name. A fault in config is reported by Send.
func New(model string, config Config) *Model {
	m := &Model{target: targetFor(model), idle: config.IdleTimeout, client: *cmp.Or(config.HTTPClient, wire.Client()), header: http.Header{}}
	m.target.Own = config.Fields
	m.client.CheckRedirect = wire.Client().CheckRedirect
	base, err := url.Parse(cmp.Or(config.BaseURL, os.Getenv("OPENAI_BASE_URL"), "https://"+officialHost+"/v1"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		m.unusable = wire.Invalid(errors.New("the base URL must be an http or https address, such as http://localhost:11434/v1"))
		return m
	}
	m.endpoint = base.JoinPath("chat/completions").String()
	official := base.Scheme == "https" && base.Host == officialHost
	m.hosted = official || strings.HasSuffix(base.Hostname(), ".azure.com")
	if m.hosted {
		m.target.LimitField = "max_completion_tokens"
	}
	m.target.LimitField = cmp.Or(config.MaxTokensField, m.target.LimitField)

	key := config.APIKey
	if key == "" && (config.BaseURL == "" || official) {
		key = os.Getenv("OPENAI_API_KEY")
	}
	for name, values := range config.Header {
		m.header[http.CanonicalHeaderKey(name)] = values
	}
	m.header.Set("Content-Type", "application/json")
	key = strings.TrimSpace(key)
	if key != "" {
		m.header.Set("Authorization", "Bearer "+key)
	} else if official && m.header.Get("Authorization") == "" {
		m.unusable = &llm.Error{Message: "no API key was found", Advice: "set OPENAI_API_KEY", Unbilled: true}
	}
	return m
}

// Name returns the model's name.
func (m *Model) Name() string { return m.target.Model }

// Overrides returns [Config.Fields].
func (m *Model) Overrides() map[string]json.RawMessage { return m.target.Own }

// CheckSettings reports the settings that cannot be sent to this model.
func (m *Model) CheckSettings(req *llm.Request) error {
	req = req.With(m.target.Own)
	if _, err := m.target.EncodeRequest(req); err != nil {
		return fmt.Errorf("the model %s: %w", m.Name(), err)
	}
	// Another server may offer these models through the Responses API, which has no such limit.
	effort := rawjson.Value(req.Fields["reasoning_effort"]).Text()
	if m.hosted && isFrom(m.Name(), "gpt-", 5, 4) && len(req.Tools) > 0 && effort != "" && effort != "none" {
		return fmt.Errorf("the model %s does not take reasoning_effort %q beside tools in Chat Completions; remove it", m.Name(), effort)
	}
	return nil
}

// Send makes one attempt at a reply, streamed. Its error is always an [*llm.Error].
func (m *Model) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	attempt := wire.Begin(ctx, m.idle)
	defer attempt.End()
	res, failure := m.post(attempt, req)
	if failure != nil {
		return nil, failure
	}
	assembler := &completions.Assembler{OnChunk: onChunk, History: req.Messages, Model: m.Name(), Tools: req.Tools}
	reply, failure := attempt.Receive(res, assembler, assembler.Parse, onChunk)
	if failure != nil {
		return reply, m.advise(failure)
	}
	if wire.IsStream(res.Header) && onChunk != nil {
		for _, block := range reply.Content {
			onChunk(llm.Chunk{Block: block})
		}
	}
	return reply, nil
}

func (m *Model) post(attempt *wire.Attempt, req *llm.Request) (*http.Response, *llm.Error) {
	if m.unusable != nil {
		return nil, attempt.Fail(m.unusable)
	}
	if failure := attempt.Stopped(); failure != nil {
		return nil, failure
	}
	body, err := m.target.EncodeRequest(req.With(m.target.Own))
	if err != nil {
		return nil, wire.Invalid(err)
	}
	request, err := http.NewRequestWithContext(attempt.Context, http.MethodPost, m.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, wire.Invalid(err)
	}
	request.Header = m.header.Clone()
	res, err := m.client.Do(request)
	if err != nil {
		return nil, attempt.Fail(err)
	}
	return res, nil
}

func (m *Model) advise(e *llm.Error) *llm.Error {
	switch {
	case e.Advice != "":
	case e.Status == http.StatusUnauthorized:
		e.Advice = "the key is missing or wrong: give this model's api_key, or for OpenAI itself set OPENAI_API_KEY"
	case e.Status == http.StatusNotFound:
		e.Advice = fmt.Sprintf("check that the server has the model %q, and the base URL, which usually ends in /v1", m.Name())
	case e.Status == http.StatusBadRequest && strings.Contains(e.Message, "set reasoning_effort to 'none'"):
		e.Advice = "give this model's entry request: {reasoning_effort: none}"
	}
	return e
}

// ToolDefinitions returns tools in OpenAI's form, as the JSON array for a request's "tools".
// A tool that Claude's API defines, such as its web search, has no such form and is an error.
func ToolDefinitions(tools []llm.Tool) (json.RawMessage, error) {
	definitions := make([]json.RawMessage, len(tools))
	for i, tool := range tools {
		definition, err := completions.EncodeTool(tool)
		if err != nil {
			return nil, err
		}
		definitions[i] = definition
	}
	return llm.AppendArray(nil, definitions), nil
}
