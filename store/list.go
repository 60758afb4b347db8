package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/journal"
)

// isStalled is the condition for a run that is not at rest and has no living driver. An external run
// never has a driver, and its epoch is 0.
var isStalled = fmt.Sprintf(`(r.stop = '' AND r.epoch <> 0 AND NOT EXISTS (SELECT 1 FROM toolgate_drivers d WHERE d.id = r.driver AND d.beat > {now} - %d))`,
	deadAfter.Milliseconds())

// selectRuns returns the clauses that select a filter's runs, newest first, from FROM on. It reads them
// in that order from the index of whichever condition is likely to leave the fewest.
func (r runs) selectRuns(c *conn, f journal.Filter) (clauses string, args []any, _ error) {
	var w where
	few, err := r.db.search(c, &w, f)
	few = few || f.Run != "" || f.Pending || f.Approved || f.Running || f.Stalled

	tables, started, tags := `toolgate_runs r`, `r.started`, f.Tags()
	byTag := len(tags) > 0 && !few
	if byTag { // the last is a value of the context, or else a rule, or else a tool
		tables, started = `toolgate_tags t CROSS JOIN toolgate_runs r`, `t.started`
		w.and(true, `t.tag = ? AND r.number = t.run`, tags[len(tags)-1])
		w.and(f.After.Run != "", `t.started <= ?`, nanos(f.After.Started))
		tags = tags[:len(tags)-1]
	}
	for _, tag := range tags {
		w.and(true, `(SELECT 1 FROM toolgate_tags WHERE run = r.number AND tag = ?) = 1`, tag)
	}
	w.and(true, `r.started IS NOT NULL`)
	w.and(f.Run != storable(f.Run) || f.Owner != storable(f.Owner), `1 = 0`) // made storable, it might be another's
	w.and(f.Run != "", `id = ?`, f.Run)
	w.and(f.Owner != "", `owner = ? AND owner <> ''`, f.Owner)
	w.and(f.HidesWriteLogs(), `owner <> ?`, journal.WriteLogOwner)
	// Most runs stop in the same way, so the expression keeps a planner off that index if there is a better.
	hasBetter := few || byTag || f.Owner != ""
	w.and(f.Stop != "" && hasBetter, `stop || '' = ?`, string(f.Stop))
	w.and(f.Stop != "" && !hasBetter, `stop = ?`, string(f.Stop))
	w.and(f.Running, `stop = '' AND NOT `+isStalled)
	w.and(f.Stalled, isStalled)
	w.and(!f.Since.IsZero(), started+` >= ?`, nanos(f.Since))
	w.and(!f.Before.IsZero(), started+` < ?`, nanos(f.Before))
	w.and(f.Pending, `pending = 1`)
	w.and(f.Approved, `approved = 1`)
	w.and(f.Refused, `refused = 1`)
	w.and(f.After.Run != "", `(r.started, id) < (?, ?)`, nanos(f.After.Started), f.After.Run)
	return ` FROM ` + tables + w.String() + ` ORDER BY ` + started + ` DESC, id DESC LIMIT ?`, append(w.args, atMost(f.Limit)), err
}

func (r runs) List(ctx context.Context, f journal.Filter) (found []journal.Summary, err error) {
	err = r.db.read(ctx, func(c *conn) error {
		found = nil
		clauses, args, err := r.selectRuns(c, f)
		if err != nil {
			return err
		}
		var data []byte
		var stalled bool
		return c.each(`SELECT summary, `+isStalled+clauses, args, []any{&data, &stalled}, func() error {
			var s journal.Summary
			if err := json.Unmarshal(data, &s); err != nil {
				return damaged("a run's summary", err)
			}
			s.Stalled = stalled
			found = append(found, s)
			return nil
		})
	})
	return found, err
}

// CountRuns returns how many runs a list with that filter has. It stops at the filter's limit.
func (s *Store) CountRuns(ctx context.Context, f journal.Filter) (count int, err error) {
	err = s.db.read(ctx, func(c *conn) error {
		clauses, args, err := s.runs.selectRuns(c, f)
		if err == nil {
			_, err = c.get(`SELECT count(*) FROM (SELECT 1`+clauses+`) AS listed`, args, &count)
		}
		return err
	})
	return count, err
}
