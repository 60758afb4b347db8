package store

import (
	"database/sql"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// An addition is records on their way into a run, with all that follows from them. It is worked out
// beforehand, and not in the transaction that others wait for.
type addition struct {
	before, after  int64 // how many records the run has
	rows           []recordRow
	summary        journal.Summary // afterwards
	encodedSummary []byte
	listing        *listing // nil if it does not change
	tags           []string
	search         string // "" if it does not change
	calls          journal.Days
	events         []Event
}

func newAddition(summary journal.Summary, had int64, records []journal.Record) (a *addition, err error) {
	a = &addition{before: had, after: had + int64(len(records)), rows: make([]recordRow, len(records)), summary: summary, calls: journal.Days{}}
	for i := range records {
		record := &records[i]
		if a.rows[i], err = encodeRecord(record); err != nil {
			return nil, err
		}
		a.tags = append(a.tags, slices.DeleteFunc(record.Tags(), a.summary.HasTag)...)
		a.summary.Apply(record)
		a.calls.Count(record, 1)
	}
	if had == 0 || a.summary.Prompt != summary.Prompt {
		a.search = journal.SearchText(summary.Run, records)
	}
	if next := listingOf(&a.summary, a.after); next != listingOf(&summary, had) {
		a.listing = &next
	}
	a.events = eventsOf(&summary, records)
	a.encodedSummary, err = json.Marshal(a.summary)
	return a, err
}

// A runRef names a run in SQL by its number, or by its id if its row was made without waiting for the number.
type runRef struct {
	sql string
	arg any
}

func runByNumber(number int64) runRef { return runRef{`?`, number} }
func runByID(id string) runRef        { return runRef{`(SELECT number FROM toolgate_runs WHERE id = ?)`, id} }

// write adds the rows that belong to the run. The caller sees to the run's own.
func (a *addition) write(t *tx, run runRef) error {
	if err := insertTags(t, run, a.summary.Started, a.tags); err != nil {
		return err
	}
	if a.search != "" {
		if err := saveSearchText(t, run, a.search); err != nil {
			return err
		}
	}
	t.calls.add(a.calls)
	const perStatement = 8 // few statements, and few forms of them to prepare
	values := `(` + run.sql + `, ?, ?, ?)`
	for chunk := range slices.Chunk(a.rows, perStatement) {
		args := make([]any, 0, 4*len(chunk))
		for _, r := range chunk {
			args = append(args, run.arg, r.seq, r.checksum, r.data)
		}
		if err := t.exec(`INSERT INTO toolgate_records VALUES `+values+strings.Repeat(`, `+values, len(chunk)-1), args...); err != nil {
			return err
		}
	}
	return t.queueEvents(a.events...)
}

// advance updates the run's row, provided that it meets a condition and has the records that came before.
// It leaves the indexed columns alone unless they change.
func (a *addition) advance(t *tx, condition string, args ...any) (bool, error) {
	set, values := `records = ?, summary = ?`, []any{a.after, a.encodedSummary}
	if a.listing != nil {
		set, values = set+`, (`+listingColumns+`) = (?, ?, ?, ?, ?)`, append(values, a.listing.values()...)
	}
	return t.expectChange(`UPDATE toolgate_runs SET `+set+` WHERE records = ? AND `+condition, append(append(values, a.before), args...)...)
}

func insertTags(t *tx, run runRef, started time.Time, tags []string) error {
	for _, tag := range tags {
		if err := t.exec(`INSERT INTO toolgate_tags VALUES (`+run.sql+`, ?, ?) ON CONFLICT DO NOTHING`, run.arg, tag, nanos(started)); err != nil {
			return err
		}
	}
	return nil
}

// A listing is the part of a summary that lists select by. It is indexed, and seldom changes.
type listing struct {
	started                    sql.NullInt64
	stop                       string
	pending, approved, refused bool
}

func listingOf(s *journal.Summary, records int64) listing {
	return listing{sql.NullInt64{Int64: nanos(s.Started), Valid: records > 0}, string(s.Stop), s.Pending > 0, len(s.Approved) > 0, s.Refused > 0}
}

const listingColumns = `started, stop, pending, approved, refused`

func (l listing) values() []any {
	return []any{l.started, l.stop, bit(l.pending), bit(l.approved), bit(l.refused)}
}
