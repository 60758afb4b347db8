package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// runFlags are the flags of the commands that drive an agent.
type runFlags struct {
	attach  []string
	context []string
	budget  dollars
	model   string
	json    bool

	kept    []spend.Budget   // of a resumed run, apart from its --budget
	earlier []journal.Record // of a resumed run, for the values that they show to be sensitive

	unattended bool // calls wait for "approve", even at a terminal
}

func (a *app) addRunFlags(cmd *cobra.Command, f *runFlags) {
	cmd.Flags().StringArrayVarP(&f.attach, "attach", "a", nil, "add an image, PDF or text `FILE` to the message; repeatable")
	contextFlag(cmd, &f.context)
	a.addModelFlags(cmd, f)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the outcome as JSON")
}

func (a *app) addModelFlags(cmd *cobra.Command, f *runFlags) {
	cmd.Flags().Var(&f.budget, "budget", "cap the whole run at this many `USD`, in place of the config's run cap")
	cmd.Flags().StringVarP(&f.model, "model", "m", "", "use this `MODEL` in place of the config's")
	cmd.RegisterFlagCompletionFunc("model", a.completeModel)
}

// inherit takes up the model and the caps that a run was recorded with. Its --model and its --budget
// last until others are given.
func (f *runFlags) inherit(start journal.Start) {
	f.model = cmp.Or(f.model, start.Model)
	for _, budget := range start.Budgets {
		if budget == (spend.Budget{Run: budget.Run}) {
			f.budget = cmp.Or(f.budget, dollars(budget.Run))
		} else {
			f.kept = append(f.kept, budget)
		}
	}
}

// newAgent makes the config's agent, as the flags amend it, and the options that they give a run.
func (a *app) newAgent(ctx context.Context, cfg *config.Config, flags *runFlags) (*toolgate.Agent, []toolgate.RunOption, error) {
	tools, err := a.openTools(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	store, err := a.openStore(ctx)
	if err != nil {
		return nil, nil, err
	}
	project, err := a.project(cfg)
	if err != nil {
		return nil, nil, err
	}
	settings, caps := a.agentConfig(cfg, flags)
	settings.Project = project
	settings.Store, settings.Approver = store, a.approver(cfg.Policy())
	settings.Observer = a.observe(cfg)
	if flags.unattended {
		settings.Approver = nil
	}
	agent, err := tools.NewAgent(settings)
	return agent, flags.recorded(caps), err
}

// recorded returns the options that store --model and --budget with a run, so that a resume without them keeps to them.
func (f *runFlags) recorded(caps []spend.Budget) []toolgate.RunOption {
	return []toolgate.RunOption{toolgate.NoteModel(f.model), toolgate.WithBudgets(caps...)}
}

// agentConfig applies --model, and returns --budget apart from the caps that it leaves in force.
func (a *app) agentConfig(cfg *config.Config, flags *runFlags) (settings toolgate.Config, caps []spend.Budget) {
	if flags.model != "" {
		cfg.UseModel(flags.model)
	}
	a.showFaults(warning, cfg.ModelWarnings())
	settings = cfg.AgentConfig()
	if flags.budget == 0 {
		return settings, nil
	}
	for i, budget := range settings.Budgets {
		if budget.Name == "" {
			settings.Budgets[i].Run = 0
		}
	}
	return settings, append(flags.kept, spend.Budget{Run: spend.USD(flags.budget)})
}

// drive takes a run as far as it goes, and reports where it came to rest.
func (a *app) drive(ctx context.Context, cfg *config.Config, flags *runFlags, message string, options ...toolgate.RunOption) error {
	attachments, err := readAttachments(flags.attach)
	if err != nil {
		return err
	}
	agent, flagged, err := a.newAgent(ctx, cfg, flags)
	if err != nil {
		return err
	}
	options = append(append(options, flagged...), toolgate.Attach(attachments...))
	v := a.newView(cfg, flags.json)
	v.learn(flags.earlier...)
	v.model = cfg.Model
	if err := a.whenFree(ctx, func() error { return v.follow(agent.Stream(ctx, message, options...)) }); err != nil {
		return err
	}
	return a.conclude(v, flags)
}

// follow shows a run's events. It fails only if they do not end in a stop that says what went wrong.
func (v *view) follow(events iter.Seq2[toolgate.Event, error]) error {
	v.stop = nil
	for event, err := range events {
		if err != nil && (v.stop == nil || v.stop.Reason == journal.StopDone) {
			return err
		}
		v.show(event)
	}
	if v.stop == nil {
		return errors.New("the run ended without saying why")
	}
	return nil
}
