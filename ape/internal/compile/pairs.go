package compile

import (
	"slices"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// APE has no tuples. A pair is a list, which a loop with several variables takes apart.

// zip gives the first elements of its lists, then the second ones, until the shortest ends.
func zip(c site, args []*expr) *expr {
	lists, columns := make([]evaluator, len(args)), make([]*value.Type, len(args))
	for i, arg := range args {
		list := c.list(arg)
		lists[i], columns[i] = list.eval, settle(list.typ.Elem)
	}
	member := columns[0]
	if slices.ContainsFunc(columns, func(t *value.Type) bool { return !t.Same(member) }) {
		member = value.AnyType
	}
	row := computed(value.ListOf(member), nil)
	e := computed(c.collectionOf(value.List, c.pos, []*expr{row}), func(m *machine) value.Value {
		items := make([][]value.Value, len(lists))
		for i, list := range lists {
			items[i] = list(m).Items()
		}
		m.at = c.pos
		rows := m.Make(len(slices.MinFunc(items, func(a, b []value.Value) int { return len(a) - len(b) })))
		for i := range rows {
			members := m.Make(len(items))
			for j := range members {
				members[j] = items[j][i]
			}
			rows[i] = value.OfList(members)
		}
		return value.OfList(rows)
	})
	e.columns = columns
	return e
}

// loopOver makes c a loop over a list, whose variables are defined until restore is called.
func (s *scope) loopOver(list *expr, names []syntax.Name, c *clause) (restore func()) {
	c.source = list.eval
	if len(names) == 1 {
		v, restore := s.shadow(names[0].Text, settle(list.typ.Elem))
		c.slot = v.slot
		return restore
	}
	c.slot = s.newSlot()
	var restores []func()
	for i, t := range s.memberTypes(list, len(names)) {
		name := names[i]
		if name.Text != "_" && slices.ContainsFunc(names[:i], func(other syntax.Name) bool { return other.Text == name.Text }) {
			s.errorf(name.Pos, "", "the name %s is taken", name.Text)
		}
		v, restore := s.shadow(name.Text, t)
		c.members, restores = append(c.members, v.slot), append(restores, restore)
	}
	return func() {
		for _, restore := range slices.Backward(restores) {
			restore()
		}
	}
}

// memberTypes returns the types of the n variables that each element of a list is unpacked into.
func (s *scope) memberTypes(list *expr, n int) []*value.Type {
	member := settle(list.typ.Elem)
	switch {
	case len(list.columns) == n:
		return list.columns
	case list.columns != nil:
		member = s.reject(list.pos, "", "this zips %d lists, but the loop has %d variables", len(list.columns), n).typ
	case member.Kind == value.List:
		member = member.Elem
	case member.Kind != value.Any && member.Kind != value.Invalid:
		member = s.reject(list.pos, "for a Dict d, write zip(keys(d), values(d))", "a %s cannot be unpacked into %d variables", member, n).typ
	}
	return slices.Repeat([]*value.Type{member}, n)
}

// unpacking returns code that sets the loop's variables from its element, and then runs body.
func (c clause) unpacking(body predicate) predicate {
	return func(m *machine) bool {
		members := expect(m.vars[c.slot], value.List).Items()
		if len(members) != len(c.members) {
			value.Failf("a list of %d cannot be unpacked into %d variables", len(members), len(c.members))
		}
		for i, slot := range c.members {
			m.vars[slot] = members[i]
		}
		return body(m)
	}
}

// dictComprehension compiles {key: value for ...}. Of two values with one key, the later is kept.
func (s *scope) dictComprehension(node *syntax.Expr) *expr {
	st, pair := &stream{clauses: make([]clause, len(node.Args)-1)}, node.Args[0].Args
	var key, member *expr
	s.assuming(nil, func() {
		s.clauses(node, st, 1, func() { key, member = s.convert(s.expr(pair[0]), value.StringType), s.expr(pair[1]) })
	})
	build := func(member *expr) *expr {
		t := value.DictOf(s.collectionOf(value.Dict, node.Pos, []*expr{member}).Elem)
		run := st.until(func(m *machine) bool {
			k, v := key.eval(m), member.eval(m)
			m.Scan(len(k.Str()))
			m.Alloc(2 * value.Size)
			m.scratch = append(m.scratch, k, v)
			return false
		}, false)
		return computed(t, func(m *machine) value.Value {
			start := len(m.scratch)
			run(m)
			members := map[string]value.Value{}
			for pair := range slices.Chunk(m.scratch[start:], 2) {
				members[pair[0].Str()] = pair[1]
			}
			m.scratch = m.scratch[:start]
			return value.OfMap(members)
		})
	}
	e := build(member)
	if member.retype != nil {
		e.retype = func(t *value.Type) *expr {
			if t.NotNull().Kind != value.Dict {
				return nil
			}
			return build(s.convert(member, t.NotNull().Elem))
		}
	}
	return e
}
