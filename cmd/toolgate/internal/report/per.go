package report

import (
	"context"
	"maps"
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

// Rename changes the Budget of each row, and adds up the rows that then have the same. They are ordered
// again, since a row's place would tell of a masked name.
func (s *Spend) Rename(rename func(string) string) {
	sums := map[spend.Key]spend.Amounts{}
	for _, row := range s.Rows {
		row.Budget = rename(row.Budget)
		sums[row.Key] = sums[row.Key].Add(row.Amounts)
	}
	s.Rows = s.Rows[:0]
	for _, key := range slices.SortedFunc(maps.Keys(sums), spend.Key.Compare) {
		s.Rows = append(s.Rows, spend.Total{Key: key, Amounts: sums[key]})
	}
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
