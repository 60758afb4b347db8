package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// runs implements [journal.ExternalStore] and [journal.IndexStore].
type runs struct {
	db      *database
	driver  *driver
	lookups *lookups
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
		calls, err := removeRun(t, run)
		t.calls.add(calls)
		return err
	})
}

// removeRun deletes all of a run's rows. It returns what would take the run out of the statistics.
func removeRun(t *tx, run *runRow) (journal.Days, error) {
	calls := journal.Days{}
	var anchors []string
	err := eachReadableRecord(t, run.number, func(record *journal.Record) {
		calls.Count(record, -1)
		anchors = append(anchors, record.Anchors()...)
	})
	if err != nil {
		return nil, err
	}
	for _, anchor := range anchors {
		if err := t.exec(`DELETE FROM toolgate_anchors WHERE anchor = ? AND owner = ? AND run = ?`, anchor, run.owner, run.id); err != nil {
			return nil, err
		}
	}
	for _, table := range []string{"toolgate_records", "toolgate_tags", "toolgate_held"} {
		if err := t.exec(`DELETE FROM `+table+` WHERE run = ?`, run.number); err != nil {
			return nil, err
		}
	}
	return calls, t.exec(`DELETE FROM toolgate_runs WHERE number = ?`, run.number)
}

// eachReadableRecord passes over damaged records, so that a damaged run can still be deleted or upgraded.
func eachReadableRecord(t *tx, run int64, visit func(*journal.Record)) error {
	var row recordRow
	return t.each(`SELECT checksum, data FROM toolgate_records WHERE run = ? ORDER BY seq`, []any{run}, []any{&row.checksum, &row.data}, func() error {
		if record, err := row.decode(); err == nil {
			visit(&record)
		}
		return nil
	})
}
