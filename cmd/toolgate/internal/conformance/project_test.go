//go:build unix

package conformance_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// binaryVariable makes the test binary the toolgate command.
const binaryVariable = "CONFORMANCE_IS_TOOLGATE"

func TestMain(m *testing.M) {
	if os.Getenv(binaryVariable) != "" {
		os.Exit(cli.Main())
	}
	testenv.ClearCredentials()
	os.Exit(m.Run())
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A project is a folder with the config of testdata, a store, a scripted model and a shop.
type project struct {
	t        *testing.T
	dir      string
	location string // of the store
	api      *tt.Server

	mu  sync.Mutex
	ran []string
}

func newProject(t *testing.T) *project {
	p := &project{t: t, dir: t.TempDir(), api: tt.New(t)}
	p.location = filepath.Join(p.dir, "store.db")
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		input, _ := io.ReadAll(r.Body)
		text, failed := p.runTool(strings.TrimPrefix(r.URL.Path, "/"), string(input))
		if failed {
			w.WriteHeader(http.StatusInternalServerError)
		}
		io.WriteString(w, text)
	}))
	t.Cleanup(backend.Close)
	ok(t, os.CopyFS(p.dir, os.DirFS("testdata")))
	p.replace("toolgate.yaml", "${SHOP_URL}", backend.URL)
	return p
}

// replace edits one of the project's files.
func (p *project) replace(file, old, new string) {
	path := filepath.Join(p.dir, file)
	text, err := os.ReadFile(path)
	ok(p.t, err)
	if !bytes.Contains(text, []byte(old)) {
		p.t.Fatalf("%s does not have %q", file, old)
	}
	ok(p.t, os.WriteFile(path, bytes.ReplaceAll(text, []byte(old), []byte(new)), 0o600))
}

func (p *project) runTool(tool, input string) (text string, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ran = append(p.ran, describeRun(tool, input))
	return shop(tool, input)
}

// takeRuns returns the calls that have reached the shop since it was last called, sorted.
func (p *project) takeRuns() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	ran := p.ran
	p.ran = nil
	slices.Sort(ran)
	return ran
}

func (p *project) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	ok(p.t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir = p.dir
	// The race detector would otherwise wait a second at each exit.
	cmd.Env = append(p.api.Env(), binaryVariable+"=1", "TOOLGATE_STORE="+p.location, "HOME="+p.dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// toolgate runs a command, which must end with one of the codes, and returns its stdout.
func (p *project) toolgate(codes []int, args ...string) string {
	p.t.Helper()
	var stderr bytes.Buffer
	cmd := p.command(args...)
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if code := cmd.ProcessState.ExitCode(); !slices.Contains(codes, code) {
		p.t.Fatalf("toolgate %q exited with %d:\n%s%s", args, code, out, &stderr)
	}
	return string(out)
}

// The exit codes that a command may end with.
var (
	succeeds    = []int{0}
	mayBeDenied = []int{0, 3, 5}
)

var address = regexp.MustCompile(`http://\S+`)

// start runs a server until the test ends, and returns the first address that it prints.
func (p *project) start(args ...string) (cmd *exec.Cmd, url string) {
	p.t.Helper()
	var stderr bytes.Buffer
	cmd = p.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	ok(p.t, err)
	ok(p.t, cmd.Start())
	stop := func() {
		cmd.Process.Kill()
		cmd.Wait()
	}
	p.t.Cleanup(stop)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url := address.FindString(lines.Text()); url != "" {
			return cmd, url
		}
	}
	stop()
	p.t.Fatalf("toolgate %q printed no address:\n%s", args, &stderr)
	return nil, ""
}

// newKey returns the secret of a new key for the gateway.
func (p *project) newKey() string {
	return strings.TrimSpace(p.toolgate(succeeds, "keys", "create", "shop"))
}
