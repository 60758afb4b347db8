package modellist

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/spend"
)

// Prices returns the prices that the entries state, to override the built-in ones. A model has
// one price, so entries that state different ones for it are an error.
func (l List) Prices() (spend.Prices, error) {
	prices := spend.Prices{}
	for _, e := range l {
		if e.Price == nil {
			continue
		}
		if earlier, ok := prices[e.Model]; ok && earlier != *e.Price {
			return nil, fmt.Errorf("the list gives the model %q two different prices", e.Model)
		}
		prices[e.Model] = *e.Price
	}
	return prices, prices.Validate()
}

var errPrice = errors.New("price must be [input, output], in dollars per 1,000 tokens")

// parsePrice has only two rates to go on. A model in the built-in table keeps the proportions of
// its cache rates to its input rate. Any other is charged the input rate for cache reads, as in
// AutoGen. Its cache writes have Claude's surcharge if it is Claude, and otherwise no known rate.
func (e Entry) parsePrice(value rawjson.Value) (*spend.Price, error) {
	rates := slices.Collect(value.Elements())
	if !value.IsArray() {
		rates = []rawjson.Value{value, value}
	}
	if len(rates) != 2 {
		return nil, errPrice
	}
	input, output := parseRate(rates[0]), parseRate(rates[1])
	if input == nil || output == nil {
		return nil, errPrice
	}
	shape, known := spend.Prices(nil).Lookup(e.Model)
	if !known || shape.Input <= 0 {
		shape = spend.Price{Input: 4, CacheRead: 4}
		if e.isClaude() {
			shape.CacheWrite5m, shape.CacheWrite1h = 5, 8
		}
	}
	inProportion := func(rate spend.USD) spend.USD {
		if rate <= 0 {
			return rate
		}
		return perMillion(new(big.Rat).Mul(input, big.NewRat(int64(rate), int64(shape.Input))))
	}
	return &spend.Price{
		Input: perMillion(input), Output: perMillion(output), CacheRead: inProportion(shape.CacheRead),
		CacheWrite5m: inProportion(shape.CacheWrite5m), CacheWrite1h: inProportion(shape.CacheWrite1h),
		FastMultiplier: shape.FastMultiplier,
	}, nil
}

// parseRate returns nil unless value is a number from 0 to 1,000.
func parseRate(value rawjson.Value) *big.Rat {
	rate, ok := new(big.Rat).SetString(string(value))
	if !ok || rate.Sign() < 0 || rate.Cmp(big.NewRat(1000, 1)) > 0 {
		return nil
	}
	return rate
}

// perMillion rounds to the nearest unit, because Python writes 0.0003 as 0.00030000000000000003.
func perMillion(perThousand *big.Rat) spend.USD {
	units := new(big.Rat).Mul(perThousand, big.NewRat(1000*int64(spend.Dollar), 1))
	units.Add(units, big.NewRat(1, 2))
	if rate := new(big.Int).Quo(units.Num(), units.Denom()).Int64(); rate > 0 {
		return spend.USD(rate)
	}
	return spend.Nothing
}
