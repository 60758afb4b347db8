//go:build unix

package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A hookProject is a folder with a config, whose contracts are those of examples/python.
type hookProject struct {
	t         testing.TB
	dir, home string
}

func newHookProject(t testing.TB, files map[string]string) hookProject {
	p := hookProject{t, filepath.Join(t.TempDir(), "my shop"), t.TempDir()}
	p.check(os.CopyFS(p.dir, os.DirFS(filepath.Join(testenv.Root(), "examples", "python"))))
	for name, text := range files {
		p.check(os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
	}
	return p
}

func (p hookProject) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p hookProject) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), "toolgate", args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "ANTHROPIC_API_KEY=dummy", "ANTHROPIC_BASE_URL=http://127.0.0.1:9", quickExit}
	return cmd
}

// quickExit keeps the race detector from waiting a second at each exit.
const quickExit = "GORACE=atexit_sleep_ms=0"

func (p hookProject) output(cmd *exec.Cmd) string {
	p.t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (p hookProject) serve() (url string) {
	cmd := p.command("serve", "--listen", "127.0.0.1:0")
	stdout, err := cmd.StdoutPipe()
	p.check(err)
	p.check(cmd.Start())
	p.t.Cleanup(func() { cmd.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	p.check(err)
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

// A step is a call that the model makes, and a part of the result that it must be shown.
type step struct{ tool, input, shown string }

// session runs Claude Code, and returns what testdata/claudecode/session.cjs prints.
func (p hookProject) session(t *testing.T, key string, args []string, steps ...step) string {
	t.Helper()
	api := tt.NewFunc(t, func(request *tt.Request) tt.Reply {
		turn := request.Turn()
		if turn > 0 {
			shown := request.Results()[0].Text
			if !strings.Contains(shown, steps[turn-1].shown) || strings.Contains(string(request.Body), "c-99") {
				t.Errorf("after %v, the model was shown: %s", steps[turn-1], shown)
			}
		}
		if turn == len(steps) {
			return tt.Text("Done.")
		}
		return tt.Call(steps[turn].tool, steps[turn].input)
	})
	script := filepath.Join(testenv.Root(), "cmd/toolgate/internal/cli/testdata/claudecode/session.cjs")
	cmd := testenv.FrameworkNode(t, append([]string{script}, args...)...)
	// The namespace makes us root, whom Claude Code lets bypass permissions only in a sandbox.
	cmd.Dir, cmd.Env = p.dir, append(append(cmd.Env, api.Env()...), "TOOLGATE_KEY="+key, "IS_SANDBOX=1", quickExit)
	return p.output(cmd)
}

func TestClaudeCodeThroughTheHook(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	const lookUp, refund = "mcp__shop__get_order", "mcp__shop__refund"
	for _, kind := range []string{"command", "http"} {
		t.Run(kind, func(t *testing.T) {
			p := newHookProject(t, map[string]string{"orders.txt": "c-99", "toolgate.yaml": `
contracts: [shop.ape]
context: {customer: c-17}
defaults: {effect: read}
tools:
  - {name: refund, effect: write}
  - {name: Read, verify: {patterns: [c-17]}}
  - {name: Bash, verify: {patterns: [c-17]}}
`})
			install, key := []string{"hook", "install"}, ""
			if kind == "http" {
				key = p.output(p.command("keys", "create", "laptop"))
				install = append(install, "--url", p.serve())
			}
			p.output(p.command(install...))
			expect := func(got string, want ...string) {
				t.Helper()
				if got != strings.Join(want, "\n") {
					t.Errorf("the session printed:\n%s", got)
				}
			}
			const asked = "asked " + refund + " toolgate: rule large: This refund is over $100. -> "

			expect(p.session(t, key, []string{"default", "stop"},
				step{refund, `{"id":"A","amount":250}`, "Call get_order first."},
				step{lookUp, `{"id":"OTHER"}`, "its result is withheld"},
				step{lookUp, `{"id":"OTHER, as structured content"}`, "its result is withheld"},
				step{"Read", fmt.Sprintf(`{"file_path":%q}`, filepath.Join(p.dir, "orders.txt")), ""},
				step{"Bash", `{"command":"cat orders.txt"}`, ""},
				step{lookUp, `{"id":"A"}`, "400"},
				step{refund, `{"id":"A","amount":250}`, ""},
			), asked+"stop", "ended error_during_execution")

			// With nobody to ask, the call does not run, even where Claude Code asks about nothing else.
			expect(p.session(t, key, []string{"bypassPermissions"},
				step{lookUp, `{"id":"A"}`, "400"},
				step{refund, `{"id":"A","amount":250}`, ""},
			), "ended Done.")

			// No refund that was declined counts. A pass does not grant what the settings do not.
			expect(p.session(t, key, []string{"default", "no", "yes", "no"},
				step{lookUp, `{"id":"A"}`, "400"},
				step{refund, `{"id":"A","amount":250}`, "not today"},
				step{refund, `{"id":"A","amount":250}`, "done"},
				step{refund, `{"id":"A","amount":20}`, "Already refunded."},
				step{"Write", fmt.Sprintf(`{"file_path":%q,"content":"x"}`, filepath.Join(p.dir, "new.txt")), "not today"},
			), asked+"no", asked+"yes", "refunded A 250", "asked Write undefined -> no", "ended Done.")

			// A fault blocks: here a key that is wrong, or rules that have gone.
			p.check(os.Remove(filepath.Join(p.dir, "shop.ape")))
			if got := p.session(t, "tg_wrong", []string{"default"}, step{lookUp, `{"id":"A"}`, "never reached"}); !strings.Contains(got, "toolgate could not check this") {
				t.Errorf("the session printed:\n%s", got)
			}
		})
	}
}

func TestTheDigestsOfALocalHookNeedItsUsersSecret(t *testing.T) {
	p := newHookProject(t, map[string]string{"toolgate.yaml": "redact: [pin]\ntools: [{name: card, effect: read}]\n"})
	digests := regexp.MustCompile(`"whole": ?"[^"]+"`)
	digestIn := func(session string) string {
		for _, name := range []string{"PreToolUse", "PostToolUse"} {
			cmd := p.command("hook")
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name":%q,"session_id":%q,"tool_use_id":"a","tool_name":"card",
				"tool_input":{},"tool_response":{"pin":"48151623"}}`, name, session))
			p.output(cmd)
		}
		db, err := store.Open(t.Context(), config.DefaultStore(filepath.Join(p.dir, config.DefaultPath)))
		p.check(err)
		defer db.Close()
		log := journal.Log{Summary: journal.Summary{Run: "claude-code:" + session}}
		p.check(db.External().Refresh(t.Context(), &log))
		records, err := json.Marshal(log.Records)
		p.check(err)
		return digests.FindString(string(records))
	}
	first, again := digestIn("1"), digestIn("2")
	p.home = t.TempDir()
	if anothers := digestIn("3"); first == "" || again != first || anothers == first {
		t.Errorf("one user's digests are %s and %s, and another's is %s", first, again, anothers)
	}
}

// hookInProcess does for each event what "toolgate hook" does, but more quickly.
func (p hookProject) hookInProcess(events []string) {
	path := filepath.Join(p.dir, config.DefaultPath)
	cfg, err := config.Load(path)
	p.check(err)
	settings, err := cfg.GatewayConfig()
	p.check(err)
	settings.Store, err = store.Open(p.t.Context(), config.DefaultStore(path))
	p.check(err)
	defer settings.Store.Close()
	for _, event := range events {
		_, err = gateway.AnswerHook(p.t.Context(), settings, "a secret", []byte(event))
		p.check(err)
	}
}

// BenchmarkHook compares the CPU time of the hook's process with that of "toolgate call". The session
// writes files of 2 kB, and looks up an order at every tenth call.
func BenchmarkHook(b *testing.B) {
	const originRule = "rule on Write:\n    constraints: said(input.file_path) or tainted()\n"
	for _, session := range []struct {
		name, rule string
		earlier    int
	}{{"first call", "", 0}, {"call 1000", "", 1000}, {"call 1000 with origin", originRule, 1000}} {
		b.Run(session.name, func(b *testing.B) {
			p := newHookProject(b, map[string]string{
				"toolgate.yaml": "contracts: [shop.ape]\ncontext: {customer: c-17}\ntools: [{ape: add.ape}, {name: Write, approve: file_path == '/etc/passwd'}]",
				"add.ape":       "task add:\n    inputs: a: Integer\n    outputs: sum: Integer\n    steps:\n        - return a + 1\n" + session.rule,
			})
			cpu := func(cmd *exec.Cmd) time.Duration {
				p.output(cmd)
				return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			eventOf := func(name string, n int) string {
				text := strings.Repeat(fmt.Sprintf("see host%d.example or fmt.Println ", n), 60)
				tool, input, response := "Write", fmt.Sprintf(`{"file_path":"/%d.go","content":%q}`, n, text), fmt.Sprintf(`{"content":%q}`, text)
				if n%10 == 0 {
					tool, input, response = "mcp__shop__get_order", `{"id":"A"}`, `"{\"id\":\"A\",\"customer\":\"c-17\",\"total\":400}"`
				}
				return fmt.Sprintf(`{"session_id":"s","hook_event_name":%q,"tool_use_id":"toolu_%024d","tool_name":%q,"tool_input":%s,"tool_response":%s}`,
					name, n, tool, input, response)
			}
			hook := func(name string, n int) time.Duration {
				cmd := p.command("hook")
				cmd.Stdin = strings.NewReader(eventOf(name, n))
				return cpu(cmd)
			}
			var events []string
			n := 0
			for ; n < session.earlier; n++ {
				events = append(events, eventOf("PreToolUse", n), eventOf("PostToolUse", n))
			}
			p.hookInProcess(events)
			var hooks, calls time.Duration
			for ; b.Loop(); n++ {
				hooks += (hook("PreToolUse", n) + hook("PostToolUse", n)) / 2
				calls += cpu(p.command("call", "add", `{"a":1}`))
			}
			b.ReportMetric(float64(hooks)/float64(calls), "x-call")
			b.ReportMetric(hooks.Seconds()*1000/float64(b.N), "cpu-ms/hook")
		})
	}
}
