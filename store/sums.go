package store

import (
	"context"
	"sync"
	"time"
)

// The daily sums of spending and of calls are rows that every request of every process would update.
// On PostgreSQL a transaction therefore adds rows to toolgate_recent_spending and toolgate_recent_calls,
// which locks nothing. Queries read those too, so totals are always exact. A few seconds later, the
// process folds all recent rows, anyone's, into the daily sums.

const (
	foldAfter    = 5 * time.Second
	foldAtClose  = time.Second // how long Close waits for it
	rowsPerFold  = 2000
	foldLockName = "the daily sums"
)

func (t *tx) hasSums() bool { return len(t.spending)+len(t.calls.days) > 0 }

func (t *tx) writeSums() error {
	if t.db.hasOneWriter() {
		return t.addToDailySums(t.spending, &t.calls)
	}
	if err := t.spending.addToRecent(&t.conn); err != nil {
		return err
	}
	return t.calls.addToRecent(&t.conn)
}

func (t *tx) addToDailySums(s spending, calls *callSums) error {
	if err := s.addToDays(&t.conn); err != nil {
		return err
	}
	return calls.addToDays(&t.conn)
}

// committed does what follows from a transaction that has taken effect.
func (t *tx) committed() {
	t.rememberBalances()
	if server, ok := t.db.engine.(*postgres); ok && t.hasSums() {
		server.folder.schedule()
	}
}

// A folder folds the recent sums some time after this process has added to them. If it fails, or the
// process dies, the next fold takes those rows too.
type folder struct {
	db *database

	mu    sync.Mutex
	timer *time.Timer // nil unless a fold is due
}

func (f *folder) schedule() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timer == nil {
		f.timer = time.AfterFunc(foldAfter, func() { f.foldIfDue(defaultPatience) })
	}
}

func (f *folder) foldIfDue(patience time.Duration) {
	f.mu.Lock()
	timer := f.timer
	f.timer = nil
	f.mu.Unlock()
	if timer == nil {
		return
	}
	timer.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for more := true; more; {
		err := f.db.transact(ctx, work{patience: patience, do: func(t *tx) (err error) {
			more, err = foldSome(t)
			return err
		}})
		if err != nil {
			return
		}
	}
}

func foldSome(t *tx) (more bool, err error) {
	if err := t.lockName(foldLockName); err != nil {
		return false, err
	}
	s, spendingRows, err := takeRecentSpending(t)
	if err != nil {
		return false, err
	}
	calls, callRows, err := takeRecentCalls(t)
	if err != nil {
		return false, err
	}
	return max(spendingRows, callRows) == rowsPerFold, t.addToDailySums(s, calls)
}

// takeRecent returns a statement that deletes the oldest rows of a table, and gives their columns.
// The oldest go first, so that no row that takes a run out of the sums is folded before the run.
func takeRecent(table, columns string) string {
	return `DELETE FROM ` + table + ` WHERE number IN (SELECT number FROM ` + table + ` ORDER BY number LIMIT ?) RETURNING ` + columns
}
