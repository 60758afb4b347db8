package spend

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// A line is one model's share of a request.
type line struct {
	Model string
	Amounts
}

// terms are what a request says about its price that its usage may not repeat.
type terms struct {
	model         string
	speed         string
	serviceTier   string   // empty for the ordinary rates
	fastFallbacks []string // the fallback models that may run in fast mode
	hasOtherFees  bool     // it asks for something that is not paid for by the token
}

// A modelCall is one of the calls that the API made to a model for a request.
type modelCall struct {
	kind    string // the type of its entry in the usage's iterations
	model   string
	speed   string
	tokens  llm.Tokens
	billing billing
}

// Cost returns what a request to a model cost, given its final usage. Usage alone does not say
// whether a model that declined was billed, so such a model's share is an upper bound.
func (p Prices) Cost(model string, usage *llm.Usage) Cost {
	if usage == nil {
		return Cost{Unknown: true}
	}
	return costOf(p.bill(terms{model: model, speed: usage.Speed}, &llm.Reply{Usage: usage}))
}

func costOf(lines []line) (cost Cost) {
	for i := range lines {
		cost = cost.Add(lines[i].Cost)
	}
	return cost
}

// bill prices a reply that has usage, in one line for each model. The first is that of the model
// that answered.
func (p Prices) bill(asked terms, reply *llm.Reply) []line {
	usage, answered := reply.Usage, p.billedAs(asked.model, reply.Model)
	calls := p.modelCalls(asked.model, answered, usage)
	markDeclined(calls, asked, reply)

	lines := []line{{Model: answered, Amounts: Amounts{Calls: 1}}}
	var certain, possible exact // the lines share one rounding
	for _, call := range calls {
		if call.billing == notBilled {
			continue
		}
		i := slices.IndexFunc(lines, func(l line) bool { return l.Model == call.model })
		if i < 0 {
			i, lines = len(lines), append(lines, line{Model: call.model})
		}
		total := &certain
		if call.billing == perhapsBilled {
			total = &possible
		}
		scale := p.scaleOf(call, usage, cmp.Or(usage.ServiceTier, asked.serviceTier))
		lines[i].Amounts = lines[i].Add(p.priceCall(call, scale, total))
	}
	searches := USD(min(max(usage.ServerToolUse.WebSearches, 0), int64(maxUSD/webSearchFee)))
	lines[0].Cost.Exact += searches * webSearchFee
	lines[0].Cost.Unknown = lines[0].Cost.Unknown || asked.hasOtherFees
	return lines
}

func (p Prices) modelCalls(asked, answered string, usage *llm.Usage) []modelCall {
	if len(usage.Iterations) == 0 {
		return []modelCall{{model: answered, speed: usage.Speed, tokens: usage.Tokens}}
	}
	calls := make([]modelCall, len(usage.Iterations))
	for i, it := range usage.Iterations {
		calls[i] = modelCall{kind: it.Type, model: answered, speed: usage.Speed, tokens: it.Tokens}
		if it.Model != "" {
			calls[i].model = p.billedAs(asked, it.Model)
		}
	}
	return calls
}

// scaleOf returns the product of the multipliers that apply to a call, or 0 if one is unknown.
func (p Prices) scaleOf(call modelCall, usage *llm.Usage, serviceTier string) int64 {
	geo := usage.InferenceGeo
	if usage.Regional && p.hasRegionalPremium(call.model) {
		geo = "us" // the premium is the same
	}
	if geo == "us" && namesRegion(call.model) {
		geo = ""
	}
	price, _ := p.Lookup(call.model)
	return price.explicit().scale(call.speed, geo, serviceTier)
}

// priceCall adds a call's cost to total, and returns its amounts. Its cost is what it adds to the
// rounded total.
func (p Prices) priceCall(call modelCall, scale int64, total *exact) (amounts Amounts) {
	t := call.tokens
	t.CacheWrite = max(t.CacheWrite, t.CacheWriteSplit.FiveMinutes+t.CacheWriteSplit.OneHour)
	amounts.addTokens(t)
	price, priced := p.Lookup(call.model)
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
		amounts.Cost.Unknown = true
		return amounts
	}
	before := total.roundUp()
	for _, item := range items {
		total.add(item.tokens, item.rate, scale)
	}
	cost := total.roundUp() - before
	if call.billing == perhapsBilled {
		amounts.Cost.UpperBound = cost
		return amounts
	}
	amounts.Cost.Exact = cost
	if t.CacheRead+t.CacheWrite > 0 {
		var uncached exact
		uncached.add(t.Prompt(), rates.Input, scale)
		uncached.add(t.Output, rates.Output, scale)
		amounts.Saved = uncached.roundUp() - cost
	}
	return amounts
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
