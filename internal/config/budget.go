package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/spend"
)

// A Budget is a set of caps. A cap of 0 allows nothing.
type Budget struct {
	source

	Name       string `yaml:"name" doc:"Shares the day, month and total caps with all who use this name and the same store. The default name is default."`
	Per        string `yaml:"per" doc:"A field of the context, such as customer. Each of its values has these caps, and a balance, of its own."`
	Call       Money  `yaml:"call" doc:"The cap for one model call or priced tool call."`
	Run        Money  `yaml:"run" doc:"The cap for one run, however often it is resumed."`
	Day        Money  `yaml:"day" doc:"The cap for a day, in UTC."`
	Month      Money  `yaml:"month" doc:"The cap for a calendar month, in UTC."`
	Total      Money  `yaml:"total" doc:"The cap for all time."`
	ModelCalls *int   `yaml:"model_calls" doc:"The most model calls in one run, apart from those that the API refused."`
	ToolCalls  *int   `yaml:"tool_calls" doc:"The most tool calls in one run, failed ones included."`
	Allowance  Money  `yaml:"allowance" doc:"What to hold for each request whose cost has no bound, such as one with server tools."`
}

func (b *Budget) validate() Faults { return faultsOf(b.start, b.caps().Validate()) }

func (b *Budget) caps() spend.Budget {
	return spend.Budget{Name: b.Name, Per: b.Per, Call: spend.USD(b.Call), Run: spend.USD(b.Run),
		Day: spend.USD(b.Day), Month: spend.USD(b.Month), Total: spend.USD(b.Total),
		ModelCalls: callCap(b.ModelCalls), ToolCalls: callCap(b.ToolCalls), Allowance: spend.USD(b.Allowance)}
}

func callCap(stated *int) int {
	if stated == nil {
		return 0
	}
	return cmp.Or(*stated, spend.Nothing)
}

// checkPerNotMasked refuses to name budgets after values that must not be shown.
func (c *Config) checkPerNotMasked() (faults Faults) {
	for _, b := range c.Budget {
		if slices.ContainsFunc(c.Redact, func(field string) bool { return strings.EqualFold(field, b.Per) }) {
			faults = append(faults, b.at("per").faultf("%s is under redact, but the names of its budgets would show its values; use a field that holds an id", b.Per))
		}
	}
	return faults
}

// Budgets returns the caps.
func (c *Config) Budgets() (budgets []spend.Budget) {
	for _, b := range c.Budget {
		budgets = append(budgets, b.caps())
	}
	return budgets
}

// A Price is a model's rates, in US dollars per million tokens.
type Price struct {
	source

	Input          Money    `yaml:"input" doc:"The rate for input that is not cached. It is required."`
	Output         Money    `yaml:"output" doc:"The rate for output. It is required."`
	CacheRead      Money    `yaml:"cache_read" doc:"The rate for reading the prompt cache."`
	CacheWrite5m   Money    `yaml:"cache_write_5m" doc:"The rate for writing to the five-minute cache."`
	CacheWrite1h   Money    `yaml:"cache_write_1h" doc:"The rate for writing to the one-hour cache."`
	FastMultiplier Positive `yaml:"fast_multiplier" doc:"The whole number by which fast mode multiplies every rate."`
	LongAbove      Positive `yaml:"long_above" doc:"The length of prompt, in tokens, above which the long rates apply."`
	Long           *Price   `yaml:"long" doc:"The rates for long prompts."`
}

func (p *Price) validate() Faults {
	if !p.has("input") || !p.has("output") {
		return Faults{p.start.faultf("a price needs both an input and an output rate")}
	}
	return nil
}

func (p *Price) rates() spend.Price {
	rates := spend.Price{Input: spend.USD(p.Input), Output: spend.USD(p.Output), CacheRead: spend.USD(p.CacheRead),
		CacheWrite5m: spend.USD(p.CacheWrite5m), CacheWrite1h: spend.USD(p.CacheWrite1h),
		FastMultiplier: int(p.FastMultiplier), LongAbove: int64(p.LongAbove)}
	if p.Long != nil {
		rates.Long = new(p.Long.rates())
	}
	return rates
}

// priceTable returns the built-in prices with those of the config.
func (c *Config) priceTable() spend.Prices {
	prices := spend.Prices{}
	maps.Copy(prices, c.listedPrices)
	for model, price := range c.Prices {
		if !price.broken {
			prices[model] = price.rates()
		}
	}
	return prices
}
