package code

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/internal/process"
)

// linger is how long output is awaited from what an unconfined script left in the background.
const linger = time.Second

// execute runs a saved script to its end or its timeout.
func (e *executor) execute(ctx context.Context, interpreter, script string) (Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	l, output := e.launch(interpreter, script), &process.Capture{Limit: e.MaxOutput + len(startMark)}
	cmd := exec.CommandContext(ctx, l.argv[0], l.argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = e.WorkDir, l.env, output, output, linger
	cmd.ExtraFiles = l.files
	process.Isolate(cmd)
	// Bubblewrap dies with the thread that started it, so no other goroutine may end that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return Outcome{}, toolgate.NoEffect(err)
	}
	err := process.Wait(ctx, cmd)
	if cmd.ProcessState == nil {
		return Outcome{}, toolgate.OutcomeUnknown(err)
	}
	if e.Sandbox == Unconfined && runtime.GOOS != "windows" { // there, the id may be another process's by now
		_ = cmd.Cancel() // there may be nothing left to kill
	}
	killed := ctx.Err() != nil && !cmd.ProcessState.Success()
	if killed && l.cleanUp != nil {
		l.cleanUp()
	}

	outcome := Outcome{cmd.ProcessState.ExitCode(), output.String()}
	if l.marked {
		before, after, started := strings.Cut(outcome.Output, startMark)
		if outcome.Output = after; !started && !killed {
			return Outcome{}, toolgate.NoEffect(fmt.Errorf("the %s sandbox did not start: %s", e.Sandbox, strings.TrimSpace(before)))
		}
	}
	outcome.Output = strings.ToValidUTF8(outcome.Output, "?")
	if output.Full {
		outcome.Output += fmt.Sprintf("\n[Cut: only the first %d bytes were kept.]\n", e.MaxOutput)
	}
	if killed {
		outcome.ExitCode, outcome.Output = timeoutCode, fmt.Sprintf("%s\nTimeout: the script was stopped after %v.\n", outcome.Output, e.Timeout)
	}
	return outcome, nil
}
