package config

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/httptool"
)

// HTTP is [httptool.Request] in a file.
type HTTP struct {
	source

	Method            string            `yaml:"method" doc:"The HTTP method. The default is GET. GET and HEAD make the tool a read."`
	URL               string            `yaml:"url" doc:"The address. {name} in its path or query stands for an argument."`
	Query             map[string]string `yaml:"query" doc:"Query parameters. One is left out if its argument is absent."`
	Headers           map[string]string `yaml:"headers" doc:"Headers to send. One is left out if its argument is absent."`
	Body              Body              `yaml:"body" doc:"A JSON body, in whose strings {name} stands for an argument. By default POST, PUT and PATCH send the arguments that are placed nowhere else."`
	IdempotencyHeader string            `yaml:"idempotency_header" doc:"A header for the call's idempotency key, such as Idempotency-Key."`
	MaxResponse       Size              `yaml:"max_response" doc:"The largest response that is read. A larger one is withheld. The default is 10MiB."`
}

func (h *HTTP) validate() Faults {
	if !h.has("url") {
		return Faults{h.start.faultf("http needs a url")}
	}
	return nil
}

// A Body is a JSON template.
type Body json.RawMessage

func (b *Body) decode(d *decoder, n *yaml.Node, _ string) {
	refuseBarePlaceholders(d, n)
	*b = d.appendJSON(nil, n)
}

// refuseBarePlaceholders finds {amount} without quotes, which YAML reads as {"amount": null}.
func refuseBarePlaceholders(d *decoder, n *yaml.Node) {
	n = dealias(n)
	if n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle != 0 && len(n.Content) == 2 && isNull(n.Content[1]) && n.Content[1].Value == "" {
		d.faultf(n, `a placeholder needs quotes: "{%s}"`, n.Content[0].Value)
	}
	for _, child := range n.Content {
		refuseBarePlaceholders(d, child)
	}
}

// JSONSchema describes the value for editors.
func (Body) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{} }

func buildHTTP(_ context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	h := entry.HTTP
	tool := toolgate.Tool{Name: entry.Name, Schema: json.RawMessage(entry.InputSchema), Secrets: set.secretsWith(h.Headers)}
	// The request needs the schema now, to know which arguments there are.
	fromContract := false
	if program := set.config.program; tool.Schema == nil && program != nil {
		if contract, err := program.Task(entry.Name); err == nil {
			tool.Schema, fromContract = contract.Schema(), true
		}
	}
	tool, err := httptool.New(tool, httptool.Request{Method: h.Method, URL: set.literalSecrets(h.URL), Query: set.templates(h.Query), Headers: set.templates(h.Headers),
		Body: json.RawMessage(h.Body), IdempotencyHeader: h.IdempotencyHeader, MaxResponse: int64(h.MaxResponse)})
	if err != nil {
		return nil, err
	}
	if fromContract {
		tool.Schema = nil // for the contract to supply when it is bound
	}
	return []toolgate.Tool{tool}, nil
}

// secretsWith returns the config's secrets, and the values of headers that are named like one.
func (s *Toolset) secretsWith(headers map[string]string) []string {
	secrets := slices.Clone(s.config.secrets)
	for name, value := range headers {
		if namesSecret(name) && !strings.Contains(value, "{") {
			secrets = append(secrets, secretsIn(name, value)...)
		}
	}
	return secrets
}

// literalSecrets keeps a brace in a secret from being read as a placeholder.
func (s *Toolset) literalSecrets(template string) string {
	var pairs []string
	for _, secret := range s.config.secrets {
		if !strings.Contains(secret, "://") { // a whole URL may well be a template
			pairs = append(pairs, secret, httptool.Literal(secret))
		}
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

func (s *Toolset) templates(values map[string]string) map[string]string {
	templates := make(map[string]string, len(values))
	for name, value := range values {
		templates[name] = s.literalSecrets(value)
	}
	return templates
}
