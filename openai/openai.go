// Package openai is the model for OpenAI's Chat Completions API and the servers that copy it.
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
	// OpenAI and Azure, and elsewhere max_tokens, since some servers ignore the newer name.
	MaxTokensField string
}

// A Model is an [llm.Model]. It is safe for concurrent use.
type Model struct {
	name       string
	endpoint   string
	header     http.Header
	client     http.Client
	idle       time.Duration
	limitField string
	unusable   *llm.Error // what is wrong with the Config
}

const officialHost = "api.openai.com"

// New returns the model of that name. A fault in config is reported by Send.
func New(model string, config Config) *Model {
	m := &Model{name: model, idle: config.IdleTimeout, client: *cmp.Or(config.HTTPClient, wire.Client()), header: http.Header{}}
	m.client.CheckRedirect = wire.Client().CheckRedirect
	base, err := url.Parse(cmp.Or(config.BaseURL, os.Getenv("OPENAI_BASE_URL"), "https://"+officialHost+"/v1"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		m.unusable = wire.Invalid(errors.New("the base URL must be an http or https address, such as http://localhost:11434/v1"))
		return m
	}
	m.endpoint = base.JoinPath("chat/completions").String()
	official := base.Scheme == "https" && base.Host == officialHost
	if m.limitField = "max_tokens"; official || strings.HasSuffix(base.Hostname(), ".azure.com") {
		m.limitField = "max_completion_tokens"
	}
	m.limitField = cmp.Or(config.MaxTokensField, m.limitField)

	key := config.APIKey
	if key == "" && (config.BaseURL == "" || official) {
		key = os.Getenv("OPENAI_API_KEY")
	}
	for name, values := range config.Header {
		m.header[http.CanonicalHeaderKey(name)] = values
	}
	m.header.Set("Content-Type", "application/json")
	if key = strings.TrimSpace(key); key != "" {
		m.header.Set("Authorization", "Bearer "+key)
	} else if official && m.header.Get("Authorization") == "" {
		m.unusable = &llm.Error{Message: "no API key was found", Advice: "set OPENAI_API_KEY", Unbilled: true}
	}
	return m
}

// Name returns the model's name.
func (m *Model) Name() string { return m.name }

// Send makes one attempt at a reply, streamed. Its error is always an [*llm.Error].
func (m *Model) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	attempt := wire.Begin(ctx, m.idle)
	defer attempt.End()
	res, failure := m.post(attempt, req)
	if failure != nil {
		return nil, failure
	}
	assembler := &completions.Assembler{OnChunk: onChunk, History: req.Messages}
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
	body, err := completions.EncodeRequest(m.name, m.limitField, req)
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
		e.Advice = fmt.Sprintf("check that the server has the model %q, and the base URL, which usually ends in /v1", m.name)
	}
	return e
}

// ToolDefinitions returns tools in OpenAI's form, as the JSON array for a request's "tools".
// A tool that Claude's API defines, such as its web search, has no such form and is an error.
func ToolDefinitions(tools []llm.Tool) (json.RawMessage, error) {
	definitions := make([]json.RawMessage, len(tools))
	for i, tool := range tools {
		var err error
		if definitions[i], err = completions.EncodeTool(tool); err != nil {
			return nil, err
		}
	}
	return llm.AppendArray(nil, definitions), nil
}
