package config

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate"
)

// A Toolset is a config's tools, ready to run. It must be closed.
type Toolset struct {
	Tools []toolgate.Tool

	config   *Config
	entries  []*Tool         // of each of Tools
	tried    []*Tool         // the entries that were wanted
	reserved []toolgate.Tool // for the agents list only
	bound    bool            // the contracts are attached
	faults   Faults
	warnings Faults
	skipped  Faults
	closers  []func() error
	mcp      mcpServers
}

// OpenTools makes the config's tools, with their contracts. Given names, it makes only those,
// and starts nothing that they do not need; if one is unknown it makes them all, for the gate to
// suggest from. What it starts lasts until Close. The error is [Faults].
func (c *Config) OpenTools(ctx context.Context, names ...string) (*Toolset, error) {
	s := &Toolset{config: c}
	names = c.needed(names)
	lacking := func() bool {
		return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return s.index(name) < 0 })
	}
	var rest []*Tool
	for i := range c.Tools {
		entry := &c.Tools[i]
		if k := entry.kind(); len(names) == 0 || slices.Contains(names, entry.Name) || !k.single && !k.costly && entry.Name == "" {
			s.add(ctx, entry)
		} else {
			rest = append(rest, entry)
		}
	}
	for _, entry := range rest {
		if entry.Name == "" && lacking() {
			s.add(ctx, entry)
		}
	}
	if lacking() {
		for _, entry := range rest {
			if entry.Name != "" {
				s.add(ctx, entry)
			}
		}
	}
	s.openMCP(ctx)
	s.finish()
	s.linkAgents()
	if len(s.faults) > 0 {
		s.Close() // its faults matter more than a failure to close
		return nil, c.report(append(s.faults, s.definitionFaults()...))
	}
	return s, nil
}

// inspect makes the tools that need nothing started, with all their faults.
func (c *Config) inspect() *Toolset {
	s := &Toolset{config: c}
	for i := range c.Tools {
		if entry := &c.Tools[i]; entry.broken || entry.kind().costly || entry.kind().build == nil {
			s.faults = append(s.faults, entry.unset...)
		} else {
			s.add(context.Background(), entry)
		}
	}
	s.finish()
	s.faults = append(s.faults, s.definitionFaults()...)
	return s
}

// All returns the set's tools, with those that only its agents may call.
func (s *Toolset) All() []toolgate.Tool { return slices.Concat(s.Tools, s.reserved) }

// KnownTools returns the tools that can be listed without starting anything.
func (c *Config) KnownTools() []toolgate.Tool { return c.inspect().Tools }

func (s *Toolset) add(ctx context.Context, entry *Tool) {
	s.tried = append(s.tried, entry)
	if len(entry.unset) > 0 || entry.runsElsewhere() {
		s.faults = append(s.faults, entry.unset...)
		return
	}
	k := entry.kind()
	tools, err := k.build(ctx, s, entry)
	s.faults = append(s.faults, faultsOf(entry.at(k.key), err)...)
	s.take(entry, tools)
}

func (s *Toolset) take(entry *Tool, tools []toolgate.Tool) {
	for _, tool := range tools {
		entry.describe(&tool)
		s.Tools, s.entries = append(s.Tools, tool), append(s.entries, entry)
	}
}

// hasToolsOf reports whether an entry's tools were made. An MCP server may have none.
func (s *Toolset) hasToolsOf(entry *Tool) bool {
	return slices.Contains(s.entries, entry) || slices.ContainsFunc(s.mcp.reached, func(server mcpServer) bool { return server.entry == entry })
}

// Skipped returns what was left out of MCP servers and OpenAPI descriptions, and why.
func (s *Toolset) Skipped() Faults { return s.config.report(s.skipped) }

// finish binds contracts and applies settings.
func (s *Toolset) finish() {
	s.checkNotRunHere()
	s.bindContracts()
	for i, entry := range s.entries {
		s.faults = append(s.faults, faultsOf(entry.start, s.configure(entry, &s.Tools[i]))...)
	}
	if len(s.Tools) > 0 { // a gate masks the secrets of any of its tools in the results of all
		s.Tools[0].Secrets = slices.Concat(s.Tools[0].Secrets, s.config.secrets)
	}
}

func (s *Toolset) index(name string) int {
	return slices.IndexFunc(s.Tools, func(t toolgate.Tool) bool { return t.Name == name })
}

func namesOf(tools []toolgate.Tool) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}

func (s *Toolset) warn(f Fault) { s.warnings = append(s.warnings, f) }

func (s *Toolset) onClose(close func() error) { s.closers = append(s.closers, close) }

// Close ends whatever was started for the tools.
func (s *Toolset) Close() (err error) {
	for _, close := range slices.Backward(s.closers) {
		err = errors.Join(err, close())
	}
	s.closers = nil
	return err
}

// NewGate returns a gate for the tools. The error is [Faults].
func (s *Toolset) NewGate() (*toolgate.Gate, error) {
	gate, err := toolgate.NewGate(s.Tools...)
	return gate, s.locate(err)
}

// locate turns the library's refusal of the tools into faults with lines. Schemas are compiled
// one by one only here, after a failure, so a sound config compiles each once.
func (s *Toolset) locate(err error) error {
	if err == nil {
		return nil
	}
	faults := s.definitionFaults()
	if len(faults) == 0 {
		faults = faultsOf(Position{File: s.config.start.File}, err)
	}
	return s.config.report(faults)
}

func (s *Toolset) definitionFaults() (faults Faults) {
	first := map[string]*Tool{}
	for i, tool := range s.Tools {
		entry := s.entries[i]
		if other := first[tool.Name]; other != nil {
			faults = append(faults, entry.start.faultf("there is already a tool named %q, from %s", tool.Name, other.start))
			continue
		}
		first[tool.Name] = entry
		if tool.Schema == nil {
			if s.bound { // or else its contract may be there, and at fault
				faults = append(faults, entry.start.faultf("the tool %q needs an input_schema, or a contract of that name; for any input, write input_schema: {type: object}", tool.Name))
			}
			continue
		}
		_, err := toolgate.NewGate(tool)
		faults = append(faults, faultsOf(entry.start, err)...)
	}
	return faults
}

// Warnings returns what is allowed but probably not meant, in the config and its APE files.
func (s *Toolset) Warnings() Faults {
	c, warnings := s.config, slices.Clone(s.warnings)
	for i, tool := range s.Tools {
		if tool.Description == "" {
			warnings = append(warnings, s.entries[i].start.faultf("the tool %q has no description, so the model must guess its use", tool.Name))
		}
	}
	for _, name := range c.MissingContext(c.context) {
		warnings = append(warnings, Position{File: c.start.File}.faultf("contracts read context.%s, so each run needs --context %[1]s=VALUE", name))
	}
	return c.report(slices.Concat(warnings, c.ModelWarnings(), Diagnosed(c.program.Warnings())))
}
