package spend

import (
	"math/bits"
	"slices"

	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// A line is one model's share of a request.
type line struct {
	Model string
	Amounts
}

// Cost returns what a request to a model cost, given its final usage.
func (p Prices) Cost(model string, usage *llm.Usage) Cost {
	if usage == nil {
		return Cost{Unknown: true}
	}
	return costOf(p.bill(nil, model, model, usage))
}

func costOf(lines []line) (cost Cost) {
	for i := range lines {
		cost = cost.Add(lines[i].Cost)
	}
	return cost
}

// bill prices a usage, in one line for each model. The first is that of the model that answered.
func (p Prices) bill(lines []line, asked, answered string, usage *llm.Usage) []line {
	lines = append(lines, line{Model: answered, Amounts: Amounts{Calls: 1}})
	iterations := usage.Iterations
	if len(iterations) == 0 {
		iterations = []llm.Iteration{{Tokens: usage.Tokens}}
	}
	var total exact // the lines share one rounding
	for _, it := range iterations {
		model := answered
		if it.Model != "" {
			model = p.billedAs(asked, it.Model)
		}
		i := slices.IndexFunc(lines, func(l line) bool { return l.Model == model })
		if i < 0 {
			i, lines = len(lines), append(lines, line{Model: model})
		}
		p.addTo(&lines[i], &total, it.Tokens, usage)
	}
	searches := USD(min(max(usage.ServerToolUse.WebSearches, 0), int64(maxUSD/webSearchFee)))
	lines[0].Cost.Exact += searches * webSearchFee
	return lines
}

func (p Prices) addTo(to *line, total *exact, t llm.Tokens, usage *llm.Usage) {
	t.CacheWrite = max(t.CacheWrite, t.CacheWriteSplit.FiveMinutes+t.CacheWriteSplit.OneHour)
	to.addTokens(t)
	price, priced := p.Lookup(to.Model)
	scale := price.explicit().scale(usage.Speed, usage.InferenceGeo, usage.ServiceTier)
	rates := price.tier(t.Prompt())
	items := [...]struct {
		tokens int64
		rate   USD
	}{
		{t.Input, rates.Input}, {t.Output, rates.Output}, {t.CacheRead, rates.CacheRead},
		{t.CacheWrite - t.CacheWriteSplit.OneHour, rates.CacheWrite5m}, {t.CacheWriteSplit.OneHour, rates.CacheWrite1h},
	}
	for _, item := range items {
		priced = priced && item.tokens >= 0 && (item.tokens == 0 || item.rate != 0)
	}
	if !priced || scale == 0 {
		to.Cost.Unknown = true
		return
	}
	before := total.roundUp()
	for _, item := range items {
		total.add(item.tokens, item.rate, scale)
	}
	cost := total.roundUp() - before
	to.Cost.Exact += cost
	if t.CacheRead+t.CacheWrite > 0 {
		var uncached exact
		uncached.add(t.Prompt(), rates.Input, scale)
		uncached.add(t.Output, rates.Output, scale)
		to.Saved += uncached.roundUp() - cost
	}
}

// fullScale is a multiplier of one: a percentage of a percentage.
const fullScale = 100 * 100

// scale returns the product of the multipliers that apply, or 0 if one of them is unknown.
func (p Price) scale(speed, geo, serviceTier string) int64 {
	scale := int64(fullScale)
	switch speed {
	case "", "standard":
	case "fast":
		scale *= int64(p.FastMultiplier)
	default:
		return 0
	}
	switch geo {
	case "", "global", "not_available":
	case "us":
		scale = scale * usGeoPercent / 100
	default:
		return 0
	}
	switch serviceTier {
	case "", "standard":
		return scale
	case "batch":
		return scale * batchPercent / 100
	}
	return 0
}

// An exact is a sum of tokens times rate times scale, in 128 bits, not yet rounded.
type exact struct{ hi, lo uint64 }

// maxTokens keeps tokens times scale within 64 bits.
const maxTokens = 1 << 40

func (e *exact) add(tokens int64, rate USD, scale int64) {
	if tokens <= 0 || rate <= 0 {
		return
	}
	hi, lo := bits.Mul64(uint64(min(tokens, maxTokens)*scale), uint64(rate))
	var carry uint64
	e.lo, carry = bits.Add64(e.lo, lo, 0)
	e.hi += hi + carry
}

func (e exact) roundUp() USD {
	const unit = 1_000_000 * fullScale
	if e.hi >= unit/2 {
		return maxUSD
	}
	n, rest := bits.Div64(e.hi, e.lo, unit)
	return USD(min(n+min(rest, 1), uint64(maxUSD)))
}

// isFreeRefusal reports whether the model declined before any output, for a reason that the API
// reports usage for but does not bill.
func isFreeRefusal(reply *llm.Reply) bool {
	if reply.StopReason != llm.StopRefusal || reply.Usage.Output > 0 || len(reply.Content) > 0 || len(reply.Usage.Iterations) > 1 {
		return false
	}
	category := gjson.GetBytes(reply.StopDetails, "category").Str
	return category != "bio" && category != "frontier_llm" && category != "reasoning_extraction"
}
