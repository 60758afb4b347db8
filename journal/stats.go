package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/histogram"
)

// Stats sums up the tool calls of the runs in a store.
type Stats struct {
	Tools    []ToolStats `json:"tools"`    // most called first
	Refusals []Refusals  `json:"refusals"` // most frequent first
}

// ToolStats describes the finished calls of one tool.
type ToolStats struct {
	Tool    string `json:"tool"` // empty for the names that a model made up
	Calls   int64  `json:"calls"`
	Refused int64  `json:"refused"`
	Errors  int64  `json:"errors"` // failed, gave an invalid result, or had an unknown outcome
	// P50 and P95 are of the calls that ran, to within 5%.
	P50 Duration `json:"p50_ms"`
	P95 Duration `json:"p95_ms"`
}

// Refusals counts the calls of one tool that broke one rule, by their input or their result. A call may break several.
type Refusals struct {
	Tool  string `json:"tool"`
	Rule  string `json:"rule"`
	Calls int64  `json:"calls"`
}

// A Tally holds the sums that [Stats] come from, by tool. A store keeps one for each day.
type Tally map[string]*ToolTally

// A ToolTally is one tool's part of a [Tally].
type ToolTally struct {
	Calls, Refused, Errors int64
	Rules                  map[string]int64
	Elapsed                histogram.Histogram
}

// Tool returns a tool's sums, which it adds if they are missing.
func (t Tally) Tool(name string) *ToolTally {
	if t[name] == nil {
		t[name] = &ToolTally{Rules: map[string]int64{}}
	}
	return t[name]
}

// Add adds other sums to these, or with a sign of -1 takes them out.
func (t *ToolTally) Add(other *ToolTally, sign int64) {
	t.Calls += sign * other.Calls
	t.Refused += sign * other.Refused
	t.Errors += sign * other.Errors
	t.Elapsed.Merge(&other.Elapsed, sign)
	for rule, n := range other.Rules {
		t.Rules[rule] += sign * n
	}
}

// Days holds a tally for each day. The days are in UTC, and numbered from 1970.
type Days map[int64]Tally

func dayOf(t time.Time) int64 { return t.Truncate(24*time.Hour).Unix() / 86400 }

// Day returns a day's tally, which it adds if it is missing.
func (d Days) Day(day int64) Tally {
	if d[day] == nil {
		d[day] = Tally{}
	}
	return d[day]
}

// Count takes account of a record, or with a sign of -1 undoes that.
func (d Days) Count(r *Record, sign int64) {
	switch {
	case r.Kind == KindCall && r.Call.Ruling() == Refused:
		d.Day(dayOf(r.Time)).refusal(r.Call, sign)
	case r.Kind == KindCall && r.Call.delivered():
		d.Day(dayOf(r.Time)).Tool(r.Call.Tool).Calls += sign
	case r.Kind == KindResult && r.Result.Delivered: // its call was counted, and nobody timed it
		if r.Result.Status.isError() {
			d.Day(dayOf(r.Time)).Tool(r.Result.Tool).countError(r.Result, sign)
		}
	case r.Kind == KindResult && r.Result.Status != StatusRefused:
		d.Day(dayOf(r.Time)).result(r.Result, sign)
	}
}

func (t Tally) refusal(call *Call, sign int64) {
	name := call.Tool
	if slices.ContainsFunc(call.Faults, func(f Fault) bool { return f.Rule == RuleUnknownTool }) {
		name = "" // there is no end to these names
	}
	tool := t.Tool(name)
	tool.Calls += sign
	tool.Refused += sign
	tool.countRules(call.Faults, sign)
}

// countRules counts each rule once, however many faults it found.
func (t *ToolTally) countRules(faults []Fault, sign int64) {
	counted := map[string]bool{}
	for _, fault := range faults {
		if !counted[fault.Rule] {
			t.Rules[fault.Rule] += sign
		}
		counted[fault.Rule] = true
	}
}

func (t *ToolTally) countError(result *Result, sign int64) {
	t.Errors += sign
	t.countRules(result.Faults, sign)
}

func (t Tally) result(result *Result, sign int64) {
	tool := t.Tool(result.Tool)
	tool.Calls += sign
	if result.Status == StatusNotRun || result.Status == StatusDenied {
		return
	}
	if result.Status.isError() {
		tool.countError(result, sign)
	}
	if result.Status != StatusUnknown || result.Elapsed > 0 { // nobody timed a call that ended in a crash
		tool.Elapsed.Add(time.Duration(result.Elapsed), sign)
	}
}

// isError reports whether a call ran, or may have, and gave no usable result.
func (s Status) isError() bool { return s == StatusFailed || s == StatusInvalid || s == StatusUnknown }

// Stats returns what the sums come to.
func (t Tally) Stats() Stats {
	stats := Stats{Tools: []ToolStats{}, Refusals: []Refusals{}}
	for name, tool := range t {
		if tool.Calls > 0 || tool.Errors > 0 {
			stats.Tools = append(stats.Tools, ToolStats{name, tool.Calls, tool.Refused, tool.Errors,
				Duration(tool.Elapsed.Percentile(50)), Duration(tool.Elapsed.Percentile(95))})
		}
		for rule, n := range tool.Rules {
			if n > 0 {
				stats.Refusals = append(stats.Refusals, Refusals{name, rule, n})
			}
		}
	}
	slices.SortFunc(stats.Tools, func(a, b ToolStats) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tool, b.Tool)) })
	slices.SortFunc(stats.Refusals, func(a, b Refusals) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Rule, b.Rule))
	})
	return stats
}

// A Period is a span of whole days, in UTC. The zero value is all time.
type Period struct {
	Since time.Time // from the start of this time's day
	Until time.Time // up to this time, moved forward to a midnight; zero for no end
}

// Days returns the first and the last day of the period, as [Days] numbers them.
func (p Period) Days() (first, last int64) {
	if p.Until.IsZero() {
		return dayOf(p.Since), 1 << 62
	}
	return dayOf(p.Since), dayOf(p.Until.Add(-1))
}
