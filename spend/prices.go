package spend

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Prices adds models to the embedded price table, or replaces their prices. Nil is the table as
// it is. Ids and aliases match exactly, never by prefix. Do not modify it once a [Meter] has it.
//
// An entry for a listed model replaces all its rates, under its aliases too, and no premium for a
// regional endpoint is added to it. If a reply names another model than the request did, that model's
// price applies.
type Prices map[string]Price

// A Price is a model's rates, per million tokens. A rate left at 0 is unknown, and [Nothing] is
// free; but the zero Price is a model that costs nothing. In JSON an unknown rate is left out.
type Price struct {
	Input        USD
	Output       USD
	CacheRead    USD
	CacheWrite5m USD
	CacheWrite1h USD

	FastMultiplier int // applies to all rates in fast mode; 0 is unknown

	// Long has the rates for a call whose prompt, cached or not, is over LongAbove tokens.
	LongAbove int64
	Long      *Price
}

// Lookup returns a model's price. The model may be named as a Bedrock inference profile, or as vertex/REGION/ID.
func (p Prices) Lookup(model string) (Price, bool) {
	if price, ok := p.own(model); ok {
		return price, true
	}
	if l := listed()[model]; l != nil {
		return l.price, true
	}
	return p.cloudPrice(model)
}

// own returns the price that p itself states for a model, under its id or an alias.
func (p Prices) own(model string) (Price, bool) {
	if price, ok := p[model]; ok {
		return price, true
	}
	if l := listed()[model]; l != nil {
		for _, id := range l.ids {
			if price, ok := p[id]; ok {
				return price, true
			}
		}
	}
	return Price{}, false
}

// hasRegionalPremium reports whether a cloud's regional endpoint adds to a model's price. It does
// from Claude 4.5 on. A price of the user's own is taken to be that of the endpoint in use.
func (p Prices) hasRegionalPremium(model string) bool {
	_, own := p.own(model)
	l := listed()[model]
	return !own && l != nil && l.retired != longAgo && !strings.HasPrefix(model, "claude-3-")
}

// Known reports whether a model has a price.
func (p Prices) Known(model string) bool {
	_, ok := p.Lookup(model)
	return ok
}

// Retired reports whether the Claude API no longer serves a model.
func (p Prices) Retired(model string) bool {
	if l := listed()[model]; l != nil {
		return l.retired != "" && l.retired <= time.Now().UTC().Format(time.DateOnly)
	}
	return strings.HasPrefix(model, "claude-3-") || strings.HasPrefix(model, "claude-2") || strings.HasPrefix(model, "claude-instant")
}

// Suggest returns the current model to use in place of a retired or unknown one.
func (p Prices) Suggest(model string) string {
	for _, c := range current {
		if strings.Contains(strings.ToLower(model), c.family) {
			return c.id
		}
	}
	return current[0].id
}

// Validate reports what is wrong with the prices.
func (p Prices) Validate() error {
	if len(p) == 0 {
		return nil
	}
	var faults []error
	for _, model := range slices.Sorted(maps.Keys(p)) {
		if err := p[model].validate(); err != nil {
			faults = append(faults, fmt.Errorf("the price of %q: %w", model, err))
		}
	}
	return errors.Join(faults...)
}

func (p Price) validate() error {
	switch {
	case min(p.Input, p.Output, p.CacheRead, p.CacheWrite5m, p.CacheWrite1h) < Nothing:
		return errors.New("a rate must not be negative")
	case max(p.Input, p.Output, p.CacheRead, p.CacheWrite5m, p.CacheWrite1h) > maxUSD:
		return errors.New("a rate must not be over $1,000,000")
	case p != Price{} && (p.Input == 0 || p.Output == 0):
		return errors.New("it needs both an input and an output rate")
	case p.FastMultiplier < 0 || p.FastMultiplier > 100:
		return errors.New("the fast multiplier must be from 1 to 100")
	case p.Long == nil:
		return nil
	case p.LongAbove <= 0 || p.Long.Long != nil:
		return errors.New("long-context rates need one threshold, in tokens")
	}
	return p.Long.validate()
}

// billedAs returns the model whose price applies when one was asked for and another is named in
// the answer. A snapshot's date, or a platform's wrapping of an id, does not make another model.
func (p Prices) billedAs(asked, answered string) string {
	if answered == "" || answered == asked || isOpaqueProfile(asked) {
		return asked
	}
	l := listed()[asked]
	unwrapped := strings.ReplaceAll(asked, "@", "-") // Vertex writes a snapshot as MODEL@DATE
	switch known := p.Known(answered); {
	case l == nil && (!known || strings.Contains(unwrapped, answered)):
		return asked
	case l != nil && (l == listed()[answered] || !known && isSnapshot(answered, asked)):
		return asked
	}
	return answered
}

// isOpaqueProfile recognises the Bedrock ids that do not show which model they stand for.
func isOpaqueProfile(id string) bool { return strings.HasPrefix(id, "arn:") }

func isSnapshot(id, model string) bool {
	date, ok := strings.CutPrefix(id, model+"-")
	_, err := time.Parse("20060102", date)
	return ok && err == nil
}

type priceJSON struct {
	Input          *USD   `json:"input"`
	Output         *USD   `json:"output"`
	CacheRead      *USD   `json:"cache_read,omitempty"`
	CacheWrite5m   *USD   `json:"cache_write_5m,omitempty"`
	CacheWrite1h   *USD   `json:"cache_write_1h,omitempty"`
	FastMultiplier int    `json:"fast_multiplier,omitempty"`
	LongAbove      int64  `json:"long_above,omitempty"`
	Long           *Price `json:"long,omitempty"`
}

// MarshalJSON leaves out the unknown rates.
func (p Price) MarshalJSON() ([]byte, error) {
	p = p.explicit()
	return json.Marshal(priceJSON{
		optional(p.Input), optional(p.Output), optional(p.CacheRead), optional(p.CacheWrite5m), optional(p.CacheWrite1h),
		p.FastMultiplier, p.LongAbove, p.Long,
	})
}

// UnmarshalJSON needs the input and output rates, and refuses unknown members.
func (p *Price) UnmarshalJSON(data []byte) error {
	var in priceJSON
	if err := decodeStrictly(data, &in); err != nil {
		return fmt.Errorf("price: %w", err)
	}
	if in.Input == nil || in.Output == nil {
		return errors.New("a price needs both an input and an output rate")
	}
	p.FastMultiplier, p.LongAbove, p.Long = in.FastMultiplier, in.LongAbove, in.Long
	return errors.Join(
		state(&p.Input, in.Input, "input"), state(&p.Output, in.Output, "output"), state(&p.CacheRead, in.CacheRead, "cache_read"),
		state(&p.CacheWrite5m, in.CacheWrite5m, "cache_write_5m"), state(&p.CacheWrite1h, in.CacheWrite1h, "cache_write_1h"),
	)
}

// explicit spells out the rates of a free model.
func (p Price) explicit() Price {
	if p == (Price{}) {
		return Price{Input: Nothing, Output: Nothing, CacheRead: Nothing, CacheWrite5m: Nothing, CacheWrite1h: Nothing, FastMultiplier: 1}
	}
	return p
}

// tier returns the rates for a prompt of the given length.
func (p Price) tier(prompt int64) Price {
	if p.Long != nil && prompt > p.LongAbove {
		p = *p.Long
	}
	if p.Input == Nothing { // caching free input is free
		p.CacheRead, p.CacheWrite5m, p.CacheWrite1h = cmp.Or(p.CacheRead, Nothing), cmp.Or(p.CacheWrite5m, Nothing), cmp.Or(p.CacheWrite1h, Nothing)
	}
	return p.explicit()
}
