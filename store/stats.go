package store

import (
	"context"
	"maps"
	"math"
	"slices"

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
			s.days.Day(allTime).Tool(name).Add(tool, 1)
		}
	}
}

func (s *callSums) flush(c *conn) error {
	for _, day := range slices.Sorted(maps.Keys(s.days)) {
		for _, name := range slices.Sorted(maps.Keys(s.days[day])) {
			if err := addToolDay(c, day, name, s.days[day][name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func addToolDay(c *conn, day int64, name string, tool *journal.ToolTally) error {
	var calls, errors int64
	var elapsed []byte
	_, err := c.get(`INSERT INTO toolgate_tool_days AS d VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT (day, tool) DO UPDATE
		SET calls = d.calls + excluded.calls, refused = d.refused + excluded.refused, errors = d.errors + excluded.errors
		RETURNING calls, errors, elapsed`, []any{day, name, tool.Calls, tool.Refused, tool.Errors}, &calls, &errors, &elapsed)
	if err != nil {
		return err
	}
	if calls <= 0 && errors <= 0 { // the last of its runs was deleted
		if err := c.exec(`DELETE FROM toolgate_rule_days WHERE day = ? AND tool = ?`, day, name); err != nil {
			return err
		}
		return c.exec(`DELETE FROM toolgate_tool_days WHERE day = ? AND tool = ?`, day, name)
	}
	for rule, n := range tool.Rules { // the tool's row is the lock for these
		err := c.exec(`INSERT INTO toolgate_rule_days AS d VALUES (?, ?, ?, ?)
			ON CONFLICT (day, tool, rule) DO UPDATE SET calls = d.calls + excluded.calls`, day, name, rule, n)
		if err != nil {
			return err
		}
	}
	if tool.Elapsed.IsEmpty() { // nobody times the calls that a client runs
		return nil
	}
	if err := tool.Elapsed.MergeEncoded(elapsed); err != nil {
		return damaged("the statistics of "+name, err)
	}
	return c.exec(`UPDATE toolgate_tool_days SET elapsed = ? WHERE day = ? AND tool = ?`, tool.Elapsed.Encode(), day, name)
}

func (r runs) Stats(ctx context.Context, period journal.Period) (stats journal.Stats, err error) {
	first, last := period.Days()
	if period.Since.IsZero() && period.Until.IsZero() {
		first, last = allTime, allTime
	}
	err = r.db.read(ctx, func(c *conn) error {
		sum := journal.Tally{}
		var name string
		var rule *string
		var calls, refused, errors int64
		var elapsed []byte
		err := c.each(`SELECT tool, NULL, calls, refused, errors, elapsed FROM toolgate_tool_days WHERE day BETWEEN ? AND ?
			UNION ALL SELECT tool, rule, CAST(sum(calls) AS bigint), 0, 0, NULL FROM toolgate_rule_days WHERE day BETWEEN ? AND ? GROUP BY tool, rule`,
			[]any{first, last, first, last}, []any{&name, &rule, &calls, &refused, &errors, &elapsed}, func() error {
				tool := sum.Tool(name)
				if rule != nil {
					tool.Rules[*rule] = calls
					return nil
				}
				tool.Calls, tool.Refused, tool.Errors = tool.Calls+calls, tool.Refused+refused, tool.Errors+errors
				if err := tool.Elapsed.MergeEncoded(elapsed); err != nil {
					return damaged("the statistics of "+name, err)
				}
				return nil
			})
		stats = sum.Stats()
		return err
	})
	return stats, err
}
