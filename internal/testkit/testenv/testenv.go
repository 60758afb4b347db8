// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Missing skips the test, or fails it if TOOLGATE_TEST_STRICT is set, as it is in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TOOLGATE_TEST_STRICT") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// startDir is the folder of the package under test. It is read at once, since a test may change the working directory.
var startDir, _ = os.Getwd()

// Root returns the repository's top folder: the nearest one above the package that holds .ci.
func Root() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".ci")); err == nil {
			return dir
		}
	}
	return startDir
}

// Data returns the path of a file or folder of ../shared/data, beside the repository.
func Data(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", "data", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "../shared/data/"+name)
	}
	return path
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Variable returns an environment variable that locates a service or an installation.
func Variable(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(t, name+" to be set")
	}
	return value
}

// ClearCredentials removes the machine's own API settings from the environment. Call it from
// TestMain in a package whose code reads them.
func ClearCredentials() {
	for _, entry := range os.Environ() {
		if isCredential(entry) {
			name, _, _ := strings.Cut(entry, "=")
			os.Unsetenv(name)
		}
	}
	// The SDK falls back on a saved login, so point it at a folder that holds none.
	os.Setenv("ANTHROPIC_CONFIG_DIR", filepath.Join(Root(), "internal", "testkit", "testenv", "no-profiles"))
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// isCredential reports whether an entry of the environment may hold one of the machine's own keys or endpoints.
func isCredential(entry string) bool {
	prefixes := []string{"ANTHROPIC_", "CLAUDE", "OPENAI_", "AZURE_", "OAI_", "AWS_", "GOOGLE_", "OTEL_", "SERPAPI_", "TEMPORAL_", "TOOLGATE_STORE"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}
