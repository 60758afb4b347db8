package config

import (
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
	Mode          Mode              `yaml:"mode" doc:"enforce, the default, lets only valid calls through; observe logs verdicts and changes nothing."`
	Aliases       map[string]string `yaml:"aliases" doc:"The model that answers for each name that a client may give. A final * matches any ending. OpenAI's names go to the config's model."`
	Retention     Duration          `yaml:"retention" doc:"How long admitted calls and hidden turns are kept. The default is 168h."`
	ClientTimeout Duration          `yaml:"client_timeout" doc:"How long a client may stall while it sends or reads. The default is 30s."`
	ErrorPattern  ErrorPattern      `yaml:"error_pattern" doc:"A regular expression for the results that are failures on the OpenAI route. The default is ^Error."`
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

// GatewayConfig returns all of a gateway's settings that the file has.
func (c *Config) GatewayConfig() gateway.Config {
	aliases := map[string]string{}
	for _, theirs := range []string{"gpt-*", "chatgpt-*", "o1*", "o3*", "o4*"} {
		aliases[theirs] = c.Model
	}
	maps.Copy(aliases, c.Gateway.Aliases)
	return gateway.Config{
		Budgets: c.Budgets(), Prices: c.priceTable(), Aliases: aliases,
		Retention: time.Duration(c.Gateway.Retention), ClientTimeout: time.Duration(c.Gateway.ClientTimeout),
		Policy: gateway.Policy{
			Contracts: c.program, Context: c.context, ErrorPattern: c.Gateway.ErrorPattern.compiled, Observe: c.Gateway.Mode == "observe",
		},
	}
}
