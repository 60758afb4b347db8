package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) approveCommand() *cobra.Command {
	return a.decideCommand(true, &cobra.Command{
		Use:   "approve RUN ID",
		Short: "Approve a call that is waiting",
		Long: `Approve a call that is waiting. Nothing runs until "resume", which checks the contracts again.
A run on Temporal is woken, and a request that waits at the gateway goes on; neither needs "resume".`,
		Example: `  toolgate approve run_5kq2hw7vj3tdn4xa toolu_01A9 --reason "Confirmed by phone"`,
	})
}

func (a *app) denyCommand() *cobra.Command {
	return a.decideCommand(false, &cobra.Command{
		Use:     "deny RUN ID",
		Short:   "Deny a call that is waiting",
		Long:    `Deny a call that is waiting. On "resume", the model is told so, with the reason.`,
		Example: `  toolgate deny run_5kq2hw7vj3tdn4xa toolu_01A9 --reason "Offer store credit instead"`,
	})
}

func (a *app) decideCommand(approved bool, cmd *cobra.Command) *cobra.Command {
	decision := journal.Decision{Approved: approved}
	cmd.Flags().StringVar(&decision.By, "by", "", "record this `NAME` as who decided (default your user name)")
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "record this `TEXT` as why")
	asJSON := cmd.Flags().Bool("json", false, "print the decision as JSON")
	cmd.Args, cmd.ValidArgsFunction = takes(2, 2), a.completePending
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		decision.ID, decision.By = args[1], cmp.Or(decision.By, userName())
		if err := a.decide(cmd.Context(), args[0], decision); err != nil || !*asJSON {
			return err
		}
		return a.stdout.json(struct {
			Run string `json:"run"`
			journal.Decision
		}{args[0], decision})
	}
	return cmd
}

func (a *app) decide(ctx context.Context, run string, decision journal.Decision) error {
	store, state, err := a.loadRun(ctx, run)
	if err != nil {
		return err
	}
	pending := state.Pending()
	i := slices.IndexFunc(pending, func(call journal.Call) bool { return call.ID == decision.ID })
	if i < 0 {
		err = journal.ErrNotPending
	} else {
		err = a.whenFree(ctx, func() error { return journal.Decide(ctx, store.Journal(), run, state.Start.Owner, decision) })
	}
	if errors.Is(err, journal.ErrNotPending) {
		err = fmt.Errorf("%w: %q was already decided, or is not a call of this run", journal.ErrNotPending, decision.ID)
		for _, call := range pending {
			err = fmt.Errorf("%w\n  waiting: %s (%s)", err, call.ID, call.Tool)
		}
	}
	if err != nil {
		return err
	}
	verdict := red("denied")
	if decision.Approved {
		verdict = green("approved")
	}
	policy, known := a.displayPolicy()
	for i := range pending {
		if !known {
			pending[i].Input = nil
		}
	}
	input, _ := policy.Request(pending[i].Input)
	a.stderr.line(verdict, bold(" "+pending[i].Tool), plain(" "+excerpt(compact(input), 400)))
	if pending = slices.Delete(pending, i, i+1); len(pending) > 0 {
		a.stderr.line(plain("Still waiting:"))
		a.showHowToDecide(policy, run, pending)
	}
	if state.Start.Via != "" {
		a.stderr.line(dim("The client's request goes on. If it has stopped waiting, the client must send it again."))
		return nil
	}
	if woken, err := a.wakeDecided(ctx, store, run, state.Start.Owner); woken {
		a.stderr.line(dim("The run goes on, on Temporal."))
		return nil
	} else if err != nil {
		a.warn(err.Error())
	}
	a.stderr.line(dim("To go on: "), plain(a.commandLine("resume", run)))
	return nil
}

// displayPolicy is for a command that goes on with a faulty config. What to mask is then not known.
func (a *app) displayPolicy() (_ redact.Policy, known bool) {
	cfg, err := a.optionalConfig()
	if err != nil {
		return redact.Policy{}, false
	}
	return cfg.Policy(), true
}
