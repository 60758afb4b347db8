package store

import (
	"time"

	"github.com/toolgate/toolgate/spend"
)

const (
	amountColumns = `calls, held, exact, upper_bound, unpriced, saved, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens`
	rowColumns    = `id, time, state, run, part, owner, epoch, budgets, model, tool, reply_id, ` + amountColumns

	amountParameters = `?, ?, ?, ?, ?, ?, ?, ?, ?, ?`
	rowParameters    = `?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ` + amountParameters
)

// amounts holds the values of amountColumns, all of which add up.
type amounts [10]int64

func amountsOf(a *spend.Amounts) amounts {
	return amounts{a.Calls, int64(a.Held), int64(a.Cost.Exact), int64(a.Cost.UpperBound), bit(a.Cost.Unknown), int64(a.Saved),
		a.InputTokens, a.OutputTokens, a.CacheReadTokens, a.CacheWriteTokens}
}

func (a *amounts) decode() spend.Amounts {
	return spend.Amounts{
		Calls: a[0], Held: spend.USD(a[1]), Cost: spend.Cost{Exact: spend.USD(a[2]), UpperBound: spend.USD(a[3]), Unknown: a[4] > 0},
		Saved: spend.USD(a[5]), InputTokens: a[6], OutputTokens: a[7], CacheReadTokens: a[8], CacheWriteTokens: a[9],
	}
}

func (a amounts) appendTo(args []any) []any {
	for _, n := range a {
		args = append(args, n)
	}
	return args
}

// plausible cuts each amount to about a million dollars or 10^15 tokens, and then calls the cost
// unknown. A server that reports nonsense would otherwise overflow the day's sums, and no later
// call could be recorded.
func plausible(a spend.Amounts) spend.Amounts {
	const most = 1 << 50
	values := amountsOf(&a)
	for i, n := range values {
		values[i] = max(-most, min(n, most))
	}
	cut := values.decode()
	cut.Cost.Unknown = cut.Cost.Unknown || cut != a
	return cut
}

// rowValues returns the values of rowColumns.
func rowValues(r *spend.Row) []any {
	return amountsOf(&r.Amounts).appendTo(append(make([]any, 0, 22),
		r.ID, r.Time.UnixMicro(), string(r.State), r.Run, r.Part, r.Owner, r.Epoch, listOf(r.Budgets), r.Model, r.Tool, r.ReplyID))
}

// selectRows runs a query whose columns are like rowColumns.
func selectRows(c *conn, query string, args ...any) (rows []spend.Row, err error) {
	var (
		r       spend.Row
		micros  int64
		budgets string
		sums    amounts
	)
	into := append(make([]any, 0, 21), &r.ID, &micros, (*string)(&r.State), &r.Run, &r.Part, &r.Owner, &r.Epoch, &budgets, &r.Model, &r.Tool, &r.ReplyID)
	for i := range sums {
		into = append(into, &sums[i])
	}
	err = c.each(query, args, into, func() error {
		r.Time, r.Budgets, r.Amounts = time.UnixMicro(micros).UTC(), list(budgets).names(), sums.decode()
		rows = append(rows, r)
		return nil
	})
	return rows, err
}
