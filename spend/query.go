package spend

import (
	"cmp"
	"slices"
	"time"
)

const day = 24 * time.Hour

// A Filter selects rows. A field left at its zero value selects all.
type Filter struct {
	Run    string
	Owner  string
	Model  string
	Budget string
	Since  time.Time // rows at or after it
	Until  time.Time // rows before it
	Limit  int
}

// WholeDays returns the filter with Since moved back, and Until forward, to midnight UTC.
func (f Filter) WholeDays() Filter {
	f.Since = f.Since.Truncate(day)
	f.Until = f.Until.Add(day - 1).Truncate(day)
	return f
}

func (f Filter) matches(r *Row) bool {
	return (f.Run == "" || f.Run == r.Run) && (f.Owner == "" || f.Owner == r.Owner) &&
		(f.Model == "" || f.Model == r.Model) && (f.Budget == "" || slices.Contains(r.Budgets, f.Budget)) &&
		!r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

// A Group is a way to divide totals.
type Group string

// The groups.
const (
	ByDay    Group = "day"
	ByBudget Group = "budget" // a row counts under each of its budgets, or under "" if it has none
	ByOwner  Group = "owner"
	ByRun    Group = "run"
	ByPart   Group = "part"
	ByModel  Group = "model" // sets Model or Tool
)

// A Total is the sum of the rows that have one key.
type Total struct {
	Key
	Amounts
}

// A Key names a total. Only the fields of the groups that were asked for are set.
type Key struct {
	Day    string `json:"day,omitempty"` // such as 2027-01-31, in UTC
	Budget string `json:"budget,omitempty"`
	Owner  string `json:"owner,omitempty"`
	Run    string `json:"run,omitempty"`
	Part   string `json:"part,omitempty"`
	Model  string `json:"model,omitempty"`
	Tool   string `json:"tool,omitempty"`
}

// Compare orders keys by their fields, byte by byte.
func (k Key) Compare(l Key) int {
	return cmp.Or(cmp.Compare(k.Day, l.Day), cmp.Compare(k.Budget, l.Budget), cmp.Compare(k.Owner, l.Owner),
		cmp.Compare(k.Run, l.Run), cmp.Compare(k.Part, l.Part), cmp.Compare(k.Model, l.Model), cmp.Compare(k.Tool, l.Tool))
}

// Sum groups and orders rows as [Ledger.Totals] does. A row may itself be the sum of several.
func Sum(rows []Row, by ...Group) []Total {
	sums := map[Key]Amounts{}
	for i := range rows {
		row := &rows[i]
		key, budgets := row.key(by), []string{""}
		if len(row.Budgets) > 0 && slices.Contains(by, ByBudget) {
			budgets = row.Budgets
		}
		for _, key.Budget = range budgets {
			sums[key] = sums[key].Add(row.Amounts)
		}
	}
	var totals []Total
	for key, amounts := range sums {
		totals = append(totals, Total{key, amounts})
	}
	slices.SortFunc(totals, func(a, b Total) int { return a.Compare(b.Key) })
	return totals
}

func (r *Row) key(by []Group) (key Key) {
	for _, group := range by {
		switch group {
		case ByDay:
			key.Day = r.Time.UTC().Format(time.DateOnly)
		case ByOwner:
			key.Owner = r.Owner
		case ByRun:
			key.Run = r.Run
		case ByPart:
			key.Part = r.Part
		case ByModel:
			key.Model, key.Tool = r.Model, r.Tool
		}
	}
	return key
}
