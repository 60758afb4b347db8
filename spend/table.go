package spend

import "sync"

// A listing is a model of the embedded table.
type listing struct {
	ids     []string // the id, then its aliases
	price   Price
	retired string // the date from which the API refuses it, or longAgo
}

const longAgo = "0"

// listed returns Anthropic's list prices for the Claude API as of 2027-01-02, by id and alias.
// docs/prices.md names the sources.
var listed = sync.OnceValue(func() map[string]*listing {
	byID := map[string]*listing{}
	for _, l := range []*listing{
		{[]string{"claude-fable-5-2"}, rates(8000, 40000, 200, 10000, 16000).fast(2), ""},
		{[]string{"claude-fable-5-1"}, rates(10000, 50000, 250, 12500, 20000), ""},
		{[]string{"claude-fable-5"}, rates(10000, 50000, 1000, 12500, 20000), ""},
		{[]string{"claude-mythos-5-1"}, rates(10000, 50000, 250, 12500, 20000), ""},
		{[]string{"claude-mythos-5"}, rates(10000, 50000, 1000, 12500, 20000), ""},
		{[]string{"claude-opus-5-6"}, rates(4000, 20000, 200, 5000, 8000), ""},
		{[]string{"claude-opus-5-5"}, rates(4000, 20000, 200, 5000, 8000).fast(2), ""},
		{[]string{"claude-opus-5"}, rates(5000, 25000, 500, 6250, 10000).fast(2), ""},
		{[]string{"claude-opus-4-8"}, rates(5000, 25000, 500, 6250, 10000), ""},
		{[]string{"claude-opus-4-7"}, rates(5000, 25000, 500, 6250, 10000), ""},
		{[]string{"claude-opus-4-6"}, rates(5000, 25000, 500, 6250, 10000), ""},
		{[]string{"claude-opus-4-5", "claude-opus-4-5-20251101"}, rates(5000, 25000, 500, 6250, 10000), "2027-01-22"},
		{[]string{"claude-sonnet-5-6"}, rates(2000, 10000, 100, 2500, 4000), ""},
		{[]string{"claude-sonnet-5-5"}, rates(2000, 10000, 100, 2500, 4000), ""},
		{[]string{"claude-sonnet-5"}, rates(2000, 10000, 200, 2500, 4000), ""},
		{[]string{"claude-sonnet-4-6"}, rates(3000, 15000, 300, 3750, 6000), ""},
		{[]string{"claude-haiku-5-5"}, rates(100, 500, 10, 125, 200).above(100_000, rates(500, 2500, 50, 625, 1000)), ""},
		{[]string{"claude-haiku-4-5", "claude-haiku-4-5-20251001"}, rates(1000, 5000, 100, 1250, 2000), ""},
		{[]string{"claude-sonnet-4-5", "claude-sonnet-4-5-20250929"}, rates(3000, 15000, 300, 3750, 6000).above(200_000, rates(6000, 22500, 600, 7500, 12000)), "2026-11-30"},
		{[]string{"claude-sonnet-4-20250514", "claude-sonnet-4-0"}, rates(3000, 15000, 300, 3750, 6000), longAgo},
		{[]string{"claude-opus-4-1", "claude-opus-4-1-20250805"}, rates(15000, 75000, 1500, 18750, 30000), longAgo},
		{[]string{"claude-opus-4-20250514", "claude-opus-4-0"}, rates(15000, 75000, 1500, 18750, 30000), longAgo},
		{[]string{"claude-3-5-haiku-20241022"}, rates(800, 4000, 80, 1000, 1600), longAgo},
		{[]string{"claude-3-7-sonnet-20250219"}, rates(3000, 15000, 300, 3750, 6000), "2026-02-19"},
		{[]string{"claude-3-5-sonnet-20241022"}, rates(3000, 15000, 300, 3750, 6000), "2025-10-28"},
		{[]string{"claude-3-5-sonnet-20240620"}, rates(3000, 15000, 300, 3750, 6000), "2025-10-28"},
		{[]string{"claude-3-sonnet-20240229"}, rates(3000, 15000, 300, 3750, 6000), "2025-07-21"},
		{[]string{"claude-3-opus-20240229", "claude-3-opus-latest"}, rates(15000, 75000, 1500, 18750, 30000), "2026-01-05"},
	} {
		for _, id := range l.ids {
			byID[id] = l
		}
	}
	return byID
})

// rates takes thousandths of a dollar per million tokens.
func rates(input, output, cacheRead, cacheWrite5m, cacheWrite1h USD) Price {
	const mill = Dollar / 1000
	return Price{
		Input: input * mill, Output: output * mill, CacheRead: cacheRead * mill,
		CacheWrite5m: cacheWrite5m * mill, CacheWrite1h: cacheWrite1h * mill,
	}
}

func (p Price) fast(multiplier int) Price {
	p.FastMultiplier = multiplier
	return p
}

func (p Price) above(tokens int64, long Price) Price {
	p.LongAbove, p.Long = tokens, &long
	return p
}

// The fees and multipliers that are the same for every model.
const (
	webSearchFee = Cent
	batchPercent = 50
	usGeoPercent = 110
)

// current holds the newest priced model of each family. The first is suggested when no family fits.
var current = [...]struct{ family, id string }{
	{"sonnet", "claude-sonnet-5-6"},
	{"opus", "claude-opus-5-6"},
	{"haiku", "claude-haiku-5-5"},
	{"fable", "claude-fable-5-2"},
	{"mythos", "claude-mythos-5-1"},
}
