package compile

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

var numbers = []value.Kind{value.Integer, value.Float, value.Decimal}

// accept checks that e is of one of the kinds, or Any. An enum counts as a String.
func (s *scope) accept(e *expr, kinds ...value.Kind) *expr {
	if e = s.present(e); e.is(value.Enum) && slices.Contains(kinds, value.String) {
		return e.as(value.StringType)
	}
	if e.is(value.Never) {
		return e.as(value.AnyType)
	}
	if e.is(kinds...) || e.is(value.Any, value.Invalid) {
		return e
	}
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	return s.reject(e.pos, "", "expected %s, found %s", strings.Join(names, " or "), e.typ)
}

func (s *scope) unary(node *syntax.Expr) *expr {
	if node.Text == "not" {
		return negated(s.condition(s.expr(node.Args[0])))
	}
	return s.flexible(s.exprs(node.Args), func(args []*expr) *expr {
		x := s.accept(args[0], numbers...)
		return apply1(x.typ, node.Pos, x, func(_ *machine, v value.Value) value.Value { return value.Negate(v) })
	})
}

func negated(operand *expr) *expr {
	test := operand.test
	e := boolean(func(m *machine) bool { return !test(m) })
	e.yes, e.no = operand.no, operand.yes
	return e
}

func (s *scope) binary(node *syntax.Expr) *expr {
	switch node.Text {
	case "and", "or", "implies":
		return s.logic(node)
	case "??":
		return s.flexible(s.exprs(node.Args), func(args []*expr) *expr { return s.coalesce(args[0], args[1]) })
	}
	return s.flexible(s.exprs(node.Args), func(args []*expr) *expr { return s.arithmetic(node.Text, node.Pos, args[0], args[1]) })
}

func (s *scope) logic(node *syntax.Expr) *expr {
	left := s.condition(s.expr(node.Args[0]))
	if node.Text == "implies" {
		left = negated(left)
	}
	reached := left.no
	if node.Text == "and" {
		reached = left.yes
	}
	var right *expr
	s.assuming(reached, func() { right = s.condition(s.expr(node.Args[1])) })
	if node.Text == "and" {
		return both(left, right)
	}
	a, b := left.test, right.test
	e := boolean(func(m *machine) bool { return a(m) || b(m) })
	e.no = append(left.no, right.no...)
	return e
}

func both(left, right *expr) *expr {
	a, b := left.test, right.test
	e := boolean(func(m *machine) bool { return a(m) && b(m) })
	e.yes = append(left.yes, right.yes...)
	return e
}

func (s *scope) coalesce(left, right *expr) *expr {
	t := s.common(right.pos, left.as(left.typ.NotNull()), right)
	a, b := s.convert(left, t.OrNull()).eval, s.convert(right, t).eval
	return computed(t, func(m *machine) value.Value {
		if v := a(m); v.Kind() != value.Null {
			return v
		}
		return b(m)
	})
}

func (s *scope) arithmetic(op string, pos syntax.Pos, left, right *expr) *expr {
	kinds := numbers
	if op == "+" {
		kinds = []value.Kind{value.Integer, value.Float, value.Decimal, value.String, value.List}
	}
	left, right = s.accept(left, kinds...), s.accept(right, kinds...)
	t := s.common(pos, left, right)
	switch t.Kind {
	case value.Invalid:
		return invalid()
	case value.Any:
		return apply2(t, pos, preferDecimal(left), preferDecimal(right), func(m *machine, a, b value.Value) value.Value {
			if op == "+" && a.Kind() == b.Kind() && (a.Kind() == value.String || a.Kind() == value.List) {
				return concatenate(m, a, b)
			}
			return value.Calculate(op, a, b)
		})
	case value.String:
		return apply2(value.StringType, pos, left, right, concatenate)
	case value.List:
		return apply2(t, pos, s.convert(left, t), s.convert(right, t), concatenate)
	}
	left, right = s.convert(left, t), s.convert(right, t)
	operate, a, b := value.Arithmetic(op, t.Kind), left.eval, right.eval
	if op == "/" && t.Kind == value.Integer {
		t = value.FloatType
	}
	if i, j := left.slot, right.slot; left.variable && right.variable {
		return computed(t, func(m *machine) value.Value {
			m.at = pos
			return operate(m.vars[i], m.vars[j])
		})
	}
	return computed(t, func(m *machine) value.Value {
		x, y := a(m), b(m)
		m.at = pos
		return operate(x, y)
	})
}

func concatenate(m *machine, a, b value.Value) value.Value {
	if a.Kind() == value.String {
		m.Alloc(len(a.Str()) + len(b.Str()))
		return value.OfString(a.Str() + b.Str())
	}
	items := m.Make(len(a.Items()) + len(b.Items()))
	copy(items[copy(items, a.Items()):], b.Items())
	return value.OfList(items)
}

// apply1 and apply2 run an operation whose failures are reported at pos.
func apply1(t *value.Type, pos syntax.Pos, x *expr, f func(*machine, value.Value) value.Value) *expr {
	a := x.eval
	return computed(t, func(m *machine) value.Value {
		v := a(m)
		m.at = pos
		return f(m, v)
	})
}

func apply2(t *value.Type, pos syntax.Pos, x, y *expr, f func(*machine, value.Value, value.Value) value.Value) *expr {
	a, b := x.eval, y.eval
	return computed(t, func(m *machine) value.Value {
		v, w := a(m), b(m)
		m.at = pos
		return f(m, v, w)
	})
}
