package schema

import (
	"cmp"
	"strconv"
	"strings"
)

// Limits on a number. They hold every float64 and keep exact arithmetic quick.
const (
	maxNumberLength = 1000
	maxExponent     = 1000
)

// A decimal is the exact number ±0.digits × 10^point. Comparing two takes no
// arithmetic, which makes a bounds check many times cheaper than with big.Rat.
type decimal struct {
	negative bool
	digits   string // no zero at either end; empty for 0
	point    int
}

// isAbsurd reports whether a JSON number is past the limits.
func isAbsurd(raw string) bool {
	_, exponent := cutExponent(raw)
	return len(raw) > maxNumberLength || exponent > maxExponent || exponent < -maxExponent
}

func cutExponent(raw string) (mantissa string, exponent int) {
	for i := range len(raw) {
		if raw[i] == 'e' || raw[i] == 'E' {
			exponent, _ := strconv.ParseInt(raw[i+1:], 10, 16) // saturates
			return raw[:i], int(exponent)
		}
	}
	return raw, 0
}

// toDecimal reads a valid JSON number.
func toDecimal(raw string) (d decimal) {
	raw, d.negative = strings.CutPrefix(raw, "-")
	raw, d.point = cutExponent(raw)
	whole, fraction, _ := strings.Cut(raw, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}
	}
	d.point += len(digits) - len(fraction)
	d.digits = strings.TrimRight(digits, "0")
	return d
}

func (d decimal) isInteger() bool { return d.point >= len(d.digits) }

// integerText writes an integer with neither a fraction nor an exponent.
func (d decimal) integerText() string {
	if d.digits == "" {
		return "0"
	}
	text := d.digits + strings.Repeat("0", d.point-len(d.digits))
	if d.negative {
		return "-" + text
	}
	return text
}

func (d decimal) sign() int {
	if d.negative {
		return -1
	}
	return min(len(d.digits), 1)
}

func (d decimal) compare(e decimal) int {
	if d.sign() != e.sign() {
		return cmp.Compare(d.sign(), e.sign())
	}
	return d.sign() * cmp.Or(cmp.Compare(d.point, e.point), strings.Compare(d.digits, e.digits))
}

// isPlainInteger reports whether a JSON number is already as integerText would write it.
func isPlainInteger(raw string) bool {
	for i := range len(raw) {
		if c := raw[i]; c == '.' || c == 'e' || c == 'E' {
			return false
		}
	}
	return raw != "-0"
}
