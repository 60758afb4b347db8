package spend

import (
	"math"
	"time"
)

// A Balance is the running state of one named budget. A ledger starts it as the zero value with
// Budget.Name set, and may store it as JSON. Holds count in every period, whenever they began.
type Balance struct {
	Budget Budget    `json:"budget"` // the caps last seen
	Date   time.Time `json:"date"`   // the midnight, UTC, at which Day began; Month is that day's month
	Day    Tally     `json:"day"`
	Month  Tally     `json:"month"`
	Total  Tally     `json:"total"`

	Held         USD    `json:"held_usd"`
	HeldForTools USD    `json:"held_for_tools_usd,omitzero"` // a part of Held
	Next         Waiter `json:"next,omitzero"`
}

// A Tally is the spending of one period.
type Tally struct {
	Spent   USD `json:"spent_usd"`            // upper bounds included
	Alerted USD `json:"alerted_usd,omitzero"` // the cap that an alert was given for
}

// A Waiter is the claim that has waited longest for a budget. Later claims leave room for it.
type Waiter struct {
	ID    string    `json:"id"`
	Need  USD       `json:"need_usd"`
	Since time.Time `json:"since"`
	Seen  time.Time `json:"seen"`
}

// waiterPatience is how long a waiter keeps its place without asking again.
const waiterPatience = 10 * maxPoll

// At returns the balance as it stands at a later time, when a new day or month may have begun.
func (b Balance) At(now time.Time) Balance {
	b.advance(now)
	return b
}

func (b *Balance) advance(now time.Time) {
	if today := now.UTC().Truncate(day); today.After(b.Date) {
		if !sameMonth(today, b.Date) {
			b.Month = Tally{}
		}
		b.Date, b.Day = today, Tally{}
	}
}

func sameMonth(a, b time.Time) bool {
	a, b = a.UTC(), b.UTC()
	return a.Month() == b.Month() && a.Year() == b.Year()
}

// Remaining returns what the tightest of the day, month and total caps has left after spending
// and holds, or nil if there is no such cap.
func (b Balance) Remaining() *USD {
	if !b.Budget.NeedsStore() {
		return nil
	}
	left := USD(math.MaxInt64)
	for _, p := range b.periods() {
		if p.limit != 0 {
			left = min(left, max(p.limit-p.Spent-b.Held, 0))
		}
	}
	return &left
}

type periodTally struct {
	*Tally
	period Period
	limit  USD
}

func (b *Balance) periods() [3]periodTally {
	return [...]periodTally{{&b.Day, PerDay, b.Budget.Day}, {&b.Month, PerMonth, b.Budget.Month}, {&b.Total, InTotal, b.Budget.Total}}
}

// post adds a row to the balance, or with a sign of -1 takes it out.
func (b *Balance) post(r *Row, sign USD) {
	b.Held += sign * r.Held
	if r.Tool != "" {
		b.HeldForTools += sign * r.Held
	}
	cost := sign * r.Cost.counted()
	b.Total.Spent = b.Total.Spent.plus(cost)
	if sameMonth(r.Time, b.Date) {
		b.Month.Spent = b.Month.Spent.plus(cost)
	}
	if !r.Time.Before(b.Date) {
		b.Day.Spent = b.Day.Spent.plus(cost)
	}
}

// A Claim asks for a hold.
type Claim struct {
	Row     Row           // in the state Held
	Budgets []Budget      // the caps of Row.Budgets, in that order
	TTL     time.Duration // how long the hold lasts unless it is renewed; 0 is for ever
	Since   time.Time     // when the caller began to wait; zero if it has not
}

// Admit adds the hold to the balances, which are those of c.Row.Budgets in order, or returns the
// [*Shortfall] with the least room. It may change the balances in either case, and c.Row.Time.
func (c *Claim) Admit(balances []*Balance) error {
	now := c.Row.Time
	var worst *Shortfall
	for i, b := range balances {
		b.Budget = c.Budgets[i]
		b.advance(now)
		if b.Date.After(c.Row.Time) {
			c.Row.Time = b.Date // a slow clock must not spend in a day that is closed
		}
		if b.Next.ID == c.Row.ID || now.Sub(b.Next.Seen).Abs() > waiterPatience {
			b.Next = Waiter{}
		}
		if short := c.check(b); short != nil && (worst == nil || short.room() < worst.room()) {
			worst = short
		}
	}
	if worst != nil {
		return worst
	}
	for _, b := range balances {
		b.advance(c.Row.Time)
		b.post(&c.Row, 1)
	}
	return nil
}

// check returns the balance's shortfall, if any, and takes first place in the queue if that is due.
func (c *Claim) check(b *Balance) (short *Shortfall) {
	first := !c.Since.IsZero() && (b.Next.ID == "" || c.Since.Before(b.Next.Since))
	held := b.Held - b.HeldForTools
	if !first {
		held += b.Next.Need
	}
	for _, p := range b.periods() {
		// Nobody waits for a tool's hold: the tool may be a sub-agent, and the waiter its model call.
		short = tighter(short, Shortfall{b.Budget.Name, p.period, p.limit, p.Spent.plus(b.HeldForTools), held, c.Row.Held})
	}
	if first && short != nil && short.Need <= short.room() {
		b.Next = Waiter{c.Row.ID, c.Row.Held, c.Since, c.Row.Time}
	}
	return short
}

// Settle applies an outcome to a stored row and to the balances of r.Budgets. It returns the rows
// to store: the first replaces r, and any others are new. It returns none if the outcome says
// nothing new, so an outcome counts once however often it is reported.
//
// The rows are outcome itself, with the time, run and budgets of r filled in.
func (r Row) Settle(outcome []Row, balances []*Balance) (rows []Row, alerts []Alert) {
	if !r.State.before(outcome[0].State) && !(r.isRefundable() && outcome[0].IsRefund()) {
		return nil, nil
	}
	for i := range outcome {
		o := &outcome[i]
		o.Time, o.Run, o.Part, o.Owner, o.Epoch, o.Budgets = r.Time, r.Run, r.Part, r.Owner, r.Epoch, r.Budgets
	}
	for _, b := range balances {
		b.post(&r, -1)
		for i := range outcome {
			b.post(&outcome[i], 1)
		}
		for _, p := range b.periods() {
			if p.Alerted != p.limit && nearlySpent(p.Spent, p.limit) {
				p.Alerted = p.limit
				alerts = append(alerts, Alert{b.Budget.Name, p.period, p.limit, p.Spent})
			}
		}
	}
	return outcome, alerts
}

func (s State) before(t State) bool { return s != t && (s == Held || t == Settled) }

// Expire turns an open hold into an upper bound, in the balances of r.Budgets and in the row that
// it returns. An alert that this makes due comes with the budget's next settlement.
func (r Row) Expire(balances []*Balance) Row {
	expired := r
	expired.State, expired.Held, expired.Cost.UpperBound = Bounded, 0, r.Held
	for _, b := range balances {
		b.post(&r, -1)
		b.post(&expired, 1)
	}
	return expired
}
