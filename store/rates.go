package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

// BookStart implements guard.StartLog, so that processes can share a rate limit. It reads one row for
// each window, however many calls the limit allows. Its statements need no answers from each other.
func (s *Store) BookStart(ctx context.Context, name string, windows map[int]time.Duration, maxWait time.Duration) (wait time.Duration, full int, booked bool, err error) {
	var limit sharedLimit
	for _, calls := range slices.Sorted(maps.Keys(windows)) {
		limit.add(name, calls, windows[calls])
	}
	var found struct { // after a timeout, the transaction may still be running
		wait, calls int64
		booked      bool
	}
	err = s.db.writeGrouped(ctx, func(t *tx) error {
		return t.inOrder("rate "+name, func() error {
			if err := t.lockName(name); err != nil {
				return err
			}
			found.wait, found.calls = 0, 0
			err := t.getLater(`SELECT room - {now}, calls FROM (`+limit.rooms()+`) AS w ORDER BY room DESC LIMIT 1`, slices.Clone(limit.args), &found.wait, &found.calls)
			if err != nil {
				return err
			}
			err = t.changeLater(&found.booked, `INSERT INTO toolgate_rate_starts SELECT ?, `+latestStart+` + 1, at, at + ?
				FROM (SELECT max(room) AS at FROM (SELECT {now} AS room, 0 AS calls UNION ALL `+limit.rooms()+`) AS w) AS s WHERE at <= {now} + ?`,
				slices.Concat([]any{name, name, limit.longest}, limit.args, []any{maxWait.Milliseconds()})...)
			if err != nil {
				return err
			}
			return t.exec(`DELETE FROM toolgate_rate_starts WHERE name = ? AND number <= `+latestStart+` - ?`, name, name, limit.mostCalls)
		})
	})
	if err != nil {
		return 0, 0, false, err
	}
	return time.Duration(max(found.wait, 0)) * time.Millisecond, int(found.calls), found.booked, nil
}

// latestStart is the number of a name's latest start.
const latestStart = `(SELECT coalesce(max(number), 0) FROM toolgate_rate_starts WHERE name = ?)`

// A sharedLimit is the windows of a rate limit, in SQL.
type sharedLimit struct {
	queries            []string
	args               []any
	longest, mostCalls int64 // the first in milliseconds
}

// add takes a window. It has room once the start that many calls back is older than its span.
func (l *sharedLimit) add(name string, calls int, per time.Duration) {
	span := (per - 1).Milliseconds() + 1 // rounded up
	l.queries = append(l.queries, `SELECT at + ? AS room, CAST(? AS bigint) AS calls FROM toolgate_rate_starts WHERE name = ? AND number = `+latestStart+` + 1 - ?`)
	l.args = append(l.args, span, int64(calls), name, name, int64(calls))
	l.longest, l.mostCalls = max(l.longest, span), max(l.mostCalls, int64(calls))
}

// rooms is a query for the time from which each window has room, unless it has never been full.
func (l *sharedLimit) rooms() string { return strings.Join(l.queries, ` UNION ALL `) }

// sweepStarts erases the starts that no window can see, as those of a tool that is no longer called.
// It leaves those that a booking is erasing, or the two could deadlock.
func sweepStarts(ctx context.Context, db *database) error {
	return db.write(ctx, func(t *tx) error {
		return t.exec(`DELETE FROM toolgate_rate_starts WHERE (name, number) IN (SELECT name, number FROM toolgate_rate_starts WHERE expires <= {now} {skip})`)
	})
}
