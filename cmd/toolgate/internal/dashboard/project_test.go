//go:build unix

package dashboard_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

// The refund tool of this config waits for as long as a file named hold exists.
const shopConfig = `tools:
  - name: refund
    description: Pay back.
    approve: true
    timeout: 5s
    input_schema: {type: object}
    command: [sh, -c, 'cat >>paid.log; while [ -e hold ]; do sleep 0.05; done']
`

// A project is a folder in which the real commands run, with a scripted model.
type project struct {
	*testing.T
	dir   string
	env   []string
	model *toolgatetest.Server
}

// eachProject runs a test with a browser on each kind of store.
func eachProject(t *testing.T, test func(*project, browser)) {
	b := newBrowser(t)
	storetest.Each(t, func(t *testing.T, location string) {
		p := &project{T: t, dir: t.TempDir(), model: toolgatetest.New(t)}
		p.env = append(p.model.Env(), asCommand+"=1", "TOOLGATE_STORE="+location, "PATH="+os.Getenv("PATH"), "HOME="+p.dir)
		p.write("toolgate.yaml", shopConfig)
		test(p, b.in(t))
	})
}

func (p *project) write(name, text string) {
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600); err != nil {
		p.Fatal(err)
	}
}

func (p *project) paid() string {
	data, _ := os.ReadFile(filepath.Join(p.dir, "paid.log"))
	return strings.ReplaceAll(string(data), "\n", "")
}

func (p *project) command(args ...string) *exec.Cmd {
	program, err := os.Executable()
	if err != nil {
		p.Fatal(err)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// output runs a command that must end with an exit code.
func (p *project) output(code int, args ...string) string {
	p.Helper()
	cmd, stderr := p.command(args...), new(strings.Builder)
	cmd.Stderr = stderr
	out, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		p.Fatalf("%q: %v\n%s%s", args, cmd.ProcessState, out, stderr)
	}
	return strings.TrimSpace(string(out))
}

// waitingRun runs a command whose run stops for approval, and returns the run's id.
func (p *project) waitingRun(args ...string) string {
	p.Helper()
	return regexp.MustCompile(`"run":"(.*?)"`).FindStringSubmatch(p.output(5, append(args, "--json")...))[1]
}

// A process runs until it is stopped, or the test ends.
type process struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func start(t *testing.T, cmd *exec.Cmd) process {
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	p := process{cmd, bufio.NewScanner(stdout)}
	t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

func (p process) stop(signal os.Signal) {
	p.Process.Signal(signal)
	p.Wait()
}

// address waits for the process to say where it listens.
func (p process) address() string {
	for p.lines.Scan() {
		if address, ok := strings.CutPrefix(p.lines.Text(), "listening on "); ok {
			return address
		}
	}
	return ""
}

func (b browser) approveNext() {
	b.T.Helper()
	b.Do(chromedp.KeyEvent("j"), chromedp.KeyEvent(kb.Enter))
}

func TestAnApprovedCallOutlivesTheDashboardThatWasToRunIt(t *testing.T) {
	eachProject(t, func(p *project, b browser) {
		const model = "claude-haiku-4-5"
		p.model.Add(refund(1).Call("refund", `{"amount":2}`), toolgatetest.Text("Both are settled."))
		run := p.waitingRun("run", "Refund both", "--model", model)
		p.write("hold", "")
		ui := start(p.T, p.command("ui"))
		b.open(ui.address() + "approvals")
		b.approveNext()
		b.cardSays(1, "Approved by")
		b.approveNext()
		eventually(p.T, func() bool { return p.paid() == `{"amount":1}` })
		ui.stop(syscall.SIGKILL)
		os.Remove(filepath.Join(p.dir, "hold"))

		address := start(p.T, p.command("ui")).address()
		eventually(p.T, func() bool { return strings.Contains(get(p, address+"runs?stop=stalled"), run) })
		b.open(address + "run?id=" + run)
		b.Until(`document.querySelector("#status").innerText == "stalled" && document.querySelector(".resume button")`)
		b.open(address + "approvals")
		b.Until(`document.querySelector("#approved").innerText.includes('{"amount":2}')`)
		b.Press("#approved button")
		b.Sees("may or may not have taken effect") // of the first call, so the second asks again
		b.Until(`document.querySelector("[data-state=waiting]") && !document.querySelector("#approved")`)
		b.approveNext()
		eventually(p.T, func() bool { return strings.Contains(get(p, address+"run?id="+run), "Both are settled.") })
		if asked := string(p.model.Requests()[1].Field("model")); p.paid() != `{"amount":1}{"amount":2}` || !strings.Contains(asked, model) {
			p.Errorf("%s was paid, and the run went on with %s", p.paid(), asked)
		}
	})
}

func TestARunThatCtrlCInterruptedCanGoOn(t *testing.T) {
	eachProject(t, func(p *project, b browser) {
		p.model.Add(refund(1).Call("refund", `{"amount":2}`), toolgatetest.Text("Both were paid."))
		run := p.waitingRun("run", "Refund both")
		p.write("hold", "")
		ui := start(p.T, p.command("ui"))
		address := ui.address()
		b.open(address + "approvals")
		b.approveNext()
		b.approveNext()
		eventually(p.T, func() bool { return p.paid() != "" })
		ui.Process.Signal(os.Interrupt)
		eventually(p.T, func() bool {
			res, err := http.Get(address)
			return err != nil || res.Body.Close() != nil
		})
		os.Remove(filepath.Join(p.dir, "hold"))
		ui.Wait()

		b.open(start(p.T, p.command("ui")).address() + "run?id=" + run)
		b.Sees("It has not run yet.")
		b.Press(".resume button")
		b.Sees("Both were paid.")
		if p.paid() != `{"amount":1}{"amount":2}` {
			p.Errorf("%s was paid", p.paid())
		}
	})
}

func TestAnApprovalWakesARunOnTemporal(t *testing.T) {
	server := testenv.Variable(t, "TOOLGATE_TEST_TEMPORAL")
	eachProject(t, func(p *project, b browser) {
		p.env = append(p.env, "TEMPORAL_ADDRESS="+server)
		p.write("toolgate.yaml", shopConfig+"temporal: {task_queue: test-"+rand.Text()+"}")
		p.model.Add(refund(7), toolgatetest.Text("A worker paid it."))
		token := p.output(0, "users", "create", "ann", "--role", "approver")
		p.output(0, "submit", "Refund", "--detach")
		start(p.T, p.command("worker"))
		run := p.waitingRun("submit", "Refund")

		ui := p.command("ui")
		ui.Env = append(ui.Env, "ANTHROPIC_API_KEY=wrong") // so only the worker can go on
		b.open(start(p.T, ui).address() + "run?id=" + run)
		b.signIn(token)
		b.approveNext()
		b.Sees("A worker paid it.")
		b.cardSays(7, "Approved by ann")
		if p.paid() != `{"amount":7}` {
			p.Errorf("%s was paid", p.paid())
		}
	})
}

func TestTheConfigIsReadAsItIsNow(t *testing.T) {
	eachProject(t, func(p *project, b browser) {
		p.write("toolgate.yaml", shopConfig+"budget: [{day: 5}, {name: trial, total: 9}]")
		p.model.Add(toolgatetest.Call("refund", `{"iban":"DE02-1203"}`))
		run := p.waitingRun("run", "Refund")
		address := start(p.T, p.command("ui")).address()
		b.open(address)
		b.Sees("of $5.00")
		b.Sees("trial")
		wantAll(p.T, get(p, address+"run?id="+run), "DE02-1203")

		p.write("toolgate.yaml", shopConfig+"budget: {day: 50}\nredact: [iban]")
		b.open(address)
		b.Until(`document.body.innerText.includes("of $50.00") && !document.body.innerText.includes("trial")`)
		wantNone(p.T, get(p, address+"run?id="+run), "DE02-1203")
		for _, broken := range []string{shopConfig + "redact: [iban", ""} {
			p.write("toolgate.yaml", broken)
			if status, body := (client{t: p.T, url: address}).do("GET", "run?id="+run, ""); status != 503 || strings.Contains(body, "DE02") {
				p.Errorf("with the config %q: %d\n%s", broken, status, body)
			}
		}
	})
}

func TestSignInThroughAnOpenIDProvider(t *testing.T) {
	installed, node := testenv.Variable(t, "TOOLGATE_TEST_OIDC"), testenv.Program(t, "node")
	if !testenv.Isolate(t) {
		return
	}
	eachProject(t, func(p *project, b browser) {
		cmd := exec.Command(node, "testdata/provider.mjs")
		cmd.Env = []string{"TOOLGATE_TEST_OIDC=" + installed}
		input, _ := cmd.StdinPipe()
		provider := start(p.T, cmd)
		issuer := provider.address()
		configure := func(roles string) {
			p.write("toolgate.yaml", fmt.Sprintf("%sui: {oidc: {issuer: %q, client_id: toolgate, scopes: [groups], %s}}", shopConfig, issuer, roles))
		}
		configure(`admins: [Boss@example.com], approvers: ["group:support"], viewers: ["*@example.com"]`)
		p.model.Add(refund(7), toolgatetest.Text("Paid."))
		run := p.waitingRun("run", "Refund")
		p.env = append(p.env, "TOOLGATE_OIDC_CLIENT_SECRET=a secret for tests")
		address := start(p.T, p.command("ui")).address()
		fmt.Fprintln(input, address)
		provider.lines.Scan()
		signIn := func(name, want string) {
			p.Helper()
			b.clearCookies()
			b.open(address + "run?id=" + run)
			b.Press("#oidc")
			b.Until(`document.querySelector("[name=login]")`)
			b.Do(chromedp.SendKeys(chromedp.CSS("[name=login]"), name+kb.Enter))
			b.Sees(want)
		}

		signIn("unverified", "has no role here")
		signIn("boss", "boss@example.com · admin")
		signIn("bob", "It waits for an approver.")
		signIn("staff-1", "staff-1@example.com · approver")
		b.approveNext()
		b.cardSays(7, "Approved by staff-1@example.com")
		b.Sees("Paid.")

		configure(`viewers: ["group:support"]`)
		b.open(address)
		b.Sees("staff-1@example.com · viewer")
		p.output(0, "users", "revoke", "staff-1@example.com")
		b.open(address)
		b.Sees("Sign in with localhost")
		signIn("staff-1", "has been revoked")
		b.open(address + "oidc-callback?code=a&state=b")
		b.Sees("did not start in this browser")
		wantAll(p.T, p.output(0, "changes"), "user.sign-in", "user.revoke", "boss@example.com")
	})
}
