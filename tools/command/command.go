// Package command makes a tool of a program. The call's input is JSON on its standard input, and
// its standard output is the result. No shell is involved, and nothing that the model wrote
// reaches its arguments or its environment.
//
//	refund := toolgate.Tool{Name: "refund", Description: "Refund an order.", Schema: schema,
//		Handler: command.Command{Args: []string{"./refund.sh"}, Env: []string{"HOME"}}.Run}
//
// [Command.Run] says what each exit status means. Name [EnvIdempotencyKey] in Env so that the
// program can ignore repeats. Package guard adds retries and limits.
package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/internal/process"
)

// DefaultMaxOutput is how many bytes a program may print unless [Command.MaxOutput] is set.
const DefaultMaxOutput = 64 << 20

// Variables that describe the call. A program gets those that [Command.Env] names.
const (
	EnvIdempotencyKey = "TOOLGATE_IDEMPOTENCY_KEY" // the same across retries and resumes
	EnvRun            = "TOOLGATE_RUN"             // the run's id
	EnvContext        = "TOOLGATE_CONTEXT"         // the run's context, as a JSON object
)

// ExitNoEffect is the exit status by which a program says that it failed and changed nothing, so
// that the call may be tried again. No shell, signal or common program gives it by accident.
const ExitNoEffect = 222

const (
	maxStderr = 1 << 20
	// linger is how long output is awaited after the program has exited, since a process that it
	// left in the background may hold the pipes open for ever.
	linger = time.Second
)

// A Command is a program to run for each call.
type Command struct {
	// Args are the program and its arguments. A bare name is looked up on PATH; any other
	// relative path starts at Dir.
	Args []string
	Dir  string // where it runs; "" is the current folder
	// Env is its whole environment apart from PATH. An entry is NAME=value, or a bare NAME: one of
	// this process's variables to pass on, or one that describes the call, such as [EnvRun].
	Env []string
	// MaxOutput is how many bytes it may print before it is killed; 0 means DefaultMaxOutput.
	MaxOutput int
}

// Find returns the path of the program, or the reason that it cannot be run.
func (c Command) Find() (string, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return "", errors.New("the command names no program")
	}
	program := c.Args[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		dir, err := filepath.Abs(c.Dir)
		if err != nil {
			return "", err
		}
		program = filepath.Join(dir, program)
	}
	path, err := exec.LookPath(program)
	switch {
	case errors.Is(err, os.ErrNotExist):
		err = fmt.Errorf("the program %s does not exist", c.Args[0])
	case errors.Is(err, os.ErrPermission):
		err = fmt.Errorf("the program %s is not executable (chmod +x makes it so)", c.Args[0])
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("the program %s is not on PATH (one in the working folder is written ./%[1]s)", c.Args[0])
	}
	return path, err
}

// Run is a [toolgate.Handler]. A program that cannot start or exits with [ExitNoEffect] has had no
// effect, one that exits with any other status but 0 has failed, and one that is killed has an
// unknown outcome. When ctx ends, the program and the processes that it started are killed.
//
// The result is its standard output, less the final line ending. The error of a failure has its
// standard error or, if that is empty, its output. A process that it leaves in the background is left
// alone, and that output is awaited for one second. Windows has no signals, so there a program that is
// killed from outside counts as failed.
func (c Command) Run(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	path, err := c.Find()
	if err != nil {
		return toolgate.Output{}, toolgate.NoEffect(err)
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	stdout, stderr := &process.Capture{Limit: cmp.Or(c.MaxOutput, DefaultMaxOutput), OnFull: kill}, &process.Capture{Limit: maxStderr}
	cmd := exec.CommandContext(ctx, path, c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = c.Dir, c.environment(call), linger
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inputLine(call.Input), stdout, stderr
	process.Isolate(cmd)
	if err := cmd.Start(); err != nil {
		return toolgate.Output{}, toolgate.NoEffect(c.startError(err))
	}
	err = process.Wait(ctx, cmd)

	switch state := cmd.ProcessState; {
	case stdout.Full:
		err = fmt.Errorf("the program was stopped for printing more than %d bytes", stdout.Limit)
	case state == nil:
	case state.Success():
		return toolgate.Output{Text: stdout.Text()}, nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case state.ExitCode() == ExitNoEffect:
		return toolgate.Output{}, toolgate.NoEffect(errors.New(cmp.Or(stderr.Text(), stdout.Text(), state.String())))
	case state.Exited():
		return toolgate.Output{}, withOutput(state.String(), cmp.Or(stderr.Text(), stdout.Text()))
	default:
		err = withOutput("the program was ended by a "+state.String(), stderr.Text())
	}
	return toolgate.Output{}, toolgate.OutcomeUnknown(err)
}

// inputLine puts the input on one whole line, which is what a script's "read" needs.
func inputLine(input json.RawMessage) *bytes.Buffer {
	var line bytes.Buffer
	if json.Compact(&line, input) != nil {
		line.Write(input)
	}
	line.WriteByte('\n')
	return &line
}

func (c Command) environment(call *toolgate.Call) []string {
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, entry := range c.Env {
		switch entry {
		case EnvIdempotencyKey:
			entry += "=" + call.IdempotencyKey()
		case EnvRun:
			entry += "=" + call.Run
		case EnvContext:
			values := []byte("{}")
			if call.Context != nil {
				values, _ = json.Marshal(call.Context) // it was read from JSON
			}
			entry += "=" + string(values)
		}
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			env = append(env, entry+"="+value)
		}
	}
	return env
}

func (c Command) startError(err error) error {
	if failure, ok := errors.AsType[*os.PathError](err); ok && failure.Op == "fork/exec" {
		return fmt.Errorf("the program %s could not start (%w); a script needs a first line such as #!/bin/sh, and Unix line endings", c.Args[0], failure.Err)
	}
	return fmt.Errorf("the program %s could not start: %w", c.Args[0], err)
}

func withOutput(what, output string) error {
	if output == "" {
		return errors.New(what)
	}
	return errors.New(what + ": " + output)
}
