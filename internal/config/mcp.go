package config

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// MCP is [mcptool.Server] in a file.
type MCP struct {
	source

	Name         string              `yaml:"name" doc:"What the server is called in errors, and before the name of a tool that collides with another."`
	Command      []string            `yaml:"command" doc:"A program that speaks MCP over stdio, and its arguments. It runs in this file's folder."`
	Env          Env                 `yaml:"env" doc:"The program's environment, apart from what it needs to start: a list of variables to pass on, or names and values."`
	URL          string              `yaml:"url" doc:"The endpoint of a server that speaks streamable HTTP."`
	Headers      map[string]string   `yaml:"headers" doc:"Headers for each request to the url."`
	Include      []string            `yaml:"include" doc:"The only tools to use, by the server's names. * matches any text."`
	Exclude      []string            `yaml:"exclude" doc:"Tools to leave out."`
	TrustHints   bool                `yaml:"trust_hints" doc:"Believes the server when it calls a tool read-only or idempotent. Otherwise every tool is a write."`
	StartTimeout Duration            `yaml:"start_timeout" doc:"How long the server has to start and list its tools. The default is 1m."`
	Tools        map[string]Settings `yaml:"tools" doc:"Settings for single tools of the server, by name."`
}

func (m *MCP) validate() Faults {
	switch {
	case !m.has("name"):
		return Faults{m.start.faultf("mcp needs a name for the server")}
	case m.has("command") == m.has("url"):
		return Faults{m.start.faultf("mcp needs either a command or a url")}
	case m.has("include") && len(m.Include) == 0:
		return Faults{m.at("include").faultf("include lists no tool; leave it out to use them all")}
	}
	return nil
}

// mcpServers are those that a [Toolset] has tried to reach.
type mcpServers struct {
	tried   []*Tool
	clients []*mcptool.Client
	own     map[string]Settings // of single tools, by their final names
	skipped Faults
}

// Skipped returns the tools of MCP servers that were left out, and why.
func (s *Toolset) Skipped() Faults { return s.config.report(s.mcp.skipped) }

// openMCP starts every server or none. A tool's name depends on the others' tools, and under the
// wrong name it would escape its contract.
func (s *Toolset) openMCP(ctx context.Context) {
	if len(s.mcp.tried) == 0 {
		return
	}
	for i := range s.config.Tools {
		if entry := &s.config.Tools[i]; entry.MCP != nil && !slices.Contains(s.mcp.tried, entry) {
			s.add(ctx, entry)
		}
	}
	s.nameMCPTools()
}

func buildMCP(ctx context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	m, env := entry.MCP, map[string]string{}
	set.mcp.tried = append(set.mcp.tried, entry)
	for _, variable := range m.Env {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env[name] = value
		}
	}
	client, err := mcptool.Connect(ctx, mcptool.Server{Name: m.Name, Command: m.Command, Dir: set.config.dir, Env: env, URL: m.URL, Headers: m.Headers,
		Include: m.Include, Exclude: m.Exclude, TrustHints: m.TrustHints, StartTimeout: time.Duration(m.StartTimeout), Secrets: set.secretsWith(m.Headers),
		OnSkip: func(why error) { set.mcp.skipped = append(set.mcp.skipped, entry.at("mcp").faultf("%v", why)) }})
	if err != nil {
		return nil, err
	}
	set.onClose(func() error { client.Close(); return nil })
	tools := client.Tools()
	if len(tools) == 0 {
		return nil, errors.New("the server has no tool to offer")
	}
	set.mcp.clients = append(set.mcp.clients, client)
	names := namesOf(tools)
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(m.Tools)) {
		if !slices.Contains(names, name) {
			faults = append(faults, errors.New("tools has settings for "+name+", which is not among the server's tools; "+choices(name, names)))
		}
	}
	return tools, errors.Join(faults...)
}

// nameMCPTools renames those that collide with any other tool of the config, made or not.
func (s *Toolset) nameMCPTools() {
	var others []toolgate.Tool
	var imported []int
	for _, entry := range s.config.Tools {
		others = append(others, toolgate.Tool{Name: entry.Name})
	}
	for i, entry := range s.entries {
		if entry.MCP != nil {
			imported = append(imported, i)
		} else {
			others = append(others, s.Tools[i])
		}
	}
	s.mcp.own = map[string]Settings{}
	for n, tool := range mcptool.Merge(others, s.mcp.clients...)[len(others):] {
		i := imported[n]
		s.mcp.own[tool.Name] = s.entries[i].MCP.Tools[s.Tools[i].Name]
		s.Tools[i].Name = tool.Name
	}
}

// entryFor returns the entry as it applies to one of its tools.
func (s *Toolset) entryFor(entry *Tool, name string) *Tool {
	if entry.MCP == nil {
		return entry
	}
	single := *entry
	single.Settings = s.mcp.own[name].over(entry.Settings)
	return &single
}
