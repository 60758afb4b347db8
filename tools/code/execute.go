package code

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/internal/process"
)

// backgroundOutputWait is how long output is awaited from what an unconfined script left running.
const backgroundOutputWait = time.Second

// A limitError says why a script was killed before its timeout.
type limitError struct{ error }

// execute runs a saved script until it ends, times out or passes a limit.
func (e *executor) execute(ctx context.Context, interpreter, script string) (Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	l, err := e.launch(interpreter, script)
	if err != nil {
		return Outcome{}, toolgate.NoEffect(err)
	}
	defer l.close()

	output := &scriptOutput{Capture: process.Capture{Limit: e.MaxOutput + len(startMark)}}
	if l.info != nil {
		// Before the mark, the sandbox's root folder is still this machine's.
		output.onStart = func() {
			if err := e.watchUsage(ctx, l.info); err != nil {
				kill(limitError{err})
			}
		}
	}
	cmd := exec.CommandContext(ctx, l.argv[0], l.argv[1:]...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = e.WorkDir, l.env, l.files
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, backgroundOutputWait
	process.Isolate(cmd)
	// Bubblewrap dies with the thread that started it, so no other goroutine may end that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return Outcome{}, toolgate.NoEffect(err)
	}
	err = process.Wait(ctx, cmd)
	if cmd.ProcessState == nil {
		return Outcome{}, toolgate.OutcomeUnknown(err)
	}
	if e.Sandbox == Unconfined && runtime.GOOS != "windows" { // there, the id may be another process's by now
		_ = cmd.Cancel() // there may be nothing left to kill
	}
	var killedFor error
	if !cmd.ProcessState.Success() {
		killedFor = context.Cause(ctx)
	}
	if killedFor != nil && l.cleanUp != nil {
		l.cleanUp()
	}
	return e.outcome(cmd.ProcessState.ExitCode(), &output.Capture, killedFor)
}

// outcome words the end of a script for the model. killedFor is nil if the script ended by itself.
func (e *executor) outcome(exitCode int, output *process.Capture, killedFor error) (Outcome, error) {
	text := output.String()
	if e.Sandbox != Unconfined {
		before, after, started := strings.Cut(text, startMark)
		if !started && killedFor == nil {
			return Outcome{}, toolgate.NoEffect(fmt.Errorf("the %s sandbox did not start: %s", e.Sandbox, strings.TrimSpace(before)))
		}
		text = after
	}
	text = strings.ToValidUTF8(text, "?")
	if output.Full {
		text += fmt.Sprintf("\n[Cut: only the first %d bytes were kept.]\n", e.MaxOutput)
	}
	if limit, ok := errors.AsType[limitError](killedFor); ok {
		return Outcome{killedCode, fmt.Sprintf("%s\nKilled: the script was stopped because %v.\n", text, limit)}, nil
	}
	if killedFor != nil {
		return Outcome{timeoutCode, fmt.Sprintf("%s\nTimeout: the script was stopped after %v.\n", text, e.Timeout)}, nil
	}
	return Outcome{exitCode, text}, nil
}

// A scriptOutput captures what a script prints, and notices the start mark.
type scriptOutput struct {
	process.Capture
	onStart func() // runs in a goroutine of its own; may be nil
}

func (o *scriptOutput) Write(p []byte) (int, error) {
	if o.onStart != nil && bytes.Contains(p, []byte(startMark)) {
		go o.onStart()
		o.onStart = nil
	}
	return o.Capture.Write(p)
}
