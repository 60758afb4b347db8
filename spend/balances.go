package spend

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Balances returns where the day, month and total caps of the budgets stand now, ordered by name. Budgets
// of one name have the lowest of their caps. Those with no such cap, or with a Per, are left out.
func (m *Meter) Balances(ctx context.Context, budgets ...Budget) ([]Balance, error) {
	byName := map[string]Budget{}
	for _, b := range budgets {
		if b.NeedsStore() && b.Per == "" {
			b = b.named()
			byName[b.Name] = b.tighten(byName[b.Name])
		}
	}
	if len(byName) == 0 {
		return nil, nil
	}
	names := slices.Sorted(maps.Keys(byName))
	stored, err := m.ledger.Balances(ctx, names...)
	if err != nil {
		return nil, err
	}
	balances := make([]Balance, len(names))
	for _, balance := range stored {
		i, _ := slices.BinarySearch(names, balance.Budget.Name)
		balances[i] = balance.At(time.Now())
	}
	for i, name := range names {
		balances[i].Budget = byName[name]
	}
	return balances, nil
}
