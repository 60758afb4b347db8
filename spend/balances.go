package spend

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Balances returns where each of the budgets stands now, beside the given caps. The ledger itself knows
// only the caps that were last spent under.
func Balances(ctx context.Context, ledger Ledger, budgets []Budget) ([]Balance, error) {
	balances, names := make([]Balance, len(budgets)), make([]string, len(budgets))
	if len(budgets) == 0 { // to the ledger, no names means all
		return balances, nil
	}
	for i, budget := range budgets {
		names[i] = cmp.Or(budget.Name, DefaultBudget)
	}
	stored, err := ledger.Balances(ctx, names...)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		at, found := slices.BinarySearchFunc(stored, name, func(b Balance, name string) int { return cmp.Compare(b.Budget.Name, name) })
		if found {
			balances[i] = stored[at]
		}
		balances[i].Budget = budgets[i]
		balances[i].Budget.Name = name
		balances[i] = balances[i].At(time.Now())
	}
	return balances, nil
}

// Lasting returns the budgets that have a day, month or total cap, ordered by name. Those of one name
// become one, with the lowest of their caps. It leaves out those for each value of a field.
func Lasting(budgets []Budget) []Budget {
	byName := map[string]Budget{}
	for _, b := range budgets {
		if b.NeedsStore() && b.Per == "" && !IsOfValue(b.Name) {
			b = b.named()
			byName[b.Name] = b.tighten(byName[b.Name])
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Budget) int { return cmp.Compare(a.Name, b.Name) })
}
