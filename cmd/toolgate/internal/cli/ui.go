package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) uiCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a dashboard of spend, runs and approvals",
		Long: `Serve a dashboard of spend, runs and approvals on this machine, and print its address.

The address holds a token, new at each start: whoever has it can read runs and approve calls.
Once a run's waiting calls are decided, this process goes on with it, as "resume" would,
or wakes it if it is on Temporal.`,
		Example: "  toolgate ui\n  toolgate ui --listen 127.0.0.1:8765",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.optionalConfig()
			if err != nil {
				return err
			}
			store, err := a.openStore(cmd.Context()) // created, so that runs that start later show
			if err != nil {
				return err
			}
			settings := dashboard.Config{Journal: store.Journal(), Ledger: store.Ledger(), Policy: cfg.Policy(), Budgets: cfg.Budgets(), Operator: userName()}
			if a.hasConfig() || len(a.apeFiles) > 0 {
				settings.Resume = func(ctx context.Context, run, owner string) error {
					if woken, err := a.wakeDecided(ctx, store, run, owner); woken || err != nil {
						return err
					}
					return a.resumeInBackground(ctx, run)
				}
			}
			server, err := dashboard.Listen(address, settings)
			if errors.Is(err, dashboard.ErrNotLoopback) {
				return &exitError{exitUsage, err}
			} else if err != nil {
				return err
			}
			a.stdout.line(plain("listening on " + server.URL))
			return server.Serve(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "listen on this loopback `ADDRESS`; port 0 takes any that is free")
	return cmd
}

// resumeInBackground is the resume command with nobody at the terminal. It reads the config afresh,
// so an approved call meets the contracts as they are now.
func (a *app) resumeInBackground(ctx context.Context, run string) error {
	background := &app{stdin: &input{reader: bufio.NewReader(strings.NewReader(""))}, stdout: a.stderr, stderr: a.stderr,
		configPath: a.configPath, apeFiles: a.apeFiles}
	if err := background.checkResumable(ctx, run); err != nil {
		return cmp.Or(err, background.close())
	}
	err := background.resume(ctx, &runFlags{}, []string{run})
	if stopped, ok := errors.AsType[*exitError](err); ok {
		err = stopped.cause // with none, the run's own record says how it ended
	}
	return cmp.Or(err, background.close())
}

// checkResumable leaves alone a run of some other program that shares the store. Under this
// config its approved call would be refused as unknown, and the wrong agent would carry on.
func (a *app) checkResumable(ctx context.Context, run string) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	_, state, err := a.loadRun(ctx, run)
	if err != nil {
		return err
	}
	for _, slot := range state.Unfinished() {
		name := slot.Use.Name
		checker, _, err := cfg.Checker([]string{name})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(checker.Check(toolgate.Call{Tool: name}, nil).Faults, func(f toolgate.Fault) bool { return f.Rule == journal.RuleUnknownTool }) {
			return fmt.Errorf("this config has no tool named %q; the decision is recorded, so resume the run from the program that started it", name)
		}
	}
	return nil
}
