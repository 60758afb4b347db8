package ledgertest

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// fill stores rows of every kind over three days, and returns them newest first.
func (s *suite) fill() (rows []spend.Row) {
	for i := range 24 {
		claim := s.claim(spend.USD(100+i), [][]spend.Budget{nil, {{Name: "a"}}, {{Name: "a"}, {Name: "ab"}}}[i%3]...)
		row := &claim.Row
		row.Time = noon.Add(time.Duration(i/2) * 4 * time.Hour)
		row.Run, row.Owner, row.Part = []string{"r1", "R2", "r1", ""}[i%4], []string{"ann", "bob"}[i%2], []string{"", "/x"}[i/12]
		row.Model, row.Tool = []string{"m", "m", "n", "m", ""}[i%5], []string{"", "", "", "", "search"}[i%5]
		s.hold(claim)
		if i%7 != 0 {
			n := int64(i)
			row.State = spend.Settled
			row.Amounts = spend.Amounts{
				Calls: n % 2, Cost: spend.Cost{Exact: spend.USD(n), Unknown: i == 5}, Saved: spend.USD(n - 9),
				InputTokens: n, OutputTokens: 2 * n, CacheReadTokens: 3 * n, CacheWriteTokens: 4 * n,
			}
			if i%7 == 1 {
				row.State, row.Cost = spend.Bounded, spend.Cost{UpperBound: 50}
			}
			s.settle(*row)
		}
		rows = append(rows, *row)
	}
	slices.Reverse(rows)
	return rows
}

func (s *suite) queries() {
	equal(s, "the totals of nothing", s.totals(spend.Filter{}), nil)
	all := s.fill()
	midnight := noon.Add(12 * time.Hour).Truncate(time.Hour)
	for _, test := range []struct {
		filter spend.Filter
		match  func(spend.Row) bool
	}{
		{spend.Filter{}, func(spend.Row) bool { return true }},
		{spend.Filter{Run: "r1"}, func(r spend.Row) bool { return r.Run == "r1" }},
		{spend.Filter{Run: "r1", Owner: "bob"}, func(spend.Row) bool { return false }},
		{spend.Filter{Owner: "bob", Model: "m"}, func(r spend.Row) bool { return r.Owner == "bob" && r.Model == "m" }},
		{spend.Filter{Budget: "a"}, func(r spend.Row) bool { return len(r.Budgets) > 0 }},
		{spend.Filter{Budget: "ab"}, func(r spend.Row) bool { return len(r.Budgets) == 2 }},
		{spend.Filter{Budget: "b"}, func(spend.Row) bool { return false }},
		{spend.Filter{Since: midnight, Until: midnight.Add(24 * time.Hour)}, func(r spend.Row) bool { return r.Time.Day() == 31 }},
	} {
		want := slices.DeleteFunc(slices.Clone(all), func(r spend.Row) bool { return !test.match(r) })
		equal(s, "rows", s.rows(test.filter), want)
		for _, by := range [][]spend.Group{
			nil, {spend.ByDay}, {spend.ByModel}, {spend.ByRun}, {spend.ByBudget}, {spend.ByOwner},
			{spend.ByPart, spend.ByModel}, {spend.ByModel, spend.ByBudget, spend.ByDay},
		} {
			equal(s, "totals", s.totals(test.filter, by...), spend.Sum(want, by...))
		}
	}
	equal(s, "the newest rows", s.rows(spend.Filter{Limit: 3}), all[:3])
	hours := spend.Filter{Since: noon.Add(4 * time.Hour), Until: noon.Add(8 * time.Hour), Limit: 2}
	equal(s, "the rows of some hours", s.rows(hours), all[20:22])
	equal(s, "the totals of their day", s.totals(hours, spend.ByDay), []spend.Total{{
		Key: spend.Key{Day: "2027-01-30"},
		Amounts: spend.Amounts{
			Calls: 4, Held: 100, Cost: spend.Cost{Exact: 14, UpperBound: 50, Unknown: true}, Saved: -30,
			InputTokens: 15, OutputTokens: 30, CacheReadTokens: 45, CacheWriteTokens: 60,
		},
	}})
}

func (s *suite) deletion() {
	s.Lease("r1")
	open := s.fill()[9]
	equal(s, "a row of the run", []string{open.Run, string(open.State)}, []string{"r1", string(spend.Held)})
	by := []spend.Group{spend.ByDay, spend.ByBudget, spend.ByModel}
	totals, balance := s.totals(spend.Filter{}, by...), s.balance("a")
	s.Delete("r1")
	equal(s, "totals", s.totals(spend.Filter{}, by...), totals)
	equal(s, "the balance", s.balance("a"), balance)

	s.settle(settled(open, 7))
	s.wantBalance("a", balance.Total.Spent+7, balance.Held-open.Held)
	equal(s, "totals after a late outcome", s.totals(spend.Filter{}, by...), spend.Sum(s.rows(spend.Filter{}), by...))
}
