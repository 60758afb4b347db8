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
	sums     map[sumKey]*memorySum // all but the first of each run, which is mostly its only one
	open     map[string]*memoryRow // the kept rows that may still change
	finished []*memoryRow          // a ring, once it is full
	oldest   int
}

type memoryRun struct {
	id        string
	epoch     int64
	sums      []*memorySum
	forgotten bool
}

// A sumKey holds all that Totals can select or group by.
type sumKey struct {
	run                               *memoryRun
	day                               int64
	owner, part, model, tool, budgets string
}

type memorySum struct {
	sumKey
	Amounts
	rows, unknown int64
}

// A memoryRow is a Row without what it shares with the others of its sum.
type memoryRow struct {
	sum           *memorySum
	id, replyID   string
	state         State
	epoch         int64
	time, expires time.Time
	amounts       Amounts
}

const secondsInADay = int64(day / time.Second)

// row returns the sum as a row.
func (s *memorySum) row() Row {
	r := Row{Time: time.Unix(s.day*secondsInADay, 0).UTC(), Run: s.run.id, Owner: s.owner, Part: s.part, Model: s.model, Tool: s.tool, Amounts: s.Amounts}
	if s.budgets != "" {
		r.Budgets = strings.Split(s.budgets, "\n")
	}
	return r
}

func (m *memoryRow) row() Row {
	r := m.sum.row()
	r.ID, r.ReplyID, r.State, r.Epoch, r.Time, r.Amounts = m.id, m.replyID, m.state, m.epoch, m.time, m.amounts
	return r
}

// NewMemoryLedger returns an empty ledger.
func NewMemoryLedger() *MemoryLedger {
	return &MemoryLedger{balances: map[string]*Balance{}, runs: map[string]*memoryRun{}, sums: map[sumKey]*memorySum{}, open: map[string]*memoryRow{}}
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
	row := new(memoryRow)
	l.enter(row, run, &claim.Row)
	if claim.TTL != 0 {
		row.expires = time.Now().Add(claim.TTL)
	}
	l.open[row.id] = row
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
	was := stored.row()
	rows, alerts := was.Settle(outcome, l.balancesOf(&was))
	for i := range rows {
		if i == 0 {
			l.replace(stored, &rows[0])
			continue
		}
		further := new(memoryRow)
		l.enter(further, stored.sum.run, &rows[i])
		l.keep(further)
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
	l.expire(func(row *memoryRow) bool { return row.sum.run == state && row.epoch < epoch })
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
		delete(l.sums, sum.sumKey)
		rest := l.counted(sum)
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
			if row := sum.row(); sum.rows > 0 && filter.matches(&row) {
				rows = append(rows, row)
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
	add := func(stored *memoryRow) {
		if row := stored.row(); filter.matches(&row) {
			rows = append(rows, row)
		}
	}
	for _, stored := range l.open {
		if stored.state == Held {
			add(stored)
		}
	}
	for _, stored := range l.finished {
		add(stored)
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	if filter.Limit > 0 {
		rows = rows[:min(len(rows), filter.Limit)]
	}
	return rows, nil
}

func (l *MemoryLedger) run(id string) *memoryRun {
	run := l.runs[id]
	if run == nil {
		run = &memoryRun{id: id}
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
	for _, stored := range l.open {
		if stored.state == Held && due(stored) {
			was := stored.row()
			l.replace(stored, new(was.Expire(l.balancesOf(&was))))
		}
	}
}

// enter makes stored hold row, and counts it.
func (l *MemoryLedger) enter(stored *memoryRow, run *memoryRun, row *Row) {
	key := sumKey{run, row.Time.Unix() / secondsInADay, row.Owner, row.Part, row.Model, row.Tool, strings.Join(row.Budgets, "\n")}
	*stored = memoryRow{sum: l.sum(key), id: row.ID, replyID: row.ReplyID, state: row.State, epoch: row.Epoch, time: row.Time, amounts: row.Amounts}
	l.count(stored, 1)
}

func (l *MemoryLedger) replace(stored *memoryRow, row *Row) {
	l.count(stored, -1)
	if stored.state == Held {
		l.keep(stored)
	}
	l.enter(stored, stored.sum.run, row)
	if row.State == Settled && !row.isRefundable() {
		delete(l.open, row.ID)
	}
}

func (l *MemoryLedger) keep(row *memoryRow) {
	if len(l.finished) < keptRows {
		l.finished = append(l.finished, row)
		return
	}
	delete(l.open, l.finished[l.oldest].id)
	l.finished[l.oldest] = row
	l.oldest = (l.oldest + 1) % keptRows
}

// count adds a row to the totals, or with a sign of -1 takes it out.
func (l *MemoryLedger) count(row *memoryRow, sign int64) {
	sum := l.counted(row.sum)
	sum.rows += sign
	sum.post(&row.amounts, sign, &sum.unknown)
}

// counted returns the sum that Totals reads: this one, unless its run was forgotten.
func (l *MemoryLedger) counted(sum *memorySum) *memorySum {
	if !sum.run.forgotten {
		return sum
	}
	key := sum.sumKey
	key.run, key.owner, key.part = l.run(""), "", ""
	return l.sum(key)
}

// sum returns the sum with that key. One of a forgotten run is not listed: it only names a row.
func (l *MemoryLedger) sum(key sumKey) *memorySum {
	run := key.run
	if len(run.sums) > 0 && run.sums[0].sumKey == key {
		return run.sums[0]
	}
	if sum := l.sums[key]; sum != nil {
		return sum
	}
	sum := &memorySum{sumKey: key}
	if run.forgotten {
		return sum
	}
	run.sums = append(run.sums, sum)
	if len(run.sums) > 1 {
		l.sums[key] = sum
	}
	return sum
}
