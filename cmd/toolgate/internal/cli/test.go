package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/ruletest"
	"github.com/toolgate/toolgate/internal/config"
)

func (a *app) testRulesCommand() *cobra.Command {
	var requireCoverage bool
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Check rules against cases in a YAML file",
		Long: `Check rules against cases in a YAML or JSON file, and list the rules that no case made fire.

The cases of refunds.ape are in refunds.test.yaml; name either file. No tool and no model is called.
It exits with 1 if a case fails, and with 2 if a file is at fault.

  context: {customer: c-17}
  cases:
    - name: a second refund
      history:
        - user: Please refund A1.
        - {tool: get_order, input: {order_id: A1}, output: {total: 80}}
      other_runs:
        - {tool: refund, input: {order_id: A1, amount: 60}, ago: 48h}
      tool: refund
      input: {order_id: A1, amount: 20}
      verdict: refused    # or admitted, pending, withheld
      rule: once

The file may also have contracts (APE files), system (the system prompt) and timezone.
A case may have:

  rule             the label, or a list of the labels, of exactly the rules that fire. It is needed
                   if the reason is not a false constraint, such as schema or context
  message          text that one of their messages must contain
  output           the call's result, for postconditions
  context, system  fields to set in the file's context, and another system prompt.
                   context.now is the time of the call, which is otherwise the present

An earlier call is taken as admitted. It may have ago, and a status of ok, failed, unknown or
not_run. In history it may have an output, and in other_runs a context.
The tools' own schemas and approve settings play no part.`,
		Example: `  toolgate test refunds.test.yaml
  toolgate test rules/*.ape --require-coverage`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"ape", "yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, files []string) error {
			if a.configPath != "" || len(a.apeFiles) > 0 {
				return usagef("test reads no config and no --ape; a file of cases names its rules under contracts")
			}
			suite, err := loadSuite(files)
			if err != nil {
				return err
			}
			return a.runSuite(cmd.Context(), suite, requireCoverage)
		},
	}
	cmd.Flags().BoolVar(&requireCoverage, "require-coverage", false, "also fail if there is a rule that no case made fire")
	return cmd
}

// loadSuite reports the faults of all the files together.
func loadSuite(files []string) (*ruletest.Suite, error) {
	var suite ruletest.Suite
	var all config.Faults
	loaded := map[string]bool{}
	for _, file := range files {
		if name, isRules := strings.CutSuffix(file, ".ape"); isRules {
			file = name + config.CasesSuffix
		}
		if !loaded[file] {
			faults, _ := errors.AsType[config.Faults](suite.Load(file))
			all = append(all, faults...)
		}
		loaded[file] = true
	}
	if len(all) > 0 {
		return nil, all
	}
	return &suite, nil
}

func (a *app) runSuite(ctx context.Context, suite *ruletest.Suite, requireCoverage bool) error {
	results, err := suite.Run(ctx)
	if err != nil {
		return err
	}
	failed := 0
	for _, r := range results {
		if r.IsUnknownTool {
			a.stderr.line(bold(r.Case.Position().String()+": "), warning, plain("no contract or pattern mentions the tool "+r.Case.Tool))
		}
		if r.Failure != "" {
			failed++
			a.showFailedCase(r)
		}
	}
	unfired, rules := suite.Unfired()
	for _, rule := range unfired {
		text := excerpt(rule.Source, 100)
		if rule.Label != "" {
			text = "@" + rule.Label + " " + text
		}
		a.stdout.line(bold(rule.Position.String()+": "), yellow("never fired: "), plain(text))
	}
	totals := plain(fmt.Sprintf("%d of %s passed · %d of %s fired", len(results)-failed, count(len(results), "case"), rules-len(unfired), count(rules, "rule")))
	if failed > 0 || requireCoverage && len(unfired) > 0 {
		a.stdout.line(red("FAIL "), totals)
		return exit(exitFailed)
	}
	a.stdout.line(green("ok "), totals)
	return nil
}

func (a *app) showFailedCase(r ruletest.Result) {
	name := cmp.Or(r.Case.Name, r.Case.Tool)
	a.stdout.line(bold(r.Case.Position().String()+": "), red("failed: "), plain(name+": "+r.Failure))
	for _, fault := range r.Faults {
		a.stdout.line(plain("    " + fault.Rule + ": " + indent(fault.String(), "    ")))
	}
}
