package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

type (
	evaluator func(*machine) value.Value
	predicate func(*machine) bool
)

// An expr is a checked expression.
type expr struct {
	typ  *value.Type
	pos  syntax.Pos
	eval evaluator

	// What follows is optional, and lets the expression around this one pick a faster form.
	test     predicate
	constant bool // it is always value
	value    value.Value
	variable bool // it only reads slot
	slot     int
	stream   *stream

	retype  func(*value.Type) *expr // builds a literal again as another type, or returns nil
	parts   []*value.Type           // of a call with several results
	columns []*value.Type           // of a zip: the types of the members of each element
	minus   bool                    // it is written with a minus sign in front
	yes, no []fact                  // what a condition's outcome proves
}

func computed(t *value.Type, eval evaluator) *expr { return &expr{typ: t, eval: eval} }

func invalid() *expr { return computed(value.InvalidType, nil) }

func constant(t *value.Type, v value.Value) *expr {
	return &expr{typ: t, constant: true, value: v, eval: func(*machine) value.Value { return v }}
}

func inSlot(t *value.Type, slot int) *expr {
	return &expr{typ: t, variable: true, slot: slot, eval: func(m *machine) value.Value { return m.vars[slot] }}
}

func boolean(test predicate) *expr {
	return &expr{typ: value.BooleanType, test: test, eval: func(m *machine) value.Value { return value.OfBool(test(m)) }}
}

func (e *expr) at(pos syntax.Pos) *expr {
	e.pos = pos
	return e
}

// as returns e with a type that needs no conversion.
func (e *expr) as(t *value.Type) *expr {
	if e.typ == t {
		return e
	}
	retagged := *e
	retagged.typ, retagged.retype, retagged.stream = t, nil, nil
	return &retagged
}

func (e *expr) is(kinds ...value.Kind) bool { return slices.Contains(kinds, e.typ.Kind) }

// condition checks that e is a Boolean, and makes sure that it has a test.
func (s *scope) condition(e *expr) *expr {
	if e = s.convert(e, value.BooleanType); e.test == nil {
		eval := e.eval
		e.test = func(m *machine) bool { return eval(m).Bool() }
	}
	return e
}

func (s *scope) exprs(nodes []*syntax.Expr) []*expr {
	list := make([]*expr, len(nodes))
	for i, node := range nodes {
		list[i] = s.expr(node)
	}
	return list
}

func (s *scope) expr(node *syntax.Expr) *expr {
	s.cost++
	var e *expr
	switch node.Kind {
	case syntax.Number:
		e = s.number(node)
	case syntax.String:
		e = s.text(node)
	case syntax.Keyword:
		if e = constant(value.NullType, value.Value{}); node.Text != "null" {
			e = constant(value.BooleanType, value.OfBool(node.Text == "true"))
		}
	case syntax.Ident:
		e = s.narrowed(node, s.ident(node))
	case syntax.List:
		e = s.listLiteral(node)
	case syntax.Dict:
		e = s.dictLiteral(node)
	case syntax.Comprehension:
		e = s.comprehension(node)
	case syntax.DictComprehension:
		e = s.dictComprehension(node)
	case syntax.Unary:
		e = s.unary(node)
	case syntax.Binary:
		e = s.binary(node)
	case syntax.Compare:
		e = s.comparison(node)
	case syntax.Conditional:
		e = s.conditional(node)
	case syntax.Member, syntax.SafeMember:
		e = s.narrowed(node, s.member(node))
	case syntax.Index:
		e = s.flexible(s.exprs(node.Args), func(args []*expr) *expr { return s.index(node.Pos, args[0], args[1]) })
	case syntax.With:
		e = s.with(node)
	case syntax.Call:
		e = s.call(node)
	}
	e.minus = (node.Kind == syntax.Number || node.Kind == syntax.Unary) && node.Text[0] == '-'
	return e.at(node.Start())
}

func (s *scope) number(node *syntax.Expr) *expr {
	if !strings.ContainsAny(node.Text, ".eE") {
		n, err := strconv.ParseInt(node.Text, 10, 64)
		if err != nil {
			return s.reject(node.Pos, "end it with .0 for a Decimal or a Float", "this Integer does not fit 64 bits")
		}
		return constant(value.IntegerType, value.OfInt(n))
	}
	f, err := strconv.ParseFloat(node.Text, 64)
	if err != nil {
		return s.reject(node.Pos, "", "this number is too large")
	}
	e := constant(value.FloatLiteral, value.OfFloat(f))
	e.retype = func(t *value.Type) *expr {
		if t.NotNull().Kind != value.Decimal {
			return nil
		}
		if d, ok := value.ParseDecimal([]byte(node.Text)); ok {
			return constant(value.DecimalType, d)
		}
		return s.reject(node.Pos, "", "a Decimal has at most 34 digits and an exponent within ±34")
	}
	return e
}

func (s *scope) text(node *syntax.Expr) *expr {
	e := constant(value.StringLiteral, value.OfString(node.Text))
	e.retype = func(t *value.Type) *expr {
		switch t = t.NotNull(); t.Kind {
		case value.Enum:
			return s.enumValue(t, node)
		case value.Date, value.DateTime:
			if v, ok := value.ParseTime(t.Kind, node.Text, s.settings.Zone); ok {
				return constant(t, v)
			}
			return s.reject(node.Pos, "write 2024-05-15 for a Date and 2024-05-15T15:00:00Z for a DateTime", "%q is not a %s", node.Text, t)
		}
		return nil
	}
	return e
}

func (s *scope) enumValue(t *value.Type, node *syntax.Expr) *expr {
	if _, ok := t.Index(node.Text); ok {
		return constant(t, value.OfString(node.Text))
	}
	if s.sources.Full() {
		return invalid()
	}
	hint := syntax.DidYouMean(node.Text, t.Names)
	if hint == "" {
		hint = fmt.Sprintf("its values are %.200s", strings.Join(t.Names, ", "))
	}
	return s.reject(node.Pos, hint, "%q is not a value of %s", node.Text, t)
}

func (s *scope) ident(node *syntax.Expr) *expr {
	v := s.vars[node.Text]
	switch {
	case v != nil && (s.knows(fact{root: v}) || s.routine.decl.Broken):
		s.reads, v.isRead = append(s.reads, v), true
		return inSlot(v.typ, v.slot)
	case v != nil:
		return s.reject(node.Pos, "assign it before the if or the loop, or in every branch", "%s may be read before it is assigned", v.name)
	case s.constant:
		return s.reject(node.Pos, "put text in quotes", "a default must be a constant")
	case node.Text == "None" || node.Text == "nil":
		return s.reject(node.Pos, "write null", "unknown name %s", node.Text)
	case !s.routine.decl.Broken:
		s.unknown(syntax.Name{Pos: node.Pos, Text: node.Text}, "name", func() []string {
			return slices.Concat(sortedKeys(s.vars), s.routine.module.typeNames(), []string{"context"})
		})
	}
	return invalid()
}

func (s *scope) conditional(node *syntax.Expr) *expr {
	cond := s.condition(s.expr(node.Args[0]))
	var then, otherwise *expr
	s.assuming(cond.yes, func() { then = s.expr(node.Args[1]) })
	s.assuming(cond.no, func() { otherwise = s.expr(node.Args[2]) })
	build := func(t *value.Type) *expr {
		test, a, b := cond.test, s.convert(then, t).eval, s.convert(otherwise, t).eval
		return computed(t, func(m *machine) value.Value {
			if test(m) {
				return a(m)
			}
			return b(m)
		})
	}
	e := build(s.common(otherwise.pos, then, otherwise))
	if then.retype != nil || otherwise.retype != nil {
		e.retype = build
	}
	return e
}
