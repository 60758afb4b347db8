package compile

import (
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// leaf returns what is left of t without its lists, dicts and question marks.
func leaf(t *value.Type) *value.Type {
	for t.Elem != nil {
		t = t.Elem
	}
	return t
}

// mapLeaf returns t with its leaf replaced, and without the marks of literals.
func mapLeaf(t *value.Type, replace func(*value.Type) *value.Type) *value.Type {
	switch t.Kind {
	case value.Optional:
		return mapLeaf(t.Elem, replace).OrNull()
	case value.List, value.Dict:
		return &value.Type{Kind: t.Kind, Elem: mapLeaf(t.Elem, replace)}
	}
	return replace(t)
}

// settle returns the type that a variable takes from a first value of type t.
func settle(t *value.Type) *value.Type {
	return mapLeaf(t, func(t *value.Type) *value.Type {
		switch t {
		case value.FloatLiteral:
			return value.FloatType
		case value.StringLiteral:
			return value.StringType
		case value.NeverType:
			return value.AnyType
		}
		return t
	})
}

// join returns the type that holds values of both a and b, or nil if they do not mix.
func join(a, b *value.Type) *value.Type {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a == b || b.Kind == value.Never:
		return a
	case b.Kind == value.Any || b.Kind == value.Invalid:
		return b
	case b.Kind == value.Optional:
		if t := join(a.NotNull(), b.Elem); t != nil {
			return t.OrNull()
		}
	case a.Kind == b.Kind && a.Elem != nil:
		return joinCollections(a, b)
	case a.Same(b) && b.Literal:
		return a
	case a.Same(b), a.Kind == value.Integer && b.Kind.IsNumber():
		return b
	case a == value.FloatLiteral && b.Kind == value.Decimal:
		return b
	case a == value.StringLiteral && (b.Kind == value.Enum || b.Kind == value.Date || b.Kind == value.DateTime):
		return b
	case a.Kind == value.String && b.Kind == value.Enum:
		return a
	case a.Kind == value.Dict && a.Literal && b.Kind == value.Entity:
		return b
	}
	return nil
}

func joinCollections(a, b *value.Type) *value.Type {
	literal := a.Literal && b.Literal
	elem := join(a.Elem, b.Elem)
	if elem == nil && !literal {
		return nil
	} else if elem == nil {
		elem = value.AnyType
	}
	return &value.Type{Kind: a.Kind, Elem: elem, Literal: literal}
}

// joinAll returns the type of the elements of a literal, which is Any if they do not mix.
func joinAll(items []*expr) *value.Type {
	t := value.NeverType
	for _, item := range items {
		if t = join(t, item.typ); t == nil {
			return value.AnyType
		}
	}
	return t
}

// A fit says what it takes to use a value of one type as another.
type fit uint8

const (
	never fit = iota
	asItIs
	byCast
)

func fits(from, to *value.Type) fit {
	switch {
	case from.Kind == value.Never || from.Kind == value.Invalid || to.Kind == value.Any || to.Kind == value.Invalid:
		return asItIs
	case from.Kind == value.Any:
		return byCast
	case to.Kind == value.Optional:
		return fits(from.NotNull(), to.Elem)
	case from.Kind == to.Kind && from.Elem != nil:
		return fits(from.Elem, to.Elem)
	case from.Same(to), from.Kind == value.Enum && to.Kind == value.String:
		return asItIs
	case from.Kind == value.Integer && to.Kind.IsNumber(), from.Kind == value.String && to.Kind == value.Enum:
		return byCast
	}
	return never
}

// adapt gives the literals in e the type t, where they can take it.
func adapt(e *expr, t *value.Type) *expr {
	if e.retype != nil && fits(e.typ, t) != asItIs {
		if adapted := e.retype(t); adapted != nil {
			adapted.pos = e.pos
			return adapted
		}
	}
	return e
}

// convert returns e as a t, or reports why it is not one.
func (s *scope) convert(e *expr, t *value.Type) *expr {
	e = adapt(e, t)
	switch fit, eval, pos := fits(e.typ, t), e.eval, e.pos; {
	case fit == asItIs:
		return e.as(t)
	case fit == byCast && e.typ.Kind == value.Integer:
		kind := t.NotNull().Kind
		if e.constant {
			return constant(t, value.Convert(e.value, kind)).at(pos)
		}
		return computed(t, func(m *machine) value.Value { return value.Convert(eval(m), kind) }).at(pos)
	case fit == byCast:
		s.requireEntity(t, pos)
		return computed(t, func(m *machine) value.Value {
			v := eval(m)
			m.at = pos
			return m.cast(v, t)
		}).at(pos)
	case e.typ.Kind == value.Optional && e.typ.Elem.Kind != value.Never && fits(e.typ.Elem, t) != never:
		return s.present(e)
	}
	return s.reject(e.pos, conversionHint(e.typ, t), "expected %s, found %s", t, e.typ)
}

func conversionHint(from, to *value.Type) string {
	from, to = leaf(from), leaf(to)
	switch {
	case from.Kind.IsNumber() && to.Kind == value.Integer:
		return "use floor, ceil, round or //; a variable keeps its first type, so start one with 0.0 or to_decimal(0)"
	case from.Kind.IsNumber() && to.Kind.IsNumber():
		return "convert with to_decimal or to_float"
	case from.Kind == value.Date && to.Kind == value.DateTime, from.Kind == value.DateTime && to.Kind == value.Date:
		return "date(x) gives the day of a DateTime"
	case to.Kind == value.String:
		return "convert with to_string"
	}
	return ""
}

// present reports an error if e may be null.
func (s *scope) present(e *expr) *expr {
	if e.typ.Kind != value.Optional {
		return e
	}
	return s.reject(e.pos, "give it a fallback with ??, test it with != null first, or bind it with let ... else", "this may be null: its type is %s", e.typ)
}

// common returns the type that the operands share, or reports that they have none.
func (s *scope) common(pos syntax.Pos, operands ...*expr) *value.Type {
	t := value.NeverType
	for _, e := range operands {
		joined := join(t, e.typ)
		if joined == nil {
			s.errorf(pos, conversionHint(t, e.typ), "%s and %s do not mix", t, e.typ)
			return value.InvalidType
		}
		t = joined
	}
	return t
}

// flexible builds an operation so that it can be built again on Decimals, should its result be
// a Float only because of literals and a Decimal turn out to be wanted.
func (s *scope) flexible(args []*expr, build func(args []*expr) *expr) *expr {
	e := build(args)
	if leaf(e.typ) != value.FloatLiteral || e.retype != nil {
		return e
	}
	e.retype = func(t *value.Type) *expr {
		if leaf(t).Kind != value.Decimal {
			return nil
		}
		exact := make([]*expr, len(args))
		for i, arg := range args {
			exact[i] = preferDecimal(arg)
		}
		return build(exact)
	}
	return e
}

func preferDecimal(e *expr) *expr {
	if leaf(e.typ) != value.FloatLiteral {
		return e
	}
	return adapt(e, mapLeaf(e.typ, func(*value.Type) *value.Type { return value.DecimalType }))
}
