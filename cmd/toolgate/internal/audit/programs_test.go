package audit_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// shopVerdicts are the verdicts on the conversation of shopReply, in every format.
const shopVerdicts = "0:lookup 3:once 4:lookup"

func shopReply(r *tt.Request) tt.Reply {
	if len(r.Tools) == 0 {
		return tt.Text("A title")
	}
	prefix := ""
	if strings.Contains(string(r.Body), "mcp__shop__") {
		prefix = "mcp__shop__"
	}
	return []tt.Reply{
		tt.Text("At once.").Call(prefix+"refund", `{"id":"A","amount":10}`),
		tt.Call(prefix+"get_order", `{"id":"A"}`).Call(prefix+"get_order", `{"id":"B"}`),
		tt.Call(prefix+"refund", `{"id":"A","amount":30.5}`),
		tt.Call(prefix+"refund", `{"id":"B","amount":5}`),
		tt.Text("Done."),
	}[min(r.Turn(), 4)]
}

// runProgram runs a program of testdata/programs in a new folder, which it returns. The program reaches
// the scripted server directly, or through a gateway with no rules if it speaks OpenAI's formats.
func runProgram(t *testing.T, cmd *exec.Cmd, respond func(*tt.Request) tt.Reply) (folder string) {
	api := tt.NewFunc(t, respond).AllowAnyModel()
	db := storetest.Open(t, storetest.SQLite(t))
	key, err := db.Keys().Create(t.Context(), store.Key{Name: "shop", Budget: spend.Budget{Total: 100 * spend.Dollar}})
	if err != nil {
		t.Fatal(err)
	}
	gate, err := gateway.New(gateway.Config{Store: db, APIKey: api.Key, BaseURL: api.URL, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Close()
	server := httptest.NewServer(gate)
	defer server.Close()
	cmd.Dir = t.TempDir()
	cmd.Env = append(append(cmd.Env, api.Env()...), "OPENAI_BASE_URL="+server.URL+"/v1", "OPENAI_API_KEY="+key, "CLAUDE_CONFIG_DIR="+filepath.Join(cmd.Dir, "claude"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return cmd.Dir
}

func program(name string) string {
	path, _ := filepath.Abs(filepath.Join("testdata", "programs", name))
	return path
}

func outcomesOfFiles(t *testing.T, a *audit.Auditor, paths ...string) []string {
	files, err := logs.Find(paths, nil)
	if err != nil {
		t.Fatal(err)
	}
	return summarize(a.Audit(t.Context(), files))
}

func TestRealProgramsLogTheSameVerdicts(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	nodeWith := func(t *testing.T, variable, script string) *exec.Cmd {
		cmd := testenv.FrameworkNode(t, program(script))
		cmd.Env = append(cmd.Env, "NODE_PATH="+filepath.Join(testenv.Variable(t, variable), "node_modules"))
		return cmd
	}
	for name, c := range map[string]struct {
		command func(*testing.T) *exec.Cmd
		files   int
	}{
		"clients":    {func(t *testing.T) *exec.Cmd { return nodeWith(t, "TOOLGATE_TEST_NODE", "clients.cjs") }, 15},
		"tracing":    {func(t *testing.T) *exec.Cmd { return nodeWith(t, "TOOLGATE_TEST_TRACING", "tracing.cjs") }, 7},
		"frameworks": {func(t *testing.T) *exec.Cmd { return testenv.FrameworkNode(t, program("frameworks.cjs")) }, 4},
		"langchain": {func(t *testing.T) *exec.Cmd {
			return testenv.FrameworkPython(t, "langchain", program("langchain_agent.py"))
		}, 4},
		"claudecode": {func(t *testing.T) *exec.Cmd {
			return testenv.FrameworkNode(t, program("claudecode.cjs"), "Refund order A.")
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			folder := runProgram(t, c.command(t), shopReply)
			paths, _ := filepath.Glob(filepath.Join(folder, "*.json*"))
			sessions, _ := filepath.Glob(filepath.Join(folder, "claude", "projects"))
			if paths = append(paths, sessions...); len(paths) != c.files {
				t.Errorf("it wrote %q", paths)
			}
			for _, path := range paths {
				want := shopVerdicts
				if strings.HasPrefix(filepath.Base(path), "unreadable") {
					want = "!"
				}
				if got := outcomesOfFiles(t, shop(t), path); len(got) != 1 || strings.TrimRight(got[0], "0123456789") != want {
					t.Errorf("%s: got %q, want %q", filepath.Base(path), got, want)
				}
			}
		})
	}
}

func TestClaudeCodeWithSubagentCompactionAndFork(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	refund := func(id string) tt.Reply { return tt.Call("mcp__shop__refund", `{"id":"`+id+`","amount":1}`) }
	respond := func(r *tt.Request) tt.Reply {
		var last llm.Content // of the user
		for _, m := range r.Messages {
			if m.Role == llm.User {
				last = m.Content
			}
		}
		switch prompt, results := last.Text(), r.Results(); {
		case strings.Contains(prompt, "summary of the conversation"):
			return tt.Text("<summary>The user wants ORD-333 refunded.</summary>")
		case len(results) > 0 && strings.Contains(results[0].Text, "c-17"):
			return tt.Call("Agent", `{"description":"Refund","subagent_type":"general-purpose","prompt":"Now refund ORD-222.","run_in_background":false}`)
		case len(results) > 0, len(r.Tools) == 0:
			return tt.Text("Done.")
		case strings.Contains(prompt, "Now refund"):
			return refund("ORD-222").Call("mcp__shop__refund", `{"id":"ORD-111","amount":1}`)
		case strings.Contains(prompt, "Once more"):
			return refund("ORD-111")
		case strings.Contains(prompt, "Go on"):
			return refund("ORD-333")
		}
		return tt.Call("mcp__shop__get_order", `{"id":"A"}`)
	}
	folder := runProgram(t, testenv.FrameworkNode(t, program("claudecode.cjs"), "Refund ORD-111.", "/compact", "Go on.", "fork Once more."), respond)
	a := auditorOf(t, `task get_order:
    inputs: id: String
task refund:
    inputs: id: String
    constraints:
        - @said said(id)
        - @lookup not is_empty(calls(get_order))
        - @once is_empty(all_calls(refund, same: id))`)
	paths, _ := filepath.Glob(filepath.Join(folder, "claude", "projects", "*", "*", "subagents"))
	if len(paths) != 1 {
		t.Fatalf("the folders of sub-agents are %q", paths)
	}
	// The sub-agent's calls see the lookup, but its task is not the user's word, nor is the summary.
	session := filepath.Dir(paths[0]) + ".jsonl"
	if got, want := outcomesOfFiles(t, a(), session), []string{"2:said 4:said"}; !slices.Equal(got, want) {
		t.Errorf("the session: got %q, want %q", got, want)
	}
	files, _ := logs.Find([]string{session, filepath.Dir(session)}, nil)
	calls, once := 0, 0
	for report := range a().Audit(t.Context(), files) {
		calls += len(slices.DeleteFunc(report.Steps, func(s audit.Step) bool { return s.IsRepeat }))
		for _, finding := range report.Findings {
			once += strings.Count(fmt.Sprint(finding.Faults), "all_calls")
		}
	}
	// The fork copies one call, which is neither counted again nor held against itself.
	if calls != 6 || once != 1 {
		t.Errorf("with its fork: %d calls, of which %d repeat a refund", calls, once)
	}
}

// auditorOf returns a function that makes a new auditor with the given contracts.
func auditorOf(t *testing.T, source string) func() *audit.Auditor {
	path := filepath.Join(t.TempDir(), "rules.ape")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	return func() *audit.Auditor { return newAuditor(t, path, nil) }
}
