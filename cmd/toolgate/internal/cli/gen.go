package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/llm"
)

func (a *app) genCommand() *cobra.Command {
	var flags runFlags
	var tries int
	cmd := &cobra.Command{
		Use:   "gen [TEXT]",
		Short: "Have Claude write APE from a description",
		Long: `Have Claude write APE from a description, and print it once it compiles.

The compiler's errors go back to the model, a bounded number of times. Source that compiles
may still not do what you meant, so read it. The config's model and budgets apply, if there is one.`,
		Example:           `  toolgate gen "a task that validates email addresses" > email.ape`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			description, err := a.stdin.argument(ctx, args, 0)
			if err != nil {
				return err
			}
			if llm.IsBlank(description) || tries < 1 {
				return usagef("gen needs a description, as an argument or on stdin, and --tries of 1 or more")
			}
			cfg, err := a.optionalConfig()
			if err != nil {
				return err
			}
			settings, caps := a.agentConfig(cfg, &flags)
			settings.Budgets = append(settings.Budgets, caps...)
			settings.Fields = config.SharedFields(settings.Fields)
			if settings.Store, err = a.openStore(ctx); err != nil {
				return err
			}
			generated, err := ape.Generate(ctx, settings, description, tries)
			facts := dim(fmt.Sprintf(" · try %d of %d · cost %s", generated.Tries, tries, generated.Cost))
			if err != nil {
				a.stderr.line(red("no source"), facts)
				return &exitError{cmp.Or(exitCodeOf(cmp.Or(generated.Stop, "error")), exitFailed), err}
			}
			a.stdout.text(generated.Source)
			a.showFaults(warning, config.Diagnosed(generated.Program.Warnings()))
			a.showFaults(dim("not enforced: "), config.Diagnosed(generated.Program.Notes()))
			a.stderr.line(green("it compiles"), facts)
			return nil
		},
	}
	a.addModelFlags(cmd, &flags)
	cmd.Flags().IntVar(&tries, "tries", ape.DefaultTries, "ask the model at most `N` times")
	return cmd
}
