package cli

import (
	"context"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/spend"
)

// spendPer totals by the values of a field of the context. With no config, it reads the budget that has no name.
func (a *app) spendPer(ctx context.Context, ledger spend.Ledger, filter spend.Filter, field string) (*spendReport, error) {
	cfg, err := a.optionalConfig()
	if err != nil {
		return nil, err
	}
	per, found := report.BudgetPer(cfg.Budgets(), field)
	if !found && !cfg.IsBlank() {
		return nil, usagef("spending is not kept for each %s; to start, add to the config's budget: {per: %[1]s}", field)
	}
	spent, err := report.NewSpendPer(ctx, ledger, filter, per)
	return &spendReport{spent}, err
}
