package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/replay"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) replayCommand() *cobra.Command {
	var flags filterFlags
	var asJSON bool
	var contracts []string
	cmd := &cobra.Command{
		Use:   "replay [RUN...]",
		Short: "Check recorded runs against today's schemas and contracts",
		Long: `Check recorded runs against today's schemas and contracts, and show the verdicts that change.

Each call is judged with the time, context and history that it had. No tool runs, no server
starts and no model is asked. The exit code is 3 if a verdict changes.

Results are checked against postconditions too. An approval that was given is not a change, but a
call that would no longer need one is. The schema and approval of an MCP server's tool are not
checked; its contracts are. The exit code is 1 if there was no run to check. --json prints run,
call, tool, input, was, now and faults for each change.`,
		Example:           "  toolgate replay\n  toolgate replay --since 2027-01-01 --json",
		ValidArgsFunction: a.completeRun(journal.Filter{}),
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx := cmd.Context()
			cfg, store, err := a.projectToReplay(ctx, contracts)
			if err != nil {
				return err
			}
			r := &replaying{app: a, cfg: cfg, store: store.Journal(), all: &replay.AllCalls{Store: store.Journal()}, json: asJSON, policies: map[string]*external.Policy{}}
			if r.checker, r.partial, err = cfg.Checker(nil); err != nil {
				return err
			}
			for run, err := range selectRuns(ctx, r.store, ids, flags.filter()) {
				if err == nil {
					err = r.check(ctx, run)
				}
				if err != nil {
					return err
				}
			}
			return r.conclude()
		},
	}
	flags.register(cmd, 0, "check only the newest `N` runs")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each change")
	cmd.Flags().StringArrayVar(&contracts, "contracts", nil, "an APE `FILE` of contracts, beside the config's; repeatable")
	return cmd
}

// projectToReplay needs no config if it is given contracts, as "serve" needs none.
func (a *app) projectToReplay(ctx context.Context, contracts []string) (*config.Config, toolgate.Store, error) {
	if len(contracts) == 0 && !a.hasConfig() && len(a.apeFiles) == 0 {
		return nil, nil, cmp.Or(checkNotMisnamed(), usagef("there is no %s here; name the rules with --contracts, or a config with -c", config.DefaultPath))
	}
	if len(contracts) == 0 {
		return a.existingProject(ctx)
	}
	cfg, err := a.optionalConfig()
	if err == nil {
		err = cfg.AddContracts(contracts...)
	}
	if err != nil {
		return nil, nil, err
	}
	store, err := a.existingStore(ctx)
	return cfg, store, err
}

// clientPolicy returns what a config says of the tools that clients run.
func clientPolicy(cfg *config.Config) (*external.Policy, error) {
	settings, err := cfg.ClientSettings()
	if err != nil {
		return nil, err
	}
	return external.NewPolicy(settings)
}

// replaying prints changes and keeps their totals.
type replaying struct {
	*app
	cfg   *config.Config
	store journal.Store
	all   *replay.AllCalls
	json  bool

	policies       map[string]*external.Policy // by name, for the runs whose tools a client ran
	checker        *toolgate.Checker
	named, partial []string // the tools that the runs so far have used; those that have only contracts

	runs, calls, changes             int
	uncheckedResults, uncheckedCalls int
	hadExternal                      bool
}

func (r *replaying) check(ctx context.Context, run journal.Summary) error {
	records, err := r.store.Read(ctx, run.Run, run.Owner, 0)
	if err != nil {
		return err
	}
	report, err := r.replay(ctx, run, records)
	if err != nil {
		return err
	}
	r.runs, r.calls, r.changes = r.runs+1, r.calls+report.Calls, r.changes+len(report.Changes)
	r.uncheckedResults, r.uncheckedCalls = r.uncheckedResults+report.UncheckedResults, r.uncheckedCalls+report.UncheckedCalls
	if len(report.Changes) == 0 {
		return nil
	}
	policy := timeline.Learn(r.cfg.Policy(), records...)
	for _, change := range report.Changes {
		change.Input, change.Faults = policy.JSON(change.Input), timeline.RedactFaults(policy, change.Faults)
		if err := r.show(change); err != nil {
			return err
		}
	}
	return nil
}

func (r *replaying) replay(ctx context.Context, run journal.Summary, records []journal.Record) (_ replay.Report, err error) {
	if run.Via != "" {
		r.hadExternal = true
		policy, err := r.policyOf(records)
		if err != nil {
			return replay.Report{}, fmt.Errorf("the run %s: %w", run.Run, err)
		}
		return replay.External(ctx, policy, r.all, records)
	}
	known := len(r.named)
	for _, record := range records {
		// Only a tool that existed has an effect.
		if call := record.Call; call != nil && call.Effect != "" && !slices.Contains(r.named, call.Tool) {
			r.named = append(r.named, call.Tool)
		}
	}
	if len(r.named) > known {
		r.checker, r.partial, err = r.cfg.Checker(r.named)
		if err != nil {
			return replay.Report{}, err
		}
	}
	return replay.Run(ctx, r.checker, r.partial, r.all, records, r.cfg.System)
}

// policyOf returns today's rules of the policy that a run was last under.
func (r *replaying) policyOf(records []journal.Record) (*external.Policy, error) {
	var run journal.RunState
	for i := range records {
		run.Apply(&records[i])
	}
	if known := r.policies[run.Policy]; known != nil {
		return known, nil
	}
	cfg, err := r.cfg.UnderPolicy(run.Policy)
	if err == nil {
		r.policies[run.Policy], err = clientPolicy(cfg)
	}
	return r.policies[run.Policy], err
}

func (r *replaying) show(c replay.Change) error {
	if r.json {
		return r.stdout.json(c)
	}
	r.stdout.line(dim(c.Run+"  "), bold(excerpt(c.Tool, 128)), plain("  "+c.Was+" → "), statusSpan(c.Now), plain("  "+excerpt(compact(c.Input), 200)))
	label := "  rule "
	if c.Was == string(journal.Refused) {
		label = "  no longer breaks "
	}
	for _, fault := range c.Faults {
		r.stdout.line(plain(label + indent(fault.Rule+": "+fault.String(), "    ")))
	}
	return nil
}

func (r *replaying) conclude() error {
	if r.runs == 0 { // in CI, a store that was never fetched must not pass for a clean one
		return errors.New("there is no run to replay; check TOOLGATE_STORE and the filters")
	}
	if r.uncheckedResults > 0 {
		r.stderr.line(dim(fmt.Sprintf("Not checked: %s that the journal does not hold whole.", count(r.uncheckedResults, "result"))))
	}
	if r.uncheckedCalls > 0 {
		r.stderr.line(dim(fmt.Sprintf("Not checked: %s whose rules read a message, a result or a call that the journal does not hold.", count(r.uncheckedCalls, "call"))))
	}
	if r.hadExternal {
		r.stderr.line(dim(`Not checked: the schemas that clients declared. The gateway keeps results only with "record: full".`))
	}
	if len(r.partial) > 0 {
		r.stderr.line(dim(fmt.Sprintf("Checked against contracts only, since their schemas are not known offline: %v", r.partial)))
	}
	r.stderr.line(plain(fmt.Sprintf("%s changed, of %s in %s.", count(r.changes, "verdict"), count(r.calls, "call"), count(r.runs, "run"))))
	if r.changes > 0 {
		return exit(exitRefused)
	}
	return nil
}
