package spend

import (
	"context"
	"errors"
	"sync"
)

// A Hold is the price of one tool call, set aside. The first Charge or Release ends it, and later
// ones do nothing. Both work after ctx is cancelled, and on a nil Hold.
type Hold struct {
	account *Account // nil if there is nothing to record
	once    sync.Once
	row     Row
}

var free Hold

// MetersTool reports whether a call at this price counts against anything, so that it can be refused.
func (a *Account) MetersTool(price USD) bool { return price != 0 || a.countsTools || a.fault != nil }

// HoldTool sets a tool's flat price aside and counts the call, or returns [ErrBudget].
// With no price and no cap on tool calls it does nothing.
func (a *Account) HoldTool(ctx context.Context, tool string, price USD) (*Hold, error) {
	if !a.MetersTool(price) {
		return &free, nil
	}
	if tool == "" || price < Nothing || price > maxUSD {
		return nil, errors.New("a metered tool needs a name, and a price from $0 to $1,000,000")
	}
	h := &Hold{account: a, row: Row{Tool: tool, Amounts: Amounts{Held: max(price, 0)}}}
	if err := a.acquire(ctx, &h.row, func(*Shortfall) bool { return false }); err != nil {
		return nil, err
	}
	return h, nil
}

// Charge spends the price: the tool succeeded, or may have.
func (h *Hold) Charge(ctx context.Context) error { return h.end(ctx, true) }

// Release gives the price back: the tool failed. The call still counts against a cap on tool calls.
func (h *Hold) Release(ctx context.Context) error { return h.end(ctx, false) }

func (h *Hold) end(ctx context.Context, charge bool) (err error) {
	if h == nil || h.account == nil {
		return nil
	}
	h.once.Do(func() { err = h.account.settle(ctx, &h.row, []Row{h.row.toolOutcome(charge)}) })
	return err
}

// toolOutcome returns what the hold of a tool's price settles as.
func (r Row) toolOutcome(charge bool) Row {
	if charge {
		r.Cost.Exact = r.Held
	}
	r.State, r.Held = Settled, 0
	return r
}

// Refund gives back the price of the [ToolCharge] whose row has that id, in the day in which it was charged. Any process
// may do so, and it counts once. It reaches the ledger and its named budgets, but not the caps that an open [Account] keeps.
func (m *Meter) Refund(ctx context.Context, id, tool string) error {
	released := Row{ID: id, State: Settled, Tool: tool, Amounts: Amounts{Calls: 1}}
	return m.settle(ctx, settlement{outcome: []Row{released}, run: &run{meter: m}})
}

// IsRefund reports whether the row is an outcome that gives a tool's price back, even if that is settled.
func (r *Row) IsRefund() bool { return r.Tool != "" && r.State == Settled && r.Cost == Cost{} }

func (r *Row) isRefundable() bool { return r.Tool != "" && r.Cost.Exact > 0 }
