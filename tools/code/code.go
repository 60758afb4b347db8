package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// Name is the tool's name.
const Name = "run_code"

// A Sandbox is what confines a script.
type Sandbox string

// The sandboxes.
const (
	Bubblewrap Sandbox = "bubblewrap" // Linux only
	Docker     Sandbox = "docker"
	Podman     Sandbox = "podman"
	// Unconfined is no sandbox: a script can do all that this program's user can.
	Unconfined Sandbox = "unconfined"
)

// Config says where and how scripts run. Only WorkDir is required.
type Config struct {
	// WorkDir is the one folder in which what a script writes lasts. It is made if need be.
	WorkDir string
	Sandbox Sandbox // "" means Bubblewrap
	Image   string  // for Docker and Podman; "" means python:3-slim
	Python  string  // the interpreter, as the sandbox sees it; "" means python3
	// ReadOnly lists further files and folders that scripts may read, such as a virtual environment.
	ReadOnly []string

	Timeout   time.Duration // of one script; 0 means a minute
	MaxMemory int64         // bytes for all of a script's processes and temporary files; 0 means 2 GiB
	MaxOutput int           // bytes that are kept; 0 means 32 KiB
}

const (
	timeoutCode  = 124
	killedCode   = 137 // as a shell reports SIGKILL
	maxProcesses = 512
	maxFileSize  = 1 << 30
	scratchSize  = 256 << 20 // of each of scratchDirs, at most
	// cleanUpTime is left between a script's timeout and the gate's, which would call the outcome unknown.
	cleanUpTime = 30 * time.Second
)

// Tool returns the tool that runs a [Block]. Its result is an [Outcome]'s text; a script that
// fails is no error. Tool fails if the sandbox is not there: it never falls back on another.
func Tool(config Config, options ...toolgate.Option) (toolgate.Tool, error) {
	e, err := newExecutor(config)
	if err != nil {
		return toolgate.Tool{}, err
	}
	description := "Run a Python or shell script in the work folder, and get its exit code and output. Files there are kept between calls."
	if e.Sandbox != Unconfined {
		description += " There is no network."
	}
	tool := toolgate.Func(Name, description, func(ctx context.Context, block Block) (toolgate.Output, error) {
		outcome, err := e.run(ctx, block)
		return toolgate.Output{Text: outcome.String(), Failure: e.failureOf(block, outcome)}, err
	})
	tool.Effect, tool.Timeout, tool.MaxResult = toolgate.Write, e.Timeout+cleanUpTime, e.MaxOutput+1024
	return tool.With(options...), nil
}

// failureOf tells the gate of a script that ran and failed, since it may have done part of its work.
func (e *executor) failureOf(block Block, outcome Outcome) journal.Failure {
	switch interpreter, _ := e.interpreter(block.Language); {
	case outcome.ExitCode == 0, interpreter == "":
		return ""
	case e.Sandbox == Unconfined:
		return journal.FailedUnconfined
	}
	return journal.FailedInSandbox
}

type executor struct {
	Config
	program string // of the sandbox
}

func newExecutor(c Config) (*executor, error) {
	c.Sandbox, c.Image, c.Python = cmp.Or(c.Sandbox, Bubblewrap), cmp.Or(c.Image, "python:3-slim"), cmp.Or(c.Python, "python3")
	c.Timeout, c.MaxMemory, c.MaxOutput = cmp.Or(c.Timeout, time.Minute), cmp.Or(c.MaxMemory, 2<<30), cmp.Or(c.MaxOutput, 32<<10)
	if c.Timeout < 0 || c.MaxMemory < 0 || c.MaxOutput < 0 {
		return nil, errors.New("the limits on time, memory and output cannot be negative")
	}
	e := &executor{Config: c}
	e.ReadOnly = nil
	for _, path := range c.ReadOnly {
		absolute, err := filepath.Abs(path)
		if err == nil {
			_, err = os.Stat(absolute)
		}
		if err != nil {
			return nil, fmt.Errorf("a path for scripts to read: %w", err)
		}
		e.ReadOnly = append(e.ReadOnly, absolute)
	}
	return e, errors.Join(e.findWorkDir(), e.findSandbox())
}

func (e *executor) findSandbox() (err error) {
	switch e.Sandbox {
	case Unconfined:
	case Bubblewrap:
		e.program, err = exec.LookPath("bwrap")
		if err != nil {
			return errors.New("there is no sandbox to run code in: on Linux, install bubblewrap 0.8 or later (apt install bubblewrap); " +
				"elsewhere, set the sandbox to docker or podman; or, to run a model's code with all your rights, set it to unconfined")
		}
		if _, known := processors[runtime.GOARCH]; !known {
			return fmt.Errorf("bubblewrap cannot limit a script's memory on %s; set the sandbox to docker or podman", runtime.GOARCH)
		}
	case Docker, Podman:
		e.program, err = exec.LookPath(string(e.Sandbox))
		if err != nil {
			return fmt.Errorf("there is no sandbox to run code in: %s is not on PATH; install it or, on Linux, use bubblewrap", e.Sandbox)
		}
		if strings.HasPrefix(e.Image, "-") {
			return fmt.Errorf("%q is not the name of an image", e.Image)
		}
		for _, path := range append([]string{e.WorkDir}, e.ReadOnly...) {
			if strings.ContainsAny(path, `,"`) {
				return fmt.Errorf("%s cannot mount %s, which has a comma or a quotation mark", e.Sandbox, path)
			}
		}
	default:
		return fmt.Errorf("the sandbox is %q; it must be bubblewrap, docker, podman or unconfined", e.Sandbox)
	}
	return nil
}
