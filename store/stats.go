package store

import (
	"context"
	"database/sql"
	"math"

	"github.com/toolgate/toolgate/internal/histogram"
	"github.com/toolgate/toolgate/journal"
)

// allTime is the day under which the sums of all days are kept.
const allTime int64 = math.MinInt64

// callSums is what a transaction adds to the statistics of tools.
type callSums struct{ days journal.Days }

func (s *callSums) add(days journal.Days) {
	for day, tally := range days {
		if s.days == nil {
			s.days = journal.Days{}
		}
		for name, tool := range tally {
			s.days.Day(day).Tool(name).Add(tool, 1)
		}
	}
}

func (s *callSums) addToDays(c *conn) error {
	for day, tally := range s.days {
		for name, tool := range tally {
			if err := addToolDay(c, day, name, tool); err != nil {
				return err
			}
			if err := addToolDay(c, allTime, name, tool); err != nil {
				return err
			}
		}
	}
	return nil
}

// A callsRow has a tool's sums, or with a rule, the number of its calls that broke it.
type callsRow struct {
	tool                   string
	rule                   sql.NullString
	calls, refused, errors int64
	elapsed                []byte
}

const callsColumns = `tool, rule, calls, refused, errors, elapsed`

func (r *callsRow) into() []any {
	return []any{&r.tool, &r.rule, &r.calls, &r.refused, &r.errors, &r.elapsed}
}

func (r *callsRow) addTo(sum journal.Tally) error {
	tool := sum.Tool(r.tool)
	if r.rule.Valid {
		tool.Rules[r.rule.String] += r.calls
		return nil
	}
	tool.Calls, tool.Refused, tool.Errors = tool.Calls+r.calls, tool.Refused+r.refused, tool.Errors+r.errors
	if err := tool.Elapsed.MergeEncoded(r.elapsed); err != nil {
		return damaged("the statistics of "+r.tool, err)
	}
	return nil
}

func (s *callSums) addToRecent(c *conn) error {
	const insert = `INSERT INTO toolgate_recent_calls (day, ` + callsColumns + `) VALUES (?, ?, ?, ?, ?, ?, ?)`
	for day, tally := range s.days {
		for name, tool := range tally {
			var elapsed []byte
			if !tool.Elapsed.IsEmpty() {
				elapsed = tool.Elapsed.Encode()
			}
			if err := c.exec(insert, day, name, nil, tool.Calls, tool.Refused, tool.Errors, elapsed); err != nil {
				return err
			}
			for rule, n := range tool.Rules {
				if err := c.exec(insert, day, name, rule, n, 0, 0, nil); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func takeRecentCalls(t *tx) (taken *callSums, rows int, err error) {
	taken = &callSums{journal.Days{}}
	var day int64
	var row callsRow
	err = t.each(takeRecent(`toolgate_recent_calls`, callsColumns+`, day`), []any{rowsPerFold}, append(row.into(), &day), func() error {
		rows++
		return row.addTo(taken.days.Day(day))
	})
	return taken, rows, err
}

// addToolDay needs to be the only writer of the daily sums.
func addToolDay(c *conn, day int64, name string, tool *journal.ToolTally) error {
	err := c.exec(`INSERT INTO toolgate_tool_days AS d VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT (day, tool) DO UPDATE
		SET calls = d.calls + excluded.calls, refused = d.refused + excluded.refused, errors = d.errors + excluded.errors`,
		day, name, tool.Calls, tool.Refused, tool.Errors)
	if err != nil {
		return err
	}
	for rule, n := range tool.Rules {
		err := c.exec(`INSERT INTO toolgate_rule_days AS d VALUES (?, ?, ?, ?)
			ON CONFLICT (day, tool, rule) DO UPDATE SET calls = d.calls + excluded.calls`, day, name, rule, n)
		if err == nil && n <= 0 {
			err = c.exec(`DELETE FROM toolgate_rule_days WHERE day = ? AND tool = ? AND rule = ? AND calls = 0`, day, name, rule)
		}
		if err != nil {
			return err
		}
	}
	if err := addElapsed(c, day, name, &tool.Elapsed); err != nil || tool.Calls > 0 || tool.Errors > 0 {
		return err
	}
	// The last of its runs may have been deleted.
	return c.exec(`DELETE FROM toolgate_tool_days WHERE day = ? AND tool = ? AND calls <= 0 AND errors <= 0`, day, name)
}

func addElapsed(c *conn, day int64, name string, added *histogram.Histogram) error {
	if added.IsEmpty() { // nobody times the calls that a client runs
		return nil
	}
	var stored []byte
	if _, err := c.get(`SELECT elapsed FROM toolgate_tool_days WHERE day = ? AND tool = ?`, []any{day, name}, &stored); err != nil {
		return err
	}
	var sum histogram.Histogram
	if err := sum.MergeEncoded(stored); err != nil {
		return damaged("the statistics of "+name, err)
	}
	sum.Merge(added, 1)
	return c.exec(`UPDATE toolgate_tool_days SET elapsed = ? WHERE day = ? AND tool = ?`, sum.Encode(), day, name)
}

func (r runs) Stats(ctx context.Context, period journal.Period) (stats journal.Stats, err error) {
	first, last := period.Days()
	firstSum, lastSum := first, last
	if period.Since.IsZero() && period.Until.IsZero() {
		firstSum, lastSum, first = allTime, allTime, allTime
	}
	err = r.db.read(ctx, func(c *conn) error {
		sum := journal.Tally{}
		var row callsRow
		err := c.each(`SELECT tool, NULL, calls, refused, errors, elapsed FROM toolgate_tool_days WHERE day BETWEEN ? AND ?
			UNION ALL SELECT tool, rule, CAST(sum(calls) AS bigint), 0, 0, NULL FROM toolgate_rule_days WHERE day BETWEEN ? AND ? GROUP BY tool, rule
			UNION ALL SELECT `+callsColumns+` FROM toolgate_recent_calls WHERE day BETWEEN ? AND ?`,
			[]any{firstSum, lastSum, firstSum, lastSum, first, last}, row.into(), func() error { return row.addTo(sum) })
		stats = sum.Stats()
		return err
	})
	return stats, err
}
