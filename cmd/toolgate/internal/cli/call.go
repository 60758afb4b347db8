package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

func (a *app) callCommand() *cobra.Command {
	var run, userMessage string
	var pairs []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "call TOOL [JSON]",
		Short: "Pass one call through the gate, with no model",
		Long: `Pass one call through the gate, with no model, and print its result.

The call meets the same schema, contracts, approval and budgets as a model's would, and is
recorded. A refusal lists every fault and exits with 3. JSON is {} if left out, and - reads stdin.
Calls that name the same --run share the history that contracts read.

A call that passes does run. Its whole result is printed, whatever max_result says. Only this tool
is started, so the variables of other tools need not be set. The status in --json is ok, refused,
denied, pending, failed, invalid, not_run or unknown. After "approve", "resume" runs a pending call.`,
		Example: `  toolgate call add '{"a": 2, "b": 3}'
  toolgate call get_order '{"order_id": "A-1042"}' --run ticket-88 --context customer=c-17
  toolgate call refund - --run ticket-88 < refund.json`,
		Args:              takes(1, 2),
		ValidArgsFunction: firstArgument(a.completeTool),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			input, err := a.stdin.argument(ctx, append(args, "{}"), 1)
			if err != nil {
				return err
			}
			options, err := a.callOptions(ctx, cfg, run, pairs)
			if err != nil {
				return err
			}
			return a.call(ctx, cfg, llm.ToolUse{Name: args[0], Input: []byte(input)}, callFlags{json: asJSON, named: run != "", userMessage: userMessage}, options)
		},
	}
	cmd.Flags().StringVar(&run, "run", "", "make the call part of the run with this `ID`, new or not")
	cmd.RegisterFlagCompletionFunc("run", a.completeRun(journal.Filter{}))
	contextFlag(cmd, &pairs)
	cmd.Flags().StringVar(&userMessage, "user-message", "", "the `TEXT` that the user wrote before the call, for rules about origin")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the outcome as JSON")
	return cmd
}

func (a *app) callOptions(ctx context.Context, cfg *config.Config, run string, pairs []string) ([]toolgate.RunOption, error) {
	project, err := a.project(cfg)
	if err != nil {
		return nil, err
	}
	options := []toolgate.RunOption{toolgate.InProject(project)}
	if run != "" {
		switch _, state, err := a.loadRun(ctx, run); {
		case errors.Is(err, journal.ErrNotFound):
			options = append(options, toolgate.Conversation(run))
		case err != nil:
			return nil, err
		case hasTranscript(state):
			return nil, usagef("--run %s is a conversation with a model; name a new run, or one that call made", run)
		default:
			return a.resumeOptions(cfg, state, pairs)
		}
	}
	values, err := cfg.RunContext(nil, pairs)
	return append(options, toolgate.WithContext(values)), err
}

// resumeCalls goes on with a run that "call" left waiting or unfinished.
func (a *app) resumeCalls(ctx context.Context, cfg *config.Config, state *journal.State, asJSON bool, options []toolgate.RunOption) error {
	unfinished := state.Unfinished()
	if len(unfinished) == 0 {
		return usagef("the run %s has no conversation and no unfinished call to go on with", state.Start.Run)
	}
	var worst error
	for _, slot := range unfinished {
		worst = cmp.Or(a.call(ctx, cfg, slot.Use, callFlags{json: asJSON, named: true}, options), worst)
	}
	return worst
}

type callFlags struct {
	json  bool
	named bool // the run was named, so further calls are likely to follow

	userMessage string
}

// call passes one call through the gate and reports on it.
func (a *app) call(ctx context.Context, cfg *config.Config, use llm.ToolUse, flags callFlags, options []toolgate.RunOption) error {
	tools, err := a.openTools(ctx, cfg, use.Name)
	if err != nil {
		return err
	}
	whole := keepWhole(tools.Tools, flags.named)
	gate, err := tools.NewGate()
	if err != nil {
		return err
	}
	store, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	var session *toolgate.Session
	options = append(options, toolgate.WithBudgets(cfg.Budgets()...), toolgate.WithApprover(a.approver(cfg.Policy())), toolgate.WithObserver(a.observe(cfg)))
	if err := a.whenFree(ctx, func() (err error) {
		session, err = gate.Open(ctx, store, options...)
		return err
	}); err != nil {
		return err
	}
	if flags.userMessage != "" {
		if err := session.Hear(ctx, journal.ByUser, flags.userMessage); err != nil {
			return cmp.Or(err, session.Close(ctx))
		}
	}
	result, err := session.Call(ctx, use)
	report, pending := directReport{Run: session.ID()}, session.Pending()
	closeErr := session.Close(ctx)
	switch {
	case errors.Is(err, spend.ErrBudget):
		return &exitError{exitLimit, err}
	case errors.Is(err, toolgate.ErrApproval):
		report.Status, err = statusPending, nil
	case result == nil:
		return err
	case result.Status == journal.StatusOK:
		report.Status, report.Text = result.Status, *whole
	default:
		report.Status, report.Text, report.Faults = result.Status, result.Block.Text(), result.Faults
	}
	code := a.showDirect(cfg.Policy(), use, report, pending, flags.json)
	if code == exitFailed && ctx.Err() != nil {
		return ctx.Err()
	}
	return cmp.Or(err, closeErr, exit(code))
}

// statusPending is the status of a call that has no result because it is waiting for approval.
const statusPending = journal.Status(journal.Pending)

// keepWhole captures a result before the gate cuts it to what a model would be shown. A check is
// given it with its secrets already masked. With journalled, the journal keeps all of it too: only
// the tool that is called has been opened, so the gate cannot see that another's contract reads it.
func keepWhole(tools []toolgate.Tool, journalled bool) *string {
	whole := new(string)
	for i := range tools {
		tools[i].Checks = append(tools[i].Checks, toolgate.Check{History: journalled, After: func(_ *toolgate.Call, out toolgate.Output, _ *toolgate.History) []toolgate.Fault {
			*whole = cmp.Or(out.Text, out.Value())
			return nil
		}})
	}
	return whole
}

// A directReport is what --json prints of a call.
type directReport struct {
	Run     string          `json:"run"`
	Status  journal.Status  `json:"status"`
	Text    string          `json:"-"` // printed by printReport
	Faults  []journal.Fault `json:"faults,omitempty"`
	Pending []callReport    `json:"pending"`
}

// showDirect prints how a call ended, and returns the exit code.
func (a *app) showDirect(policy redact.Policy, use llm.ToolUse, report directReport, pending []journal.Call, asJSON bool) int {
	if asJSON {
		report.Pending = pendingReports(pending)
		a.printReport(report)
	}
	if report.Status != journal.StatusOK { // its text goes to stderr
		report.Text = policy.Learn(slices.Values([]string{string(use.Input)})).Text(report.Text)
	}
	switch report.Status {
	case journal.StatusOK:
		if !asJSON {
			a.stdout.text(report.Text)
		}
		return exitDone
	case statusPending:
		a.stderr.line(yellow("waiting for approval"), dim(" · "+report.Run))
		a.showHowToDecide(policy, report.Run, pending)
		a.stderr.line(dim("Then: "), plain(a.commandLine("resume", report.Run)))
		return exitApproval
	case journal.StatusRefused, journal.StatusDenied:
		a.stderr.line(red("✗ "), plain(indent(report.Text, "  ")))
		return exitRefused
	case journal.StatusUnknown:
		a.stderr.line(yellow("! outcome unknown: "), plain(fmt.Sprintf("%s. The call may or may not have taken effect; check before repeating it.", whyUnknown(report.Text))))
	default:
		a.stderr.line(red("✗ "), plain(indent(report.Text, "  ")))
	}
	return exitFailed
}

// printReport writes the text, which may be very large, a piece at a time.
func (a *app) printReport(report directReport) {
	head, _ := json.Marshal(report) // its inputs have passed the gate
	a.stdout.print(plain(string(head[:len(head)-1]) + `,"text":"`))
	var quoted []byte
	for piece := range pieces(report.Text) {
		quoted, _ = jsontext.AppendQuote(quoted[:0], piece) // it replaces what is not UTF-8
		a.stdout.Write(quoted[1 : len(quoted)-1])
	}
	a.stdout.line(plain(`"}`))
}

// whyUnknown leaves out of an unknown outcome's text what is advice to the model.
func whyUnknown(text string) string {
	why, _, _ := strings.Cut(strings.TrimPrefix(text, "Outcome unknown: "), ". The call may")
	return excerpt(why, 400)
}
