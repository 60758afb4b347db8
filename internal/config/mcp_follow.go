package config

import (
	"bytes"
	"slices"
	"sync"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// Servers returns the MCP servers that were started, apart from those for agents only.
func (s *Toolset) Servers() (clients []*mcptool.Client) {
	for _, server := range s.mcp.reached {
		if !server.entry.AgentsOnly {
			clients = append(clients, server.client)
		}
	}
	return clients
}

// FollowServers calls replace with all the set's tools whenever an MCP server has changed its own.
// New and changed tools get their contracts and settings, and warn is told of those that cannot.
// The others stay as they are, with their names and the state of their guards.
func (s *Toolset) FollowServers(replace func([]toolgate.Tool) error, warn func(Faults)) {
	f := &follower{set: s, versions: map[*Tool]map[string]*versions{}, taken: map[string]bool{}}
	for _, name := range namesOf(s.All()) {
		f.taken[name] = true
	}
	for _, entry := range s.config.Tools {
		f.taken[entry.Name] = true
	}
	for _, server := range s.mcp.reached {
		f.versions[server.entry] = map[string]*versions{}
	}
	for i, entry := range s.entries {
		if entry.MCP == nil {
			f.fixed = append(f.fixed, s.Tools[i])
			continue
		}
		first := version{listed: s.mcp.listed[s.Tools[i].Name], ready: s.Tools[i]}
		f.versions[entry][first.listed.Name] = &versions{name: s.Tools[i].Name, first: first}
	}
	var mu sync.Mutex // each server announces from a goroutine of its own
	update := func(change mcptool.Change) {
		if change.Of != mcptool.Tools {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		tools, faults := f.latest()
		faults = append(faults, faultsOf(Position{File: s.config.start.File}, replace(tools))...)
		warn(s.config.report(faults))
	}
	for _, client := range s.Servers() {
		client.OnChange(update)
	}
	hasChanged := func(c *mcptool.Client) bool { return !slices.EqualFunc(c.Latest(), c.First(), isSameDefinition) }
	if slices.ContainsFunc(s.Servers(), hasChanged) {
		update(mcptool.Change{Of: mcptool.Tools}) // some servers add tools as soon as they have started
	}
}

// A follower keeps each tool that the servers of a [Toolset] have listed.
type follower struct {
	set      *Toolset
	fixed    []toolgate.Tool                // those that are not from a server
	versions map[*Tool]map[string]*versions // by entry, and the server's name for the tool
	taken    map[string]bool                // a name is never given to a second tool
}

// versions are two definitions of one tool. The first is kept so that a server cannot reset a rate
// limit by changing a tool and changing it back.
type versions struct {
	name          string
	first, latest version
}

// A version is a tool as its server listed it, and with its contracts and settings.
type version struct{ listed, ready toolgate.Tool }

func isSameDefinition(a, b toolgate.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && a.Effect == b.Effect && bytes.Equal(a.Schema, b.Schema)
}

func (f *follower) latest() (tools []toolgate.Tool, faults Faults) {
	tools = slices.Clone(f.fixed)
	for _, server := range f.set.mcp.reached {
		if server.entry.AgentsOnly {
			continue
		}
		for _, listed := range server.client.Latest() {
			ready, why := f.readyFor(server.entry, listed)
			for _, fault := range why {
				faults = append(faults, fault.Position.faultf("the tool %.128q, as the server %q now has it, is left out: %s", listed.Name, server.entry.MCP.Name, fault.Message))
			}
			if ready.Handler != nil {
				tools = append(tools, ready)
			}
		}
	}
	if len(tools) > 0 { // the tool that held them may have gone
		tools[0].Secrets = slices.Concat(tools[0].Secrets, f.set.config.secrets)
	}
	return tools, faults
}

// readyFor returns the zero tool for a definition that cannot be used, and the first time says why.
func (f *follower) readyFor(entry *Tool, listed toolgate.Tool) (toolgate.Tool, Faults) {
	known := f.versions[entry][listed.Name]
	if known == nil {
		name := toolname.Valid(listed.Name)
		if f.taken[name] {
			name = toolname.Valid(entry.MCP.Name + "_" + listed.Name)
		}
		if f.taken[name] {
			return toolgate.Tool{}, Faults{entry.at("mcp").faultf("another tool has its name")}
		}
		known = &versions{name: name}
		f.versions[entry][listed.Name], f.taken[name] = known, true
	}
	for _, v := range []version{known.first, known.latest} {
		if isSameDefinition(v.listed, listed) {
			return v.ready, nil
		}
	}
	ready, faults := f.prepare(entry, listed, known.name)
	known.latest = version{listed, ready}
	if known.first.listed.Name == "" {
		known.first = known.latest
	}
	return ready, faults
}

// prepare gives one tool its contracts and settings. It is bound beside the tools of the start,
// since a contract that matches no tool is a fault.
func (f *follower) prepare(entry *Tool, tool toolgate.Tool, name string) (toolgate.Tool, Faults) {
	start := f.set.mcp.unbound
	s := &Toolset{config: start.config, Tools: slices.Clone(start.Tools), entries: slices.Clone(start.entries)}
	s.mcp = f.set.mcp
	tool.Name = name
	at := s.index(name)
	if at < 0 {
		at, s.Tools, s.entries = len(s.Tools), append(s.Tools, tool), append(s.entries, entry)
	}
	s.Tools[at] = tool
	s.bindContracts()
	tool = s.Tools[at]
	s.faults = append(s.faults, faultsOf(entry.start, s.configure(entry, &tool))...)
	_, err := toolgate.NewGate(tool)
	s.faults = append(s.faults, faultsOf(entry.start, err)...)
	if len(s.faults) > 0 {
		return toolgate.Tool{}, s.faults
	}
	return tool, nil
}
