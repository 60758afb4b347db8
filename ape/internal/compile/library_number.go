package compile

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/ape/internal/value"
)

func numberLibrary() map[string]*builtin {
	return map[string]*builtin{
		"abs": onNumber(nil, func(m *machine, v value.Value) value.Value {
			if m.Compare(v, value.OfInt(0)) < 0 {
				return value.Negate(v)
			}
			return v
		}),
		"floor": onNumber(value.IntegerType, func(_ *machine, v value.Value) value.Value { return value.Floor(v) }),
		"ceil":  onNumber(value.IntegerType, func(_ *machine, v value.Value) value.Value { return ceil(v) }),
		"sqrt":  {"x", sqrt},
		"round": {"x places?", round},
		"pow": {"x exponent", func(c site, args []*expr) *expr {
			x := c.accept(args[0], numbers...)
			return apply2(x.typ, c.pos, x, c.convert(args[1], value.IntegerType), func(m *machine, x, n value.Value) value.Value {
				m.Step(16)
				return value.Power(expect(x, numbers...), n.Int())
			})
		}},
		"factorial": typed("n", value.IntegerType, factorial, value.IntegerType),
		"min":       extreme(-1),
		"max":       extreme(+1),
		"clamp":     {"x low high", clamp},
		"sum":       {"items", sum},

		"to_int":     conversion(value.IntegerType),
		"to_float":   conversion(value.FloatType),
		"to_decimal": conversion(value.DecimalType),
	}
}

// onNumber returns a builtin of one number. Its result has that number's type unless one is given.
func onNumber(result *value.Type, f func(*machine, value.Value) value.Value) *builtin {
	return &builtin{"x", func(c site, args []*expr) *expr {
		x, t := c.accept(args[0], numbers...), result
		if t == nil {
			t = x.typ
		} else {
			x = preferDecimal(x)
		}
		return apply1(t, c.pos, x, func(m *machine, v value.Value) value.Value { return f(m, expect(v, numbers...)) })
	}}
}

func ceil(v value.Value) value.Value { return value.Negate(value.Floor(value.Negate(v))) }

func sqrt(c site, args []*expr) *expr {
	x := c.accept(args[0], numbers...)
	t := x.typ
	if x.is(value.Integer) {
		t = value.FloatType
	}
	return apply1(t, c.pos, x, func(m *machine, v value.Value) value.Value {
		if m.Compare(expect(v, numbers...), value.OfInt(0)) < 0 {
			value.Failf("a negative number has no square root")
		}
		if v.Kind() == value.Decimal {
			m.Step(100)
			return value.SquareRoot(v)
		}
		return value.OfFloat(math.Sqrt(value.ToFloat(v)))
	})
}

func round(c site, args []*expr) *expr {
	x := c.accept(args[0], numbers...)
	if len(args) == 1 {
		return apply1(value.IntegerType, c.pos, x, func(_ *machine, v value.Value) value.Value {
			return value.Convert(value.Round(expect(v, numbers...), 0), value.Integer)
		})
	}
	return apply2(x.typ, c.pos, x, c.convert(args[1], value.IntegerType), func(_ *machine, v, places value.Value) value.Value {
		return value.Round(expect(v, numbers...), places.Int())
	})
}

func factorial(_ *machine, n, _, _ value.Value) value.Value {
	if n.Int() < 0 || n.Int() > 20 {
		value.Failf("factorial takes 0 to 20: anything larger overflows 64 bits")
	}
	product := int64(1)
	for i := range n.Int() {
		product *= i + 1
	}
	return value.OfInt(product)
}

// alike converts arguments that can be ordered to the type that they share.
func (c site) alike(args []*expr) (*value.Type, []*expr) {
	accepted := make([]*expr, len(args))
	for i, arg := range args {
		accepted[i] = c.accept(arg, orderable...)
	}
	t := c.common(c.pos, accepted...)
	for i, arg := range accepted {
		accepted[i] = c.convert(arg, t)
	}
	return t, accepted
}

// extreme returns min or max, of a list or of several arguments.
func extreme(sign int) *builtin {
	better := func(m *machine, a, b value.Value) value.Value {
		if m.Compare(b, a)*sign > 0 {
			return b
		}
		return a
	}
	return &builtin{"x ...", func(c site, args []*expr) *expr {
		if len(args) == 2 {
			t, args := c.alike(args)
			return apply2(t, c.pos, args[0], args[1], better)
		}
		list := args[0]
		if len(args) > 2 {
			t, args := c.alike(args)
			list = c.gather(value.ListOf(t), args, value.OfList)
		}
		list = c.sortable(list)
		return apply1(list.typ.Elem, c.pos, list, func(m *machine, v value.Value) value.Value {
			items := v.Items()
			if m.Step(len(items)); len(items) == 0 {
				value.Failf("an empty list has no least or greatest element")
			}
			best := items[0]
			for _, item := range items[1:] {
				best = better(m, best, item)
			}
			return best
		})
	}}
}

func clamp(c site, args []*expr) *expr {
	t, args := c.alike(args)
	return c.apply(t, func(m *machine, x, low, high value.Value) value.Value {
		switch {
		case m.Compare(low, high) > 0:
			value.Failf("clamp's lower bound is above its upper one")
		case m.Compare(x, low) < 0:
			return low
		case m.Compare(x, high) > 0:
			return high
		}
		return x
	}, args...)
}

func sum(c site, args []*expr) *expr {
	st := c.streamOf(args[0])
	element := c.accept(st.element, numbers...)
	total := inSlot(element.typ, c.newSlot())
	zero := value.OfInt(0)
	if element.typ.Kind.IsNumber() {
		zero = value.Convert(zero, element.typ.Kind)
	}
	return fold(st, total, zero, store(total.slot, c.arithmetic("+", c.pos, total, element).eval))
}

// fold sets a variable to start, runs a step for each element, and returns the variable.
func fold(st *stream, total *expr, start value.Value, each step) *expr {
	run, slot := st.until(each, false), total.slot
	return computed(total.typ, func(m *machine) value.Value {
		m.vars[slot] = start
		run(m)
		return m.vars[slot]
	})
}

var numeral = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$`) })

// conversion returns to_int, which drops a number's fraction, to_float or to_decimal.
func conversion(t *value.Type) *builtin {
	return &builtin{"x", func(c site, args []*expr) *expr {
		x := c.accept(args[0], value.Integer, value.Float, value.Decimal, value.String)
		if t.Kind != value.Float {
			x = preferDecimal(x)
		}
		return apply1(t, c.pos, x, func(m *machine, v value.Value) value.Value {
			switch {
			case v.Kind() == value.String:
				m.Step(len(v.Str()))
				return parseNumber(strings.TrimSpace(v.Str()), t.Kind)
			case t.Kind != value.Integer:
				return value.Convert(expect(v, numbers...), t.Kind)
			case m.Compare(expect(v, numbers...), value.OfInt(0)) < 0:
				return ceil(v)
			}
			return value.Floor(v)
		})
	}}
}

func parseNumber(text string, kind value.Kind) value.Value {
	if !numeral().MatchString(text) {
		value.Failf("the text is not a number")
	}
	if kind == value.Float {
		f, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity, which OfFloat refuses
		return value.OfFloat(f)
	}
	v, ok := value.ParseDecimal([]byte(text))
	if !ok {
		value.Failf("the number is out of range")
	}
	return value.Convert(v, kind)
}
