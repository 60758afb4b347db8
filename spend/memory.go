package spend

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// keptRows is how many finished rows a MemoryLedger keeps.
const keptRows = 10_000

// A MemoryLedger is a [Ledger] for one process. It keeps the open holds and the newest 10,000
// other rows; its totals and balances cover all rows.
type MemoryLedger struct {
	mu       sync.Mutex
	balances map[string]*Balance
	runs     map[string]*memoryRun
	open     map[string]*memoryRow // the kept rows that may still change
	finished []*memoryRow          // a ring, once it is full
	oldest   int
}

type memoryRow struct {
	Row
	expires time.Time
	run     *memoryRun
}

type memoryRun struct {
	epoch     int64
	sums      map[sumKey]*memorySum
	forgotten bool
}

// A sumKey holds all that Totals can select or group by, apart from the run.
type sumKey struct {
	day                               int64
	owner, part, model, tool, budgets string
}

type memorySum struct {
	Row
	rows, unknown int64
}

// NewMemoryLedger returns an empty ledger.
func NewMemoryLedger() *MemoryLedger {
	return &MemoryLedger{balances: map[string]*Balance{}, runs: map[string]*memoryRun{}, open: map[string]*memoryRow{}}
}

// Hold implements [Ledger]. A run's lease is at the last epoch given to Resume.
func (l *MemoryLedger) Hold(_ context.Context, claim Claim) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	run := l.run(claim.Row.Run)
	if claim.Row.Epoch != 0 && claim.Row.Epoch < run.epoch {
		return ErrLeaseLost
	}
	if err := claim.Admit(l.balancesOf(&claim.Row)); err != nil {
		return err
	}
	row := &memoryRow{Row: claim.Row, run: run}
	if claim.TTL != 0 {
		row.expires = time.Now().Add(claim.TTL)
	}
	l.open[row.ID] = row
	l.count(run, &row.Row, 1)
	return nil
}

// Settle implements [Ledger].
func (l *MemoryLedger) Settle(_ context.Context, outcome []Row) ([]Alert, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stored := l.open[outcome[0].ID]
	if stored == nil {
		return nil, nil
	}
	rows, alerts := stored.Settle(outcome, l.balancesOf(&stored.Row))
	for i := range rows {
		if i == 0 {
			l.replace(stored, &rows[0])
			continue
		}
		l.count(stored.run, &rows[i], 1)
		l.keep(&memoryRow{Row: rows[i]})
	}
	return alerts, nil
}

// Renew implements [Ledger].
func (l *MemoryLedger) Renew(_ context.Context, ids []string, ttl time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, id := range ids {
		if row := l.open[id]; row != nil {
			row.expires = now.Add(ttl)
		}
	}
	l.expire(func(row *memoryRow) bool { return !row.expires.IsZero() && row.expires.Before(now) })
	return nil
}

// Resume implements [Ledger].
func (l *MemoryLedger) Resume(_ context.Context, run string, epoch int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.run(run)
	state.epoch = max(state.epoch, epoch)
	l.expire(func(row *memoryRow) bool { return row.run == state && row.Epoch < epoch })
	return nil
}

// Forget drops a run's own totals. What it spent stays in all others, under no run and no owner.
func (l *MemoryLedger) Forget(run string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.runs[run]
	if state == nil || run == "" {
		return
	}
	delete(l.runs, run)
	state.forgotten = true
	for _, sum := range state.sums {
		rest := l.sum(state, &sum.Row)
		rest.Amounts, rest.rows, rest.unknown = rest.Add(sum.Amounts), rest.rows+sum.rows, rest.unknown+sum.unknown
	}
	state.sums = nil
}

// Balances implements [Ledger].
func (l *MemoryLedger) Balances(_ context.Context, names ...string) ([]Balance, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(l.balances))
	}
	var balances []Balance
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if b := l.balances[name]; b != nil {
			balances = append(balances, *b)
		}
	}
	return balances, nil
}

// Totals implements [Ledger].
func (l *MemoryLedger) Totals(_ context.Context, filter Filter, by ...Group) ([]Total, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	runs := l.runs
	if filter.Run != "" {
		runs = map[string]*memoryRun{filter.Run: cmp.Or(l.runs[filter.Run], &memoryRun{})}
	}
	filter = filter.WholeDays()
	var rows []Row
	for _, run := range runs {
		for _, sum := range run.sums {
			if sum.rows > 0 && filter.matches(&sum.Row) {
				rows = append(rows, sum.Row)
			}
		}
	}
	return Sum(rows, by...), nil
}

// Rows implements [Ledger].
func (l *MemoryLedger) Rows(_ context.Context, filter Filter) ([]Row, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var rows []Row
	for _, row := range l.open {
		if row.State == Held && filter.matches(&row.Row) {
			rows = append(rows, row.Row)
		}
	}
	for _, row := range l.finished {
		if filter.matches(&row.Row) {
			rows = append(rows, row.Row)
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	if filter.Limit > 0 {
		rows = rows[:min(len(rows), filter.Limit)]
	}
	for i := range rows {
		rows[i].Budgets = slices.Clone(rows[i].Budgets)
	}
	return rows, nil
}

func (l *MemoryLedger) run(id string) *memoryRun {
	run := l.runs[id]
	if run == nil {
		run = &memoryRun{sums: map[sumKey]*memorySum{}}
		l.runs[id] = run
	}
	return run
}

func (l *MemoryLedger) balancesOf(row *Row) []*Balance {
	balances := make([]*Balance, len(row.Budgets))
	for i, name := range row.Budgets {
		if l.balances[name] == nil {
			l.balances[name] = &Balance{Budget: Budget{Name: name}}
		}
		balances[i] = l.balances[name]
	}
	return balances
}

func (l *MemoryLedger) expire(due func(*memoryRow) bool) {
	for _, row := range l.open {
		if row.State == Held && due(row) {
			l.replace(row, new(row.Expire(l.balancesOf(&row.Row))))
		}
	}
}

func (l *MemoryLedger) replace(stored *memoryRow, row *Row) {
	l.count(stored.run, &stored.Row, -1)
	l.count(stored.run, row, 1)
	if stored.State == Held {
		l.keep(stored)
	}
	if stored.Row = *row; row.State == Settled {
		delete(l.open, row.ID)
	}
}

func (l *MemoryLedger) keep(row *memoryRow) {
	if len(l.finished) < keptRows {
		l.finished = append(l.finished, row)
		return
	}
	if dropped := l.finished[l.oldest]; dropped.State == Bounded {
		delete(l.open, dropped.ID)
	}
	l.finished[l.oldest] = row
	l.oldest = (l.oldest + 1) % keptRows
}

// count adds a row to its run's sums, or with a sign of -1 takes it out.
func (l *MemoryLedger) count(run *memoryRun, row *Row, sign int64) {
	sum := l.sum(run, row)
	sum.rows += sign
	sum.post(&row.Amounts, sign, &sum.unknown)
}

func (l *MemoryLedger) sum(run *memoryRun, row *Row) *memorySum {
	id, key := row.Run, sumKey{row.Time.Unix() / 86400, row.Owner, row.Part, row.Model, row.Tool, strings.Join(row.Budgets, "\n")}
	if run.forgotten {
		run, id, key.owner, key.part = l.run(""), "", "", ""
	}
	sum := run.sums[key]
	if sum == nil {
		sum = &memorySum{Row: Row{Time: row.Time, Run: id, Owner: key.owner, Part: key.part, Model: row.Model, Tool: row.Tool, Budgets: row.Budgets}}
		run.sums[key] = sum
	}
	return sum
}
