package store

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// A callRow is the primary key of a row of toolgate_index_calls.
type callRow struct {
	key  string
	at   int64
	slot string
	seq  int64
}

func rowOf(call *journal.IndexedCall) callRow {
	return callRow{string(call.Key()), nanos(call.At), call.Slot, call.Seq}
}

func rowsOf(calls []journal.IndexedCall) (rows []callRow) {
	for i := range calls {
		rows = append(rows, rowOf(&calls[i]))
	}
	return rows
}

const callsPerStep = 500

// IndexedCalls reads every indexed call, a page at a time. It is for people, and not for rules.
func (x *indexes) IndexedCalls(ctx context.Context, filter journal.CallFilter) (found []journal.IndexedCall, err error) {
	from := callRow{at: math.MinInt64}
	for read := callsPerStep; read == callsPerStep; {
		var page []journal.IndexedCall
		var last callRow
		err := x.db.read(ctx, func(c *conn) error {
			page, read = nil, 0
			var open int64
			var data []byte
			return c.each(`SELECT key, at, slot, seq, open, data FROM toolgate_index_calls WHERE (key, at, slot, seq) > (?, ?, ?, ?)
				ORDER BY key, at, slot, seq LIMIT ?`, []any{from.key, from.at, from.slot, from.seq, callsPerStep},
				[]any{&last.key, &last.at, &last.slot, &last.seq, &open, &data}, func() error {
					read++
					call, err := decodeIndexed(data, open)
					if err == nil && filter.Matches(&call) {
						page = append(page, call)
					}
					return err
				})
		})
		if err != nil {
			return nil, err
		}
		found, from = append(found, page...), last
	}
	journal.SortCalls(found)
	return found, nil
}

func (x *indexes) ForgetCalls(ctx context.Context, filter journal.CallFilter) ([]journal.IndexedCall, error) {
	found, err := x.IndexedCalls(ctx, filter)
	if err != nil {
		return nil, err
	}
	for rows := range slices.Chunk(rowsOf(found), callsPerStep) {
		if err := x.db.write(ctx, func(t *tx) error { return eraseCalls(t, rows) }); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (x *indexes) ReleaseCall(ctx context.Context, run, id string) ([]journal.IndexedCall, error) {
	found, err := x.IndexedCalls(ctx, journal.CallFilter{Run: run, ID: id})
	if err != nil {
		return nil, err
	}
	found, err = journal.CallToRelease(found, run, id)
	if err != nil {
		return nil, err
	}
	return found, x.db.write(ctx, func(t *tx) error {
		if err := t.exec(`INSERT INTO toolgate_released_calls VALUES (?, ?) ON CONFLICT DO NOTHING`, found[0].Slot, found[0].Seq); err != nil {
			return err
		}
		return eraseCalls(t, rowsOf(found))
	})
}

// deleteCalls deletes those of the rows that meet a further condition, in which the table is c.
func deleteCalls(t *tx, rows []callRow, condition string) error {
	for _, row := range rows {
		err := t.exec(`DELETE FROM toolgate_index_calls AS c WHERE key = ? AND at = ? AND slot = ? AND seq = ?`+condition, row.key, row.at, row.slot, row.seq)
		if err != nil {
			return err
		}
	}
	return nil
}

// eraseCalls also deletes the keys that are left with no call, since each is a digest of values.
func eraseCalls(t *tx, rows []callRow) error {
	if err := deleteCalls(t, rows, ""); err != nil {
		return err
	}
	var keys []string
	for _, row := range rows {
		keys = append(keys, row.key)
	}
	return eraseUnusedKeys(t, keys)
}

func eraseUnusedKeys(t *tx, keys []string) error {
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		// The version spares a key to which another transaction is just adding a call.
		err := t.exec(`DELETE FROM toolgate_index_keys WHERE key = ? AND version = (SELECT version FROM toolgate_index_keys
			WHERE key = ? AND NOT EXISTS (SELECT 1 FROM toolgate_index_calls WHERE key = ?))`, key, key, key)
		if err != nil {
			return err
		}
	}
	return nil
}

// sweepSome erases some of the calls that no rule can see any more, and reports whether more are due.
func (x *indexes) sweepSome(ctx context.Context) (more bool, err error) {
	var due []callRow
	err = x.db.read(ctx, func(c *conn) error {
		due = nil
		var row callRow
		return c.each(`SELECT key, at, slot, seq FROM toolgate_index_calls WHERE expires <= ? LIMIT ?`,
			[]any{time.Now().UnixMilli(), callsPerStep}, []any{&row.key, &row.at, &row.slot, &row.seq}, func() error {
				due = append(due, row)
				return nil
			})
	})
	if err != nil || len(due) == 0 {
		return false, err
	}
	return len(due) == callsPerStep, x.db.write(ctx, func(t *tx) error { return eraseCalls(t, due) })
}

// keysPerSweep bounds the work of one sweep. The next goes on from there.
const keysPerSweep = 10 * callsPerStep

// sweepKeys erases keys whose calls have all been withdrawn. The append that withdraws a call does not
// lock its key.
func (x *indexes) sweepKeys(ctx context.Context) error {
	from, _ := x.sweptKey.Load().(string)
	var unused []string
	var last string
	var read int
	err := x.db.read(ctx, func(c *conn) error {
		unused, read = nil, 0
		var call sql.NullInt64
		return c.each(`SELECT key, (SELECT seq FROM toolgate_index_calls c WHERE c.key = k.key LIMIT 1) FROM toolgate_index_keys k
			WHERE key > ? ORDER BY key LIMIT ?`, []any{from, keysPerSweep}, []any{&last, &call}, func() error {
			if read++; !call.Valid {
				unused = append(unused, last)
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(unused, callsPerStep) {
		if err := x.db.write(ctx, func(t *tx) error { return eraseUnusedKeys(t, slices.Clone(keys)) }); err != nil {
			return err
		}
	}
	if read < keysPerSweep {
		last = ""
	}
	x.sweptKey.Store(last)
	return nil
}

// sweepIfDue keeps the indexes small in a store that no gateway sweeps.
func (x *indexes) sweepIfDue(ctx context.Context) error {
	now, due := time.Now(), x.nextSweep.Load()
	if now.UnixMilli() < due || !x.nextSweep.CompareAndSwap(due, now.Add(time.Minute).UnixMilli()) {
		return nil
	}
	more, err := x.sweepSome(ctx)
	if more {
		x.nextSweep.Store(0)
	}
	if more || err != nil {
		return err
	}
	return x.sweepKeys(ctx)
}
