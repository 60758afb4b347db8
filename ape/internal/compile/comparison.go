package compile

import (
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

var orderable = []value.Kind{value.Integer, value.Float, value.Decimal, value.String, value.Date, value.DateTime}

func (s *scope) comparison(node *syntax.Expr) *expr {
	operands := s.exprs(node.Args)
	switch op := node.Names[0]; op.Text {
	case "==":
		return s.equality(node, operands[0], operands[1])
	case "!=":
		return negated(s.equality(node, operands[0], operands[1]))
	case "in":
		return s.membership(op.Pos, operands[0], operands[1])
	case "not in":
		return negated(s.membership(op.Pos, operands[0], operands[1]))
	}
	var chain *expr
	left := operands[0]
	for i, op := range node.Names {
		right, next := operands[i+1], operands[i+1]
		if i+1 < len(node.Names) && !right.variable && !right.constant {
			right, next = s.evaluateOnce(right)
		}
		if link := s.ordering(op, left, right); chain == nil {
			chain = link
		} else {
			chain = both(chain, link)
		}
		left = next
	}
	return chain
}

// evaluateOnce returns e, made to save its value, and an expression that reads it back.
func (s *scope) evaluateOnce(e *expr) (first, again *expr) {
	e = preferDecimal(e)
	slot, eval := s.newSlot(), e.eval
	return computed(e.typ, func(m *machine) value.Value {
		v := eval(m)
		m.vars[slot] = v
		return v
	}).at(e.pos), inSlot(e.typ, slot).at(e.pos)
}

// comparable checks that two operands can be compared, and gives literals the other's type.
func (s *scope) comparable(pos syntax.Pos, a, b *expr) (*expr, *expr) {
	t := s.common(pos, a, b)
	for _, e := range []*expr{a, b} {
		if leaf(t).Kind == value.Any && holdsDates(e.typ) {
			return s.convert(a, e.typ.OrNull()), s.convert(b, e.typ.OrNull())
		}
	}
	if t.Kind != value.Any {
		return adapt(a, t), adapt(b, t)
	}
	return preferDecimal(a), preferDecimal(b)
}

// holdsDates reports whether an Any must be converted before it is compared with a t.
// JSON has no dates, so an Any holds one as text, which would never be equal.
func holdsDates(t *value.Type) bool {
	return leaf(t).Kind == value.Date || leaf(t).Kind == value.DateTime
}

// readDates converts the Any side of a search for a date.
func (s *scope) readDates(item, collection *expr) (*expr, *expr) {
	switch {
	case !collection.is(value.List, value.Any):
	case holdsDates(item.typ) && leaf(collection.typ).Kind == value.Any:
		collection = s.convert(collection, value.ListOf(item.typ.OrNull()))
	case holdsDates(collection.typ) && leaf(item.typ).Kind == value.Any:
		item = s.convert(item, collection.typ.Elem.OrNull())
	}
	return item, collection
}

func (s *scope) equality(node *syntax.Expr, left, right *expr) *expr {
	if right.typ == value.NullType && right.constant {
		return s.isNull(node.Args[0], left)
	}
	if left.typ == value.NullType && left.constant {
		return s.isNull(node.Args[1], right)
	}
	left, right = s.comparable(node.Pos, left, right)
	a, b := left.eval, right.eval
	switch {
	case left.is(value.Integer, value.Boolean, value.Date) && right.is(left.typ.Kind):
		return boolean(func(m *machine) bool { return a(m).Int() == b(m).Int() })
	case left.is(value.String, value.Enum) && right.constant && right.value.Kind() == value.String && len(right.value.Str()) < 256:
		text := right.value.Str()
		return boolean(func(m *machine) bool { return a(m).Str() == text })
	}
	return boolean(func(m *machine) bool { return m.Equal(a(m), b(m)) })
}

func (s *scope) isNull(node *syntax.Expr, operand *expr) *expr {
	eval := operand.eval
	e := boolean(func(m *machine) bool { return eval(m).Kind() == value.Null })
	e.no = s.notNull(node)
	return e
}

func (s *scope) membership(pos syntax.Pos, item, collection *expr) *expr {
	collection = s.accept(collection, value.List, value.Dict, value.String)
	item, collection = s.readDates(item, collection)
	if collection.is(value.List) {
		t := s.common(pos, item, computed(collection.typ.Elem, nil))
		item, collection = adapt(item, t), adapt(collection, value.ListOf(t))
	} else if collection.is(value.Dict, value.String) {
		item = s.convert(item, value.StringType)
	}
	a, b := item.eval, collection.eval
	return boolean(func(m *machine) bool {
		v, in := a(m), b(m)
		m.at = pos
		return m.contains(in, v)
	})
}

func (m *machine) contains(collection, v value.Value) bool {
	switch {
	case collection.Kind() == value.List:
		for _, item := range collection.Items() {
			if m.Step(1); m.Equal(v, item) {
				return true
			}
		}
		return false
	case collection.IsObject() && v.Kind() == value.String:
		m.Scan(len(v.Str()))
		_, found := collection.Get(v.Str())
		return found
	case collection.Kind() != value.String || v.Kind() != value.String:
		value.Failf("%s cannot be looked for in %s", v.Kind(), collection.Kind())
	}
	m.Scan(len(collection.Str()))
	return strings.Contains(collection.Str(), v.Str())
}

func (s *scope) ordering(op syntax.Name, left, right *expr) *expr {
	left, right = s.comparable(op.Pos, s.accept(left, orderable...), s.accept(right, orderable...))
	if t := join(left.typ, right.typ); t != nil && t.Kind.IsNumber() {
		left, right = s.convert(left, t), s.convert(right, t)
	}
	// a > b is b < a, and a <= b is not b < a, since no value is NaN.
	if op.Text == ">" || op.Text == "<=" {
		left, right = right, left
	}
	want := len(op.Text) == 1
	a, b, pos := left.eval, right.eval, op.Pos
	switch {
	case left.is(value.Integer, value.Date) && right.is(left.typ.Kind):
		return boolean(lessIntegers(left, right, want))
	case left.is(value.Float) && right.is(value.Float):
		return boolean(func(m *machine) bool { return a(m).Float() < b(m).Float() == want })
	case left.is(value.Decimal) && right.is(value.Decimal):
		return boolean(func(m *machine) bool { return value.CompareDecimals(a(m), b(m)) < 0 == want })
	}
	return boolean(func(m *machine) bool {
		x, y := a(m), b(m)
		m.at = pos
		return m.Compare(x, y) < 0 == want
	})
}

func lessIntegers(left, right *expr, want bool) predicate {
	switch {
	case left.variable && right.constant:
		slot, limit := left.slot, right.value.Int()
		return func(m *machine) bool { return m.vars[slot].Int() < limit == want }
	case left.constant && right.variable:
		limit, slot := left.value.Int(), right.slot
		return func(m *machine) bool { return limit < m.vars[slot].Int() == want }
	}
	a, b := left.eval, right.eval
	return func(m *machine) bool { return a(m).Int() < b(m).Int() == want }
}
