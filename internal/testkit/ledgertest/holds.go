package ledgertest

import (
	"errors"
	"time"

	"github.com/toolgate/toolgate/spend"
)

func (s *suite) roundTrip() {
	budgets := []spend.Budget{{Name: `a, "b" %_'`, Day: 5 * spend.Dollar, Call: spend.Nothing, ToolCalls: 3}, {Name: "équipe"}}
	claim := s.claim(9*cent, budgets...)
	claim.Row.Run, claim.Row.Part, claim.Row.Owner, claim.Row.Epoch = "run", "/critic", "o'wner", s.Lease("run")
	claim.Row.Cost.Unknown = true
	held := s.hold(claim)
	equal(s, "the held row", s.rows(spend.Filter{}), []spend.Row{held})

	main := held
	main.State, main.Model, main.ReplyID = spend.Settled, "other", "msg_1"
	main.Amounts = spend.Amounts{
		Calls: 1, Cost: spend.Cost{Exact: 1, UpperBound: 2}, Saved: -3,
		InputTokens: 1 << 40, OutputTokens: 5, CacheReadTokens: 6, CacheWriteTokens: 7,
	}
	advisor := main
	advisor.ID, advisor.Model, advisor.Amounts = main.ID+".1", "advisor", spend.Amounts{Cost: spend.Cost{Exact: 40}}
	s.settle(main, advisor)
	s.settle(main, advisor)
	equal(s, "the settled rows", s.rows(spend.Filter{}), []spend.Row{advisor, main})

	balances, err := s.Peer.Balances(s.Context())
	s.ok(err)
	want := spend.Balance{Date: noon.Truncate(24 * time.Hour), Day: spend.Tally{Spent: 43}, Month: spend.Tally{Spent: 43}, Total: spend.Tally{Spent: 43}}
	first, second := want, want
	first.Budget, second.Budget = budgets[0], budgets[1]
	equal(s, "the balances", balances, []spend.Balance{first, second})
	balances, err = s.Peer.Balances(s.Context(), "absent")
	s.ok(err)
	equal(s, "an absent balance", balances, nil)
}

func (s *suite) refused(claim spend.Claim) spend.Shortfall {
	s.Helper()
	err := s.Peer.Hold(s.Context(), claim)
	short, ok := errors.AsType[*spend.Shortfall](err)
	if !ok {
		s.Fatalf("a hold of %v gave %v, want a shortfall", claim.Row.Held, err)
	}
	return *short
}

func (s *suite) caps() {
	roomy, tight := spend.Budget{Name: "a", Total: 100 * cent}, spend.Budget{Name: "b", Day: 10 * cent, Month: 11 * cent}
	s.spend(s.claim(3*cent, roomy, tight))
	open := s.hold(s.claim(4*cent, roomy, tight))
	equal(s, "the shortfall", s.refused(s.claim(3*cent+1, roomy, tight)),
		spend.Shortfall{Budget: "b", Period: spend.PerDay, Cap: 10 * cent, Spent: 3 * cent, Held: 4 * cent, Need: 3*cent + 1})
	s.wantBalance("a", 3*cent, 4*cent)
	equal(s, "rows after a refusal", len(s.rows(spend.Filter{})), 2)

	tool := s.claim(3*cent, roomy, tight)
	tool.Row.Model, tool.Row.Tool = "", "search"
	s.hold(tool)
	equal(s, "spent, with a tool running", s.refused(s.claim(1, tight)).Spent, 6*cent)

	s.settle(settled(open, 20*cent)) // an overrun is recorded in full
	s.wantBalance("b", 23*cent, 3*cent)
	tight.Day, tight.Month = 50*cent, 0
	s.hold(s.claim(cent, tight))
	equal(s, "the caps last seen", s.balance("b").Budget, tight)
	s.refused(s.claim(1, spend.Budget{Name: "zero", Total: spend.Nothing}))
}

func (s *suite) periods() {
	budget := spend.Budget{Name: "b", Day: 10 * cent, Month: 15 * cent, Total: 22 * cent}
	on := func(days int, amount spend.USD) spend.Claim {
		claim := s.claim(amount, budget)
		claim.Row.Time = noon.AddDate(0, 0, days)
		return claim
	}
	s.spend(on(0, 8*cent))
	overnight := s.hold(on(0, 2*cent))
	equal(s, "on the 30th", s.refused(on(0, cent)).Period, spend.PerDay)
	s.spend(on(1, 4*cent))
	s.settle(settled(overnight, 2*cent))
	s.spend(on(0, cent)) // from a machine whose clock is slow
	equal(s, "spent on the 31st", s.balance("b").Day.Spent, 5*cent)
	equal(s, "rows on the 31st", len(s.rows(spend.Filter{Since: noon.Add(time.Hour)})), 2)
	equal(s, "on the 31st", s.refused(on(1, cent)).Period, spend.PerMonth)
	s.spend(on(2, 7*cent))
	equal(s, "spent in February", s.balance("b").Month.Spent, 7*cent)
	equal(s, "in February", s.refused(on(3, 1)).Period, spend.InTotal)
}

func (s *suite) settleOnce() {
	held := s.hold(s.claim(9*cent, spend.Budget{Name: "b"}))
	bounded := func(amount spend.USD) spend.Row {
		row := settled(held, 0)
		row.State, row.Cost.UpperBound = spend.Bounded, amount
		return row
	}
	s.settle(bounded(7 * cent))
	s.settle(bounded(6 * cent))
	s.wantBalance("b", 7*cent, 0)
	s.settle(settled(held, 2*cent))
	s.settle(settled(held, 3*cent))
	s.settle(bounded(5 * cent))
	s.settle(settled(spend.Row{ID: "never held", Model: "m"}, cent))
	s.wantBalance("b", 2*cent, 0)
	equal(s, "the total", s.totals(spend.Filter{}), []spend.Total{{Amounts: spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: 2 * cent}}}})
}

func (s *suite) refund() {
	claim := s.claim(9*cent, spend.Budget{Name: "b"})
	ofModel := s.hold(s.claim(cent, spend.Budget{Name: "b"}))
	claim.Row.Model, claim.Row.Tool = "", "search"
	held := s.hold(claim)
	s.settle(settled(ofModel, cent))
	s.settle(settled(held, 9*cent))
	s.wantBalance("b", 10*cent, 0)
	for _, id := range []string{held.ID, held.ID, ofModel.ID, "never held"} {
		s.ok(spend.NewMeter(s.Peer, nil).Refund(s.Context(), id, "search"))
	}
	s.settle(settled(held, 9*cent))
	s.wantBalance("b", cent, 0)
	equal(s, "the total", s.totals(spend.Filter{}), []spend.Total{{Amounts: spend.Amounts{Calls: 2, Cost: spend.Cost{Exact: cent}}}})
}

func (s *suite) expiry() {
	budget := spend.Budget{Name: "b", Total: 100 * cent}
	lasting := func(amount spend.USD, ttl time.Duration) spend.Row {
		claim := s.claim(amount, budget)
		claim.TTL = ttl
		return s.hold(claim)
	}
	dead, alive, done := lasting(cent, time.Millisecond), lasting(2*cent, time.Millisecond), lasting(16*cent, time.Millisecond)
	lasting(4*cent, time.Hour)
	lasting(8*cent, 0)
	s.settle(settled(done, 0))
	time.Sleep(20 * time.Millisecond)
	s.ok(s.Ledger.Renew(s.Context(), []string{alive.ID, done.ID, "never held"}, time.Hour))
	s.ok(s.Peer.Renew(s.Context(), nil, time.Hour))
	s.wantBalance("b", cent, 14*cent)
	rows := s.rows(spend.Filter{})
	want := dead
	want.State, want.Held, want.Cost.UpperBound = spend.Bounded, 0, cent
	equal(s, "the expired row", rows[len(rows)-1], want)

	s.ok(s.Ledger.Renew(s.Context(), []string{dead.ID}, time.Hour)) // its process was only paused
	s.wantBalance("b", cent, 14*cent)
	s.settle(settled(dead, cent/2))
	s.wantBalance("b", cent/2, 14*cent)
}

func (s *suite) leases() {
	in := func(run string, epoch int64, amount spend.USD) spend.Claim {
		claim := s.claim(amount, spend.Budget{Name: "b"})
		claim.Row.Run, claim.Row.Epoch = run, epoch
		return claim
	}
	old := s.Lease("run")
	stranded := s.hold(in("run", old, cent))
	s.hold(in("other", s.Lease("other"), 2*cent))
	current := s.Lease("run")
	s.hold(in("run", current, 4*cent))
	s.ok(s.Peer.Resume(s.Context(), "run", current))
	s.wantBalance("b", cent, 6*cent)

	if err := s.Ledger.Hold(s.Context(), in("run", old, 8*cent)); !errors.Is(err, spend.ErrLeaseLost) {
		s.Errorf("a hold under the old lease gave %v", err)
	}
	s.hold(in("run", 0, 16*cent))
	s.hold(in("no journal", 0, 32*cent))
	s.settle(settled(stranded, 1))
	s.wantBalance("b", 1, 54*cent)
}

func (s *suite) alerts() {
	budget := spend.Budget{Name: "b", Day: 10 * cent}
	equal(s, "below 80%", s.spend(s.claim(8*cent-1, budget)), nil)
	equal(s, "at 80%", s.spend(s.claim(1, budget)), []spend.Alert{{Budget: "b", Period: spend.PerDay, Cap: 10 * cent, Spent: 8 * cent}})
	equal(s, "above 80%", s.spend(s.claim(cent, budget)), nil)
	budget.Day = 20 * cent
	equal(s, "after the cap was raised", len(s.spend(s.claim(7*cent, budget))), 1)
	tomorrow := s.claim(16*cent, budget)
	tomorrow.Row.Time = noon.AddDate(0, 0, 1)
	equal(s, "on the next day", len(s.spend(tomorrow)), 1)
}

func (s *suite) fairness() {
	budget := spend.Budget{Name: "b", Total: 10 * cent}
	blocker := s.hold(s.claim(6*cent, budget))
	first, second := s.claim(8*cent, budget), s.claim(7*cent, budget)
	first.Since, second.Since = noon.Add(-2*time.Second), noon.Add(-time.Second)
	s.refused(second)
	s.refused(first)
	s.refused(s.claim(3*cent, budget))
	s.settle(settled(blocker, 0))
	s.refused(second)
	s.settle(settled(s.hold(s.claim(2*cent, budget)), 0)) // there is room for this and the first
	s.hold(first)

	s.refused(second)
	s.refused(s.claim(cent, budget))
	later := s.claim(cent, budget) // by when the second has given up
	later.Row.Time = noon.Add(time.Minute)
	s.hold(later)
}
