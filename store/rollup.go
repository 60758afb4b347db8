package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// Once a gateway's run has expired, what it spent need no longer be told from what other runs did. Its
// rows of the ledger are added to one row for their day, key, budgets and model, and the balance of its
// run cap goes. No total changes, except those by run.
//
// Some requests spend and never get a run, so the work goes by age and not by run: it walks the ledger
// from the oldest row. It passes over the rows of runs that still exist, and comes back to them by
// starting again once in each period of retention.

// RunBudgetPrefix and a run's id name the budget that keeps the cap of a gateway's run.
const RunBudgetPrefix = "run:"

func isBudgetOfRun(name, run string) bool {
	rest, ok := strings.CutPrefix(name, RunBudgetPrefix)
	return ok && rest == run
}

const (
	rowsPerStep = 200
	// lateUsage is longer than a meter goes on trying to replace an upper bound.
	lateUsage = time.Hour
)

// A rollUp is how far this process has got.
type rollUp struct {
	mu             sync.Mutex
	began          time.Time
	rows, balances place
}

// A place is a position in an index of times and names.
type place struct {
	time int64
	name string
}

// RollUp sums up the ledger's rows of the gateway's runs that have expired, given how long runs are
// kept. It works in short transactions, and several processes may do it at once.
func (s *Store) RollUp(ctx context.Context, retention time.Duration) error {
	r := &s.rollUp
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.began) > retention {
		r.began, r.rows, r.balances = time.Now(), place{time: math.MinInt64}, place{time: math.MinInt64}
	}
	if s.db.hasOneWriter() {
		if err := s.db.write(ctx, (*tx).fileWaitingRows); err != nil {
			return err
		}
	}
	before := time.Now().Add(-retention).Add(-retention / 8) // by when most runs that began then have gone
	err := s.db.walk(ctx, &r.rows, oldRows, []any{time.Now().Add(-lateUsage).UnixMicro()}, before.UnixMicro(), rollUpRows)
	if err != nil {
		return err
	}
	return s.db.walk(ctx, &r.balances, oldBalances, nil, before.UnixMilli(), removeRunBalances)
}

// These give a place, and whether its row is due. Only the gateway spends under a key's budget with no lease.
const (
	oldRows = `SELECT time, id, CASE WHEN run <> '' AND epoch = 0 AND (state = 'settled' OR time < ?)
			AND {find}('` + "\n' || budgets || '\n', '\nkey:' || owner || '\n" + `') > 0
			AND NOT EXISTS (SELECT 1 FROM toolgate_runs r WHERE r.id = l.run) THEN 1 ELSE 0 END
		FROM toolgate_ledger l WHERE (time, id) > (?, ?) AND time < ? ORDER BY time, id LIMIT ?`

	oldBalances = `SELECT run_since, name, CASE WHEN NOT EXISTS (SELECT 1 FROM toolgate_runs WHERE id = substr(name, 5))
			AND NOT EXISTS (SELECT 1 FROM toolgate_ledger WHERE run = substr(name, 5) AND run <> '') THEN 1 ELSE 0 END
		FROM toolgate_balances WHERE (run_since, name) > (?, ?) AND run_since IS NOT NULL AND run_since < ? ORDER BY run_since, name LIMIT ?`
)

// walk moves a place forward through a query, and calls do with the names that are due in each step.
func (db *database) walk(ctx context.Context, from *place, query string, args []any, until int64, do func(*tx, []string) error) error {
	for read := rowsPerStep; read == rowsPerStep; {
		var due []string
		var last place
		err := db.read(ctx, func(c *conn) error {
			due, last, read = nil, *from, 0
			var isDue int64
			return c.each(query, append(slices.Clone(args), from.time, from.name, until, rowsPerStep), []any{&last.time, &last.name, &isDue}, func() error {
				if read++; isDue == 1 {
					due = append(due, last.name)
				}
				return nil
			})
		})
		if err == nil && len(due) > 0 {
			err = db.write(ctx, func(t *tx) error { return do(t, due) })
		}
		if err != nil {
			return err
		}
		*from = last
	}
	return nil
}

func rollUpRows(t *tx, ids []string) error {
	if err := t.lockName("the ledger's roll-up"); err != nil {
		return err
	}
	rows, err := selectRows(&t.conn, `DELETE FROM toolgate_ledger WHERE id IN (SELECT a.value FROM `+t.db.elements()+`) RETURNING `+rowColumns, jsonList(ids))
	if err != nil {
		return err
	}
	sums := map[string]spend.Row{}
	for i := range rows {
		sum := withoutRun(&rows[i])
		t.spending.add(&rows[i], -1)
		t.spending.add(&sum, 1)
		sum.Amounts = sum.Add(sums[sum.ID].Amounts)
		sums[sum.ID] = sum
	}
	for _, sum := range sums {
		err := t.exec(`INSERT INTO toolgate_ledger AS d VALUES (`+rowParameters+`) ON CONFLICT (id) DO UPDATE SET `+
			eachAmount(`%[1]s = d.%[1]s + excluded.%[1]s`), rowValues(&sum)...)
		if err != nil {
			return err
		}
	}
	return nil
}

// withoutRun returns a row as a part of the sum that it goes into.
func withoutRun(r *spend.Row) spend.Row {
	sum := spend.Row{Time: r.Time.Truncate(24 * time.Hour), State: r.State, Owner: r.Owner, Model: r.Model, Tool: r.Tool, Amounts: r.Amounts}
	sum.Budgets = slices.DeleteFunc(slices.Clone(r.Budgets), func(name string) bool { return isBudgetOfRun(name, r.Run) })
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", sum.State, sum.Owner, sum.Budgets, sum.Model, sum.Tool))
	sum.ID = fmt.Sprintf("sum-%s-%x", sum.Time.Format(time.DateOnly), digest[:16])
	return sum
}

// removeRunBalances spares a balance that a request is using, as when a run's name comes back.
func removeRunBalances(t *tx, names []string) error {
	found := map[string]storedBalance{}
	if err := t.db.readBalances(&t.conn, names, found); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		stored := found[name]
		if stored.balance().Held != 0 || t.balances.byName[name] != nil { // the second is in use by this very group
			continue
		}
		err := t.exec(`DELETE FROM toolgate_balances WHERE spent = ? AND held = ? AND held_for_tools = ? AND name = ? AND base = ?`,
			append(driftArgs(stored.drift), name, stored.encoded)...)
		if err != nil {
			return err
		}
	}
	return nil
}
