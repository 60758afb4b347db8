package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// runs implements [journal.ExternalStore] and [journal.IndexStore].
type runs struct {
	db      *database
	driver  *driver
	lookups *lookups
	holds   *ownHolds
	*indexes
}

func about(run string, err error) error { return fmt.Errorf("%w: %q", err, run) }

type recordRow struct {
	seq, checksum int64
	data          []byte
}

func encodeRecord(r *journal.Record) (recordRow, error) {
	data, err := r.Encode()
	return recordRow{r.Seq, int64(crc32.ChecksumIEEE(data)), data}, err
}

// decode checks the data itself, since neither database notices a changed byte by default.
func (r recordRow) decode() (journal.Record, error) {
	if int64(crc32.ChecksumIEEE(r.data)) != r.checksum {
		return journal.Record{}, errors.New("its checksum is wrong")
	}
	return journal.Decode(r.data)
}

func (r runs) Read(ctx context.Context, id, owner string, after int64) (records []journal.Record, err error) {
	err = r.db.read(ctx, func(c *conn) error {
		records = nil
		var found bool
		var expected int
		var seq, checksum sql.NullInt64
		var data []byte
		// One statement, so that the count and the records are of the same moment.
		err := c.each(`SELECT r.records, e.seq, e.checksum, e.data FROM toolgate_runs r
			LEFT JOIN toolgate_records e ON e.run = r.number AND e.seq > ? WHERE r.id = ? AND r.owner = ? ORDER BY e.seq`,
			[]any{after, id, owner}, []any{&expected, &seq, &checksum, &data}, func() error {
				if found = true; !seq.Valid {
					return nil
				}
				record, err := recordRow{seq.Int64, checksum.Int64, data}.decode()
				if err != nil {
					return damaged(fmt.Sprintf("record %d of run %q", seq.Int64, id), err)
				}
				records = append(records, record)
				return nil
			})
		switch {
		case err != nil:
			return err
		case !found || id != storable(id) || owner != storable(owner):
			return refuse(about(id, journal.ErrNotFound))
		case after <= 0 && len(records) != expected:
			return fmt.Errorf("%w: run %q has %d of its %d records", ErrDamaged, id, len(records), expected)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// nanos is t.UnixNano, held to the years that it can express.
func nanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

func (r runs) Delete(ctx context.Context, id, owner string) error {
	return r.whenFree(ctx, id, owner, journal.Resume, func(t *tx, run *runRow) error {
		calls, err := removeRuns(t, []runRow{*run})
		t.calls.add(calls)
		return err
	})
}

// removeRuns deletes all of the runs' rows. It returns what would take them out of the statistics.
func removeRuns(t *tx, gone []runRow) (journal.Days, error) {
	byNumber := map[int64]runRow{}
	for _, run := range gone {
		byNumber[run.number] = run
	}
	numbers := slices.Collect(maps.Keys(byNumber))
	calls := journal.Days{}
	var anchors [][]any
	err := eachReadableRecordOf(t, numbers, func(number int64, record *journal.Record) {
		calls.Count(record, -1)
		for _, anchor := range record.Anchors() {
			anchors = append(anchors, []any{anchor, byNumber[number].owner, byNumber[number].id})
		}
	})
	if err != nil {
		return nil, err
	}
	for _, anchor := range anchors {
		if err := t.exec(`DELETE FROM toolgate_anchors WHERE anchor = ? AND owner = ? AND run = ?`, anchor...); err != nil {
			return nil, err
		}
	}
	among, args := amongNumbers(numbers)
	for _, table := range []string{"toolgate_records", "toolgate_tags", "toolgate_texts", "toolgate_held"} {
		if err := t.exec(`DELETE FROM `+table+` WHERE run `+among, args...); err != nil {
			return nil, err
		}
	}
	return calls, t.exec(`DELETE FROM toolgate_runs WHERE number `+among, args...)
}

// runsPerRemoval is the most numbers that [amongNumbers] takes.
const runsPerRemoval = 50

// amongNumbers returns an IN clause. It repeats numbers, so that there are only two forms to prepare.
func amongNumbers(numbers []int64) (clause string, args []any) {
	if len(numbers) == 1 {
		return `IN (?)`, []any{numbers[0]}
	}
	for i := range runsPerRemoval {
		args = append(args, numbers[i%len(numbers)])
	}
	return `IN (?` + strings.Repeat(`, ?`, runsPerRemoval-1) + `)`, args
}

// eachReadableRecord passes over damaged records, so that a damaged run can still be deleted or upgraded.
func eachReadableRecord(t *tx, run int64, visit func(*journal.Record)) error {
	return eachReadableRecordOf(t, []int64{run}, func(_ int64, record *journal.Record) { visit(record) })
}

func eachReadableRecordOf(t *tx, runs []int64, visit func(run int64, record *journal.Record)) error {
	among, args := amongNumbers(runs)
	var run int64
	var row recordRow
	return t.each(`SELECT run, checksum, data FROM toolgate_records WHERE run `+among+` ORDER BY run, seq`, args, []any{&run, &row.checksum, &row.data}, func() error {
		if record, err := row.decode(); err == nil {
			visit(run, &record)
		}
		return nil
	})
}
