package spend

import (
	"context"
	"slices"
	"time"
)

// A ToolCharge is a tool's price, which a store takes in the transaction that records the call. Unless it is
// held already, the store admits it there too, and never waits for room.
type ToolCharge struct {
	Claim  Claim   // if it is held, the ledger has the true row of this ID
	Alerts []Alert // the store sets them
	run    *run
	hold   *Hold // may be nil
}

// AsCharge returns what [Hold.Charge] would settle. Call it before the hold ends, and only if something was held or counted.
func (h *Hold) AsCharge() *ToolCharge { return &ToolCharge{Claim: Claim{Row: h.row}, hold: h} }

// IsHeld reports whether the ledger has a hold for the charge.
func (c *ToolCharge) IsHeld() bool { return c.hold != nil }

// Outcome returns what the claim's row settles as.
func (c *ToolCharge) Outcome() []Row { return []Row{c.Claim.Row.toolOutcome(true)} }

// PrepareCharge returns a charge with no hold, which counts for nothing until a store has it.
// It returns nil if the call needs [Account.HoldTool]: it has no price, the ledger is not
// the only judge of it, or the account has a reason to refuse it.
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

// Count adds the charge to its account's cost, passes on its alerts, and ends its hold. Call it once, after the commit.
func (c *ToolCharge) Count(ctx context.Context) {
	if h := c.hold; h != nil {
		committed := func(context.Context) ([]Alert, error) { return c.Alerts, nil }
		h.once.Do(func() { h.account.settleThrough(ctx, &h.row, c.Outcome(), committed) }) // only the ledger could fail
		return
	}
	c.run.mu.Lock()
	c.run.post(&c.Outcome()[0], 1)
	c.run.mu.Unlock()
	c.run.alert(c.Alerts)
}
