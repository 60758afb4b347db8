//go:build linux

package docstest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// The tutorial and each guide are followed from top to bottom, in one shell, as a reader would.
//
//   - A block with title="NAME" is saved as that file.
//   - Each "$ " line of a console block is run. The lines under it must occur in its output, in order.
//     In those, "..." stands for any text.
//   - A command that ends in "&" runs in the background. It is ready once it has printed the lines under it.
//   - A command must succeed, unless it ends in a comment such as "# exits with 3".
//
// The shell starts in an empty folder with a copy of examples/. It has toolgate, Python with the
// official clients, and an empty PostgreSQL database at $DATABASE_URL.

func TestTheTutorialAndGuidesWork(t *testing.T) {
	python := testenv.Variable(t, "TOOLGATE_TEST_PYTHON")
	for _, p := range pages() {
		if p.isWalkthrough() {
			t.Run(filepath.Base(p.path), func(t *testing.T) {
				t.Parallel()
				if testenv.Isolate(t) { // which also leaves each page its fixed ports
					follow(t, p, python)
				}
			})
		}
	}
}

// A step is a command and what it should print.
type step struct {
	place, command string
	output         []string
}

func stepsOf(b block) (steps []step) {
	continued := false
	for i, line := range strings.Split(strings.TrimSpace(b.code), "\n") {
		if command, prompted := strings.CutPrefix(line, "$ "); prompted {
			steps = append(steps, step{place: fmt.Sprintf("%s:%d", b.path, b.line+i), command: command})
		} else if last := &steps[len(steps)-1]; continued {
			last.command += "\n" + line
		} else if strings.TrimSpace(line) != "" {
			last.output = append(last.output, line)
		}
		continued = strings.HasSuffix(line, `\`)
	}
	return steps
}

var statedExit = regexp.MustCompile(`# exits with (\d+)$`)

// shell returns the lines that run the step and keep its output in a file.
func (s step) shell(log string) string {
	if command, background := strings.CutSuffix(s.command, " &"); background {
		text := fmt.Sprintf(">%s 2>&1 %s &\n", log, command)
		if len(s.output) > 0 {
			start, _, _ := strings.Cut(s.output[len(s.output)-1], "...")
			text += fmt.Sprintf("until grep -qF -- %q %s; do kill -0 $! || exit 1; sleep 0.05; done\n", strings.TrimSpace(start), log)
		}
		return text
	}
	code := "0"
	if match := statedExit.FindStringSubmatch(s.command); match != nil {
		code = match[1]
	}
	return fmt.Sprintf("{ %s\n} >%s 2>&1; code=$?; [ $code = %s ] || { echo \"%s exited with $code\"; exit 1; }\n", s.command, log, code, s.place)
}

func (s step) expected() *regexp.Regexp {
	var lines []string
	for _, line := range s.output {
		words := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
		lines = append(lines, `^\s*`+strings.NewReplacer(`\.\.\.`, `.*`, " ", ` +`).Replace(words)+`\s*$`)
	}
	return regexp.MustCompile(`(?m)` + strings.Join(lines, `(?s:.*)`))
}

func follow(t *testing.T, p page, python string) {
	dir, scratch := t.TempDir(), t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(testenv.Root(), "examples"))); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(must(os.Executable()), filepath.Join(scratch, "toolgate")); err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	var steps []step
	logOf := func(i int) string { return filepath.Join(scratch, fmt.Sprint(i, ".log")) }
	for _, b := range p.blocks {
		if b.title != "" {
			fmt.Fprintf(&script, "cp %s %q\n", write(t, scratch, fmt.Sprint("file", b.line), b.code), b.title)
		} else if b.language == "console" {
			for _, s := range stepsOf(b) {
				script.WriteString(s.shell(logOf(len(steps))))
				steps = append(steps, s)
			}
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", write(t, scratch, "script", script.String()))
	shell.Dir, shell.SysProcAttr, shell.WaitDelay = dir, &syscall.SysProcAttr{Setpgid: true}, time.Second
	shell.Env = append(testenv.Client(t, "bash").Env, "GORACE=atexit_sleep_ms=0", "USER=reader", "DATABASE_URL="+storetest.Database(t),
		"PATH="+strings.Join([]string{scratch, filepath.Dir(python), os.Getenv("PATH")}, ":"))
	said, err := shell.CombinedOutput()
	syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // the servers that the page left running
	if err != nil {
		t.Errorf("%v: %s", err, said)
	}
	for i, s := range steps {
		output, missing := os.ReadFile(logOf(i))
		_, nextMissing := os.Stat(logOf(i + 1))
		if missing == nil && (!s.expected().Match(output) || err != nil && nextMissing != nil) {
			t.Errorf("%s: %s\nprinted:\n%s", s.place, s.command, output)
		}
	}
	if len(steps) == 0 {
		t.Error("the page has no command to run")
	}
}
