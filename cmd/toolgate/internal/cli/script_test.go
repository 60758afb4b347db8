//go:build unix

package cli_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestMain(m *testing.M) {
	testscript.Main(withoutCredentials{m}, map[string]func(){"toolgate": func() { os.Exit(cli.Main()) }})
}

// withoutCredentials clears the environment of the tests, but not that of the command that they start.
type withoutCredentials struct{ *testing.M }

func (m withoutCredentials) Run() int {
	testenv.ClearCredentials()
	return m.M.Run()
}

// TestScripts runs each file of testdata/scripts in an empty environment, with a server and a key of its own.
func TestScripts(t *testing.T) { runScripts(t, "testdata/scripts") }

func TestScriptsOnTemporal(t *testing.T) {
	runScripts(t, "testdata/temporal", "TEMPORAL_ADDRESS="+testenv.Variable(t, "TOOLGATE_TEST_TEMPORAL"), "UNIQUE="+rand.Text())
}

func runScripts(t *testing.T, dir string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			server, err := toolgatetest.Start()
			if err != nil {
				return err
			}
			env.Values[serverKey{}], env.Values[jobKey{}] = server, &job{}
			env.Vars = append(append(env.Vars, server.Env()...), "ANTHROPIC_CONFIG_DIR="+env.WorkDir+"/no-profiles", "HOME="+env.WorkDir+"/.home")
			env.Vars = append(env.Vars, variables...)
			addReceiver(t, env)
			env.Defer(func() {
				if err := server.Close(); err != nil {
					env.T().Fatal(err)
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"reply": reply, "expect-refusal": expectRefusal, "sent": sent, "requests": requests,
			"exits": exits, "capture": capture, "await": await, "start": start, "signal": signal, "finish": finish,
			"post": post, "post-and-stop": postAndStop, "hang-up": hangUp, "fetch": fetch, "await-page": awaitPage,
			"receiver": receiver, "received": received,
		},
	})
}

type (
	serverKey struct{}
	jobKey    struct{}
)

func serverOf(ts *testscript.TestScript) *toolgatetest.Server {
	return ts.Value(serverKey{}).(*toolgatetest.Server)
}

// reply scripts the model's next reply from these parts: text TEXT (with Go's escapes), call TOOL JSON,
// tokens IN OUT, stop REASON, status CODE, model NAME, drop, and stall.
func reply(ts *testscript.TestScript, _ bool, args []string) {
	next := func() (word string) {
		word, args = args[0], args[1:]
		return word
	}
	var r toolgatetest.Reply
	midway := toolgatetest.After("content_block_delta", 1)
	for len(args) > 0 {
		switch part := next(); part {
		case "text":
			text, err := strconv.Unquote(`"` + strings.ReplaceAll(next(), `"`, `\"`) + `"`)
			ts.Check(err)
			r = r.Text(text)
		case "call":
			r = r.Call(next(), next())
		case "tokens":
			r = r.Tokens(int64(number(ts, next())), int64(number(ts, next())))
		case "stop":
			r = r.Stop(llm.StopReason(next()))
		case "status":
			r = toolgatetest.HTTPError(number(ts, next()), "scripted \x1b[2J failure")
		case "model":
			r = r.Field("model", strconv.Quote(next()))
		case "drop":
			r = r.Drop(midway)
		case "stall":
			r = r.Stall(midway)
		default:
			ts.Fatalf("unknown part %q", part)
		}
	}
	serverOf(ts).Add(r)
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

func expectRefusal(ts *testscript.TestScript, _ bool, args []string) {
	serverOf(ts).ExpectRefusal(args[0])
}

// sent puts the body of the last request on stdout.
func sent(ts *testscript.TestScript, _ bool, _ []string) {
	all := serverOf(ts).Requests()
	ts.Stdout().Write(all[len(all)-1].Body)
}

// requests N asserts how many requests have been made.
func requests(ts *testscript.TestScript, _ bool, args []string) {
	if got := len(serverOf(ts).Requests()); got != number(ts, args[0]) {
		ts.Fatalf("there were %d requests", got)
	}
}

// exits CODE PROGRAM ARG... runs a program and asserts its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	checkExit(ts, args[0], ts.Exec(args[1], args[2:]...))
}

func checkExit(ts *testscript.TestScript, want string, err error) {
	got := 0
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = failure.ExitCode(), nil
	}
	if ts.Check(err); got != number(ts, want) {
		ts.Fatalf("the exit code is %d", got)
	}
}

// capture NAME FILE REGEXP sets a variable to the first group that matches. FILE may be stdout or stderr.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("no match")
	}
	ts.Setenv(args[0], match[1])
}

// await FILE REGEXP waits until the file matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if text, err := os.ReadFile(ts.MkAbs(args[0])); err == nil && regexp.MustCompile(args[1]).Match(text) {
			return
		}
	}
	ts.Fatalf("it never matched")
}

// await-page URL TEXT waits until the page has the text.
func awaitPage(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(args[0])
		ts.Check(err)
		page, err := io.ReadAll(response.Body)
		ts.Check(errors.Join(err, response.Body.Close()))
		if strings.Contains(string(page), args[1]) {
			return
		}
	}
	ts.Fatalf("the page never had it")
}

// A job is a toolgate in a process group of its own, as a shell would start it.
type job struct{ *exec.Cmd }

// start ARG... starts toolgate, with its output in the files job.out and job.err.
func start(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("sh", append([]string{"-c", `exec toolgate "$@" >job.out 2>job.err`, "sh"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = ts.MkAbs("."), &syscall.SysProcAttr{Setpgid: true}
	for _, name := range []string{"PATH", "HOME", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "TOOLGATE_STORE", "TEMPORAL_ADDRESS", "UNIQUE", "HOOK_URL", "HOOK_SECRET"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	os.Remove(ts.MkAbs("job.out"))
	os.Remove(ts.MkAbs("job.err"))
	ts.Check(cmd.Start())
	ts.Value(jobKey{}).(*job).Cmd = cmd
	ts.Defer(func() { cmd.Process.Kill() })
}

// signal INT|TERM|HUP|KILL signals the job's whole process group, as a terminal does.
func signal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}
	ts.Check(syscall.Kill(-ts.Value(jobKey{}).(*job).Process.Pid, signals[args[0]]))
}

// finish CODE waits for the job, and makes its output the script's. The code of a killed job is -1.
func finish(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Value(jobKey{}).(*job).Wait()
	fmt.Fprint(ts.Stdout(), ts.ReadFile("job.out"))
	fmt.Fprint(ts.Stderr(), ts.ReadFile("job.err"))
	checkExit(ts, args[0], err)
}

// fetch URL [FORM] gets a page, or posts a form to it, and puts the answer on stdout.
func fetch(ts *testscript.TestScript, _ bool, args []string) {
	send := http.Get
	if len(args) > 1 {
		send = func(url string) (*http.Response, error) {
			return http.Post(url, "application/x-www-form-urlencoded", strings.NewReader(args[1]))
		}
	}
	response, err := send(args[0])
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), response.Body)
	ts.Check(err)
}
