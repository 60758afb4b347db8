package code_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/code"
)

// A box is the tool behind a gate, with a work folder inside a folder of the test's own.
type box struct {
	t             *testing.T
	session       *toolgate.Session
	outside, work string
}

func newBox(t *testing.T, config code.Config) *box {
	t.Helper()
	if config.Sandbox == "" {
		testenv.Program(t, "bwrap")
		testenv.Program(t, "/usr/bin/python3")
	}
	testenv.Program(t, "sh")
	b := &box{t: t, outside: t.TempDir()}
	b.work = filepath.Join(b.outside, "work")
	config.WorkDir = b.work
	tool, err := code.Tool(config)
	if err != nil {
		t.Fatal(err)
	}
	gate, err := toolgate.NewGate(tool)
	if err != nil {
		t.Fatal(err)
	}
	if b.session, err = gate.Open(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *box) call(language, script string) *journal.Result {
	b.t.Helper()
	input, _ := json.Marshal(code.Block{Language: language, Code: script})
	result, err := b.session.Call(b.t.Context(), llm.ToolUse{Name: code.Name, Input: input})
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *box) run(language, script string) code.Outcome {
	b.t.Helper()
	result := b.call(language, script)
	if result.Status != journal.StatusOK {
		b.t.Fatalf("the call was %s: %s", result.Status, result.Text())
	}
	return code.ParseOutcome(result.Text())
}

func names(t *testing.T, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func TestScriptsRunInTheWorkFolder(t *testing.T) {
	b := newBox(t, code.Config{})
	if got := b.call("python", "# filename: lib/sum.py\nprint(1+2)").Text(); got != "exitcode: 0 (execution succeeded)\nCode output: 3\n" {
		t.Errorf("got %q", got)
	}
	if got := b.call("sh", "python3 lib/sum.py; echo oops >&2; exit 7").Text(); got != "exitcode: 7 (execution failed)\nCode output: 3\noops\n" {
		t.Errorf("got %q", got)
	}
	if got := b.run("Bash", "[[ a == a ]] && echo x > /tmp/x && cat /tmp/x"); got != (code.Outcome{Output: "x\n"}) {
		t.Errorf("got %+v", got)
	}
	if got := b.run("ruby", "puts 1"); got.ExitCode != 1 || !strings.Contains(got.Output, "unknown language") {
		t.Errorf("got %+v", got)
	}
	if got := names(t, b.work); !slices.Equal(got, []string{"lib"}) {
		t.Errorf("the work folder holds %v", got)
	}
}

func TestAScriptSeesNothingOfTheHost(t *testing.T) {
	t.Setenv("TOOLGATE_TEST_VALUE", "inherited")
	shown := t.TempDir()
	b := newBox(t, code.Config{ReadOnly: []string{shown}})
	for _, dir := range []string{b.outside, shown} {
		if err := os.WriteFile(filepath.Join(dir, "note"), []byte("kept"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	connect := fmt.Sprintf("import socket; socket.create_connection(('127.0.0.1', %d), 2)", listener.Addr().(*net.TCPAddr).Port)

	if got := b.run("python", connect); !strings.Contains(got.Output, "ConnectionRefusedError") {
		t.Errorf("connecting to the test's listener gave %+v", got)
	}
	if got := b.run("sh", "env; cat /proc/[0-9]*/environ"); !strings.Contains(got.Output, "HOME=/tmp") || strings.Contains(got.Output, "inherited") {
		t.Errorf("the environment is %q", got.Output)
	}
	if got := b.run("sh", "cat "+b.outside+"/note ../note"); strings.Contains(got.Output, "kept") {
		t.Errorf("a file outside was read: %+v", got)
	}
	if got := b.run("sh", fmt.Sprintf("cat %s/note; echo changed > %[1]s/note", shown)); got.ExitCode == 0 || !strings.HasPrefix(got.Output, "kept") {
		t.Errorf("a read-only folder gave %+v", got)
	}
	if got := b.run("python", "import os; print([os.access(p, os.W_OK) for p in ('.', '/', '/usr', '/etc', '/dev')])"); got.Output != "[True, False, False, False, False]\n" {
		t.Errorf("writable: %s", got.Output)
	}
}

func TestAFilenameStaysInTheWorkFolder(t *testing.T) {
	b := newBox(t, code.Config{})
	target := filepath.Join(b.outside, "target")
	if err := os.WriteFile(target, []byte("kept"), 0o644); err != nil {
		t.Fatal(err)
	}
	b.run("sh", "ln -s .. up; ln -s "+b.outside+" abs; ln -s ../target link; mkfifo pipe")
	for _, name := range []string{"../x.sh", filepath.Join(b.outside, "x.sh"), "up/x.sh", "abs/x.sh", "up/new/x.sh", "a/../../x.sh"} {
		if got := b.run("sh", "# filename: "+name+"\necho ran"); got.ExitCode != 1 || !strings.Contains(got.Output, "was not run") {
			t.Errorf("%s: %+v", name, got)
		}
	}
	for _, name := range []string{"link", "pipe", "-c"} {
		if got := b.run("sh", "# filename: "+name+"\necho ran"); got != (code.Outcome{Output: "ran\n"}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if kept, _ := os.ReadFile(target); string(kept) != "kept" || !slices.Equal(names(t, b.outside), []string{"target", "work"}) {
		t.Errorf("outside there is %v, and the target holds %q", names(t, b.outside), kept)
	}
}

func TestLimits(t *testing.T) {
	b := newBox(t, code.Config{MaxMemory: 200 << 20, MaxOutput: 1000})
	if got := b.run("python", "bytearray(400 << 20)"); !strings.Contains(got.Output, "MemoryError") {
		t.Errorf("memory: %+v", got)
	}
	if got := b.run("python", "print('é' * 3000000)"); got.ExitCode != 0 || len(got.Output) > 1100 || !strings.Contains(got.Output, "[Cut") {
		t.Errorf("output: exit code %d, %d bytes", got.ExitCode, len(got.Output))
	}
}

func TestNoProcessOutlivesAScript(t *testing.T) {
	const beat = "sh -c 'while :; do echo >> beats; sleep 0.02; done' >/dev/null 2>&1 &\nwhile [ ! -s beats ]; do sleep 0.01; done; echo begun\n"
	for name, c := range map[string]struct {
		config code.Config
		script string
		exit   int
	}{
		"timeout":            {code.Config{Timeout: time.Second}, "setsid " + beat + "sleep 30", 124},
		"exit":               {code.Config{}, "setsid " + beat, 0},
		"unconfined timeout": {code.Config{Sandbox: code.Unconfined, Timeout: time.Second}, beat + "sleep 30", 124},
		"unconfined exit":    {code.Config{Sandbox: code.Unconfined}, beat, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, c.config)
			if got := b.run("sh", c.script); got.ExitCode != c.exit || !strings.HasPrefix(got.Output, "begun\n") {
				t.Fatalf("got %+v", got)
			}
			time.Sleep(100 * time.Millisecond)
			before, _ := os.ReadFile(filepath.Join(b.work, "beats"))
			time.Sleep(200 * time.Millisecond)
			if after, _ := os.ReadFile(filepath.Join(b.work, "beats")); len(after) != len(before) {
				t.Error("a process is still writing")
			}
		})
	}
}

func TestUnconfinedScriptsInheritNoEnvironment(t *testing.T) {
	t.Setenv("TOOLGATE_TEST_VALUE", "inherited")
	if got := newBox(t, code.Config{Sandbox: code.Unconfined}).run("sh", "echo [$TOOLGATE_TEST_VALUE]"); got.Output != "[]\n" {
		t.Errorf("got %+v", got)
	}
}

// standIn puts a script on PATH in place of a container engine, and returns what it was called with.
func standIn(t *testing.T, engine code.Sandbox, onRun string) (calls func() string) {
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\necho \"$*\" >> %s/calls\n[ \"$1\" = run ] || exit 0\n%s\n", dir, onRun)
	if err := os.WriteFile(filepath.Join(dir, string(engine)), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return func() string {
		data, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return string(data)
	}
}

func TestContainersAgainstAStandIn(t *testing.T) {
	for _, engine := range []code.Sandbox{code.Docker, code.Podman} {
		calls := standIn(t, engine, `echo Pulling; while [ "$1" != my-image ]; do shift; done; shift 4; exec "$@"`)
		b := newBox(t, code.Config{Sandbox: engine, Image: "my-image", Timeout: 500 * time.Millisecond})
		if got := b.run("sh", "echo hi; exit 3"); got != (code.Outcome{ExitCode: 3, Output: "hi\n"}) {
			t.Errorf("%s: %+v", engine, got)
		}
		noProxy := map[code.Sandbox]string{code.Docker: "--env https_proxy= --env HTTPS_PROXY= ", code.Podman: "--http-proxy=false"}
		for _, want := range []string{noProxy[engine], "--rm", "--network none", "--read-only", "--cap-drop ALL", "--memory 2147483648", "source=" + b.work + ",target=/work"} {
			if !strings.Contains(calls(), want) {
				t.Errorf("%s was not given %s: %s", engine, want, calls())
			}
		}
		if got := b.run("sh", "sleep 30"); got.ExitCode != 124 || !strings.Contains(calls(), "\nrm --force toolgate-") {
			t.Errorf("%s: a timeout gave %+v, after %s", engine, got, calls())
		}
	}
}

func TestASandboxThatFailsIsNotAScriptThatFails(t *testing.T) {
	standIn(t, code.Docker, "echo Cannot connect to the daemon >&2; exit 125")
	got := newBox(t, code.Config{Sandbox: code.Docker}).call("sh", "true")
	if got.Status != journal.StatusNotRun || !strings.Contains(got.Text(), "did not start: Cannot connect") {
		t.Errorf("the call was %s: %s", got.Status, got.Text())
	}
}

func TestBadConfigurations(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("HOME", filepath.Join(dir, "home"))
	work := filepath.Join(dir, "work")
	for want, config := range map[string]code.Config{
		"apt install bubblewrap":  {WorkDir: work},
		"docker is not on PATH":   {WorkDir: work, Sandbox: code.Docker},
		"it must be bubblewrap":   {WorkDir: work, Sandbox: "none"},
		"needs a work folder":     {Sandbox: code.Unconfined},
		"the whole home folder":   {WorkDir: dir, Sandbox: code.Unconfined},
		"cannot be negative":      {WorkDir: work, Timeout: -1},
		"a path for scripts to r": {WorkDir: work, ReadOnly: []string{work}},
	} {
		if _, err := code.Tool(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBlocks(t *testing.T) {
	for markdown, want := range map[string][]code.Block{
		"no code, only `this`":                             nil,
		"```python\nprint(1)\n```\nthen\n~~~sh\nls\n~~~":   {{Language: "python", Code: "print(1)\n"}, {Language: "sh", Code: "ls\n"}},
		"```sh\r\nls\r\n```\r\n":                           {{Language: "sh", Code: "ls\n"}},
		"1. Run:\n   ```sh\n   if a; then\n     b\n   ```": {{Language: "sh", Code: "if a; then\n  b\n"}},
		"````python\ns = '''\n```\n'''\n````":              {{Language: "python", Code: "s = '''\n```\n'''\n"}},
		"```\npip list\n```\n```\nx = 1\n```":              {{Language: "sh", Code: "pip list\n"}, {Language: "python", Code: "x = 1\n"}},
		"```sh\nls\n```\n```sh\nrm -r buil":                {{Language: "sh", Code: "ls\n"}},
		"````sh\nls\n```":                                  nil,
		"```sh\nls\n``":                                    nil,
		"```sh\n```":                                       nil,
	} {
		if got := code.Blocks(markdown); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", markdown, got)
		}
	}
}
