package compile

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// collectionOf returns the type of a list or dict of items.
func (s *scope) collectionOf(kind value.Kind, pos syntax.Pos, items []*expr) *value.Type {
	t := &value.Type{Kind: kind, Elem: joinAll(items), Literal: kind == value.Dict}
	if _, depth := s.measure(t); depth > s.settings.Depth {
		s.errorf(pos, "", "this is nested more than %d deep", s.settings.Depth)
		t.Elem = value.InvalidType
	}
	return t
}

func (s *scope) listLiteral(node *syntax.Expr) *expr {
	items := s.exprs(node.Args)
	e := s.gather(s.collectionOf(value.List, node.Pos, items), items, value.OfList)
	e.retype = func(t *value.Type) *expr {
		if t = t.NotNull(); t.Kind != value.List {
			return nil
		}
		return s.gather(t, items, value.OfList)
	}
	return e
}

// gather evaluates the items of a list or dict, at compile time if they are all constants.
func (s *scope) gather(t *value.Type, items []*expr, wrap func([]value.Value) value.Value) *expr {
	evals, values, fixed := make([]evaluator, len(items)), make([]value.Value, len(items)), true
	for i, item := range items {
		item = s.convert(item, t.Elem)
		evals[i], values[i], fixed = item.eval, item.value, fixed && item.constant
	}
	if fixed {
		return constant(t, wrap(values))
	}
	return computed(t, func(m *machine) value.Value {
		values := m.Make(len(evals))
		for i, eval := range evals {
			values[i] = eval(m)
		}
		return wrap(values)
	})
}

func (s *scope) dictLiteral(node *syntax.Expr) *expr {
	items := s.exprs(node.Args)
	e := s.dict(s.collectionOf(value.Dict, node.Pos, items), node.Names, items)
	e.retype = func(t *value.Type) *expr {
		switch t = t.NotNull(); t.Kind {
		case value.Dict:
			return s.dict(t, node.Names, items)
		case value.Entity:
			return s.construct(t, node.Pos, node.Names, items)
		}
		return nil
	}
	return e
}

func (s *scope) dict(t *value.Type, names []syntax.Name, items []*expr) *expr {
	order := make([]int, len(names))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return strings.Compare(names[a].Text, names[b].Text) })
	keys, sorted := make([]string, len(order)), make([]*expr, len(order))
	for i, from := range order {
		if keys[i], sorted[i] = names[from].Text, items[from]; i > 0 && keys[i] == keys[i-1] {
			s.errorf(names[from].Pos, "", "the key %s is given twice", keys[i])
		}
	}
	return s.gather(t, sorted, func(values []value.Value) value.Value { return value.OfDict(keys, values) })
}

func (s *scope) construct(t *value.Type, pos syntax.Pos, names []syntax.Name, args []*expr) *expr {
	s.requireEntity(t, pos)
	fill := s.fill(t, pos, names, args)
	return computed(t, func(m *machine) value.Value {
		fields := m.Make(len(t.Fields))
		fill(m, fields)
		m.at = pos
		return m.build(t, fields)
	})
}

// A stream produces the elements of a list without building it.
type stream struct {
	element *expr
	clauses []clause
}

// A clause is "for slot in source", or "if filter".
type clause struct {
	source     evaluator
	filter     predicate
	slot, cost int
}

// until returns code that visits each element, with the loops' variables set, until stop holds.
// The code reports whether it stopped.
func (st *stream) until(stop predicate, backward bool) predicate {
	for _, c := range slices.Backward(st.clauses) {
		inner := stop
		if c.filter != nil {
			stop = func(m *machine) bool { return c.filter(m) && inner(m) }
			continue
		}
		stop = func(m *machine) bool {
			items := c.source(m).Items()
			for i := range items {
				if backward {
					i = len(items) - 1 - i
				}
				m.Step(c.cost)
				if m.vars[c.slot] = items[i]; inner(m) {
					return true
				}
			}
			return false
		}
	}
	return stop
}

// iterable returns e as a list: its elements or, for a dict, its keys.
func (s *scope) iterable(e *expr) *expr {
	if e = s.present(e); e.is(value.List) {
		return e
	}
	t, eval, pos := value.AnyType, e.eval, e.pos
	if e.is(value.Dict) {
		t = value.StringType
	} else if !e.is(value.Any) {
		t = s.accept(e, value.List, value.Dict).typ
	}
	return computed(value.ListOf(t), func(m *machine) value.Value {
		v := eval(m)
		if m.at = pos; v.IsObject() {
			return keys(m, v)
		}
		return m.cast(v, anyList)
	})
}

var anyList = &value.Type{Kind: value.List, Elem: value.AnyType}

// streamOf returns the stream of a list's elements.
func (s *scope) streamOf(list *expr) *stream {
	if list.stream != nil {
		return list.stream
	}
	list = s.list(list)
	slot := s.newSlot()
	return &stream{inSlot(list.typ.Elem, slot).at(list.pos), []clause{{source: list.eval, slot: slot, cost: 1}}}
}

// list checks that e is a list.
func (s *scope) list(e *expr) *expr {
	if e = s.accept(e, value.List); e.is(value.Invalid) {
		return e.as(value.ListOf(value.InvalidType))
	} else if e.is(value.Any) {
		return s.convert(e, anyList)
	}
	return e
}

func (s *scope) comprehension(node *syntax.Expr) *expr {
	st := &stream{clauses: make([]clause, len(node.Args)-1)}
	s.assuming(nil, func() { s.clauses(node, st, 1) })
	e := s.collect(s.collectionOf(value.List, node.Pos, []*expr{st.element}), st)
	if st.element.retype != nil {
		e.retype = func(t *value.Type) *expr {
			if t = t.NotNull(); t.Kind != value.List {
				return nil
			}
			return s.collect(t, &stream{s.convert(st.element, t.Elem), st.clauses})
		}
	}
	return e
}

// clauses compiles a comprehension from its ith part on, and then its element.
func (s *scope) clauses(node *syntax.Expr, st *stream, i int) {
	if i == len(node.Args) {
		st.element = s.expr(node.Args[0])
		return
	}
	c, e := &st.clauses[i-1], s.expr(node.Args[i])
	if node.Names[i].Text == "" {
		e = s.condition(e)
		c.filter = e.test
		s.learn(e.yes...)
		s.clauses(node, st, i+1)
		return
	}
	e = s.iterable(e)
	v, restore := s.shadow(node.Names[i].Text, settle(e.typ.Elem))
	c.source, c.slot = e.eval, v.slot
	c.cost = s.measured(func() { s.clauses(node, st, i+1) })
	restore()
}

func (s *scope) collect(t *value.Type, st *stream) *expr {
	element := st.element.eval
	run := st.until(func(m *machine) bool {
		v := element(m)
		m.Alloc(value.Size)
		m.scratch = append(m.scratch, v)
		return false
	}, false)
	e := computed(t, func(m *machine) value.Value {
		start := len(m.scratch)
		run(m)
		items := slices.Clone(m.scratch[start:])
		m.scratch = m.scratch[:start]
		return value.OfList(items)
	})
	e.stream = st
	return e
}
