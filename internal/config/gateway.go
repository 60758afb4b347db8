package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/toolgate/toolgate/gateway"
)

// Gateway is the section for "toolgate serve".
type Gateway struct {
	Mode          Mode              `yaml:"mode" doc:"enforce, the default, lets only valid calls through; observe records verdicts and changes nothing."`
	Aliases       map[string]string `yaml:"aliases" doc:"The model that answers for each name that a client may give. A final * matches any ending. OpenAI's names go to the config's model."`
	ApprovalWait  *Wait             `yaml:"approval_wait" doc:"How long a response waits for a person to decide a call; 0s does not wait. The default is 5m."`
	Record        Recording         `yaml:"record" doc:"calls, the default, keeps calls, verdicts and costs; full also keeps prompts, replies and results."`
	Retention     Duration          `yaml:"retention" doc:"How long a run is kept after its last request. The default is 168h."`
	ClientTimeout Duration          `yaml:"client_timeout" doc:"How long a client may stall while it sends or reads. The default is 30s."`
	ErrorPattern  ErrorPattern      `yaml:"error_pattern" doc:"A regular expression for the results that are failures, beside those that have the error flag. The default is ^Error."`
}

// A Mode says what the gateway does about a verdict.
type Mode string

// Modes are the values of a [Mode].
var Modes = []string{"enforce", "observe"}

// UnmarshalText refuses any other word.
func (m *Mode) UnmarshalText(text []byte) error {
	if !slices.Contains(Modes, string(text)) {
		return fmt.Errorf("%q is not a mode; %s", text, choices(string(text), Modes))
	}
	*m = Mode(text)
	return nil
}

// JSONSchema describes the value for editors.
func (Mode) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Enum: []any{Modes[0], Modes[1]}}
}

// An ErrorPattern is a regular expression.
type ErrorPattern struct{ compiled *regexp.Regexp }

// UnmarshalText compiles it.
func (p *ErrorPattern) UnmarshalText(text []byte) (err error) {
	p.compiled, err = regexp.Compile(string(text))
	return err
}

// JSONSchema describes the value for editors.
func (ErrorPattern) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "string"} }

// A Recording says how much of a gateway's runs is kept.
type Recording string

var recordings = []string{"calls", "full"}

// UnmarshalText refuses any other word.
func (r *Recording) UnmarshalText(text []byte) error {
	if !slices.Contains(recordings, string(text)) {
		return fmt.Errorf("%q is not a way to record; %s", text, choices(string(text), recordings))
	}
	*r = Recording(text)
	return nil
}

// JSONSchema describes the value for editors.
func (Recording) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Enum: []any{recordings[0], recordings[1]}}
}

// A Wait is a [Duration] that may be zero.
type Wait Duration

// UnmarshalText reads a duration such as 30s, or 0.
func (w *Wait) UnmarshalText(text []byte) error {
	if length, err := time.ParseDuration(string(text)); err == nil && length == 0 {
		*w = 0
		return nil
	}
	return (*Duration)(w).UnmarshalText(text)
}

// JSONSchema describes the value for editors.
func (Wait) JSONSchema() *jsonschema.Schema { return anyType("string", "integer") }

// GatewayConfig returns all of a gateway's settings that the file has, with KEY=VALUE pairs from a command
// line in the context of each policy. The error is [Faults].
func (c *Config) GatewayConfig(pairs ...string) (gateway.Config, error) {
	aliases := map[string]string{}
	for _, theirs := range []string{"gpt-*", "chatgpt-*", "o1*", "o3*", "o4*"} {
		aliases[theirs] = c.Model
	}
	maps.Copy(aliases, c.Gateway.Aliases)
	policy, err := c.gatewayPolicy(pairs)
	if err != nil {
		return gateway.Config{}, err
	}
	project, err := c.projectOfEvents()
	if err != nil {
		return gateway.Config{}, err
	}
	policies, err := c.gatewayPolicies(pairs)
	config := gateway.Config{
		Budgets: c.Budgets(), Prices: c.priceTable(), Aliases: aliases, RecordFull: c.Gateway.Record == "full",
		Upstreams: c.upstreamConfigs(), FallbackModels: c.claudeFallbacks(), NoCache: c.Cache != nil && !*c.Cache,
		Retention: time.Duration(c.Gateway.Retention), ClientTimeout: time.Duration(c.Gateway.ClientTimeout),
		Project: project, Policy: policy, Policies: policies, Redact: c.Redact,
	}
	if wait := c.Gateway.ApprovalWait; wait != nil {
		config.ApprovalWait = cmp.Or(time.Duration(*wait), -1)
	}
	return config, err
}
