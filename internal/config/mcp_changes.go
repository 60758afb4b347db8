package config

import (
	"path/filepath"
	"strings"
)

// mcpLockFile returns the path of the file that keeps the definitions of the config's MCP tools as they
// were first seen. It is beside the config, and not in the store, so that it is reviewed and deployed with it.
func (c *Config) mcpLockFile() string {
	return strings.TrimSuffix(c.path, filepath.Ext(c.path)) + ".mcp.lock"
}

// A ChangedTool is one whose MCP server defines it otherwise than when it was first seen.
type ChangedTool struct {
	Server, Name string // the name is the server's own
	Description  string
	Schema       []byte
	// Accept holds the tool to this definition from now on.
	Accept func() error
}

// ChangedTools returns the tools whose calls wait for approval for that reason.
func (s *Toolset) ChangedTools() (changed []ChangedTool) {
	for _, server := range s.mcp.reached {
		for _, tool := range server.client.Changed() {
			accept := func() error { return server.client.Accept(tool.Name) }
			changed = append(changed, ChangedTool{server.client.Name(), tool.Name, tool.Description, tool.Schema, accept})
		}
	}
	return changed
}
