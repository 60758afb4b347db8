package testenv

import (
	"path/filepath"
	"testing"
)

// SchemaLibraries returns a path in the folder into which .ci/services/schemas.sh installs Zod, Pydantic and resend-mcp.
func SchemaLibraries(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(Variable(t, "TOOLGATE_TEST_SCHEMAS"), filepath.FromSlash(path))
}

// RecentNode returns the Node.js that .ci/services/schemas.sh installs, which is newer than Debian's.
func RecentNode(t testing.TB) string {
	t.Helper()
	return SchemaLibraries(t, "pydantic-new/bin/node")
}
