package spend

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/llm"
)

// A Ledger records what calls cost, and keeps a [Balance] for each named budget. It only stores:
// the rules are in [Claim.Admit], [Row.Settle] and [Row.Expire], which it calls with the row and
// the balances of the row's budgets locked. Each method is one transaction, durable when it
// returns, and safe for concurrent use. Rows and balances outlive a run's journal.
//
// Caps on a call or a run are not its business: the [Account] that drives the run keeps them.
type Ledger interface {
	// Hold returns [ErrLeaseLost] if claim.Row.Epoch is not 0 and the run's lease has moved past it.
	// Otherwise it calls [Claim.Admit], stores the balances whatever the answer, stores the row
	// if it was admitted, and returns Admit's error.
	Hold(ctx context.Context, claim Claim) error

	// Settle finds the row with the ID of outcome[0], calls its [Row.Settle], and stores the rows
	// and balances that result. An ID that it does not have is no error. Leases play no part:
	// what was spent is recorded whoever reports it.
	Settle(ctx context.Context, outcome []Row) ([]Alert, error)

	// Renew makes those of the given holds that are still open last for ttl from now. Then it calls
	// [Row.Expire] on every hold, anyone's, whose time has run out. Both go by the store's clock.
	// If that clock can be set back, it also shortens any hold that would last longer than a ttl above 0.
	// A report calls it with no ids and a ttl of 0 first, so that a dead process's holds show as upper bounds.
	Renew(ctx context.Context, ids []string, ttl time.Duration) error

	// Resume calls [Row.Expire] on the run's holds from epochs before the given one.
	Resume(ctx context.Context, run string, epoch int64) error

	// Balances returns the balances of the named budgets that have one, or with no names of all,
	// ordered by name.
	Balances(ctx context.Context, names ...string) ([]Balance, error)

	// Totals sums the rows that match, for each distinct value of the groups, ordered by [Key.Compare].
	// With no groups there is one total, or none if no row matches. It widens Since and Until to
	// whole days, as [Filter.WholeDays] does, and ignores Limit.
	Totals(ctx context.Context, filter Filter, by ...Group) ([]Total, error)

	// Rows returns the rows that match, newest first: by Time, then by ID, both descending.
	Rows(ctx context.Context, filter Filter) ([]Row, error)
}

// A BatchingLedger can make a settlement share a transaction with whatever its process writes next.
type BatchingLedger interface {
	Ledger

	// SettleWithNextWrite is Settle in two steps. Wait must be called, once. It makes the
	// transaction if there has been none.
	SettleWithNextWrite(outcome []Row) (wait func(context.Context) ([]Alert, error))
}

// A State says how much is known of a row's cost.
type State string

// The states. A row only ever moves down this list, and a settled one changes only by [Meter.Refund].
const (
	Held    State = "held"        // the call is in progress
	Bounded State = "upper_bound" // its final usage has not arrived
	Settled State = "settled"
)

// A Row is one attempt at a model call, or one call of a tool that has a price or is counted.
// A request that several models worked on has a further row for each further model.
type Row struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"` // of the hold, in UTC and whole microseconds; it decides the day and month
	State   State     `json:"state"`
	Run     string    `json:"run,omitempty"`
	Part    string    `json:"part,omitempty"` // which nested account of the run
	Owner   string    `json:"owner,omitempty"`
	Epoch   int64     `json:"epoch,omitempty"`
	Budgets []string  `json:"budgets,omitempty"` // sorted, which is the order to lock them in
	Model   string    `json:"model,omitempty"`   // either this or Tool
	Tool    string    `json:"tool,omitempty"`
	ReplyID string    `json:"reply_id,omitempty"`
	Amounts
}

// Amounts are the parts of a row that add up.
type Amounts struct {
	Calls int64 `json:"calls"` // 0 for a request that the API refused, and in a further row
	Held  USD   `json:"held_usd"`
	Cost  Cost  `json:"cost"`
	Saved USD   `json:"cache_saved_usd"` // by cache reads, less the surcharge on writes: it may be negative

	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens"`
	CacheWriteTokens int64 `json:"cache_write_tokens"`
}

// Add returns the sum of two sets of amounts.
func (a Amounts) Add(b Amounts) Amounts {
	return Amounts{
		a.Calls + b.Calls, a.Held + b.Held, a.Cost.Add(b.Cost), a.Saved + b.Saved,
		a.InputTokens + b.InputTokens, a.OutputTokens + b.OutputTokens,
		a.CacheReadTokens + b.CacheReadTokens, a.CacheWriteTokens + b.CacheWriteTokens,
	}
}

// post adds a row's amounts to a sum, or with a sign of -1 takes them out. The sum is unknown
// while any of its rows is, which is what unknown counts.
func (a *Amounts) post(b *Amounts, sign int64, unknown *int64) {
	usd := USD(sign)
	*a = a.Add(Amounts{
		sign * b.Calls, usd * b.Held, Cost{Exact: usd * b.Cost.Exact, UpperBound: usd * b.Cost.UpperBound}, usd * b.Saved,
		sign * b.InputTokens, sign * b.OutputTokens, sign * b.CacheReadTokens, sign * b.CacheWriteTokens,
	})
	if b.Cost.Unknown {
		*unknown += sign
	}
	a.Cost.Unknown = *unknown > 0
}

func (a *Amounts) addTokens(t llm.Tokens) {
	a.InputTokens += t.Input
	a.OutputTokens += t.Output
	a.CacheReadTokens += t.CacheRead
	a.CacheWriteTokens += t.CacheWrite
}
