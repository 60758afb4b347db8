package spend

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// USD is an amount of money in billionths of a dollar. Write fifty cents as 50 * [Cent].
type USD int64

// Units of money.
const (
	Microdollar USD = 1_000
	Cent        USD = 10_000_000
	Dollar      USD = 100 * Cent
)

// Nothing states a cap or a rate of zero. A plain 0 in a [Budget] or a [Price] states none at all.
const Nothing = -1

// maxUSD is where one amount saturates: far above any bill, and low enough that sums do not overflow.
const maxUSD = 1_000_000 * Dollar

// ParseUSD reads a decimal number of dollars, such as "0.50" or "$20", exactly.
// For a cap or a rate, use [ParseStated].
func ParseUSD(text string) (USD, error) {
	digits, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(digits, "$"), ".")
	if whole+fraction == "" || strings.Trim(whole+fraction, "0123456789") != "" {
		return 0, fmt.Errorf("%q is not an amount of dollars: write it like 0.50", text)
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > 9 {
		return 0, fmt.Errorf("the amount %q has more than nine decimal places", text)
	}
	n, err := strconv.ParseInt(whole+fraction+"000000000"[len(fraction):], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the amount %q is too large", text)
	}
	if negative {
		n = -n
	}
	return USD(n), nil
}

// ParseStated reads a cap or a rate that a person wrote. Zero becomes [Nothing], so that it is
// not taken for an absent one, and a negative amount is an error.
func ParseStated(text string) (USD, error) {
	amount, err := ParseUSD(text)
	if err != nil {
		return 0, err
	}
	return stated(&amount)
}

// MustParseUSD is [ParseUSD] for a constant. It panics if text is not an amount.
func MustParseUSD(text string) USD {
	amount, err := ParseUSD(text)
	if err != nil {
		panic(err)
	}
	return amount
}

// stated turns an optional number from a file into its form in a Budget or a Price.
func stated[T ~int64 | ~int](n *T) (T, error) {
	switch {
	case n == nil:
		return 0, nil
	case *n < 0:
		return 0, fmt.Errorf("%v is negative", *n)
	case *n == 0:
		return Nothing, nil
	}
	return *n, nil
}

// optional undoes stated.
func optional[T ~int64 | ~int](n T) *T {
	switch n {
	case 0:
		return nil
	case Nothing:
		return new(T)
	}
	return &n
}

// String returns the exact number of dollars, with two decimal places or more.
func (u USD) String() string { return u.decimal(2) }

func (u USD) decimal(places int) string {
	sign, n := "", uint64(u)
	if u < 0 {
		sign, n = "-", -n
	}
	fraction := strconv.FormatUint(n%1e9+1e9, 10)[1:]
	return sign + strconv.FormatUint(n/1e9, 10) + "." + fraction[:places] + strings.TrimRight(fraction[places:], "0")
}

// MarshalText returns the amount as [USD.String] does, which makes it a string in JSON.
func (u USD) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText reads the amount as [ParseUSD] does.
func (u *USD) UnmarshalText(text []byte) (err error) {
	*u, err = ParseUSD(string(text))
	return err
}

// UnmarshalJSON accepts a string or a number.
func (u *USD) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return u.UnmarshalText(bytes.Trim(data, `"`))
}

// plus adds without wrapping round, which would turn a spent budget into a full one.
func (u USD) plus(v USD) USD {
	if v > 0 && u > math.MaxInt64-v {
		return math.MaxInt64
	}
	return u + v
}

// A Cost is what some calls cost, with what is known kept apart from what is not.
type Cost struct {
	Exact      USD  `json:"exact_usd"`
	UpperBound USD  `json:"upper_bound_usd,omitzero"` // further calls, whose usage never arrived, cost at most this
	Unknown    bool `json:"unknown,omitzero"`         // some call has no price, or no bound
}

// Add returns the sum of two costs.
func (c Cost) Add(d Cost) Cost {
	return Cost{c.Exact.plus(d.Exact), c.UpperBound.plus(d.UpperBound), c.Unknown || d.Unknown}
}

// Total returns the exact part plus the upper bounds, or nil if the cost is unknown.
func (c Cost) Total() *USD {
	if c.Unknown {
		return nil
	}
	return new(c.counted())
}

// counted is what counts against a cap.
func (c Cost) counted() USD { return c.Exact.plus(c.UpperBound) }

// String describes the cost for people: "$0.005880", "at most $0.020000" or "unknown".
func (c Cost) String() string {
	exact, total := "$"+c.Exact.decimal(6), "$"+c.counted().decimal(6)
	switch {
	case c.Unknown && c.Exact == 0:
		return "unknown"
	case c.Unknown:
		return "unknown (at least " + exact + ")"
	case c.UpperBound == 0:
		return exact
	case c.Exact == 0:
		return "at most " + total
	}
	return exact + " to " + total
}
