package cli

import (
	"cmp"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) statsCommand() *cobra.Command {
	var dates period
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count each tool's calls, refusals and errors, with their times",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.existingStore(cmd.Context())
			if err != nil {
				return err
			}
			since, until := dates.bounds()
			switch stats, err := store.Journal().Stats(cmd.Context(), journal.Period{Since: since, Until: until}); {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(stats)
			case len(stats.Tools) == 0:
				a.stderr.line(dim("No tool has been called."))
			default:
				a.printStats(stats)
			}
			return nil
		},
	}
	dates.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) printStats(stats journal.Stats) {
	const madeUp = "(no such tool)"
	timing := func(d journal.Duration) string {
		if d == 0 {
			return "-"
		}
		return timeline.Duration(d)
	}
	tools := table{headings: []string{"TOOL", "CALLS", "REFUSED", "ERRORS", "P50", "P95"}, right: []int{1, 2, 3, 4, 5}}
	for _, t := range stats.Tools {
		tools.rows = append(tools.rows, []string{cmp.Or(t.Tool, madeUp), humanize.Comma(t.Calls), humanize.Comma(t.Refused), humanize.Comma(t.Errors), timing(t.P50), timing(t.P95)})
	}
	a.stdout.table(tools)
	rules := table{headings: []string{"RULE", "TOOL", "REFUSED"}, right: []int{2}}
	for _, r := range stats.Refusals {
		rules.rows = append(rules.rows, []string{r.Rule, cmp.Or(r.Tool, madeUp), humanize.Comma(r.Calls)})
	}
	if len(rules.rows) > 0 {
		a.stdout.line()
		a.stdout.table(rules)
	}
}
