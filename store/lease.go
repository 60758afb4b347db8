package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// A runRow is what a lease needs of a run's row.
type runRow struct {
	number, epoch, records int64
	id, owner, driver      string
}

// A suspect is a driver that has missed a beat. It loses its runs only after being watched in
// silence while the database is working: a stalled database silences the living too.
type suspect struct {
	driver string
	beat   int64
	watch  time.Duration
}

func (*suspect) Error() string { return journal.ErrBusy.Error() }

// whenFree calls do in a transaction, with the run's row locked and nobody driving it.
// The row is nil if there is no such run and mode lets it be created.
func (r runs) whenFree(ctx context.Context, id, owner string, mode journal.Mode, do func(*tx, *runRow) error) error {
	attempt := func(watched suspect) error {
		return r.db.write(ctx, func(t *tx) error {
			row, err := r.lockFree(t, id, owner, mode, watched)
			if err != nil {
				return err
			}
			return do(t, row)
		})
	}
	err := attempt(suspect{})
	if s, ok := err.(*suspect); ok {
		if err = sleep(ctx, s.watch); err == nil {
			err = attempt(*s)
		}
	}
	if _, ok := err.(*suspect); ok {
		return about(id, journal.ErrBusy)
	}
	return err
}

func (r runs) lockFree(t *tx, id, owner string, mode journal.Mode, watched suspect) (*runRow, error) {
	row := runRow{id: id}
	found, err := t.get(`SELECT number, epoch, records, owner, driver FROM toolgate_runs WHERE id = ? {lock}`, []any{id},
		&row.number, &row.epoch, &row.records, &row.owner, &row.driver)
	if err != nil {
		return nil, err
	}
	var busy error
	if found {
		if busy = r.checkFree(t, id, &row, watched); failed(busy) {
			return nil, busy
		}
	}
	if found && busy == nil && row.records == 0 { // its driver died before recording anything
		if err := t.exec(`DELETE FROM toolgate_runs WHERE number = ?`, row.number); err != nil {
			return nil, err
		}
		found = false
	}
	switch {
	case !found && mode != journal.Resume:
		return nil, nil
	case found && mode == journal.Create:
		return nil, refuse(about(id, journal.ErrExists))
	case !found || row.owner != owner || id != storable(id):
		return nil, refuse(about(id, journal.ErrNotFound))
	}
	return &row, busy
}

// checkFree refuses a run that has a live driver.
func (r runs) checkFree(t *tx, id string, row *runRow, watched suspect) error {
	busy := refuse(about(id, journal.ErrBusy))
	switch {
	case row.driver == "" || r.driver.hasDropped(claim{id, row.epoch}):
		return nil
	case row.driver == r.driver.id:
		return busy
	}
	var beat, now int64
	found, err := t.get(`SELECT beat, {now} FROM toolgate_drivers WHERE id = ?`, []any{row.driver}, &beat, &now)
	if err != nil || !found {
		return err
	}
	switch silence := time.Duration(now-beat) * time.Millisecond; {
	case silence > longDead || watched.driver == row.driver && watched.beat == beat:
		// With its row gone, its other runs are free at once. If it wakes, it keeps those still left.
		return t.exec(`DELETE FROM toolgate_drivers WHERE id = ? AND beat = ?`, row.driver, beat)
	case silence.Abs() < lateAfter: // a beat from the future means that the clock was set back
		return busy
	default:
		return refuse(&suspect{row.driver, beat, max(deadAfter-max(silence, 0), minWatch)})
	}
}

func (r runs) Acquire(ctx context.Context, id, owner string, mode journal.Mode) (journal.Lease, []journal.Record, error) {
	if mode != journal.Resume && (id != storable(id) || owner != storable(owner)) {
		return nil, nil, fmt.Errorf("a run's id and owner must be text of at most %d bytes, with no NUL", longestText)
	}
	var taken atomic.Pointer[runRow] // after a timeout, the transaction may still be running
	take := func(t *tx, row *runRow) (err error) {
		if row, err = r.take(t, id, owner, row); err == nil {
			taken.Store(row)
		}
		return err
	}
	err := r.whenFree(ctx, id, owner, mode, take)
	if errors.Is(err, errCreatedMeanwhile) {
		err = r.whenFree(ctx, id, owner, mode, take)
	}
	row := taken.Load()
	if err != nil {
		if row != nil { // it may have been committed all the same
			r.driver.freeLater(claim{id, row.epoch})
		}
		return nil, nil, err
	}
	r.driver.add()
	l := &lease{runs: r, claim: claim{id, row.epoch}, records: row.records, number: row.number, summary: journal.Summary{Run: id, Owner: owner}}
	l.state.Run = id
	if row.records == 0 {
		return l, nil, nil
	}
	records, err := r.Read(ctx, id, owner, 0)
	if err == nil && records[0].Start != nil && records[0].Start.Via != "" {
		err = about(id, journal.ErrExternal)
	}
	if err != nil {
		l.Release(context.WithoutCancel(ctx)) // if this fails too, the heartbeat sees to it
		return nil, nil, err
	}
	for i := range records {
		l.summary.Apply(&records[i])
		l.state.Apply(&records[i])
	}
	return l, records, nil
}

var errCreatedMeanwhile = fmt.Errorf("%w, and has just created it", journal.ErrBusy)

// take makes this process the driver of a free run, or of a new one if row is nil.
func (r runs) take(t *tx, id, owner string, row *runRow) (*runRow, error) {
	if row != nil {
		row.epoch = r.driver.epochAfter(row.epoch)
		if err := t.exec(`UPDATE toolgate_runs SET epoch = ?, driver = ? WHERE number = ?`, row.epoch, r.driver.id, row.number); err != nil {
			return nil, err
		}
		return row, r.driver.arrive(t)
	}
	// Epochs start from the clock, so that they go on rising when a deleted run's id is used again.
	var clock int64
	if _, err := t.get(`SELECT {now} * 1000`, nil, &clock); err != nil {
		return nil, err
	}
	row = &runRow{epoch: r.driver.epochAfter(clock)}
	created, err := t.get(`INSERT INTO toolgate_runs (id, owner, epoch, driver) VALUES (?, ?, ?, ?)
		ON CONFLICT (id) DO NOTHING RETURNING number`, []any{id, owner, row.epoch, r.driver.id}, &row.number)
	if err != nil {
		return nil, err
	}
	if !created {
		return nil, refuse(about(id, errCreatedMeanwhile))
	}
	return row, r.driver.arrive(t)
}

type lease struct {
	runs
	claim
	number, records int64
	summary         journal.Summary
	state           journal.RunState
	released        atomic.Bool
}

func (l *lease) Epoch() int64 { return l.epoch }

func (l *lease) Append(ctx context.Context, records []journal.Record) error {
	if l.released.Load() {
		return about(l.run, journal.ErrLeaseLost)
	}
	added, err := newAddition(l.summary, l.records, records)
	if err != nil {
		return err
	}
	err = l.indexes.append(ctx, l.state, records, func(t *tx) error {
		// The count differs if an append that seemed to fail did not, and then the summary is wrong.
		held, err := added.advance(t, `number = ? AND epoch = ? AND driver = ?`, l.number, l.epoch, l.driver.id)
		if err != nil {
			return err
		}
		if !held {
			return refuse(about(l.run, journal.ErrLeaseLost))
		}
		return added.write(t, runByNumber(l.number))
	})
	if err == nil {
		l.summary, l.records = added.summary, added.after
		for i := range records {
			l.state.Apply(&records[i])
		}
	}
	return err
}

func (l *lease) Release(ctx context.Context) error {
	if l.released.Swap(true) {
		return nil
	}
	defer l.driver.remove()
	err := l.db.writeGrouped(ctx, func(t *tx) error { return l.driver.free(t, l.claim) })
	if err != nil {
		l.driver.freeLater(l.claim)
	}
	return err
}
