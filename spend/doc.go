// Package spend prices model calls and keeps them within budgets.
//
// Most programs only give an agent a [Budget]. Amounts are billionths of a dollar, so write 5 *
// spend.Dollar, and not 5:
//
//	agent, err := toolgate.NewAgent(toolgate.Config{
//		Model:   model,
//		Store:   db, // only day, month and total caps need one
//		Budgets: []spend.Budget{{Name: "support", Run: 50 * spend.Cent, Day: 20 * spend.Dollar}},
//	})
//
// A [Meter] opens an [Account] for each run. Before a request is sent, the account holds its worst-case
// cost against every cap; afterwards it settles the hold to the real usage. The holds and costs are
// rows of a [Ledger], which processes can share, and which you can ask for totals. Without an agent,
// give an account to claude.WithMeter, or call [Account.Hold] yourself.
//
// # Shared caps
//
// All who use a budget's name with one ledger share its day, month and total caps. To open an account
// under such caps:
//
//	account, err := spend.NewMeter(db.Ledger(), nil).Open(ctx, spend.Scope{Budgets: budgets})
//
// Each caller enforces the caps that it was given, so raise a cap in every caller's configuration. A
// call counts in the day on which it was sent. If the ledger cannot be reached, nothing is sent. If a
// call ever costs more than its hold, all of it is recorded.
//
// # For maintainers
//
// The worst case of a request is worked out in bound.go and survey.go, and the cost of a reply in
// bill.go and declined.go. Caps on a call or a run are kept in memory by the run's one account
// (run.go). Caps on a day, a month or a total are kept by the ledger (balance.go). A call that does not
// fit because of other holds waits its turn (queue.go).
package spend
