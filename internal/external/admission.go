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
	store       RateStore
	draft       *journal.Extension
	assumesRoom bool

	ratesTaken int                 // for how many of the calls
	holds      map[int]*spend.Hold // by the place of the call
}

// A RateStore keeps the rate limits that processes share.
type RateStore interface {
	guard.StartLog
	LikelyHasRoom(name string) bool
}

// BeginDraft comes before each judging of the calls. It reports whether a rate may be taken at once,
// which a later refusal cannot undo.
func (a *Admission) BeginDraft(p *Policy, store RateStore, draft *journal.Extension, isFirst bool, calls []llm.ToolUse) (takesRateNow bool) {
	a.policy, a.store, a.draft, a.assumesRoom = p, store, draft, isFirst
	hasRate := false
	for _, call := range calls {
		if limit, name := p.rateOf(call.Name); limit != nil {
			hasRate = true
			a.assumesRoom = a.assumesRoom && store.LikelyHasRoom(name)
		}
	}
	return hasRate && !a.assumesRoom
}

// TakeRates counts the calls against their tools' rate limits. An error refuses the call at the
// returned place; see [guard.RateLimit.TakeShared].
func (a *Admission) TakeRates(ctx context.Context, calls []llm.ToolUse) (refused int, err error) {
	var log guard.StartLog = a.store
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
	verdict.External.Price = price
	if a.assumesRoom && len(a.holds) == 0 {
		if charge := account.PrepareCharge(verdict.Tool, price); charge != nil {
			a.draft.Charges, verdict.External.Charge = append(a.draft.Charges, charge), charge.Claim.Row.ID
			return nil
		}
	}
	if a.holds[place] == nil && account.MetersTool(price) {
		hold, err := account.HoldTool(ctx, verdict.Tool, price)
		if err != nil {
			return err
		}
		if a.holds == nil {
			a.holds = map[int]*spend.Hold{}
		}
		a.holds[place] = hold
	}
	verdict.External.Charge = a.holds[place].ID()
	return nil
}

// Settle charges for the calls if the last draft was appended and admits them, since their results may never
// be reported. Otherwise it gives back what is held. After an error a hold goes on counting, and the meter tries again.
func (a *Admission) Settle(ctx context.Context, isAdmitted bool) error {
	if isAdmitted && a.draft != nil {
		for _, charge := range a.draft.Charges {
			charge.Count()
		}
	}
	var errs []error
	for _, hold := range a.holds {
		settle := hold.Release
		if isAdmitted {
			settle = hold.Charge
		}
		errs = append(errs, settle(ctx))
	}
	a.draft, a.holds = nil, nil
	return errors.Join(errs...)
}
