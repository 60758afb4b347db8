// Package report puts together what the command line and the dashboard both say of spending and keys.
package report

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Groups are what spending can be totalled by.
var Groups = []string{"day", "model", "run", "budget", "owner"}

// Spend is what was spent, in all and for each value of a group.
type Spend struct {
	TotalUSD *spend.USD `json:"total_usd" jsonschema:"nullable"` // upper bounds included; null when unknown
	spend.Amounts
	By      spend.Group     `json:"by"`
	Rows    []spend.Total   `json:"rows"`
	Budgets []spend.Balance `json:"budgets"` // left for the caller, who knows which caps apply
}

// NewSpend totals the rows that match.
func NewSpend(ctx context.Context, ledger spend.Ledger, filter spend.Filter, by spend.Group) (*Spend, error) {
	if err := ledger.Renew(ctx, nil, 0); err != nil { // a dead process's holds become upper bounds
		return nil, err
	}
	rows, err := ledger.Totals(ctx, filter, by)
	if err != nil {
		return nil, err
	}
	parts := rows
	if by == spend.ByBudget { // a call counts under each of its budgets, so those rows overlap
		if parts, err = ledger.Totals(ctx, filter); err != nil {
			return nil, err
		}
	}
	report := &Spend{By: by, Rows: append([]spend.Total{}, rows...), Budgets: []spend.Balance{}}
	for _, part := range parts {
		report.Amounts = report.Amounts.Add(part.Amounts)
	}
	report.TotalUSD = report.Cost.Total()
	return report, nil
}

// A Key is a key and what it has spent, upper bounds included.
type Key struct {
	*store.Key
	Spent     spend.USD  `json:"spent_usd"`
	Remaining *spend.USD `json:"remaining_usd" jsonschema:"nullable"`
	Cache
	// Secret is set only when it has just been made.
	Secret string `json:"secret,omitempty"`
}

// Keys returns all of a store's keys, ordered by name.
func Keys(ctx context.Context, db *store.Store) ([]Key, error) {
	keys, err := keysWithBalances(ctx, db)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = keys[i].readCache(ctx, db)
	}
	return keys, err
}

func keysWithBalances(ctx context.Context, db *store.Store) ([]Key, error) {
	keys, err := db.Keys().List(ctx)
	if err != nil {
		return nil, err
	}
	if err := db.Ledger().Renew(ctx, nil, 0); err != nil {
		return nil, err
	}
	budgets := make([]spend.Budget, len(keys))
	for i, key := range keys {
		budgets[i] = key.Budget
	}
	balances, err := spend.Balances(ctx, db.Ledger(), budgets)
	if err != nil {
		return nil, err
	}
	reports := make([]Key, len(keys))
	for i, key := range keys {
		reports[i] = Key{Key: key, Spent: balances[i].Total.Spent, Remaining: balances[i].Remaining()}
	}
	return reports, nil
}

// FindKey returns the key of that name, or [store.ErrNoKey].
func FindKey(ctx context.Context, db *store.Store, name string) (Key, error) {
	keys, err := keysWithBalances(ctx, db)
	if err != nil {
		return Key{}, err
	}
	i := slices.IndexFunc(keys, func(key Key) bool { return key.Name == name })
	if i < 0 {
		return Key{}, store.ErrNoKey
	}
	err = keys[i].readCache(ctx, db)
	return keys[i], err
}
