//go:build unix

package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

// A shop is a project folder with a scripted model.
type shop struct {
	*testing.T
	dir string
	env []string
}

func newShop(t *testing.T, script ...toolgatetest.Reply) *shop {
	s := &shop{T: t, dir: t.TempDir()}
	s.env = append(toolgatetest.New(t, script...).Env(), "PATH="+os.Getenv("PATH"), "ANTHROPIC_CONFIG_DIR="+filepath.Join(s.dir, "no-profiles"))
	s.write("total.txt", "80")
	s.write("toolgate.yaml", `tools:
  - {name: get_total, description: A total., effect: read, input_schema: {type: object}, command: [cat, total.txt]}
  - name: refund
    description: Pay back.
    approve: amount > 70
    input_schema: {type: object, required: [amount], properties: {amount: {type: number, maximum: 80}}}
    command: [tee, -a, paid.log]`)
	return s
}

func (s *shop) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s *shop) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func (s *shop) command(args ...string) *exec.Cmd {
	cmd := exec.Command("toolgate", args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// start runs the agent, and returns the run's id.
func (s *shop) start() string {
	out, err := s.command("run", "PRIVATE request", "--json").Output()
	id := regexp.MustCompile(`"run":"(\w+)"`).FindSubmatch(out)
	if id == nil {
		s.Fatalf("%s: %v", out, err)
	}
	return string(id[1])
}

func TestAGeneratedTestPassesInAFreshModuleUntilAToolChanges(t *testing.T) {
	t.Parallel()
	s := newShop(t, toolgatetest.Call("get_total", "{\"note\":\"`\\\"\\n\"}"), toolgatetest.Call("refund", `{"amount":95}`),
		toolgatetest.Call("refund", `{"amount":60}`), toolgatetest.Text("Paid."))
	if out, err := s.command("runs", "test", s.start()).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v", out, err)
	}
	sums, err := os.ReadFile(filepath.Join(testenv.Root(), "go.sum"))
	if err != nil {
		t.Fatal(err)
	}
	s.write("go.sum", string(sums))
	const module = "github.com/toolgate/toolgate"
	s.write("go.mod", fmt.Sprintf("module shop\ngo 1.26.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, testenv.Root()))
	build := exec.Command(testenv.Program(t, "go"), "test", "-mod=mod", "-c", "-o", "generated")
	build.Dir = s.dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v", out, err)
	}
	expect := func(want string) {
		t.Helper()
		cmd := exec.Command("./generated", "-test.v")
		cmd.Dir, cmd.Env = s.dir, s.env
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("want %q in:\n%s", want, out)
		}
	}
	expect("--- PASS: TestRun_")
	s.write("total.txt", "81")
	expect("did not return 80")
	s.write("toolgate.yaml", strings.Replace(s.read("toolgate.yaml"), "maximum: 80", "maximum: 50", 1))
	expect(`refund {"amount":60} ran 0 times, want 1`)
	if paid := s.read("paid.log"); strings.Count(paid, "amount") != 1 {
		t.Errorf("the test repeated a write: %s", paid)
	}
}

func TestApprovingInTheDashboardGoesOnWithTheRun(t *testing.T) {
	t.Parallel()
	s := newShop(t, toolgatetest.Call("refund", `{"amount":75}`), toolgatetest.Text("All paid."))
	run := s.start()
	base, stop := s.listen("ui")
	defer stop()
	body := func(res *http.Response, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		data, _ := io.ReadAll(res.Body)
		return string(data)
	}
	verdict := regexp.MustCompile(`name="verdict" value="(\d+)"`).FindStringSubmatch(body(http.Get(base + "approvals")))[1]
	post := func(path string, form url.Values, want string) {
		page := body(http.PostForm(base+path, form))
		for deadline := time.Now().Add(time.Minute); !strings.Contains(page, want); time.Sleep(20 * time.Millisecond) {
			if page = body(http.Get(base + "run?id=" + run)); time.Now().After(deadline) {
				t.Fatalf("%q never showed in:\n%s", want, page)
			}
		}
	}
	own := s.read("toolgate.yaml")
	s.write("toolgate.yaml", "tools: []") // as if the run were another program's
	post("decide", url.Values{"run": {run}, "verdict": {verdict}, "decision": {"approve"}}, "this config has no tool named")
	s.write("toolgate.yaml", own)
	post("resume", url.Values{"run": {run}}, "All paid.")
	if paid := s.read("paid.log"); strings.Count(paid, "75") != 1 {
		t.Errorf("paid %q", paid)
	}
}

func TestTheStandardVariablesTurnOnExport(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*shop){
		"run":    func(s *shop) { s.start() },
		"submit": func(s *shop) { s.command("submit", "PRIVATE request").Run() },
		"serve":  (*shop).askThroughGateway,
	} {
		t.Run(name, func(t *testing.T) {
			received := make(chan []byte, 100)
			collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				data, _ := io.ReadAll(r.Body)
				received <- data
			}))
			s := newShop(t, toolgatetest.Call("refund", `{"amount":95,"note":"PRIVATE"}`), toolgatetest.Text("PRIVATE answer"))
			s.env = append(s.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_SERVICE_NAME=our-shop")
			use(s)
			collector.Close()
			var spans string
			for len(received) > 0 {
				spans += string(<-received)
			}
			for _, want := range []string{"our-shop", "invoke_agent", "chat claude-", "gen_ai.usage", "execute_tool refund", "toolgate.refusal"} {
				if !strings.Contains(spans, want) {
					t.Errorf("%q was not exported", want)
				}
			}
			if strings.Contains(spans, "PRIVATE") {
				t.Error("content was exported")
			}
		})
	}
}

// listen starts a command that prints its address. Stop interrupts it, and waits for its end.
func (s *shop) listen(args ...string) (url string, stop func()) {
	cmd := s.command(args...)
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on ")), func() {
		cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); err != nil {
			s.Error(err)
		}
	}
}

func (s *shop) askThroughGateway() {
	key, _ := s.command("keys", "create", "shop", "--budget", "1").Output()
	base, stop := s.listen("serve", "--listen", "127.0.0.1:0")
	defer stop()
	req, _ := http.NewRequest("POST", base+"/v1/messages", strings.NewReader(`{"model":"`+toolgatetest.ModelName+`","max_tokens":100,
		"messages":[{"role":"user","content":"PRIVATE request"}],
		"tools":[{"name":"refund","input_schema":{"type":"object","properties":{"amount":{"type":"number","maximum":80}}}}]}`))
	req.Header = http.Header{"X-Api-Key": {strings.TrimSpace(string(key))}, "Anthropic-Version": {"2023-06-01"}, "Content-Type": {"application/json"}}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	res.Body.Close()
}
