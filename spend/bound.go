package spend

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"sort"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// usefulTokens is the shortest reply, beyond any thinking budget, that is worth lowering max_tokens to.
const usefulTokens = 512

// A Prior says that the first Messages messages of a request, with its system prompt and tools,
// take at most Tokens. The zero Prior says nothing: use it once the model, the system prompt or
// the tools have changed.
type Prior struct {
	Messages int   `json:"messages"`
	Tokens   int64 `json:"tokens"`
}

// PriorAfter returns what a reply's final usage says of the conversation that ends with that reply.
func PriorAfter(messages int, usage *llm.Usage) Prior {
	if usage == nil || usage.Prompt() <= 0 {
		return Prior{}
	}
	tokens := usage.Prompt() + usage.Output
	for _, it := range usage.Iterations {
		if it.Type != "message" { // the totals may leave out a summary or advice that stays in the transcript
			tokens += it.Output
		}
	}
	return Prior{messages, tokens}
}

// A depth is how much of a request is read to bound it.
type depth int

const (
	lengthsOnly depth = iota // enough for a hold that no cap or other process will see
	afterPrior               // the tools, and the messages that a Prior does not cover
	everything
)

// A bound is the worst case of a request, as a function of its max_tokens.
type bound struct {
	survey
	terms
	price     Price
	unpriced  string // what has no price
	allowance USD

	geo          string
	thinking     int   // the thinking budget
	compactAbove int64 // the prompt length at which the API may compact; 0 is never
	edited       bool  // the API drops parts of the prompt, so the last reply's usage is no guide
	resumed      bool  // a token stands for a part of the prompt
	fallbacks    []fallback
}

type fallback struct {
	price     Price
	speed     string
	maxTokens int64 // 0 is the request's
}

func (a *Account) bound(call *Call, read depth) bound {
	req, prior, prices := call.Request, call.Prior, a.run.meter.prices
	b := bound{terms: terms{model: call.Model}, allowance: a.allowance}
	b.addTools(req.Tools, read)
	toolTokens := b.tokens
	b.addFields(req.Fields, prices)
	b.price = b.priceOf(prices, call.Model, b.speed)

	if prior.Tokens > 0 && prior.Messages > 0 && prior.Messages <= len(req.Messages) && !b.edited {
		b.tokens += prior.Tokens + priorTokens - toolTokens // the prior counts the tools
		b.uncounted = ""
		b.addCacheUseOf(req.System, req.Messages[:prior.Messages], read)
	} else {
		prior = Prior{}
		b.tokens += requestTokens
		b.addMessage(req.System, read)
	}
	for i := prior.Messages; i < len(req.Messages); i++ {
		if call.outlines != nil && call.outlines.OutlineOf(i).Plain {
			b.addLengths(req.Messages[i].Content)
		} else {
			b.addMessage(req.Messages[i].Content, read)
		}
	}
	b.tokens += b.references * b.largestTool
	if b.resumed {
		b.uncounted = "a resumption token"
	}
	if !strings.Contains(strings.ToLower(call.Model), "claude") {
		// Other vendors write to their caches unasked, and some take ten times Claude's tokens for an image.
		b.cache = max(b.cache, cache5m)
		if b.hasImage {
			b.uncounted = "an image for a model other than Claude"
		}
	}
	return b
}

func (b *bound) addTools(tools []llm.Tool, read depth) {
	if len(tools) > 0 {
		b.tokens += toolUseTokens
	}
	for _, tool := range tools {
		b.tokens += int64(len(tool))
		if read > lengthsOnly {
			b.inspectTool(bytes.TrimSpace(tool))
		}
	}
}

func (b *bound) addMessage(content llm.Content, read depth) {
	if read == lengthsOnly {
		b.cache = cache1h
		b.addLengths(content)
		return
	}
	b.tokens += messageTokens
	b.addContent(content)
}

func (b *bound) addLengths(content llm.Content) {
	b.tokens += messageTokens
	for _, block := range content {
		b.tokens += int64(len(block))
	}
}

// addCacheUseOf assumes the worst of the part of a request that a Prior covers, unless it may read it.
func (b *bound) addCacheUseOf(system llm.Content, messages []llm.Message, read depth) {
	if read < everything {
		b.cache = cache1h
		return
	}
	var earlier survey
	earlier.addContent(system)
	for _, message := range messages {
		earlier.addContent(message.Content)
	}
	b.cache = max(b.cache, earlier.cache)
}

func (b *bound) addFields(fields map[string]json.RawMessage, prices Prices) {
	for name, raw := range fields {
		b.tokens += int64(len(raw))
		if value := rawjson.Value(bytes.TrimSpace(raw)); !value.IsNull() {
			b.addField(name, value)
		}
	}
	if raw, ok := fields["fallbacks"]; ok { // last, since a fallback inherits the speed
		b.addFallbacks(gjson.ParseBytes(raw), prices)
	}
}

func (b *bound) addField(name string, value rawjson.Value) {
	switch name {
	case "cache_control":
		b.inspectCacheControl(value)
	case "thinking":
		b.thinking = int(min(max(gjson.GetBytes(value, "budget_tokens").Int(), 0), 1<<30))
	case "speed":
		b.speed = value.Text()
	case "inference_geo":
		b.geo = value.Text()
	case "service_tier":
		b.addServiceTier(value.Text())
	case "output_config", "output_format", "compaction":
		b.tokens += featureTokens
	case "context_management":
		b.addEdits(gjson.GetBytes(value, "edits"))
	case "resumption":
		b.resumed = !value.Get("token").IsNull()
	case "thread":
		b.unbounded = "a server-side thread"
	case "mcp_servers":
		if len(gjson.ParseBytes(value).Array()) > 0 {
			b.unbounded = "mcp_servers"
		}

	// The rest belong to servers of OpenAI's format.
	case "prediction", "best_of": // they are billed as output beyond max_tokens
		b.unbounded = name
	case "audio", "web_search_options", "search_parameters", "plugins":
		b.unbounded, b.hasOtherFees = name, true
	}
}

func (b *bound) addServiceTier(tier string) {
	switch tier {
	case "auto", "default", "standard_only", "on_demand":
	case "flex": // its rates are not known, but they are below the ordinary ones
		b.serviceTier = tier
	default:
		b.serviceTier = tier
		b.unbounded = fmt.Sprintf("the service tier %q, whose rates are not known", tier)
	}
}

func (b *bound) addEdits(edits gjson.Result) {
	const defaultTrigger = 150_000
	for _, edit := range edits.Array() {
		b.tokens += featureTokens
		if !strings.HasPrefix(edit.Get("type").Str, "compact") {
			b.edited = true
			continue
		}
		trigger := max(cmp.Or(edit.Get("trigger.value").Int(), defaultTrigger), 1)
		b.compactAbove = min(cmp.Or(b.compactAbove, trigger), trigger)
	}
}

func (b *bound) addFallbacks(list gjson.Result, prices Prices) {
	if list.Type == gjson.String {
		b.unbounded = "fallback models that the API chooses"
		return
	}
	for _, entry := range list.Array() {
		model, speed := entry.Get("model").Str, entry.Get("speed").Str
		if price, _ := prices.Lookup(model); speed == "" && price.FastMultiplier != 0 {
			speed = b.speed
		}
		if speed == "fast" {
			b.fastFallbacks = append(b.fastFallbacks, model)
		}
		b.fallbacks = append(b.fallbacks, fallback{b.priceOf(prices, model, speed), speed, max(entry.Get("max_tokens").Int(), 0)})
	}
}

func (b *bound) priceOf(prices Prices, model, speed string) Price {
	price, ok := prices.Lookup(model)
	switch {
	case !ok:
		b.unpriced = fmt.Sprintf("the model %q has no price; add its vendor's rates, in dollars per million tokens, as "+
			"prices: {%[1]q: {input: RATE, output: RATE}}, or use a listed model such as %s", model, prices.Suggest(model))
	case price.explicit().scale(speed, "", "") == 0:
		b.unpriced = fmt.Sprintf("the model %q has no price at the speed %q; give its price a fast_multiplier, or leave the speed out", model, speed)
	case price.scale("", b.geo, "") == 0:
		b.unpriced = fmt.Sprintf("the inference_geo %q has no price; use global or us", b.geo)
	}
	return price.explicit()
}

// open names what the request has that its bound does not cover, if anything.
func (b *bound) open() string { return cmp.Or(b.unbounded, b.uncounted) }

// complete reports whether cost is the worst case, given the allowance.
func (b *bound) complete() bool { return b.unpriced == "" && (b.open() == "" || b.allowance > 0) }

func (b *bound) refusal() error {
	if b.unpriced != "" {
		return fmt.Errorf("%w: %s", ErrUnbounded, b.unpriced)
	}
	return fmt.Errorf("%w: it has %s; set the budget's allowance to the most that this may add to one request, as in allowance: 0.50",
		ErrUnbounded, b.open())
}

// single reports whether the API answers with one model call, whose prompt a stream reports at its start.
func (b *bound) single() bool { return b.unbounded == "" && !b.compacts() && len(b.fallbacks) == 0 }

func (b *bound) compacts() bool { return b.compactAbove > 0 && b.tokens >= b.compactAbove }

func (b *bound) cost(maxTokens int) USD {
	var total exact
	output := int64(max(maxTokens, 0))
	prompt := b.addAttempt(&total, b.price, b.speed, b.tokens, output)
	for _, f := range b.fallbacks {
		prompt = b.addAttempt(&total, f.price, f.speed, prompt, cmp.Or(f.maxTokens, output))
	}
	if b.open() != "" {
		return total.roundUp() + min(b.allowance, maxUSD)
	}
	return total.roundUp()
}

// addAttempt adds one model's calls. Each may pass its output on, so it returns the next prompt's length.
func (b *bound) addAttempt(total *exact, price Price, speed string, prompt, output int64) int64 {
	// A workspace's default or a cloud's endpoint can choose the dearer region without the request showing it.
	calls, scale := 1, price.scale(speed, "us", "")
	if b.compacts() {
		calls++
	}
	for range calls {
		short, long := price, price.tier(prompt)
		total.add(prompt, max(short.dearestInput(b.cache), long.dearestInput(b.cache)), scale)
		total.add(output, max(short.Output, long.Output), scale)
		prompt += min(output, maxTokens)
	}
	return prompt
}

// dearestInput takes a cache write with no stated rate at Anthropic's usual surcharge.
func (p Price) dearestInput(cache cacheUse) USD {
	rate := max(p.Input, p.CacheRead)
	if cache >= cache5m {
		rate = max(rate, cmp.Or(p.CacheWrite5m, p.Input+p.Input/4))
	}
	if cache >= cache1h {
		rate = max(rate, cmp.Or(p.CacheWrite1h, 2*p.Input))
	}
	return rate
}

// fit returns the highest max_tokens, up to wanted, that costs at most room. If no useful reply
// fits, it returns the lowest useful one and false.
func (b *bound) fit(wanted int, room USD) (int, bool) {
	least := min(wanted, b.thinking+usefulTokens)
	spare := sort.Search(wanted-least+1, func(extra int) bool { return b.cost(least+extra) > room })
	return least + max(spare-1, 0), spare > 0
}

// useCount takes the API's estimate of the prompt, with a margin.
func (b *bound) useCount(tokens int64) {
	tokens += tokens/20 + requestTokens
	if b.compactAbove > 0 {
		tokens += featureTokens
	}
	if b.uncounted != "" || tokens < b.tokens {
		b.tokens, b.uncounted = tokens, ""
	}
}
