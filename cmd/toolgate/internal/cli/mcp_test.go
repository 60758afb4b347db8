//go:build unix

package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// An mcpProject is a folder with two tools. A refund adds a line to the file refunds, and then waits
// for the file proceed. A purchase costs a dollar, and is only for the tier gold.
type mcpProject struct {
	t   *testing.T
	dir string
}

func newMCPProject(t *testing.T) mcpProject {
	t.Parallel()
	p := mcpProject{t, t.TempDir()}
	p.write("toolgate.yaml", `contracts: [rules.ape]
context: {tier: gold}
tools:
  - name: refund
    description: Refunds.
    input_schema: {type: object}
    timeout: 20s
    command: [sh, -c, 'echo >>refunds; for i in $(seq 400); do [ -e proceed ] && break; sleep 0.05; done; echo refunded']
  - {name: buy, description: Buys., input_schema: {type: object}, price: 1, command: [echo, bought]}
`)
	p.write("rules.ape", "context: tier: String\n\ntask buy:\n    constraints:\n        - context.tier == \"gold\" else \"Gold only.\"\n")
	return p
}

func (p mcpProject) write(name, text string) {
	p.check(os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

func (p mcpProject) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p mcpProject) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), "toolgate", args...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TOOLGATE_MCP_TOKEN=dummy"}
	return cmd
}

func (p mcpProject) run(args ...string) string {
	p.t.Helper()
	out, err := p.command(args...).Output()
	p.check(err)
	return strings.TrimSpace(string(out))
}

func (p mcpProject) listen() (server *exec.Cmd, url string) {
	server = p.command("mcp", "--listen", "127.0.0.1:0")
	stdout, err := server.StdoutPipe()
	p.check(err)
	p.check(server.Start())
	p.t.Cleanup(func() { server.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	p.check(err)
	return server, strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func (p mcpProject) connect(transport mcp.Transport) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(p.t.Context(), transport, nil)
	p.check(err)
	p.t.Cleanup(func() { session.Close() })
	return session
}

func (p mcpProject) connectTo(url, token string) *mcp.ClientSession {
	return p.connect(&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}, DisableStandaloneSSE: true})
}

// start starts a server and connects to it.
func (p mcpProject) start(overHTTP bool) (*exec.Cmd, *mcp.ClientSession) {
	if overHTTP {
		server, url := p.listen()
		return server, p.connectTo(url, "dummy")
	}
	server := p.command("mcp")
	return server, p.connect(&mcp.CommandTransport{Command: server})
}

func callOverMCP(session *mcp.ClientSession, tool string) string {
	result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool})
	if err != nil {
		return err.Error()
	}
	content, _ := json.Marshal(result.Content)
	return string(content)
}

func (p mcpProject) expect(got, want string) {
	p.t.Helper()
	if !strings.Contains(got, want) {
		p.t.Errorf("got %s, want %q", got, want)
	}
}

func (p mcpProject) refunds() int {
	text, _ := os.ReadFile(filepath.Join(p.dir, "refunds"))
	return bytes.Count(text, []byte("\n"))
}

// startRefund returns once the command is running. The answer arrives on the channel.
func (p mcpProject) startRefund(session *mcp.ClientSession) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- callOverMCP(session, "refund") }()
	for p.refunds() == 0 && len(answer) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	return answer
}

func TestMCPAnswersAWriteBeforeItStops(t *testing.T) {
	for _, overHTTP := range []bool{false, true} {
		t.Run(fmt.Sprint("HTTP=", overHTTP), func(t *testing.T) {
			p := newMCPProject(t)
			server, session := p.start(overHTTP)
			answer := p.startRefund(session)
			p.check(server.Process.Signal(syscall.SIGTERM))
			time.Sleep(200 * time.Millisecond) // for the signal to arrive first
			p.write("proceed", "")
			p.expect(<-answer, "refunded")
		})
	}
}

func TestMCPDoesNotRepeatAWriteAfterItIsKilled(t *testing.T) {
	p := newMCPProject(t)
	server, session := p.start(false)
	p.startRefund(session)
	p.check(server.Process.Kill())
	p.write("proceed", "")
	_, session = p.start(false)
	p.expect(callOverMCP(session, "refund"), "Outcome unknown")
	p.expect(callOverMCP(session, "refund"), "may have taken effect")
	if p.refunds() != 1 {
		t.Errorf("it refunded %d times", p.refunds())
	}
}

func TestMCPAppliesAChangeToAKeyFromTheNextCall(t *testing.T) {
	p := newMCPProject(t)
	key := p.run("keys", "create", "shop", "--budget", "100")
	_, url := p.listen()
	session := p.connectTo(url, key)
	p.expect(callOverMCP(session, "buy"), "bought")
	for _, step := range []struct{ change, want string }{
		{"update shop --budget 1", "$1"},
		{"update shop --budget 100 --context tier=basic", "Gold only."},
		{"update shop --context tier=gold --rpm 1", "bought"},
		{"list", "Too Many Requests"},
		{"revoke shop", "Unauthorized"},
	} {
		p.run(append([]string{"keys"}, strings.Fields(step.change)...)...)
		p.expect(callOverMCP(session, "buy"), step.want)
	}
}

func TestMCPDoesNotRepeatAWriteThatTheTypeScriptClientGaveUpOn(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	for _, overHTTP := range []bool{false, true} {
		t.Run(fmt.Sprint("HTTP=", overHTTP), func(t *testing.T) {
			script, err := filepath.Abs("testdata/mcp_reconnect.cjs")
			client := testenv.Client(t, testenv.Program(t, "node"), script)
			client.Env = append(client.Env, "NODE_PATH="+testenv.NodeModules(t))
			p := newMCPProject(t)
			p.check(err)
			client.Dir, client.Env = p.dir, append(client.Env, "HOME="+p.dir)
			if overHTTP {
				_, url := p.listen()
				client.Args = append(client.Args, url)
			}
			out, err := client.CombinedOutput()
			p.expect(string(out), "refunded")
			p.expect(string(out), "It ran once")
			if err != nil || p.refunds() != 1 {
				t.Errorf("it refunded %d times: %v", p.refunds(), err)
			}
		})
	}
}
