package config

import (
	"context"

	"github.com/toolgate/toolgate"
)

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
		case entry.runsElsewhere():
		case entry.has("openapi"):
			tools, faults := s.describeOperations(entry)
			s.take(entry, tools)
			s.faults = append(s.faults, faults...)
		case entry.MCP != nil:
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
