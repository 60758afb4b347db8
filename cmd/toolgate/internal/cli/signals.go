package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// untilInterrupted returns a context that ends at the first Ctrl-C, SIGTERM or SIGHUP. A Ctrl-C or
// SIGTERM after that ends the process.
func (a *app) untilInterrupted(root *cobra.Command) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	// A terminal that closes can send SIGHUP twice, so that signal never counts as the second.
	interrupts, hangUps := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if stopsOnHangUp(root) {
		signal.Notify(hangUps, syscall.SIGHUP)
	}
	go func() {
		select {
		case <-interrupts:
		case <-hangUps:
		}
		// The same signal may have ended the reader of our output. Printing must then fail, and not
		// kill the process before a write has been recorded.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		cancel()
		time.AfterFunc(200*time.Millisecond, func() { // most commands have ended by then
			a.stderr.endLine()
			a.stderr.line(dim("Stopping. A write that has started may finish first; Ctrl-C again exits at once."))
		})
		<-interrupts
		os.Exit(exitInterrupted)
	}()
	return ctx
}

// stopsOnHangUp is false under nohup, and for serve, which takes SIGHUP as a request to reload.
func stopsOnHangUp(root *cobra.Command) bool {
	cmd, _, err := root.Find(os.Args[1:])
	return !signal.Ignored(syscall.SIGHUP) && (err != nil || cmd.Name() != "serve")
}
