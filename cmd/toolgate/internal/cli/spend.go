package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

func (a *app) spendCommand() *cobra.Command {
	by := choice{value: "day", among: report.Groups}
	var filter spend.Filter
	var dates period
	var asJSON, asCSV bool
	var field string
	cmd := &cobra.Command{
		Use:   "spend",
		Short: "Total what has been spent",
		Long: `Total what has been spent, by day (UTC), model, run, budget or owner.

COST is exact. UPPER BOUND is the most that calls whose usage never arrived can have cost.
HELD is set aside for calls in progress. SAVED is what the prompt cache took off the bill.

Below the totals is where each day, month and total cap stands. A call counts under each of its
budgets, and once in the total. A gateway key's spending has the key's name as its owner. --json has
rows, budgets and total_usd, which is the cost plus the upper bounds, or null if it is unknown.`,
		Example: `  toolgate spend
  toolgate spend --by model --since 2027-01-01
  toolgate spend --by run --csv > spend.csv`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.existingStore(cmd.Context())
			if err != nil {
				return err
			}
			filter.Since, filter.Until = dates.bounds()
			var report *spendReport
			if field == "" {
				report, err = newSpendReport(cmd.Context(), store.Ledger(), filter, spend.Group(by.value))
			} else {
				report, err = a.spendPer(cmd.Context(), store.Ledger(), filter, field)
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(report)
			case asCSV:
				return a.stdout.csv(report.sheet())
			case len(report.Rows) == 0 && filter != spend.Filter{}:
				a.stderr.line(dim("No spending matches."))
				return nil
			case len(report.Rows) == 0:
				a.stderr.line(dim("Nothing has been spent."))
				return nil
			}
			a.stdout.table(report.table())
			if caps := capsTable(report.Budgets); len(caps.rows) > 0 {
				a.stdout.line()
				a.stdout.table(caps)
			}
			return nil
		},
	}
	by.register(cmd, "by", "what to total by")
	cmd.Flags().StringVar(&field, "per", "", "total by the values of this `FIELD` of the context, which a budget names as its per")
	cmd.MarkFlagsMutuallyExclusive("by", "per")
	dates.register(cmd)
	cmd.Flags().StringVar(&filter.Run, "run", "", "count only this `RUN`")
	cmd.RegisterFlagCompletionFunc("run", a.completeRun(journal.Filter{}))
	cmd.Flags().StringVar(&filter.Model, "model", "", "count only this `MODEL`")
	cmd.RegisterFlagCompletionFunc("model", a.completeModel)
	cmd.Flags().StringVar(&filter.Budget, "budget", "", "count only the budget with this `NAME`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

// A spendReport is what --json prints.
type spendReport struct{ *report.Spend }

func newSpendReport(ctx context.Context, ledger spend.Ledger, filter spend.Filter, by spend.Group) (*spendReport, error) {
	spent, err := report.NewSpend(ctx, ledger, filter, by)
	if err != nil {
		return nil, err
	}
	balances, err := ledger.Balances(ctx)
	for _, balance := range balances {
		run, ofRun := strings.CutPrefix(balance.Budget.Name, gateway.RunBudgetPrefix) // there is one for each conversation
		isGeneral := !spend.IsOfValue(balance.Budget.Name) && (!ofRun || run == filter.Run)
		if filter.Budget == "" && isGeneral || filter.Budget == balance.Budget.Name {
			spent.Budgets = append(spent.Budgets, balance.At(time.Now()))
		}
	}
	return &spendReport{spent}, err
}

func keyLabel(key spend.Key) string {
	if key.Tool != "" {
		return "tool " + key.Tool
	}
	return cmp.Or(key.Day, key.Model, key.Run, key.Budget, key.Owner)
}

func (r *spendReport) table() table {
	row := func(name string, sum spend.Amounts) []string {
		return []string{name, humanize.Comma(sum.Calls), humanize.Comma(sum.InputTokens + sum.CacheReadTokens + sum.CacheWriteTokens), humanize.Comma(sum.OutputTokens),
			spend.Cost{Exact: sum.Cost.Exact, Unknown: sum.Cost.Unknown}.String(), money(sum.Cost.UpperBound), money(sum.Held), money(sum.Saved)}
	}
	t := table{headings: []string{strings.ToUpper(string(r.By)), "REQUESTS", "TOKENS IN", "OUT", "COST", "UPPER BOUND", "HELD", "SAVED"},
		right: []int{1, 2, 3, 4, 5, 6, 7}, footer: row("total", r.Amounts)}
	for _, total := range r.Rows {
		t.rows = append(t.rows, row(cmp.Or(keyLabel(total.Key), "(none)"), total.Amounts))
	}
	return t
}

// sheet has plain numbers, and "unknown" as the total where a price is.
func (r *spendReport) sheet() table {
	t := table{headings: []string{string(r.By), "calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens",
		"total_usd", "exact_usd", "upper_bound_usd", "held_usd", "cache_saved_usd"}, right: []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}
	for _, sum := range r.Rows {
		row := []string{keyLabel(sum.Key)}
		for _, n := range []int64{sum.Calls, sum.InputTokens, sum.OutputTokens, sum.CacheReadTokens, sum.CacheWriteTokens} {
			row = append(row, strconv.FormatInt(n, 10))
		}
		t.rows = append(t.rows, append(row, costCell(sum.Cost), sum.Cost.Exact.String(), sum.Cost.UpperBound.String(), sum.Held.String(), sum.Saved.String()))
	}
	return t
}

// capsTable shows where each lasting cap stands now.
func capsTable(balances []spend.Balance) table {
	t := table{headings: []string{"BUDGET", "PERIOD", "CAP", "SPENT", "LEFT"}, right: []int{2, 3, 4}}
	for _, b := range balances {
		add := func(period string, limit spend.USD, tally spend.Tally) {
			if limit != 0 {
				limit = max(limit, 0)
				t.rows = append(t.rows, []string{b.Budget.Name, period, "$" + limit.String(),
					spend.Cost{Exact: tally.Spent}.String(), spend.Cost{Exact: max(limit-tally.Spent-b.Held, 0)}.String()})
			}
		}
		add("today", b.Budget.Day, b.Day)
		add("this month", b.Budget.Month, b.Month)
		add("all time", b.Budget.Total, b.Total)
	}
	return t
}

func money(amount spend.USD) string {
	switch {
	case amount == 0:
		return "-"
	case amount < 0:
		return "-" + money(-amount)
	}
	return spend.Cost{Exact: amount}.String()
}
