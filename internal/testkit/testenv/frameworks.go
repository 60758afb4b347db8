package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// frameworks returns a path in the folder that .ci/services/frameworks.sh fills.
func frameworks(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(Variable(t, "TOOLGATE_TEST_FRAMEWORKS"), filepath.FromSlash(path))
}

// FrameworkNode returns a command for a Node.js in which require finds Vercel's SDK, the OpenAI Agents SDK,
// LangChain and the Claude Agent SDK. See [Client].
func FrameworkNode(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Client(t, frameworks(t, "agents/bin/node"), args...)
	cmd.Env = append(cmd.Env, "NODE_PATH="+frameworks(t, "node_modules"))
	return cmd
}

// FrameworkPython returns a command for a Python that has a framework: "agents", for the OpenAI Agents SDK,
// or "langchain". See [Client].
func FrameworkPython(t testing.TB, framework string, args ...string) *exec.Cmd {
	t.Helper()
	return Client(t, frameworks(t, framework+"/bin/python"), args...)
}

// ClaudeCode returns a command for Claude Code. See [Client].
func ClaudeCode(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	found, _ := filepath.Glob(frameworks(t, "node_modules/@anthropic-ai/claude-agent-sdk-*/claude"))
	if len(found) == 0 {
		Missing(t, "Claude Code")
	}
	return Client(t, found[0], args...)
}

// Client returns a command for somebody else's program, in a test that has called [Isolate].
// Its environment has PATH, an empty home folder, dummy keys, and addresses at which nothing listens.
// A variable that is appended to Env replaces these.
func Client(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if !isolated() {
		t.Fatalf("call testenv.Isolate before running %s", program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}, dummyServices...)
	return cmd
}

var dummyServices = []string{
	"ANTHROPIC_API_KEY=dummy", "ANTHROPIC_BASE_URL=http://127.0.0.1:9",
	"OPENAI_API_KEY=dummy", "OPENAI_BASE_URL=http://127.0.0.1:9",
	"TEMPORAL_ADDRESS=127.0.0.1:9", "AWS_EC2_METADATA_DISABLED=true",
	// These would dial the makers' own hosts.
	"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "OPENAI_AGENTS_DISABLE_TRACING=1",
}
