package spend

import (
	"slices"
	"time"
)

// A ToolCharge is [Account.HoldTool] and [Hold.Charge] as one step, which a store takes in the transaction
// that records the call. It never waits for room. Until that transaction commits, it counts for nothing.
type ToolCharge struct {
	Claim  Claim
	Alerts []Alert // the store sets them
	run    *run
}

// PrepareCharge returns nil if the call needs [Account.HoldTool]: it has no price, the ledger is not the
// only judge of it, or the account has a reason to refuse it.
func (a *Account) PrepareCharge(tool string, price USD) *ToolCharge {
	mayRefuse := func(l limit) bool { return l.capsRun() || l.Call != 0 && price > l.Call }
	if tool == "" || price <= 0 || price > maxUSD || a.fault != nil || a.run.scope.Epoch != 0 || slices.ContainsFunc(a.limits, mayRefuse) {
		return nil
	}
	now := time.Now()
	row := Row{Time: rowTime(now), Tool: tool, Amounts: Amounts{Held: price}}
	a.fillHold(&row, now)
	return &ToolCharge{Claim: Claim{Row: row, Budgets: a.shared}, run: a.run}
}

// ApplyTo admits and settles the charge in the balances of its budgets. After an error they must not be stored.
func (c *ToolCharge) ApplyTo(guesses []*Guess) (rows []Row, alerts []Alert, err error) {
	claim := c.Claim // Admit may change it
	if err := claim.AdmitTo(guesses); err != nil {
		return nil, nil, err
	}
	rows, alerts = claim.Row.SettleIn([]Row{claim.Row.toolOutcome(true)}, guesses)
	return rows, alerts, nil
}

// Count adds the charge to its account's cost, and passes on its alerts. Call it once, after the commit.
func (c *ToolCharge) Count() {
	c.run.mu.Lock()
	c.run.post(new(c.Claim.Row.toolOutcome(true)), 1)
	c.run.mu.Unlock()
	c.run.alert(c.Alerts)
}
