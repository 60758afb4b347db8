package dashboard

import (
	"math"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// A chart is spending by day. Its geometry is in percentages, so it fits any width with its text unscaled.
type chart struct {
	Bars              []bar
	Top, Half, Cap    spend.USD
	CapY              string
	From, Middle, To  string
	Bounded, Unpriced bool // some day has an upper bound, or a call with no price
}

type bar struct {
	X, Width       string
	Y, Height      string // of what is known
	TopY, Possible string // of the upper bound above it
	Unknown        bool
	Title          string
}

func newChart(first time.Time, days []spend.Total, limit spend.USD) *chart {
	costs, highest := map[string]spend.Cost{}, max(limit, 0)
	for _, day := range days {
		costs[day.Day], highest = day.Cost, max(highest, day.Cost.Exact+day.Cost.UpperBound)
	}
	date := func(i int) string { return first.AddDate(0, 0, i).Format("Jan 2") }
	top := roundUp(highest)
	c := &chart{Top: top, Half: top / 2, Cap: max(limit, 0), CapY: percent(top-limit, top), From: date(0), Middle: date(chartDays / 2), To: date(chartDays - 1)}
	for i := range chartDays {
		cost := costs[first.AddDate(0, 0, i).Format(time.DateOnly)]
		c.Bounded, c.Unpriced = c.Bounded || cost.UpperBound > 0, c.Unpriced || cost.Unknown
		c.Bars = append(c.Bars, bar{X: percent(8*i+1, 8*chartDays), Width: percent(6, 8*chartDays),
			Y: percent(top-cost.Exact, top), Height: percent(cost.Exact, top),
			TopY: percent(top-cost.Exact-cost.UpperBound, top), Possible: percent(cost.UpperBound, top),
			Unknown: cost.Unknown, Title: date(i) + ": " + cost.String()})
	}
	return c
}

// roundUp returns a round amount that is at least the given one, and at least a cent.
func roundUp(amount spend.USD) spend.USD {
	for unit := spend.Cent; unit < math.MaxInt64/100; unit *= 10 {
		for _, times := range []spend.USD{1, 2, 3, 4, 6, 8} {
			if amount <= times*unit {
				return times * unit
			}
		}
	}
	return amount
}
