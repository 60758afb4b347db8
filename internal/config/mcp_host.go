package config

// An entry with mcp_servers stands for the servers of an MCP host's file. Load replaces it with an
// mcp entry for each, so nothing else knows where a server came from. mcp_host_file.go reads the
// file, and mcp_host_server.go one server of it.

import (
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/toolname"
)

// Host is the keys of an entry with mcp_servers.
type Host struct {
	Inputs  map[string]string     `yaml:"inputs" doc:"For mcp_servers, the values that VS Code would ask for, by their ids."`
	Servers map[string]HostServer `yaml:"servers" doc:"For mcp_servers, settings for single servers, by name."`
}

// A HostServer is what the config says of one server of a host's file.
type HostServer struct {
	source

	ServerOptions
	Settings
}

func (h *HostServer) validate() Faults { return h.ServerOptions.check(&h.source) }

// expandHostFiles replaces each entry with mcp_servers by those of its servers.
func (c *Config) expandHostFiles(d *decoder) {
	var tools []Tool
	for _, entry := range c.Tools {
		switch {
		case !entry.has("mcp_servers"):
			tools = append(tools, entry)
		case entry.broken, entry.MCPServers.Name == "":
			d.faults = append(d.faults, entry.unset...)
			entry.broken = true
			tools = append(tools, entry)
		default:
			servers, faults := c.serversOf(&entry, d)
			d.faults = append(d.faults, faults...)
			if len(faults) > 0 { // its tools are unknown, so no contract can be said to match none
				entry.broken = true
				servers = []Tool{entry}
			}
			tools = append(tools, servers...)
		}
	}
	c.Tools = tools
}

func (c *Config) serversOf(entry *Tool, d *decoder) (servers []Tool, faults Faults) {
	at := entry.at("mcp_servers")
	file, err := readHostFile(entry.MCPServers.Name, c.dir)
	if err != nil {
		return nil, Faults{at.faultf("%s: %v", entry.MCPServers.Name, err)}
	}
	c.hostFiles = append(c.hostFiles, file.path)
	names := slices.Sorted(maps.Keys(file.servers))
	filter := toolname.Filter{Include: entry.Include, Exclude: entry.Exclude}
	faults = faultsOf(at, filter.Check("servers", names))
	for name, stated := range entry.Servers {
		if !slices.Contains(names, name) {
			faults = append(faults, stated.start.faultf("%s has no server named %q; %s", file.path, name, choices(name, names)))
		}
	}
	for _, name := range names {
		if !filter.Allows(name) || file.isDisabled(name) {
			continue
		}
		reader := &serverReader{file: file, name: name, inputs: entry.Inputs, decoder: d, at: at}
		stated := entry.Servers[name]
		server := Tool{source: entry.source, MCP: reader.read(stated.ServerOptions), AgentsOnly: entry.AgentsOnly, Settings: stated.Settings.over(entry.Settings)}
		server.keys = maps.Clone(entry.keys)
		maps.Copy(server.keys, stated.keys)
		delete(server.keys, "mcp_servers")
		server.keys["mcp"] = at
		// Like a missing variable, these faults matter only once the server is to be started.
		server.unset = slices.Concat(entry.unset, reader.faults)
		servers = append(servers, server)
		c.hostFiles = append(c.hostFiles, reader.envFiles...)
	}
	if len(servers) == 0 && len(faults) == 0 {
		faults = Faults{at.faultf("every server of %s is disabled or excluded", file.path)}
	}
	return servers, faults
}
