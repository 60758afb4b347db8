package upstream

import (
	"context"
	"net/http"
	"net/url"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/llm"
)

// The headers of the Messages API.
const (
	VersionHeader = "Anthropic-Version"
	BetaHeader    = "Anthropic-Beta"
)

const countPath = "/v1/messages/count_tokens"

// anthropic is the Claude API, which gets a request's very bytes.
type anthropic struct {
	base *url.URL
	key  string
}

func newAnthropic(config Config) (provider, error) {
	if config.APIKey == "" {
		return nil, &Fault{"api_key", "is missing, and ANTHROPIC_API_KEY is not set"}
	}
	base, err := config.baseURL(AnthropicURL)
	return &anthropic{base, config.APIKey}, err
}

func (a *anthropic) billedName(model string) string { return model }

func (a *anthropic) encode(_ context.Context, _ string, req Request) (*http.Request, *llm.Error) {
	path := [...]string{createMessage: "/v1/messages", countTokens: countPath, listModels: "/v1/models"}[req.operation]
	encoded := newRequest(a.base, path, req.Body)
	switch {
	case req.operation == listModels:
		encoded.URL.RawQuery = "limit=1000"
	case req.BetaQuery:
		encoded.URL.RawQuery = "beta=true"
	}
	encoded.Header[VersionHeader], encoded.Header[BetaHeader] = []string{req.Version}, req.Betas
	if req.Version == claudemodel.OldVersion { // each version as its own clients speak it
		encoded.Header["X-Api-Key"] = []string{a.key}
	} else {
		encoded.Header["Authorization"] = []string{"Bearer " + a.key}
	}
	return encoded, nil
}

func (a *anthropic) decode(*http.Response, Request) {}
