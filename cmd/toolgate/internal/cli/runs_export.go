package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/journal"
)

func (a *app) exportCommand() *cobra.Command {
	var flags filterFlags
	cmd := &cobra.Command{
		Use:   "export [RUN...]",
		Short: "Print runs as JSON Lines, which audit reads",
		Long: `Print runs as JSON Lines, which audit reads. Each line has run, owner, started, context and
messages.

A run with sub-agents, or with calls that no model made, becomes one conversation with a call in
each turn, because contracts read the history of the whole run. The export is masked, and a masked
value may break a schema or a contract in an audit. "replay" reads the exact records.`,
		Example:           "  toolgate runs export --since 2027-01-01 | toolgate audit --contracts stricter.ape -",
		ValidArgsFunction: a.completeRun(journal.Filter{}),
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx := cmd.Context()
			source, err := a.openRuns(ctx)
			if err != nil {
				return err
			}
			for summary, err := range selectRuns(ctx, source.Journal, ids, flags.filter()) {
				if err != nil {
					return err
				}
				run, err := source.Run(ctx, summary.Run)
				if err == nil {
					err = run.Export(a.stdout)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	flags.register(cmd, 0, "export only the newest `N` runs")
	return cmd
}
