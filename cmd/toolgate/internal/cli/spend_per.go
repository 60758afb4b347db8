package cli

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/spend"
)

// spendPer totals by the values of a field of the context. Each row has its value as its Budget.
func (a *app) spendPer(ctx context.Context, ledger spend.Ledger, filter spend.Filter, field string) (*spendReport, error) {
	per, err := a.budgetPer(field)
	if err != nil {
		return nil, err
	}
	byBudget, err := report.NewSpend(ctx, ledger, filter, spend.ByBudget)
	if err != nil {
		return nil, err
	}
	spent := &report.Spend{By: spend.Group(field), Rows: []spend.Total{}, Budgets: []spend.Balance{}}
	shown := map[string]bool{}
	for _, row := range byBudget.Rows {
		if value, isOfValue := per.ValueOf(row.Budget); isOfValue {
			shown[row.Budget], row.Budget = true, value
			spent.Rows, spent.Amounts = append(spent.Rows, row), spent.Amounts.Add(row.Amounts)
		}
	}
	spent.TotalUSD = spent.Cost.Total()
	balances, err := ledger.Balances(ctx)
	for _, balance := range balances {
		if shown[balance.Budget.Name] {
			spent.Budgets = append(spent.Budgets, balance.At(time.Now()))
		}
	}
	return &spendReport{spent}, err
}

// budgetPer returns the config's budget for each value of a field. With no config, it is one that has no name.
func (a *app) budgetPer(field string) (spend.Budget, error) {
	cfg, err := a.optionalConfig()
	if err != nil || cfg.IsBlank() {
		return spend.Budget{Per: field}, err
	}
	budgets := cfg.Budgets()
	i := slices.IndexFunc(budgets, func(b spend.Budget) bool { return b.Per == field })
	if i < 0 {
		return spend.Budget{}, usagef("spending is not kept for each %s; to start, add to the config's budget: {per: %[1]s}", field)
	}
	return budgets[i], nil
}
