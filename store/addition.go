package store

import (
	"database/sql"
	"encoding/json"
	"slices"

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
	calls          journal.Days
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
	if next := listingOf(&a.summary, a.after); next != listingOf(&summary, had) {
		a.listing = &next
	}
	a.encodedSummary, err = json.Marshal(a.summary)
	return a, err
}

// write does all but update the count and the summary in the run's row, which the caller has done.
func (a *addition) write(t *tx, run int64) error {
	if a.listing != nil {
		if err := a.listing.save(t, run); err != nil {
			return err
		}
	}
	if err := insertTags(t, run, a.tags); err != nil {
		return err
	}
	t.calls.add(a.calls)
	return insertRecords(t, run, a.rows)
}

func insertTags(t *tx, run int64, tags []string) error {
	for _, tag := range tags {
		if err := t.exec(`INSERT INTO toolgate_tags VALUES (?, ?) ON CONFLICT DO NOTHING`, run, tag); err != nil {
			return err
		}
	}
	return nil
}

// A listing is the part of a summary that lists select by. It is indexed, and seldom changes.
type listing struct {
	started          sql.NullInt64
	stop, search     string
	pending, refused bool
}

func listingOf(s *journal.Summary, records int64) listing {
	return listing{sql.NullInt64{Int64: nanos(s.Started), Valid: records > 0}, string(s.Stop), s.SearchText(), s.Pending > 0, s.Refused > 0}
}

func (l listing) save(t *tx, run int64) error {
	return t.exec(`UPDATE toolgate_runs SET started = ?, stop = ?, search = ?, pending = ?, refused = ? WHERE number = ?`,
		l.started, l.stop, l.search, bit(l.pending), bit(l.refused), run)
}
