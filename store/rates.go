package store

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

// BookStart implements guard.StartLog, so that processes can share a rate limit. It reads one row for
// each of back, however many calls the limit allows.
func (s *Store) BookStart(ctx context.Context, name string, back []int, keep time.Duration, decide func(ages map[int]time.Duration) (wait time.Duration, book bool)) error {
	return s.db.write(ctx, func(t *tx) error {
		if err := t.lockName(name); err != nil {
			return err
		}
		var latest sql.NullInt64
		var now int64
		if _, err := t.get(`SELECT max(number), {now} FROM toolgate_rate_starts WHERE name = ?`, []any{name}, &latest, &now); err != nil {
			return err
		}
		next, ages := latest.Int64+1, map[int]time.Duration{}
		for _, n := range back {
			var at int64
			found, err := t.get(`SELECT at FROM toolgate_rate_starts WHERE name = ? AND number = ?`, []any{name, next - int64(n)}, &at)
			if err != nil {
				return err
			}
			if found {
				ages[n] = time.Duration(now-at) * time.Millisecond
			}
		}
		wait, book := decide(ages)
		if !book {
			return nil
		}
		at := now + wait.Milliseconds()
		if err := t.exec(`INSERT INTO toolgate_rate_starts VALUES (?, ?, ?, ?)`, name, next, at, at+keep.Milliseconds()); err != nil {
			return err
		}
		return t.exec(`DELETE FROM toolgate_rate_starts WHERE name = ? AND number <= ?`, name, next-int64(slices.Max(back)))
	})
}

// sweepStarts erases the starts that no window can see, as those of a tool that is no longer called.
func sweepStarts(ctx context.Context, db *database) error {
	return db.write(ctx, func(t *tx) error { return t.exec(`DELETE FROM toolgate_rate_starts WHERE expires <= {now}`) })
}
