package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/toolgatetest"
)

const payConfig = `redact: [card]
tools:
  - {name: pay, description: Pays., input_schema: {type: object}, approve: true, command: [tee, -a, paid.log]}
`

// A terminal is toolgate on a pseudo-terminal, in a project whose one tool needs approval.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	shown  string
	seen   int // how much of shown has been waited for
}

func startInTerminal(t *testing.T, env []string, args ...string) *terminal {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	must(err)
	master := os.NewFile(uintptr(fd), "/dev/ptmx")
	t.Cleanup(func() { master.Close() })
	must(master.SetReadDeadline(time.Now().Add(time.Minute)))
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer tty.Close()

	cmd := exec.CommandContext(t.Context(), "toolgate", args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "ANTHROPIC_CONFIG_DIR="+cmd.Dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(os.WriteFile(filepath.Join(cmd.Dir, "toolgate.yaml"), []byte(payConfig), 0o600))
	must(cmd.Start())
	return &terminal{t: t, cmd: cmd, master: master}
}

func (term *terminal) waitFor(text string) {
	term.t.Helper()
	for !strings.Contains(term.shown[term.seen:], text) {
		buffer := make([]byte, 4096)
		n, err := term.master.Read(buffer)
		term.shown += string(buffer[:n])
		if err != nil {
			term.t.Fatalf("%q was not shown: %v\n%s", text, err, term.shown)
		}
	}
	term.seen += strings.Index(term.shown[term.seen:], text) + len(text)
}

// typeAfter types keys once the text is shown.
func (term *terminal) typeAfter(text, keys string) {
	term.t.Helper()
	term.waitFor(text)
	if _, err := term.master.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
}

// finish waits for the exit code, and returns the inputs that the tool ran with.
func (term *terminal) finish(code int) string {
	term.t.Helper()
	if err := term.cmd.Wait(); term.cmd.ProcessState.ExitCode() != code {
		term.t.Errorf("toolgate ended with %v:\n%s", err, term.shown)
	}
	paid, _ := os.ReadFile(filepath.Join(term.cmd.Dir, "paid.log"))
	return strings.TrimSpace(string(paid))
}

func TestAnAnswerTypedAheadDecidesNothing(t *testing.T) {
	t.Parallel()
	model := toolgatetest.New(t)
	model.Add(toolgatetest.Call("pay", `{"amount":150}`).Call("pay", `{"amount":9000}`), toolgatetest.Text("Finished."))
	term := startInTerminal(t, model.Env(), "run", "Pay")
	term.typeAfter("", "n\nbefore any call was shown\n")
	term.typeAfter("Run it?", "y\ny\ny")
	term.typeAfter("Run it?", "what\n")
	term.typeAfter("Run it?", "n\n")
	term.typeAfter("Why not?", "not that one\n")
	term.waitFor("\x1b[32mdone")
	if paid := term.finish(0); paid != `{"amount":150}` {
		t.Errorf("the tool ran with %s", paid)
	}
	if told := model.Requests()[1].Results()[1].Text; !strings.Contains(told, "Reason: not that one") {
		t.Errorf("the model was told %q", told)
	}
}

func TestAnApproverCanSeeWhatIsMaskedAndDecideLater(t *testing.T) {
	t.Parallel()
	term := startInTerminal(t, append(toolgatetest.New(t).Env(), "NO_COLOR=1"), "call", "pay", `{"card":"9999-9999"}`)
	term.waitFor("[redacted]")
	term.typeAfter("[s]how", "s\n")
	term.waitFor("9999-9999")
	term.typeAfter("Run it?", "l\n")
	term.waitFor("toolgate approve")
	if paid := term.finish(5); paid != "" || strings.Contains(term.shown, "\x1b") {
		t.Errorf("the tool ran with %q, and the terminal shows %q", paid, term.shown)
	}
}
