package value

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/cockroachdb/apd/v3"
)

const (
	inputDigits = 34  // of a Decimal that is read, and of a quotient
	maxDigits   = 100 // of any result
	maxShift    = 18  // 10^18 is the largest power of ten in an int64

	maxDecimalText = 4 * maxDigits // bytes
)

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// wide has room for every digit of an operation on two results, so it never rounds unasked.
func wide(rounding apd.Rounder) *apd.Context {
	return &apd.Context{Precision: 5 * maxDigits, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent, Traps: apd.DefaultTraps, Rounding: rounding}
}

// short returns the Decimal coefficient × 10^exponent, for an exponent from -maxShift to 0.
// An Integer has the same layout, so the functions of this file take either.
func short(coefficient int64, exponent int32) Value {
	return Value{kind: Decimal, n: coefficient, aux: exponent}
}

func (v Value) big() *apd.Decimal {
	if v.p != nil {
		v.mustBe(v.kind == Decimal)
		return (*apd.Decimal)(v.p)
	}
	return apd.New(v.n, v.aux)
}

// plainDigits counts the digits of d when it is written without an exponent.
func plainDigits(d *apd.Decimal) int64 {
	return max(d.NumDigits()+max(int64(d.Exponent), 0), -int64(d.Exponent))
}

func ofBig(d *apd.Decimal) Value {
	if plainDigits(d) > maxDigits {
		if d.Reduce(d); plainDigits(d) > maxDigits {
			Failf("the Decimal has more than %d digits", maxDigits)
		}
	}
	if d.Exponent > 0 {
		check(wide(apd.RoundDown).Quantize(d, d, 0))
	}
	if d.Negative = d.Negative && !d.IsZero(); d.Exponent < -maxShift || !d.Coeff.IsInt64() {
		return Value{kind: Decimal, p: unsafe.Pointer(d)}
	}
	if d.Negative {
		return short(-d.Coeff.Int64(), d.Exponent)
	}
	return short(d.Coeff.Int64(), d.Exponent)
}

func check(_ apd.Condition, err error) {
	if err != nil {
		Failf("the Decimal is out of range")
	}
}

// ParseDecimal reads a number in JSON's form. It reports false past 34 digits or 10^±34.
func ParseDecimal(text []byte) (Value, bool) {
	if v, ok := parseShort(text); ok {
		return v, true
	}
	if len(text) > maxDecimalText {
		return Value{}, false
	}
	d, _, err := apd.NewFromString(string(text))
	if err != nil {
		return Value{}, false
	}
	if d.NumDigits() > inputDigits || d.IsZero() {
		d.Reduce(d)
	}
	if magnitude := d.NumDigits() + int64(d.Exponent) - 1; d.NumDigits() > inputDigits || max(magnitude, -magnitude) > inputDigits {
		return Value{}, false
	}
	return ofBig(d), true
}

func parseShort(text []byte) (Value, bool) {
	if len(text) > maxShift {
		return Value{}, false
	}
	n, sign, exponent := int64(0), int64(1), 0
	for i, c := range text {
		switch {
		case '0' <= c && c <= '9':
			n = n*10 + int64(c-'0')
		case c == '-':
			sign = -1
		case c == '.':
			exponent = i + 1 - len(text)
		default:
			return Value{}, false
		}
	}
	return short(sign*n, int32(exponent)), true
}

// align returns the coefficients of a and b at one exponent, if both then fit an int64.
func align(a, b Value) (x, y int64, exponent int32, ok bool) {
	switch {
	case a.p != nil || b.p != nil:
		return 0, 0, 0, false
	case a.aux > b.aux:
		x, ok = multiply(a.n, powersOfTen[a.aux-b.aux])
		return x, b.n, b.aux, ok
	}
	y, ok = multiply(b.n, powersOfTen[b.aux-a.aux])
	return a.n, y, a.aux, ok
}

func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int64(low), int64(high)-(a>>63&b)-(b>>63&a) == int64(low)>>63
}

func add(a, b int64) (int64, bool)      { return a + b, (a+b > a) == (b > 0) }
func subtract(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) }

// CompareDecimals orders two Decimals.
func CompareDecimals(a, b Value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	return a.big().Cmp(b.big())
}

func exactly(op func(c *apd.Context, d, x, y *apd.Decimal) (apd.Condition, error), a, b Value) Value {
	d := new(apd.Decimal)
	check(op(wide(apd.RoundDown), d, a.big(), b.big()))
	return ofBig(d)
}

func addDecimals(a, b Value) Value {
	if x, y, exponent, ok := align(a, b); ok {
		if n, ok := add(x, y); ok {
			return short(n, exponent)
		}
	}
	return exactly((*apd.Context).Add, a, b)
}

func subtractDecimals(a, b Value) Value {
	if x, y, exponent, ok := align(a, b); ok {
		if n, ok := subtract(x, y); ok {
			return short(n, exponent)
		}
	}
	return exactly((*apd.Context).Sub, a, b)
}

func multiplyDecimals(a, b Value) Value {
	if n, ok := multiply(a.n, b.n); ok && a.p == nil && b.p == nil && a.aux+b.aux >= -maxShift {
		return short(n, a.aux+b.aux)
	}
	return exactly((*apd.Context).Mul, a, b)
}

func divisor(b Value) *apd.Decimal {
	d := b.big()
	nonZero(d.IsZero())
	return d
}

func divideDecimals(a, b Value) Value {
	d := new(apd.Decimal)
	check(wide(apd.RoundHalfEven).WithPrecision(inputDigits).Quo(d, a.big(), divisor(b)))
	d.Reduce(d)
	return ofBig(d)
}

func moduloDecimals(a, b Value) Value {
	sign := divisor(b).Sign()
	r := exactly((*apd.Context).Rem, a, b)
	if r.big().Sign() == -sign {
		return addDecimals(r, b)
	}
	return r
}

func floorDivideDecimals(a, b Value) Value {
	return exactly((*apd.Context).QuoInteger, subtractDecimals(a, moduloDecimals(a, b)), b)
}

// Round rounds a number to a count of decimal places, halves away from zero, and keeps its kind.
// A Float is rounded as it is printed, so 2.675 gives 2.68.
func Round(v Value, places int64) Value {
	if places < -inputDigits || places > inputDigits {
		Failf("round takes from %d to %d places", -inputDigits, inputDigits)
	}
	if drop := -int64(v.aux) - places; v.kind == Decimal && v.p == nil && places >= 0 && drop >= 0 {
		unit := powersOfTen[drop]
		return short(v.n/unit+v.n%unit*2/unit, int32(-places))
	}
	if v.kind == Float && math.Abs(v.Float()) < 1e-40 {
		return OfFloat(0)
	}
	if v.kind == Float && math.Abs(v.Float()) > 1e60 {
		return v
	}
	return Convert(quantize(ToDecimal(v), int32(-places), apd.RoundHalfUp), v.kind)
}

func quantize(v Value, exponent int32, rounding apd.Rounder) Value {
	d := new(apd.Decimal)
	check(wide(rounding).Quantize(d, v.big(), exponent))
	return ofBig(d)
}

// Floor returns the greatest Integer that is not above a number.
func Floor(v Value) Value {
	if v.kind == Float {
		return Convert(OfFloat(math.Floor(v.Float())), Integer)
	}
	return Convert(subtractDecimals(v, moduloDecimals(v, OfInt(1))), Integer)
}

// ToDecimal converts a number. A Float becomes the Decimal that it prints as.
func ToDecimal(v Value) Value {
	if v.kind != Float {
		v.kind = Decimal
		return v
	}
	d, err := new(apd.Decimal).SetFloat64(v.Float())
	check(0, err)
	return ofBig(d)
}

// ToFloat returns the float nearest to a number.
func ToFloat(v Value) float64 {
	switch v.kind {
	case Float:
		return v.Float()
	case Integer:
		return float64(v.n)
	}
	f, _ := strconv.ParseFloat(string(appendDecimal(nil, v)), 64) // 100 digits are always in range
	return f
}

// ToInt converts a number, if it is whole and fits 64 bits.
func ToInt(v Value) (int64, bool) {
	switch {
	case v.kind == Float:
		f := v.Float()
		return int64(f), f == math.Trunc(f) && -(1<<63) <= f && f < 1<<63
	case v.p == nil:
		unit := powersOfTen[-v.aux]
		return v.n / unit, v.n%unit == 0
	}
	n, err := v.big().Int64()
	return n, err == nil
}

// Convert returns a number as another kind of number.
func Convert(v Value, to Kind) Value {
	switch to {
	case Float:
		return OfFloat(ToFloat(v))
	case Decimal:
		return ToDecimal(v)
	}
	n, ok := ToInt(v)
	if !ok {
		Failf("the number is not a whole one that fits 64 bits")
	}
	return OfInt(n)
}

func appendDecimal(b []byte, v Value) []byte {
	if v.p == nil {
		var d apd.Decimal
		return d.SetFinite(v.n, v.aux).Append(b, 'f')
	}
	return v.big().Append(b, 'f')
}

// SquareRoot returns the root of a Decimal that is not negative, to 34 digits.
func SquareRoot(v Value) Value {
	d := new(apd.Decimal)
	check(wide(apd.RoundHalfEven).WithPrecision(inputDigits).Sqrt(d, v.big()))
	d.Reduce(d)
	return ofBig(d)
}

// Billionths returns the Decimal n / 10^9.
func Billionths(n int64) Value { return short(n, -9) }
