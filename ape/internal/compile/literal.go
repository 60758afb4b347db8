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
