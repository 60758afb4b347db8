package modellist

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/openai"
)

// A Client makes a program's own model for the entries that name it in model_client_cls.
type Client func(Entry) (llm.Model, error)

// Models returns a model for each entry, in order. Clients, which may be nil, has the program's
// own by name. An entry that names none is served by its api_type: anthropic, azure, or openai,
// which is the default and covers any compatible server.
func (l List) Models(clients map[string]Client) ([]llm.Model, error) {
	if len(l) == 0 {
		return nil, errors.New("the list has no models, or none that match its filter")
	}
	models := make([]llm.Model, len(l))
	for i, e := range l {
		model, err := e.model(clients)
		if err != nil {
			return nil, fmt.Errorf("the entry for %q: %w", e.Model, err)
		}
		models[i] = model
	}
	return models, nil
}

// isClaude also covers AnthropicClient, the adapter that AutoGen's users wrote to reach Claude.
func (e Entry) isClaude() bool {
	return e.APIType == "anthropic" || e.Client == "AnthropicClient"
}

func (e Entry) model(clients map[string]Client) (llm.Model, error) {
	switch {
	case e.Client != "" && clients[e.Client] != nil:
		model, err := clients[e.Client](e)
		if model == nil && err == nil {
			err = fmt.Errorf("the client %q returned no model", e.Client)
		}
		return model, err
	case e.Client != "" && e.Client != "AnthropicClient":
		return nil, fmt.Errorf("it names the model_client_cls %q, which the program has not registered", e.Client)
	case e.isClaude():
		return e.claude()
	case strings.HasPrefix(e.APIType, "azure"):
		return e.azure()
	case e.BaseURL == "" && e.APIType == "" && strings.HasPrefix(e.Model, "claude-"):
		return nil, errors.New(`add "api_type": "anthropic", or its key would be sent to OpenAI`)
	case e.BaseURL == "" && e.APIType != "" && e.APIType != "openai" && e.APIType != "open_ai":
		return nil, fmt.Errorf("the api_type %q is not built in: give the base_url of its OpenAI-compatible endpoint", e.APIType)
	}
	return openai.New(e.Model, openai.Config{BaseURL: e.BaseURL, APIKey: e.APIKey, Header: e.header(), Fields: e.Request}), nil
}

func (e Entry) header() http.Header {
	header := http.Header{}
	for name, value := range rawjson.Value(e.Raw).Get("default_headers").Members() {
		header.Set(string(name), value.Text())
	}
	return header
}

func (e Entry) claude() (llm.Model, error) {
	for _, name := range []string{"aws_region", "aws_access_key", "gcp_project_id"} {
		if !rawjson.Value(e.Raw).Get(name).IsNull() {
			return nil, fmt.Errorf("%s is not supported: reach Bedrock or Vertex through a model_client_cls that calls claude.New", name)
		}
	}
	var opts []option.RequestOption
	if e.BaseURL != "" && (e.APIKey != "" || !isEnvironmentsServer(e.BaseURL)) {
		opts = append(opts, option.WithoutEnvironmentDefaults())
	}
	if e.APIKey != "" {
		opts = append(opts, option.WithAPIKey(e.APIKey))
	}
	if e.BaseURL != "" {
		opts = append(opts, option.WithBaseURL(e.BaseURL))
	}
	for name, values := range e.header() {
		opts = append(opts, option.WithHeader(name, values[0]))
	}
	model := claude.New(e.Model, opts...)
	model.Fields = e.Request
	return model, nil
}

// isEnvironmentsServer reports whether the environment's key and headers are meant for this address.
func isEnvironmentsServer(address string) bool {
	meant := cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), "https://api.anthropic.com")
	return strings.TrimSuffix(address, "/") == strings.TrimSuffix(meant, "/")
}

func (e Entry) azure() (llm.Model, error) {
	base, err := url.Parse(e.BaseURL)
	if err != nil || base.Host == "" {
		return nil, errors.New("an azure entry needs the base_url of its resource")
	}
	// AutoGen drops the dots from a model's name to get that of its deployment.
	deployment := cmp.Or(rawjson.Value(e.Raw).Get("azure_deployment").Text(), strings.ReplaceAll(e.Model, ".", ""))
	base = base.JoinPath("openai/deployments", url.PathEscape(deployment))
	base.RawQuery = url.Values{"api-version": {cmp.Or(e.APIVersion, "2024-10-21")}}.Encode()
	header := e.header()
	header.Set("Api-Key", cmp.Or(e.APIKey, os.Getenv("AZURE_OPENAI_API_KEY")))
	return openai.New(e.Model, openai.Config{BaseURL: base.String(), Header: header, Fields: e.Request}), nil
}
