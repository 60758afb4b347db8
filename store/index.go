package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/toolgate/toolgate/journal"
)

// The index files implement [journal.IndexStore]; package journal has the overview. This one has the
// definitions and the reads. Definitions are only ever added, so a process keeps a copy, works out
// from it what an append means, and has the transaction confirm that their number is still the same.

// indexes is the part of [runs] that implements [journal.IndexStore].
type indexes struct {
	db        *database
	lookups   *lookups
	known     atomic.Pointer[definitions]
	adding    chan struct{} // held while this process adds or fills an index
	nextSweep atomic.Int64  // in milliseconds
	sweptKey  atomic.Value  // the last that [indexes.sweepKeys] has looked at
	usage     keyUsage
}

// definitions is a copy of toolgate_indexes.
type definitions struct {
	all    []journal.Index
	filled map[string]int64 // by definition
}

// filledWhole is the progress of an index that has been filled from every run.
const filledWhole = math.MaxInt64

func newIndexes(db *database, lookups *lookups) *indexes {
	x := &indexes{db: db, lookups: lookups, adding: make(chan struct{}, 1)}
	x.known.Store(&definitions{})
	return x
}

func (x *indexes) reload(ctx context.Context) error {
	return x.db.read(ctx, func(c *conn) error {
		fresh := &definitions{filled: map[string]int64{}}
		var encoded []byte
		var filled int64
		err := c.each(`SELECT definition, filled FROM toolgate_indexes ORDER BY id`, nil, []any{&encoded, &filled}, func() error {
			var index journal.Index
			if err := json.Unmarshal(encoded, &index); err != nil {
				return damaged("an index's definition", err)
			}
			fresh.all = append(fresh.all, index)
			fresh.filled[string(encoded)] = filled
			return nil
		})
		if err == nil {
			x.known.Store(fresh)
		}
		return err
	})
}

var errNewIndex = errors.New("an index has been added")

// confirm fails with errNewIndex unless the copy is up to date.
func (d *definitions) confirm(t *tx) error {
	if t.confirmed == d {
		return nil
	}
	same, err := t.expectTrue(`(SELECT count(*) FROM toolgate_indexes) = ?`, len(d.all))
	if err != nil {
		return err
	}
	if !same {
		return errNewIndex
	}
	t.confirmed = d
	return nil
}

// withDefinitions calls write again, with a fresh copy, for as long as it fails with errNewIndex.
func (x *indexes) withDefinitions(ctx context.Context, write func(*definitions) error) error {
	for {
		err := write(x.known.Load())
		if !errors.Is(err, errNewIndex) {
			return err
		}
		if err := x.reload(ctx); err != nil {
			return err
		}
	}
}

func (x *indexes) AddIndexes(ctx context.Context, wanted []journal.Index) error {
	for _, index := range wanted {
		if err := x.ensure(ctx, index); err != nil {
			return err
		}
	}
	return x.sweepIfDue(ctx)
}

// ensure returns once an index exists and is filled.
func (x *indexes) ensure(ctx context.Context, index journal.Index) error {
	definition := index.Definition()
	if x.known.Load().filled[definition] == filledWhole {
		return nil
	}
	if definition == "" {
		return errors.New("the default of an index's field must be JSON")
	}
	select {
	case x.adding <- struct{}{}:
		defer func() { <-x.adding }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if x.known.Load().filled[definition] == filledWhole {
		return nil
	}
	if err := x.reload(ctx); err != nil {
		return err
	}
	filled, exists := x.known.Load().filled[definition]
	if filled == filledWhole {
		return nil
	}
	sum := sha256.Sum256([]byte(definition))
	id := hex.EncodeToString(sum[:])
	if !exists {
		if err := x.define(ctx, id, definition); err != nil {
			return err
		}
	}
	if err := x.fill(ctx, id, index, filled); err != nil {
		return err
	}
	return x.reload(ctx)
}

// define first waits for the appends in progress. Each append is then either committed before the
// index is filled, or finds that its copy of the definitions is out of date.
func (x *indexes) define(ctx context.Context, id, definition string) error {
	return x.db.write(ctx, func(t *tx) error {
		if !x.db.hasOneWriter() {
			if err := t.exec(`LOCK TABLE toolgate_runs IN SHARE MODE`); err != nil {
				return err
			}
		}
		t.confirmed = nil // for the rest of its group
		return t.exec(`INSERT INTO toolgate_indexes VALUES (?, ?, 0) ON CONFLICT DO NOTHING`, id, []byte(definition))
	})
}

// hasOneWriter reports whether transactions never overlap, as in SQLite.
func (db *database) hasOneWriter() bool {
	_, isSQLite := db.engine.(*sqlite)
	return isSQLite
}

// keysPerQuery bounds the forms of the query that have to be prepared.
const keysPerQuery = 16

func (x *indexes) ReadIndex(ctx context.Context, queries []journal.KeyQuery) (answers []journal.KeyCalls, err error) {
	for _, q := range queries {
		if err := x.ensure(ctx, q.Index); err != nil {
			return nil, err
		}
	}
	err = x.lookups.read(ctx, func(c *conn) error {
		answers = nil
		for chunk := range slices.Chunk(queries, keysPerQuery) {
			read, err := readKeys(c, chunk)
			if err != nil {
				return err
			}
			answers = append(answers, read...)
		}
		return nil
	})
	if err == nil {
		x.usage.note(queries, answers)
	}
	return answers, err
}

// readKeys is one statement, so that a key's version and its calls are of the same moment.
func readKeys(c *conn, queries []journal.KeyQuery) ([]journal.KeyCalls, error) {
	var parts []string
	var args []any
	for i, q := range queries {
		place := strconv.Itoa(i)
		parts = append(parts, `SELECT `+place+`, version, NULL FROM toolgate_index_keys WHERE key = ?`,
			`SELECT `+place+`, open, data FROM (SELECT open, data FROM toolgate_index_calls WHERE key = ? AND at >= ? ORDER BY at LIMIT `+
				strconv.Itoa(journal.MaxKeyCalls+1)+`) c`)
		args = append(args, string(q.Key), string(q.Key), nanos(q.Since))
	}
	answers := make([]journal.KeyCalls, len(queries))
	var place int
	var number int64 // a key's version, or whether a call is open
	var data []byte
	err := c.each(strings.Join(parts, ` UNION ALL `), args, []any{&place, &number, &data}, func() error {
		answer := &answers[place]
		if data == nil {
			answer.Version = number
			return nil
		}
		if len(answer.Calls) == journal.MaxKeyCalls {
			return refuse(journal.ErrTooManyCalls)
		}
		call, err := decodeIndexed(data, number)
		answer.Calls = append(answer.Calls, call)
		return err
	})
	for _, answer := range answers {
		journal.SortCalls(answer.Calls)
	}
	return answers, err
}

func decodeIndexed(data []byte, open int64) (journal.IndexedCall, error) {
	call, err := journal.DecodeIndexedCall(data)
	if err != nil {
		return call, damaged("an indexed call", err)
	}
	call.Open = open == 1
	return call, nil
}
