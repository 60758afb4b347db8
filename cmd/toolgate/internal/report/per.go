package report

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// BudgetPer returns the budget that keeps spending for each value of a field of the context.
func BudgetPer(budgets []spend.Budget, field string) (_ spend.Budget, found bool) {
	if i := slices.IndexFunc(budgets, func(b spend.Budget) bool { return b.Per == field }); i >= 0 {
		return budgets[i], true
	}
	return spend.Budget{Per: field}, false
}

// NewSpendPer totals by the values of a budget's field. Each row has its value as its Budget.
func NewSpendPer(ctx context.Context, ledger spend.Ledger, filter spend.Filter, per spend.Budget) (*Spend, error) {
	byBudget, err := NewSpend(ctx, ledger, filter, spend.ByBudget)
	if err != nil {
		return nil, err
	}
	spent := &Spend{By: spend.Group(per.Per), Rows: []spend.Total{}, Budgets: []spend.Balance{}}
	var budgets []string
	for _, row := range byBudget.Rows {
		if value, isOfValue := per.ValueOf(row.Budget); isOfValue {
			budgets, row.Budget = append(budgets, row.Budget), value
			spent.Rows, spent.Amounts = append(spent.Rows, row), spent.Amounts.Add(row.Amounts)
		}
	}
	spent.TotalUSD = spent.Cost.Total()
	balances, err := ledger.Balances(ctx)
	for _, balance := range balances {
		if _, shown := slices.BinarySearch(budgets, balance.Budget.Name); shown { // the rows are in order
			spent.Budgets = append(spent.Budgets, balance.At(time.Now()))
		}
	}
	return spent, err
}
