package config

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// MCP is [mcptool.Server] in a file.
type MCP struct {
	source

	Name    string            `yaml:"name" doc:"What the server is called in errors, and before the name of a tool that collides with another. It is required."`
	Command []string          `yaml:"command" doc:"A program that speaks MCP over stdio, and its arguments. It runs in this file's folder."`
	Env     Env               `yaml:"env" doc:"The program's environment, apart from what it needs to start: a list of variables to pass on, or names and values."`
	URL     string            `yaml:"url" doc:"The endpoint of a server that speaks streamable HTTP or SSE."`
	Headers map[string]string `yaml:"headers" doc:"Headers for each request to the url."`
	ServerOptions

	// These are for a server of a host's file.
	fromHost bool
	sse      bool
	dir      string
	ignored  Faults // keys that were not read
}

// ServerOptions say how a server's tools are used, wherever the server is described.
type ServerOptions struct {
	Include      []string            `yaml:"include" doc:"The only tools to use, by the server's names. * matches any text. A pattern that matches nothing is a fault."`
	Exclude      []string            `yaml:"exclude" doc:"Tools to leave out."`
	TrustHints   bool                `yaml:"trust_hints" doc:"Believes the server when it calls a tool read-only or idempotent. Otherwise every tool is a write."`
	StartTimeout Duration            `yaml:"start_timeout" doc:"How long the server has to start and list its tools. The default is 1m."`
	Tools        map[string]Settings `yaml:"tools" doc:"Settings for single tools of the server, by name."`
}

func (o *ServerOptions) check(section *source) Faults {
	if section.has("include") && len(o.Include) == 0 {
		return Faults{section.at("include").faultf("include lists no tool; leave it out to use them all")}
	}
	return nil
}

func (m *MCP) validate() Faults {
	switch {
	case !m.has("name"):
		return Faults{m.start.faultf("mcp needs a name for the server")}
	case m.has("command") == m.has("url"):
		return Faults{m.start.faultf("mcp needs either a command or a url")}
	}
	return m.check(&m.source)
}

// mcpServers are those that a [Toolset] has reached.
type mcpServers struct {
	reached []mcpServer
	listed  map[string]toolgate.Tool // as their servers listed them, by their final names
	own     map[string]Settings      // of single tools, by their final names
	unbound *Toolset                 // the set before it had contracts and settings
}

type mcpServer struct {
	entry  *Tool
	client *mcptool.Client
}

// openMCP makes every tool that a server or a file names, if any server was wanted. A tool's name
// depends on the others, and under the wrong name it would escape its contract.
func (s *Toolset) openMCP(ctx context.Context) {
	if !slices.ContainsFunc(s.tried, func(entry *Tool) bool { return entry.MCP != nil }) {
		return
	}
	for i := range s.config.Tools {
		if entry := &s.config.Tools[i]; entry.kind().costly && !slices.Contains(s.tried, entry) {
			s.add(ctx, entry)
		}
	}
	s.nameMCPTools()
	s.mcp.unbound = &Toolset{config: s.config, Tools: slices.Clone(s.Tools), entries: slices.Clone(s.entries)}
}

// startedBy is the variable that lists the configs whose hosts' files led to this process.
const startedBy = "TOOLGATE_STARTED_BY"

// markChild keeps a host's file that lists toolgate itself from starting it without end.
func (c *Config) markChild(env map[string]string) error {
	path, err := filepath.Abs(c.path)
	if err != nil {
		return err
	}
	ancestors := filepath.SplitList(os.Getenv(startedBy))
	if slices.Contains(ancestors, path) {
		return errors.New("this config is served by one of its own mcp_servers; leave that server out with exclude")
	}
	env[startedBy] = strings.Join(append(ancestors, path), string(filepath.ListSeparator))
	return nil
}

func buildMCP(ctx context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	m, env := entry.MCP, map[string]string{}
	for _, variable := range m.Env {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env[name] = value
		}
	}
	if m.fromHost && m.URL == "" {
		if err := set.config.markChild(env); err != nil {
			return nil, err
		}
	}
	set.skipped = append(set.skipped, m.ignored...)
	client, err := mcptool.Connect(ctx, mcptool.Server{Name: m.Name, Command: m.Command, Dir: cmp.Or(m.dir, set.config.dir), Env: env,
		URL: m.URL, Headers: m.Headers, SSE: m.sse, Include: m.Include, Exclude: m.Exclude, TrustHints: m.TrustHints,
		StartTimeout: time.Duration(m.StartTimeout), Secrets: set.secretsWith(m.Headers), LockFile: set.config.mcpLockFile(),
		OnSkip: func(why error) { set.skipped = append(set.skipped, entry.at("mcp").faultf("%v", why)) }})
	if err != nil {
		return nil, err
	}
	set.onClose(func() error { client.Close(); return nil })
	tools := client.Tools()
	if offer := client.Offer(); len(tools) == 0 && !offer.Resources && !offer.Prompts {
		return nil, errors.New("the server " + m.Name + " has no tool to offer")
	}
	set.mcp.reached = append(set.mcp.reached, mcpServer{entry, client})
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
	var clients []*mcptool.Client
	var listed []toolgate.Tool
	for _, server := range s.mcp.reached {
		clients, listed = append(clients, server.client), append(listed, server.client.First()...)
	}
	s.mcp.listed, s.mcp.own = map[string]toolgate.Tool{}, map[string]Settings{}
	for n, tool := range mcptool.Merge(others, clients...)[len(others):] {
		i := imported[n]
		s.mcp.listed[tool.Name], s.mcp.own[tool.Name] = listed[n], s.entries[i].MCP.Tools[s.Tools[i].Name]
		s.Tools[i].Name = tool.Name
	}
}

// entryFor returns the entry as it applies to one of its tools.
func (s *Toolset) entryFor(entry *Tool, name string) *Tool {
	single := *entry
	switch {
	case entry.MCP != nil:
		single.Settings = s.mcp.own[name].over(entry.Settings)
	case entry.has("openapi"):
		single.Settings = entry.operationSettings(name)
	}
	return &single
}
