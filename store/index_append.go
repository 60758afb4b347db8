package store

import (
	"context"
	"database/sql"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/toolgate/toolgate/journal"
)

// append runs write, which adds records to a run, and updates the indexes in the same transaction.
//
// Its statements are all known before it begins, and their answers can only call it off, so they
// need not wait for each other. A key's row is locked from near the end of it until the commit.
func (x *indexes) append(ctx context.Context, before journal.RunState, records []journal.Record, write func(*tx) error) error {
	if !journal.AffectsIndexes(records) {
		return x.db.writeGrouped(ctx, write)
	}
	return x.withDefinitions(ctx, func(known *definitions) error {
		update := before.UpdateFor(records, known.all)
		added := update.AddedKeys()
		return x.db.writeGrouped(ctx, func(t *tx) error {
			if t.guesses != nil {
				if err := t.keys.reserve(update.Basis, added); err != nil {
					return err
				}
			}
			// SQLite commits many changes together, and to undo one would hold up the rest.
			checksFirst := x.db.hasOneWriter()
			if checksFirst {
				if err := checkBeforeWriting(t, known, update.Basis); err != nil {
					return err
				}
			}
			if err := write(t); err != nil {
				return err
			}
			if !checksFirst { // only now that it holds the run's row does [indexes.define] wait for it
				if err := known.confirm(t); err != nil {
					return err
				}
			}
			if err := claimKeys(t, update.Basis, added); err != nil {
				return err
			}
			return applySteps(t, update.Steps)
		})
	})
}

func checkBeforeWriting(t *tx, known *definitions, basis map[journal.Key]int64) error {
	err := known.confirm(t)
	if err == errNewIndex {
		return refuse(err)
	}
	if err != nil {
		return err
	}
	for key, version := range basis {
		changed, err := t.get(`SELECT 1 FROM toolgate_index_keys WHERE key = ? AND version <> ?`, []any{string(key), version}, new(int))
		if err != nil {
			return err
		}
		if changed {
			return refuse(journal.ErrKeyOvertaken)
		}
	}
	return nil
}

// claimKeys locks the keys that a verdict read or that get a call, in order, so that appends do not
// deadlock. It fails if one that was read has changed, and gives a new version to those that get a call.
func claimKeys(t *tx, basis map[journal.Key]int64, added map[journal.Key]bool) error {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(basis)), maps.Keys(added))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if err := t.inOrder("index "+string(key), func() error { return claimKey(t, key, basis, added[key]) }); err != nil {
			return err
		}
	}
	return nil
}

func claimKey(t *tx, key journal.Key, basis map[journal.Key]int64, getsCall bool) error {
	read, wasRead := basis[key]
	next := read
	if getsCall {
		next = rand.Int64() | 1 // not a count, which would start again if the row were removed
	}
	query, args := `INSERT INTO toolgate_index_keys AS k VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET version = excluded.version`, []any{string(key), next}
	if wasRead {
		query, args = query+` WHERE k.version = ?`, append(args, read)
	}
	claimed, err := t.expectChange(query, args...)
	switch {
	case err != nil:
		return err
	case !claimed:
		return journal.ErrKeyOvertaken
	case next == 0: // the row was made only to be locked
		return t.exec(`DELETE FROM toolgate_index_keys WHERE key = ?`, string(key))
	}
	return nil
}

// applySteps does what [journal.IndexStep] describes.
func applySteps(t *tx, steps []journal.IndexStep) (err error) {
	for _, step := range steps {
		switch {
		case step.Calls != nil:
			err = insertIndexed(t, step.Calls)
		case step.NotRun:
			err = t.exec(`DELETE FROM toolgate_index_calls WHERE slot = ? AND open = 1`, step.Slot)
		default:
			err = t.exec(`UPDATE toolgate_index_calls SET open = 0 WHERE slot = ? AND open = 1`, step.Slot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func insertIndexed(t *tx, calls []journal.IndexedCall) error {
	for _, call := range calls {
		data, err := call.Encode()
		if err != nil {
			return err
		}
		expires := sql.NullInt64{Int64: call.Expires.UnixMilli(), Valid: !call.Expires.IsZero()}
		err = t.exec(`INSERT INTO toolgate_index_calls VALUES (?, ?, ?, ?, 1, ?, ?) ON CONFLICT DO NOTHING`,
			string(call.Key()), nanos(call.At), call.Slot, call.Seq, expires, data)
		if err != nil {
			return err
		}
	}
	return nil
}
