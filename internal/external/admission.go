package external

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// An Admission takes what the calls of one turn use up: their places under rate limits, and their prices.
//
// A first draft assumes that there is room, and leaves it to the append to take both, or to fail. That
// costs no round trip. A later draft asks the store for each, which may wait for room, or say why there is
// none. What was taken in that way is not taken again, however often the turn is judged.
type Admission struct {
	policy      *Policy
	draft       *journal.Extension
	assumesRoom bool

	ratesTaken int                 // for how many of the calls
	holds      map[int]*spend.Hold // by the place of the call
}

// BeginDraft comes before each judging of the calls.
func (a *Admission) BeginDraft(p *Policy, draft *journal.Extension, isFirst bool) {
	a.policy, a.draft, a.assumesRoom = p, draft, isFirst
}

// TakeRates counts the calls against their tools' rate limits. An error refuses the call at the
// returned place; see [guard.RateLimit.TakeShared].
func (a *Admission) TakeRates(ctx context.Context, log guard.StartLog, calls []llm.ToolUse) (refused int, err error) {
	if a.assumesRoom {
		log = assumedStarts{a.draft}
	}
	for i := a.ratesTaken; i < len(calls); i++ {
		if limit, name := a.policy.rateOf(calls[i].Name); limit != nil {
			if err := limit.TakeShared(ctx, log, name); err != nil {
				return i, err
			}
		}
		if !a.assumesRoom {
			a.ratesTaken++
		}
	}
	return 0, nil
}

// assumedStarts books each start in an extension.
type assumedStarts struct{ draft *journal.Extension }

func (s assumedStarts) BookStart(_ context.Context, name string, windows map[int]time.Duration, _ time.Duration) (wait time.Duration, full int, booked bool, err error) {
	s.draft.Starts = append(s.draft.Starts, journal.RateStart{Name: name, Windows: windows})
	return 0, 0, true, nil
}

// rateOf returns a tool's rate limit, or nil, and the name under which processes share it.
func (p *Policy) rateOf(tool string) (_ *guard.RateLimit, name string) {
	matching := p.settingsFor(tool)
	at := slices.IndexFunc(matching, func(t *Tool) bool { return t.Rate != nil })
	if at < 0 || !matching[at].hasRate() {
		return nil, ""
	}
	settings, name := matching[at], toolname.Plain(p.HistoryName(tool))
	if settings.RateGroup != "" {
		name = strconv.Quote(settings.RateGroup)
	}
	return settings.Rate, strconv.Quote(p.name) + name
}

// TakePrice sets aside the price of the call at a place in the turn, and notes it in the verdict.
func (a *Admission) TakePrice(ctx context.Context, account *spend.Account, place int, verdict *journal.Call, price spend.USD) error {
	if price == 0 {
		return nil
	}
	verdict.External.Price = price
	charge, err := a.chargeFor(ctx, account, place, verdict.Tool, price)
	if err != nil {
		return err
	}
	a.draft.Charges, verdict.External.Charge = append(a.draft.Charges, charge), charge.Claim.Row.ID
	return nil
}

func (a *Admission) chargeFor(ctx context.Context, account *spend.Account, place int, tool string, price spend.USD) (*spend.ToolCharge, error) {
	if hold := a.holds[place]; hold != nil {
		return hold.AsCharge(), nil
	}
	if a.assumesRoom {
		if charge := account.PrepareCharge(tool, price); charge != nil {
			return charge, nil
		}
	}
	hold, err := account.HoldTool(ctx, tool, price)
	if err != nil {
		return nil, err
	}
	if a.holds == nil {
		a.holds = map[int]*spend.Hold{}
	}
	a.holds[place] = hold
	return hold.AsCharge(), nil
}

// Settle ends the admission. If the last draft was appended and admits the calls, that has charged for them,
// since their results may never be reported. Any other hold is given back. After an error it goes on
// counting, and the meter tries again.
func (a *Admission) Settle(ctx context.Context, isAdmitted bool) error {
	if isAdmitted && a.draft != nil {
		for _, charge := range a.draft.Charges {
			charge.Count(ctx)
		}
	}
	var errs []error
	for _, hold := range a.holds {
		errs = append(errs, hold.Release(ctx)) // which does nothing once it is counted
	}
	a.draft, a.holds = nil, nil
	return errors.Join(errs...)
}
