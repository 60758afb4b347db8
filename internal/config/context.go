package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
)

// convertContext gives the config's context the types that the contracts declare, so that an
// unquoted 17 can be a String and a ${VARIABLE} an Integer.
func (c *Config) convertContext() (faults Faults) {
	c.context = toolgate.Context{}
	if c.program == nil {
		return nil
	}
	for key, raw := range c.Context {
		if err := c.setContext(c.context, key, json.RawMessage(raw)); err != nil {
			faults = append(faults, c.at("context").faultf("%v", err))
		}
	}
	return faults
}

func (c *Config) setContext(values toolgate.Context, key string, raw json.RawMessage) error {
	text := string(raw)
	quoted := text[0] == '"' && json.Unmarshal(raw, &text) == nil
	value, err := c.program.ParseContext(key, text)
	switch {
	case text == "null" && !quoted:
	case !c.program.TypesContext(key) && quoted:
		values[key] = text
	case !c.program.TypesContext(key):
		values[key] = raw
	case err != nil:
		return err
	default:
		values[key] = value
	}
	return nil
}

// RunContext returns base, or the config's context if that is nil, with KEY=VALUE pairs from a
// command line set in it. A value has the type that the contracts declare, and is otherwise text.
func (c *Config) RunContext(base toolgate.Context, pairs []string) (toolgate.Context, error) {
	if base == nil {
		base = c.context
	}
	values := maps.Clone(base)
	var faults Faults
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			faults = append(faults, Position{}.faultf("--context %s: write it as KEY=VALUE", pair))
			continue
		}
		value, err := c.program.ParseContext(key, text)
		if err != nil {
			faults = append(faults, Position{}.faultf("--context %s: %v", pair, err))
		}
		values[key] = value
	}
	if len(faults) > 0 {
		return nil, faults
	}
	return values, nil
}

// MissingContext returns the fields that contracts read and values lacks. The clock supplies "now".
func (c *Config) MissingContext(values toolgate.Context) []string {
	return slices.DeleteFunc(c.program.MissingContext(values), func(name string) bool { return name == "now" })
}

// LineContext returns base with the fields of a batch's line set in it, typed as the contracts
// declare. A heading such as "Customer" sets the field "customer", and does not leave it at base's value.
func (c *Config) LineContext(base toolgate.Context, fields map[string]json.RawMessage) (toolgate.Context, error) {
	if len(fields) == 0 {
		return base, nil
	}
	values := maps.Clone(base)
	known := slices.Concat(c.program.MissingContext(nil), slices.Sorted(maps.Keys(base)))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		raw := fields[key]
		if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 && !slices.Contains(known, key) {
			key = known[i]
		}
		if err := c.setContext(values, key, raw); err != nil {
			return nil, fmt.Errorf("%w, but it is %.60s", err, raw)
		}
	}
	return values, nil
}
