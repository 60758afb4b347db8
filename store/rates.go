package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// BookStart implements guard.StartLog, so that processes can share a rate limit. It reads one row for
// each window, however many calls the limit allows. Its statements need no answers from each other.
func (s *Store) BookStart(ctx context.Context, name string, windows map[int]time.Duration, maxWait time.Duration) (wait time.Duration, full int, booked bool, err error) {
	limit := newSharedLimit(name, windows)
	var found struct { // after a timeout, the transaction may still be running
		wait, calls int64
		booked      bool
	}
	err = s.db.writeGrouped(ctx, func(t *tx) error {
		return t.inOrder(rateRow(name), func() error {
			if err := t.lockName(name); err != nil {
				return err
			}
			found.wait, found.calls = 0, 0
			err := t.getLater(`SELECT room - {now}, calls FROM (`+limit.rooms()+`) AS w ORDER BY room DESC LIMIT 1`, slices.Clone(limit.args), &found.wait, &found.calls)
			if err != nil {
				return err
			}
			query, args := limit.booking(maxWait)
			if err := t.changeLater(&found.booked, query, args...); err != nil {
				return err
			}
			return limit.trim(t)
		})
	})
	if err != nil {
		return 0, 0, false, err
	}
	if found.wait > 0 {
		s.db.noteFull(rateRow(name))
	}
	return time.Duration(max(found.wait, 0)) * time.Millisecond, int(found.calls), found.booked, nil
}

// startNow books a start that need not wait, or fails with [journal.ErrNoRoom].
func (t *tx) startNow(start journal.RateStart) error {
	row, limit := rateRow(start.Name), newSharedLimit(start.Name, start.Windows)
	return t.inOrder(row, func() error {
		if err := t.lockName(start.Name); err != nil {
			return err
		}
		query, args := limit.booking(0)
		booked, err := t.expectChange(query, args...)
		if err != nil {
			return err
		}
		if !booked {
			t.db.noteFull(row)
			return journal.ErrNoRoom
		}
		t.ifGuessWasWrong(func() { t.db.noteFull(row) })
		return limit.trim(t)
	})
}

// latestStart is the number of a name's latest start.
const latestStart = `(SELECT coalesce(max(number), 0) FROM toolgate_rate_starts WHERE name = ?)`

// A sharedLimit is the windows of a rate limit, in SQL.
type sharedLimit struct {
	name               string
	queries            []string
	args               []any
	longest, mostCalls int64 // the first in milliseconds
}

func newSharedLimit(name string, windows map[int]time.Duration) *sharedLimit {
	limit := &sharedLimit{name: name}
	for _, calls := range slices.Sorted(maps.Keys(windows)) {
		limit.add(calls, windows[calls])
	}
	return limit
}

// add takes a window. It has room once the start that many calls back is older than its span.
func (l *sharedLimit) add(calls int, per time.Duration) {
	span := (per - 1).Milliseconds() + 1 // rounded up
	l.queries = append(l.queries, `SELECT at + ? AS room, CAST(? AS bigint) AS calls FROM toolgate_rate_starts WHERE name = ? AND number = `+latestStart+` + 1 - ?`)
	l.args = append(l.args, span, int64(calls), l.name, l.name, int64(calls))
	l.longest, l.mostCalls = max(l.longest, span), max(l.mostCalls, int64(calls))
}

// rooms is a query for the time from which each window has room, unless it has never been full.
func (l *sharedLimit) rooms() string { return strings.Join(l.queries, ` UNION ALL `) }

// booking is a statement that adds the earliest start at which every window has room, unless that is more than maxWait away.
func (l *sharedLimit) booking(maxWait time.Duration) (query string, args []any) {
	return `INSERT INTO toolgate_rate_starts SELECT ?, ` + latestStart + ` + 1, at, at + ?
		FROM (SELECT max(room) AS at FROM (SELECT {now} AS room, 0 AS calls UNION ALL ` + l.rooms() + `) AS w) AS s WHERE at <= {now} + ?`,
		slices.Concat([]any{l.name, l.name, l.longest}, l.args, []any{maxWait.Milliseconds()})
}

// trim erases the starts that are too many calls back for any window.
func (l *sharedLimit) trim(t *tx) error {
	return t.exec(`DELETE FROM toolgate_rate_starts WHERE name = ? AND number <= `+latestStart+` - ?`, l.name, l.name, l.mostCalls)
}

// sweepStarts erases the starts that no window can see, as those of a tool that is no longer called.
// It leaves those that a booking is erasing, or the two could deadlock.
func sweepStarts(ctx context.Context, db *database) error {
	return db.write(ctx, func(t *tx) error {
		return t.exec(`DELETE FROM toolgate_rate_starts WHERE (name, number) IN (SELECT name, number FROM toolgate_rate_starts WHERE expires <= {now} {skip})`)
	})
}
