package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2 // also a bad config or APE source
	exitRefused     = 3
	exitLimit       = 4
	exitApproval    = 5
	exitInterrupted = 130
)

// An exitError ends the program with a code. Without a cause it prints nothing.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }
func (e *exitError) Unwrap() error { return e.cause }

// exit is for a command that has already said what happened.
func exit(code int) error {
	if code == exitDone {
		return nil
	}
	return &exitError{code: code}
}

func usagef(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitCodeOf(stop journal.StopReason) int {
	switch stop {
	case journal.StopDone:
		return exitDone
	case journal.StopApproval, journal.StopInput:
		return exitApproval
	case journal.StopCancelled:
		return exitInterrupted
	case journal.StopError, journal.StopRefusal:
		return exitFailed
	}
	return exitLimit
}

// explain prints a command's error, and returns the exit code for it.
func (a *app) explain(cmd *cobra.Command, err error) int {
	code := exitFailed
	if e, ok := errors.AsType[*exitError](err); ok {
		code, err = e.code, e.cause
	} else if err == nil {
		return exitDone
	}
	faults, badConfig := errors.AsType[config.Faults](err)
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case badConfig:
		a.showFaults(red("error: "), faults)
		return exitUsage
	case !a.began:
		a.stderr.line(red("error: "), plain(strings.TrimSpace(err.Error())))
		a.stderr.line(dim("See " + cmd.CommandPath() + " --help."))
		return exitUsage
	default:
		a.stderr.endLine()
		a.stderr.line(red("error: "), plain(err.Error()))
	}
	return code
}

var warning = yellow("warning: ")

func (a *app) warn(text string) { a.stderr.line(warning, plain(text)) }

func (a *app) showFaults(label span, faults config.Faults) {
	for _, fault := range faults {
		if fault.File != "" {
			a.stderr.print(bold(fault.Position.String() + ": "))
		}
		a.stderr.line(label, plain(fault.Message))
	}
}

// takes accepts from least to most arguments, and otherwise shows how the command is written.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s (quote an argument that has spaces)", args[most], cmd.UseLine())
		}
		return nil
	}
}
