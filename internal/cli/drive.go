package cli

import (
	"cmp"
	"context"
	"encoding/json"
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

func (f *runFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.attach, "attach", "a", nil, "add an image, PDF or text `FILE` to the message; repeatable")
	contextFlag(cmd, &f.context)
	f.registerModel(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the outcome as JSON")
}

func (f *runFlags) registerModel(cmd *cobra.Command) {
	cmd.Flags().Var(&f.budget, "budget", "cap the whole run at this many `USD`, in place of the config's run cap")
	cmd.Flags().StringVarP(&f.model, "model", "m", "", "use this `MODEL` in place of the config's")
}

func contextFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "context", nil, "give contracts a `KEY=VALUE` that the model cannot set; repeatable")
}

// lasting returns the flags that a resume must be given again.
func (f *runFlags) lasting() []string {
	if f.model == "" {
		return nil
	}
	return []string{"--model", f.model}
}

// inherit takes up the caps that a run was recorded with. Its --budget lasts until another is given.
func (f *runFlags) inherit(recorded []spend.Budget) {
	for _, budget := range recorded {
		if budget == (spend.Budget{Run: budget.Run}) {
			f.budget = cmp.Or(f.budget, dollars(budget.Run))
		} else {
			f.kept = append(f.kept, budget)
		}
	}
}

// dollars is a cap given as a flag: 0 if it is absent, and [spend.Nothing] if it is zero.
type dollars spend.USD

func (d *dollars) Type() string { return "USD" }

func (d *dollars) Set(text string) error {
	amount, err := spend.ParseStated(text)
	*d = dollars(amount)
	return err
}

func (d *dollars) String() string {
	if *d == 0 {
		return ""
	}
	return max(spend.USD(*d), 0).String()
}

// newAgent makes the config's agent, as the flags amend it, and the options that they give a run.
// With a nil store it opens the project's.
func (a *app) newAgent(ctx context.Context, cfg *config.Config, store toolgate.Store, flags *runFlags) (*toolgate.Agent, []toolgate.RunOption, error) {
	tools, err := a.openTools(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	if store == nil {
		if store, err = a.openStore(ctx); err != nil {
			return nil, nil, err
		}
	}
	settings, caps := a.agentConfig(cfg, flags)
	settings.Store, settings.Approver = store, a.approver(cfg.Policy())
	settings.Observer = a.observe(cfg)
	if flags.unattended {
		settings.Approver = nil
	}
	var options []toolgate.RunOption
	if caps != nil { // recorded with the run, so that a resume without the flag keeps to it
		options = append(options, toolgate.WithBudgets(caps...))
	}
	agent, err := tools.NewAgent(settings)
	return agent, options, err
}

// agentConfig applies --model, and returns --budget apart from the caps that it leaves in force.
func (a *app) agentConfig(cfg *config.Config, flags *runFlags) (settings toolgate.Config, caps []spend.Budget) {
	if flags.model != "" {
		cfg.UseModel(flags.model)
	}
	a.showFaults(yellow("warning: "), cfg.ModelWarnings())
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
func (a *app) drive(ctx context.Context, cfg *config.Config, store toolgate.Store, flags *runFlags, message string, options ...toolgate.RunOption) error {
	attachments, err := readAttachments(flags.attach)
	if err != nil {
		return err
	}
	agent, flagged, err := a.newAgent(ctx, cfg, store, flags)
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

// conclude prints the answer, the cost and the way to go on, and returns the exit code.
func (a *app) conclude(v *view, flags *runFlags) error {
	stop := v.stop
	if flags.json {
		if err := a.stdout.json(newRunReport(stop, v.unknown)); err != nil {
			return err
		}
	} else if stop.Reason == journal.StopDone || stop.Reason == journal.StopMaxTokens {
		v.answer()
	}
	return a.showHowToGoOn(v, flags)
}

func (a *app) showHowToGoOn(v *view, flags *runFlags) error {
	stop, detail := v.stop, v.mask(v.stop.Detail)
	v.summary()
	resume := a.commandLine(append([]string{"resume", stop.Run}, flags.lasting()...)...)
	switch stop.Reason {
	case journal.StopDone:
	case journal.StopApproval:
		a.showHowToDecide(v.policy, stop.Run, stop.Pending)
		a.stderr.line(dim("Then: "), plain(resume))
	case journal.StopInput:
		a.stderr.line(plain(detail))
		a.stderr.line(dim("To answer: "), plain(resume+" MESSAGE"))
	case journal.StopCancelled:
		a.stderr.line(dim("To go on: "), plain(resume))
	case journal.StopError:
		a.stderr.line(red("error: "), plain(indent(detail, "  ")))
		a.stderr.line(dim("To try again: "), plain(resume))
	case journal.StopBudget:
		a.stderr.line(plain(detail))
		a.stderr.line(dim("Once the cap is raised (--budget sets the run's): "), plain(resume))
	default:
		a.stderr.line(plain(indent(detail, "  ")))
		a.stderr.line(dim("To go on: "), plain(resume))
	}
	return exit(exitCodeOf(stop.Reason))
}

// A runReport is what --json prints of a run.
type runReport struct {
	Run     string             `json:"run"`
	Stop    journal.StopReason `json:"stop"`
	Detail  string             `json:"detail,omitempty"`
	Text    string             `json:"text"`
	CostUSD *spend.USD         `json:"cost_usd"` // upper bounds included; null when unknown
	Cost    spend.Cost         `json:"cost"`
	// WithoutCacheUSD counts the replies from the response cache as if they had been paid for.
	WithoutCacheUSD *spend.USD   `json:"cost_without_cache_usd,omitempty"`
	Pending         []callReport `json:"pending"`
	Unknown         []callReport `json:"outcome_unknown"`
}

type callReport struct {
	ID     string          `json:"id"`
	Tool   string          `json:"tool"`
	Input  json.RawMessage `json:"input,omitempty"`
	Reason string          `json:"reason,omitempty"`
}

func newRunReport(stop *journal.Stop, unknown []*journal.Result) runReport {
	report := runReport{Run: stop.Run, Stop: stop.Reason, Detail: stop.Detail, Text: stop.Text,
		CostUSD: stop.Cost.Total(), Cost: stop.Cost, Pending: pendingReports(stop.Pending), Unknown: []callReport{}}
	if len(stop.Cached) > 0 {
		report.WithoutCacheUSD = toolgate.Result{Cost: stop.Cost, Cached: stop.Cached}.CostWithoutCache().Total()
	}
	for _, result := range unknown {
		report.Unknown = append(report.Unknown, callReport{ID: result.ID, Tool: result.Tool})
	}
	return report
}

func pendingReports(calls []journal.Call) []callReport {
	reports := make([]callReport, len(calls))
	for i, call := range calls {
		reports[i] = callReport{call.ID, call.Tool, call.Input, call.Reason}
	}
	return reports
}
