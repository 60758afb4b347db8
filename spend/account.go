package spend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Scope says whose spending an account records, and under which caps.
type Scope struct {
	Run     string // may be empty, for calls that belong to no run
	Owner   string
	Epoch   int64 // of the run's lease; 0 if it has none
	Resumed bool  // the run may have spent before
	Budgets []Budget
	Context map[string]any // has the fields that the budgets name as their Per
	OnAlert func(Alert)    // may be called from any goroutine
}

// An Account is the spending of one run, or of a nested part of it. It is safe for concurrent use.
// It keeps the run's own caps, so a run must have one open account at a time: its lease sees to that.
type Account struct {
	run    *run
	part   string
	limits []limit  // on a call or a run; its own and its ancestors'
	shared []Budget // the named budgets, sorted
	names  []string

	capped      bool // some cap is on money
	countsTools bool
	allowance   USD
	fault       error
	isBatched   bool
}

// A limit is a budget and the part of the run that it applies to.
type limit struct {
	Budget
	counter *counter
}

// Open returns the account of a run. For a resumed run, it turns the holds of earlier epochs into
// upper bounds and loads the cost so far; otherwise it does not touch the ledger.
func (m *Meter) Open(ctx context.Context, scope Scope) (*Account, error) {
	root := Account{run: &run{meter: m, scope: scope}, fault: m.fault}
	a := root.with("", scope.Budgets)
	if a.fault != nil {
		return nil, a.fault
	}
	if scope.Resumed && scope.Run != "" {
		if err := a.run.load(ctx); err != nil {
			return nil, fmt.Errorf("reading the run's cost from the ledger: %w", err)
		}
	}
	return a, nil
}

// NewAccount returns an account with a ledger of its own, in memory, and the embedded prices.
// For day, month and total caps, open an account on a [Meter] that has a lasting ledger.
func NewAccount(budgets ...Budget) (*Account, error) {
	if slices.ContainsFunc(budgets, Budget.NeedsStore) {
		return nil, errors.New("a day, month or total cap needs a ledger that outlasts the process: pass a store to spend.NewMeter, and use its Open")
	}
	return NewMeter(nil, nil).Open(context.Background(), Scope{Budgets: budgets})
}

// Batched returns the same account for a caller that calls [Account.Flush] soon after it ends an attempt or a
// hold. The settlement can then share the transaction that records the reply or the result.
func (a *Account) Batched() *Account {
	batched := *a
	batched.isBatched = true
	return &batched
}

// Meter returns the meter that opened the account.
func (a *Account) Meter() *Meter { return a.run.meter }

// Nested returns an account for a sub-agent, under its own budgets and all of a's. A budget that
// a already has counts once. The run caps of named budgets cover all that the run spends under
// those names, before and after a resume; those of unnamed ones start from zero with each Nested.
// An invalid budget makes the account refuse every call.
func (a *Account) Nested(budgets ...Budget) *Account {
	nested := a
	for _, b := range budgets {
		b, _ = b.forValueIn(a.run.scope.Context) // with reports the error
		switch {
		case slices.ContainsFunc(nested.limits, func(l limit) bool { return l.Budget == b.named() }):
		case !b.capsRun():
			nested = nested.with(nested.part, []Budget{b})
		case b.Name != "":
			nested = nested.Part(b.Name, b)
		default:
			nested = nested.Part(a.run.meter.newID(time.Now()), b)
		}
	}
	return nested
}

// Part is like [Account.Nested] for a sub-agent with a lasting name, such as a member of a chat.
// Its run caps cover all that the run spends under that name, and the ledger's rows carry it.
func (a *Account) Part(name string, budgets ...Budget) *Account {
	return a.with(a.part+"/"+url.PathEscape(name), budgets)
}

func (b Budget) named() Budget {
	if b.Name == "" && b.NeedsStore() {
		b.Name = DefaultBudget
	}
	return b
}

func (a Account) with(part string, budgets []Budget) *Account {
	a.part, a.limits, a.shared, a.names = part, slices.Clip(a.limits), slices.Clone(a.shared), slices.Clone(a.names)
	for _, b := range budgets {
		b, err := b.forValueIn(a.run.scope.Context)
		a.fault = cmp.Or(a.fault, b.Validate(), err)
		b = b.named()
		a.capped = a.capped || b.capsMoney()
		a.countsTools = a.countsTools || b.ToolCalls != 0
		a.allowance = max(a.allowance, b.Allowance)
		a.limits = append(a.limits, limit{b, a.run.counter(part)})
		if b.Name == "" {
			continue
		}
		if i, found := slices.BinarySearch(a.names, b.Name); found {
			a.shared[i] = a.shared[i].tighten(b)
		} else {
			a.names, a.shared = slices.Insert(a.names, i, b.Name), slices.Insert(a.shared, i, b)
		}
	}
	return &a
}

// Cost returns the cost of the whole run so far, sub-agents and tools included.
func (a *Account) Cost() (cost Cost) {
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	for i := range a.run.totals {
		cost = cost.Add(a.run.totals[i].Cost)
	}
	return cost
}

// ByModel returns the cost and tokens of the whole run so far, for each model and each priced tool.
func (a *Account) ByModel() []Total {
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	totals := slices.DeleteFunc(slices.Clone(a.run.totals), func(t Total) bool { return t.Amounts == Amounts{} })
	slices.SortFunc(totals, func(a, b Total) int { return a.Compare(b.Key) })
	return totals
}

// Remaining returns what the tightest of the account's run, day, month and total caps has left
// after spending and holds, or nil if it has no such cap.
func (a *Account) Remaining(ctx context.Context) (*USD, error) {
	var left []USD
	for _, budget := range a.shared {
		balance, err := a.run.meter.Balance(ctx, budget)
		if err != nil {
			return nil, err
		}
		if remaining := balance.Remaining(); remaining != nil {
			left = append(left, *remaining)
		}
	}
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	for _, l := range a.limits {
		if l.Run != 0 {
			left = append(left, max(l.Run-l.counter.spent-l.counter.held-l.counter.running, 0))
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	return new(slices.Min(left)), nil
}

// acquire holds row.Held against every cap, waiting while other holds are in the way. At each
// shortfall, shrink may lower row.Held and report that it did.
func (a *Account) acquire(ctx context.Context, row *Row, shrink func(*Shortfall) bool) error {
	now := time.Now()
	a.fillHold(row, now)
	claim, waiting := Claim{Budgets: a.shared}, wait{meter: a.run.meter}
	defer waiting.end()
	for ; ; now = time.Now() {
		if err := cmp.Or(a.fault, ctx.Err()); err != nil {
			return err
		}
		row.Time = rowTime(now)
		claim.Row = *row
		err := a.try(ctx, &claim)
		flushed, _ := a.flush(ctx) // as a rule, it has shared the hold's transaction
		short, ok := errors.AsType[*Shortfall](err)
		switch {
		case !ok:
			a.run.notifyIfRefused(ctx, err)
			return err
		case flushed, shrink(short): // the first may have given room back
			continue
		case short.Need > short.room():
			a.run.notifyIfRefused(ctx, short)
			return short
		}
		if claim.Since.IsZero() {
			claim.Since = row.Time
		}
		if err := waiting.forRoom(ctx, a.run, short); err != nil {
			return err
		}
	}
}

// fillHold makes a row a new hold of the account's.
func (a *Account) fillHold(row *Row, now time.Time) {
	scope := &a.run.scope
	row.ID, row.State, row.Calls = a.run.meter.newID(now), Held, 1
	row.Run, row.Owner, row.Epoch, row.Part, row.Budgets = scope.Run, scope.Owner, scope.Epoch, a.part, a.names
}

func rowTime(now time.Time) time.Time { return now.UTC().Truncate(time.Microsecond) }

func (a *Account) try(ctx context.Context, claim *Claim) error {
	if err := a.run.reserve(&claim.Row, a.limits); err != nil {
		return err
	}
	err := a.run.meter.hold(ctx, claim, a.run)
	if err != nil {
		a.run.replace(&claim.Row, nil, nil)
	}
	return err
}

// settle replaces a row by its outcome, in the run's own counts even if the ledger fails.
func (a *Account) settle(ctx context.Context, row *Row, outcome []Row) error {
	return a.settleThrough(ctx, row, outcome, nil)
}

// settleThrough is [Account.settle] for an outcome that the ledger may have already; see [settlement].
func (a *Account) settleThrough(ctx context.Context, row *Row, outcome []Row, begun func(context.Context) ([]Alert, error)) error {
	a.Flush(ctx) // an earlier outcome of the same row goes first
	alerts := a.run.replace(row, outcome, a.limits)
	*row = outcome[0]
	defer a.run.alert(alerts)
	for _, alert := range alerts { // first, since a resumed run does not repeat an alert that a crash lost
		a.run.notify(ctx, Notice{Alert: alert, Text: alert.String()})
	}
	s := settlement{outcome: outcome, run: a.run, begun: begun}
	ledger, batches := a.run.meter.ledger.(BatchingLedger)
	if !batches || !a.isBatched || begun != nil {
		return a.run.meter.settle(ctx, s)
	}
	s.begun = ledger.SettleWithNextWrite(outcome)
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	a.run.unflushed = append(a.run.unflushed, s)
	return nil
}

// Flush returns once the ledger has what was left for later; see [Account.Batched]. It works
// after ctx is cancelled. If the ledger fails, the failure is also logged, and the meter tries again.
func (a *Account) Flush(ctx context.Context) error {
	_, err := a.flush(ctx)
	return err
}

func (a *Account) flush(ctx context.Context) (hadAny bool, failures error) {
	a.run.mu.Lock()
	begun := a.run.unflushed
	a.run.unflushed = nil
	a.run.mu.Unlock()
	for _, s := range begun {
		err := a.run.meter.settle(ctx, s)
		warnIfUnsettled(ctx, err)
		failures = errors.Join(failures, err)
	}
	return len(begun) > 0, failures
}

func warnIfUnsettled(ctx context.Context, err error) {
	if err != nil {
		slog.WarnContext(ctx, "toolgate: a cost is not yet in the ledger", "error", err)
	}
}

// parent returns the part that a part is nested in.
func parent(part string) string { return part[:max(strings.LastIndexByte(part, '/'), 0)] }
