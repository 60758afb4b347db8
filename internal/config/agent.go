package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/llm"
)

// Thinking is true, false or a budget of tokens. The zero value leaves it to the model's default.
type Thinking struct {
	on  *toolgate.Thinking
	off bool
}

// UnmarshalText reads any of the three forms.
func (t *Thinking) UnmarshalText(text []byte) error {
	on, isSwitch := parseBool(string(text))
	tokens, err := parseCount(string(text), 1)
	switch {
	case on || err == nil:
		t.on = &toolgate.Thinking{Budget: tokens}
	case isSwitch:
		t.off = true
	default:
		return fmt.Errorf("%q is not true, false or a number of tokens", text)
	}
	return nil
}

// JSONSchema describes the value for editors.
func (Thinking) JSONSchema() *jsonschema.Schema { return orVariable(anyType("boolean", "integer")) }

// AgentConfig returns the agent that the config describes, less its tools and its store.
func (c *Config) AgentConfig() toolgate.Config {
	agent := c.requestConfig()
	agent.Model, agent.Fallbacks = c.newModels(append([]string{c.Model}, c.FallbackModels...)...)
	agent.Budgets = c.Budgets()
	return agent
}

// requestConfig is the part of an agent's config that can be checked without credentials or a store.
func (c *Config) requestConfig() toolgate.Config {
	agent := toolgate.Config{System: c.System, MaxTokens: int(c.MaxTokens), MaxTurns: int(c.MaxTurns), MaxRepeats: int(c.MaxRepeats),
		Thinking: c.Thinking.on, Compact: int(c.Compaction), NoCache: c.Cache != nil && !*c.Cache,
		Fields: map[string]any{}, Betas: c.Betas, Secrets: c.secrets, Prices: c.priceTable()}
	if c.Thinking.off {
		agent.Fields["thinking"] = json.RawMessage(`{"type":"disabled"}`)
	}
	for key, value := range c.Request {
		agent.Fields[key] = json.RawMessage(value)
	}
	for _, tool := range c.ServerTools {
		if tool != nil {
			agent.ServerTools = append(agent.ServerTools, llm.Tool(tool))
		}
	}
	return agent
}

// SharedFields returns the members of a request that hold for every agent. The rest are about the
// tools, the answer or the container of the config's own.
func SharedFields[V any](fields map[string]V) map[string]V {
	shared := map[string]V{}
	for key, value := range fields {
		if !slices.Contains([]string{"tool_choice", "mcp_servers", "container", "output_config"}, key) {
			shared[key] = value
		}
	}
	return shared
}

// check has the library judge the agent's settings one key at a time, so that its rules are not
// repeated here and each fault still gets a line.
func (c *Config) check() (faults Faults) {
	all := c.requestConfig()
	for key, part := range map[string]toolgate.Config{
		"thinking":     {Thinking: all.Thinking, MaxTokens: all.MaxTokens},
		"compaction":   {Compact: all.Compact},
		"request":      {Fields: all.Fields},
		"server_tools": {ServerTools: all.ServerTools},
		"prices":       {Prices: all.Prices},
	} {
		if c.has(key) {
			part.Model = unasked()
			_, err := toolgate.NewAgent(part)
			faults = append(faults, faultsOf(c.at(key), err)...)
		}
	}
	return faults
}

// NewAgent returns an agent with the given config, which came from [Config.AgentConfig], and these tools.
func (s *Toolset) NewAgent(config toolgate.Config) (*toolgate.Agent, error) {
	offer(&config, s.Tools)
	agent, err := toolgate.NewAgent(config)
	return agent, s.locate(s.config.placeModelFaults(err))
}

// placeModelFaults gives each setting that a model refuses the position of the key that made it.
func (c *Config) placeModelFaults(err error) error {
	switch err := err.(type) {
	case *claudemodel.Fault:
		key := "request"
		if c.Request[err.Member] == nil {
			key = strings.Replace(err.Member, "context_management", "compaction", 1)
		}
		if !c.has(key) { // an entry of a list set it
			key = "models"
		}
		return Faults{{c.at(key), err.Error()}}
	case interface{ Unwrap() []error }:
		var placed []error
		for _, part := range err.Unwrap() {
			placed = append(placed, c.placeModelFaults(part))
		}
		return errors.Join(placed...)
	}
	return err
}

// Check reports what would stop [Toolset.NewAgent]. It reads no credentials.
func (s *Toolset) Check() error {
	config := s.config.requestConfig()
	config.Model, config.Fallbacks = s.config.offlineModels(append([]string{s.config.Model}, s.config.FallbackModels...)...)
	if _, err := s.NewAgent(config); err != nil {
		return err
	}
	return s.checkChat()
}

// UseModel replaces the config's model.
func (c *Config) UseModel(name string) {
	c.Model = name
	delete(c.keys, "model")
}

// unasked returns a model that accepts any settings, for checks that do not depend on the model.
func unasked() llm.Model { return unreachable{name: DefaultModel} }
