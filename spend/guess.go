package spend

import (
	"errors"
	"math"
)

// A ledger that is far away cannot afford to lock a balance, read it, apply the rules and write it
// back. It applies the rules to its guess at the balance instead. Nearly always they only add to the
// amounts, and would have given the same answers had others added a good deal more. So the ledger
// sends the addition, on the condition that the stored amounts are within that leeway.

// A Drift is what holds and settlements have added to a balance that is otherwise unchanged.
type Drift struct {
	Spent        USD // in the day, the month and the total alike
	Held         USD
	HeldForTools USD
}

// ample is more than any cap, and far enough from overflow for amounts to add exactly.
const ample USD = math.MaxInt64 / 4

// Plus returns the balance with a drift added.
func (b Balance) Plus(d Drift) Balance {
	for _, p := range b.periods() {
		p.Spent += d.Spent
	}
	b.Held += d.Held
	b.HeldForTools += d.HeldForTools
	return b
}

// DriftFrom returns what must be added to base to give b, if they differ in nothing else.
func (b Balance) DriftFrom(base Balance) (_ Drift, ok bool) {
	d := Drift{b.Total.Spent - base.Total.Spent, b.Held - base.Held, b.HeldForTools - base.HeldForTools}
	return d, b.Total.Spent < ample && base.Plus(d) == b
}

// A Leeway says how far a real balance may have drifted from a guess at it. Both limits are inclusive.
type Leeway struct {
	Spent        USD // beyond this, an alert would have been due
	SpentAndHeld USD // beyond this, a claim would have been refused
}

// A Guess is a balance that may be out of date, to which the rules are being applied.
type Guess struct {
	Balance
	start  Balance
	leeway Leeway
	exact  bool // some answer depended on the very amounts
}

// NewGuess begins with a balance as it was last seen.
func NewGuess(b Balance) *Guess { return &Guess{Balance: b, start: b, leeway: Leeway{ample, ample}} }

// Change returns what the rules have added to the guess. They would have added the same, and given
// the same answers, for any balance whose drift from the guess is within the leeway. If ok is false,
// their work holds only for a balance that equals the guess.
func (g *Guess) Change() (added Drift, within Leeway, ok bool) {
	added, ok = g.DriftFrom(g.start)
	return added, g.leeway, ok && !g.exact && g.leeway.Spent >= 0 && g.leeway.SpentAndHeld >= 0
}

func balancesOf(guesses []*Guess) []*Balance {
	balances := make([]*Balance, len(guesses))
	for i, g := range guesses {
		balances[i] = &g.Balance
	}
	return balances
}

// AdmitTo is [Claim.Admit] for guesses.
func (c *Claim) AdmitTo(guesses []*Guess) error {
	err := c.Admit(balancesOf(guesses))
	if short, refused := errors.AsType[*Shortfall](err); refused {
		for _, g := range guesses {
			g.exact = g.exact || g.Budget.Name == short.Budget
		}
		return err
	}
	for _, g := range guesses {
		for _, p := range g.periods() {
			if p.limit != 0 {
				g.leeway.SpentAndHeld = min(g.leeway.SpentAndHeld, p.limit-p.Spent-g.Held-g.Next.Need)
			}
		}
	}
	return err
}

// SettleIn is [Row.Settle] for guesses.
func (r Row) SettleIn(outcome []Row, guesses []*Guess) (rows []Row, alerts []Alert) {
	rows, alerts = r.Settle(outcome, balancesOf(guesses))
	for _, g := range guesses {
		g.exact = g.exact || len(alerts) > 0
		g.leeway.Spent = min(g.leeway.Spent, ample-g.Total.Spent)
		for _, p := range g.periods() {
			if p.limit > 0 && p.Alerted != p.limit {
				g.leeway.Spent = min(g.leeway.Spent, alertLevel(p.limit)-1-p.Spent)
			}
		}
	}
	return rows, alerts
}

// ExpireIn is [Row.Expire] for guesses.
func (r Row) ExpireIn(guesses []*Guess) Row {
	for _, g := range guesses {
		g.exact = true
	}
	return r.Expire(balancesOf(guesses))
}
