package spend

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A run is what the accounts of one run share.
type run struct {
	meter *Meter
	scope Scope

	mu      sync.Mutex
	whole   counter
	parts   map[string]*counter
	totals  []Total // by model or tool, without holds
	unknown []int64 // for each total, its rows of unknown cost

	unflushed []settlement
}

// A counter is the spending of a run or of a part of it, nested parts included.
type counter struct {
	spent                 USD
	held                  USD // for model calls
	running               USD // held for tools, which nobody waits for: see Claim.check
	modelCalls, toolCalls int64
	alerted               []USD // the caps that an alert was given for
}

func (r *run) load(ctx context.Context) error {
	ledger := r.meter.ledger
	if err := ledger.Resume(ctx, r.scope.Run, r.scope.Epoch); err != nil {
		return err
	}
	totals, err := ledger.Totals(ctx, Filter{Run: r.scope.Run}, ByPart, ByModel)
	for _, t := range totals {
		// No hold that is still open is this account's to settle, so it counts in full.
		t.Cost.UpperBound, t.Held = t.Cost.UpperBound+t.Held, 0
		r.post(&Row{State: Settled, Part: t.Part, Model: t.Model, Tool: t.Tool, Amounts: t.Amounts}, 1)
	}
	return err
}

func (r *run) counter(part string) *counter {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lockedCounter(part)
}

func (r *run) lockedCounter(part string) *counter {
	if part == "" {
		return &r.whole
	}
	if r.parts == nil {
		r.parts = map[string]*counter{}
	}
	if r.parts[part] == nil {
		r.parts[part] = &counter{}
	}
	return r.parts[part]
}

// reserve counts a hold, unless a cap on a call or a run has no room for it.
func (r *run) reserve(row *Row, limits []limit) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var short *Shortfall
	for i := range limits {
		l := &limits[i]
		kind, made, allowed := "model", l.counter.modelCalls, l.ModelCalls
		if row.Tool != "" {
			kind, made, allowed = "tool", l.counter.toolCalls, l.ToolCalls
		}
		if allowed != 0 && made >= int64(allowed) {
			return fmt.Errorf("%w: %s allows %d %s calls in a run; raise %[4]s_calls to go on", ErrBudget, describe(l.Name), max(allowed, 0), kind)
		}
		short = tighter(short, Shortfall{l.Name, PerCall, l.Call, 0, 0, row.Held})
		short = tighter(short, Shortfall{l.Name, PerRun, l.Run, l.counter.spent + l.counter.running, l.counter.held, row.Held})
	}
	if short != nil {
		return short
	}
	r.post(row, 1)
	return nil
}

// replace swaps a row for its outcome, and returns the alerts for the run caps that this takes past 80%.
func (r *run) replace(row *Row, outcome []Row, limits []limit) (alerts []Alert) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.post(row, -1)
	var added USD
	for i := range outcome {
		r.post(&outcome[i], 1)
		added += outcome[i].Cost.counted()
	}
	for i := range limits {
		l := &limits[i]
		// Requiring the crossing keeps a resumed run from repeating its alert.
		c, spent := l.counter, l.counter.spent
		if nearlySpent(spent, l.Run) && !nearlySpent(spent-added, l.Run) && !slices.Contains(c.alerted, l.Run) {
			c.alerted = append(c.alerted, l.Run)
			alerts = append(alerts, Alert{l.Name, PerRun, l.Run, spent})
		}
	}
	return alerts
}

// post adds a row to the counters and totals, or with a sign of -1 takes it out. It needs r.mu.
func (r *run) post(row *Row, sign int64) {
	for part := row.Part; ; part = parent(part) {
		c := r.lockedCounter(part)
		c.spent = c.spent.plus(USD(sign) * row.Cost.counted())
		if row.Tool != "" {
			c.toolCalls += sign * row.Calls
			c.running += USD(sign) * row.Held
		} else {
			c.modelCalls += sign * row.Calls
			c.held += USD(sign) * row.Held
		}
		if part == "" {
			break
		}
	}
	if row.State == Held {
		return
	}
	i := slices.IndexFunc(r.totals, func(t Total) bool { return t.Model == row.Model && t.Tool == row.Tool })
	if i < 0 {
		i, r.totals = len(r.totals), append(r.totals, Total{Key: Key{Model: row.Model, Tool: row.Tool}})
		r.unknown = append(r.unknown, 0)
	}
	r.totals[i].post(&row.Amounts, sign, &r.unknown[i])
}

func (r *run) alert(alerts []Alert) {
	if r.scope.OnAlert == nil {
		return
	}
	for _, alert := range alerts {
		r.scope.OnAlert(alert)
	}
}
