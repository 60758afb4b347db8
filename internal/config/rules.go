package config

import (
	"context"
	"os"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/redact"
)

// Policy returns what displays and exports must not show.
func (c *Config) Policy() redact.Policy {
	secrets := slices.Clone(c.secrets)
	if key := os.Getenv("ANTHROPIC_API_KEY"); len(key) >= 16 { // a short stand-in would mask ordinary words
		secrets = append(secrets, key)
	}
	return redact.NewPolicy(secrets, c.Redact)
}

// All returns the set's tools, with those that only its agents may call.
func (s *Toolset) All() []toolgate.Tool { return slices.Concat(s.Tools, s.reserved) }

// Checker returns the schemas and contracts of all the config's tools. It starts nothing and needs
// no secret, so some tools cannot be made: an MCP server's, which are taken to be those among
// recorded that nothing else explains. It lists those as partial, having only their contracts.
func (c *Config) Checker(recorded []string) (_ *toolgate.Checker, partial []string, _ error) {
	s := &Toolset{config: c}
	defer s.Close()
	standIn := func(name string) {
		s.Tools, s.entries, partial = append(s.Tools, toolgate.Tool{Name: name}), append(s.entries, &Tool{}), append(partial, name)
	}
	servers := false
	for i := range c.Tools {
		switch entry := &c.Tools[i]; {
		case entry.kind().starts:
			servers = true
		case entry.Builtin != "" && len(entry.unset) > 0:
			standIn(entry.Name)
		case entry.Name != "" && len(entry.unset) > 0: // its entry says all that a check needs
			s.Tools, s.entries = append(s.Tools, toolgate.Tool{}), append(s.entries, entry)
			entry.describe(&s.Tools[len(s.Tools)-1])
		default:
			s.add(context.Background(), entry)
		}
	}
	for _, name := range recorded {
		if servers && s.index(name) < 0 {
			standIn(name)
		}
	}
	if s.finish(); len(s.faults) > 0 {
		return nil, nil, c.report(s.faults)
	}
	checker, err := toolgate.NewChecker(s.Tools...)
	return checker, partial, s.locate(err)
}
