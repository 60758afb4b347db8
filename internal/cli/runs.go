package cli

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/journal"
)

func (a *app) runsCommand() *cobra.Command {
	var filter journal.Filter
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List runs, newest first",
		Example: "  toolgate runs\n  toolgate runs --pending --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.existingStore(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON && !cmd.Flags().Changed("limit") {
				filter.Limit = 0
			}
			runs, err := store.Journal().List(cmd.Context(), filter)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(append([]journal.Summary{}, runs...))
			case len(runs) == 0:
				a.stderr.line(dim("No runs."))
				return nil
			}
			a.stdout.table(runsTable(runs, a.stdout.width()))
			if len(runs) == filter.Limit {
				a.stderr.line(dim("These are the newest; --limit 0 lists all."))
			}
			return nil
		},
	}
	cmd.Flags().IntVarP(&filter.Limit, "limit", "n", 20, "list at most `N` runs; 0, or --json alone, lists all")
	cmd.Flags().BoolVar(&filter.Pending, "pending", false, "list only the runs that are waiting for approval")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the list as JSON")
	return cmd
}

func runsTable(runs []journal.Summary, width int) table {
	t := table{headings: []string{"RUN", "STARTED", "STOP", "CALLS", "COST", "PROMPT"}, right: []int{3, 4}}
	for _, run := range runs {
		t.rows = append(t.rows, []string{run.Run, run.Started.Local().Format("2006-01-02 15:04"), cmp.Or(string(run.Stop), "open"),
			strconv.Itoa(run.Calls), run.Cost.String(), excerpt(run.Prompt, min(width-70, 60))})
	}
	return t
}
