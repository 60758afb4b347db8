package testenv

import (
	"path/filepath"
	"testing"
)

// NodeModules returns the folder into which .ci/services/npm-mcp.sh installs its packages.
func NodeModules(t testing.TB) string {
	t.Helper()
	return filepath.Join(Variable(t, "TOOLGATE_TEST_NPM"), "node_modules")
}

// MCPServer returns the command for a reference server, such as "filesystem".
func MCPServer(t testing.TB, name string, args ...string) []string {
	t.Helper()
	script := filepath.Join(NodeModules(t), "@modelcontextprotocol", "server-"+name, "dist", "index.js")
	return append([]string{Program(t, "node"), script}, args...)
}
