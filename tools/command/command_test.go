//go:build unix

package command_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/command"
)

func shell(t testing.TB, script string) command.Command {
	return command.Command{Args: []string{"sh", "-c", script}, Dir: t.TempDir()}
}

func run(ctx context.Context, c command.Command, input string) (string, error) {
	out, err := c.Run(ctx, &toolgate.Call{Input: []byte(input), Run: "run_1", Context: toolgate.Context{"customer": "c-17"}})
	return out.Text, err
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		script, want string
		outcome      error
	}{
		{script: `read -r line && printf '%s\r\n' "$line"`, want: `{"n":9007199254740993,"s":"$(x); y"}`},
		{script: `echo noise >&2; echo fine`, want: "fine"},
		{script: `echo out; echo no stock >&2; exit 3`, want: "error: exit status 3: no stock"},
		{script: `echo only stdout; exit 1`, want: "error: exit status 1: only stdout"},
		{script: `kill -9 $$`, want: "error: the program was ended by a signal: killed", outcome: toolgate.ErrOutcomeUnknown},
		{script: `yes`, want: "error: the program was stopped for printing more than 1000 bytes", outcome: toolgate.ErrOutcomeUnknown},
	} {
		program := shell(t, c.script)
		program.MaxOutput = 1000
		got, err := run(t.Context(), program, "{\n \"n\": 9007199254740993,\n \"s\": \"$(x); y\"\n}")
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want || errors.Is(err, toolgate.ErrNoEffect) || errors.Is(err, toolgate.ErrOutcomeUnknown) != (c.outcome != nil) {
			t.Errorf("%s: got %q (%#v), want %q", c.script, got, err, c.want)
		}
	}
}

func TestAProgramThatCannotStartHasNoEffect(t *testing.T) {
	dir := t.TempDir()
	os.WriteFile(filepath.Join(dir, "plain.sh"), []byte("#!/bin/sh\n"), 0o644)
	os.WriteFile(filepath.Join(dir, "windows.sh"), []byte("#!/bin/sh\r\n"), 0o755)
	for program, want := range map[string]string{"": "no program", "./absent": "does not exist", "plain.sh": "not on PATH",
		"./plain.sh": "chmod", "./windows.sh": "line endings"} {
		_, err := run(t.Context(), command.Command{Args: []string{program}, Dir: dir}, "{}")
		if !errors.Is(err, toolgate.ErrNoEffect) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want no effect and %q", program, err, want)
		}
	}
}

func TestAProgramCanSayThatNothingHappened(t *testing.T) {
	_, err := run(t.Context(), shell(t, `echo the shop is closed >&2; exit 222`), "{}")
	if !toolgate.HadNoEffect(err) || err.Error() != "the shop is closed" {
		t.Errorf("got %#v", err)
	}
}

func TestItRunsInItsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	os.Mkdir("shop", 0o755)
	os.WriteFile("shop/show.sh", []byte("#!/bin/sh\ncat data\n"), 0o755)
	os.WriteFile("shop/data", []byte("here"), 0o644)
	if got, err := run(t.Context(), command.Command{Args: []string{"./show.sh"}, Dir: "shop"}, "{}"); got != "here" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestItGetsOnlyTheListedEnvironment(t *testing.T) {
	t.Setenv("LISTED", "1")
	t.Setenv("UNLISTED", "2")
	got, err := run(t.Context(), command.Command{Args: []string{"env"}, Dir: t.TempDir(),
		Env: []string{"LISTED", "NOT_SET_ANYWHERE", "A=b", command.EnvRun, command.EnvContext}}, "{}")
	want := []string{"PATH=" + os.Getenv("PATH"), "LISTED=1", "A=b", "TOOLGATE_RUN=run_1", `TOOLGATE_CONTEXT={"customer":"c-17"}`}
	if !slices.Equal(strings.Split(got, "\n"), want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestALargeInputNeedNotBeRead(t *testing.T) {
	if got, err := run(t.Context(), shell(t, "echo ok"), `{"a":"`+strings.Repeat("x", 1<<20)+`"}`); got != "ok" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheEndOfCtxKillsWhatTheProgramStarted(t *testing.T) {
	program := shell(t, "sleep 600 >held & wait")
	fifo := filepath.Join(program.Dir, "held")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	go func() {
		held, _ := os.Open(fifo) // returns once the grandchild has it open
		defer held.Close()
		cancel()
		held.Read(make([]byte, 1)) // returns once the grandchild is dead
		close(gone)
	}()
	if _, err := run(ctx, program, "{}"); !errors.Is(err, toolgate.ErrOutcomeUnknown) {
		t.Errorf("got %v, want an unknown outcome", err)
	}
	select {
	case <-gone:
	case <-time.After(30 * time.Second):
		t.Error("the grandchild is still running")
	}
}

func TestAGrandchildHoldingThePipeDoesNotHangIt(t *testing.T) {
	got, err := run(t.Context(), shell(t, "sleep 600 & echo $!"), "{}")
	pid, _ := strconv.Atoi(got)
	if err != nil || pid <= 0 {
		t.Fatalf("got %q, %v", got, err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the call waited for the background process, or killed it: %v", err)
	}
}

func TestALargeResultIsNotCopiedAsItGrows(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := run(t.Context(), shell(t, "head -c 50000000 /dev/zero"), "{}")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; len(got) != 50_000_000 || allocated > 80<<20 {
		t.Errorf("got %d bytes, %v, for %d allocated", len(got), err, allocated)
	}
}
