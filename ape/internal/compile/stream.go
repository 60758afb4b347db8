package compile

import (
	"slices"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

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
	members    []int // the slots that each element is unpacked into, if the loop has several variables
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
		if c.members != nil {
			inner = c.unpacking(inner)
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

// exists returns code that reports whether test holds for any element. An element whose result
// cannot be read is an error only if no other element settles the question.
func (st *stream) exists(test predicate) predicate {
	plain := st.until(test, false)
	last := len(st.clauses) - 1
	for st.clauses[last].filter != nil {
		last--
	}
	each := (&stream{clauses: st.clauses[last+1:]}).until(test, false)
	loops := &stream{clauses: st.clauses[:last+1]}
	return func(m *machine) bool {
		found, unread := m.tryReading(plain)
		if !unread {
			return found
		}
		found = loops.until(func(m *machine) bool {
			found, _ := m.tryReading(each)
			return found
		}, false)(m)
		if !found {
			panic(&value.Failure{Unread: true})
		}
		return true
	}
}

// tryReading runs test, and reports whether it was stopped by a result that cannot be read.
func (m *machine) tryReading(test predicate) (holds, unread bool) {
	if m.env.History == nil {
		return test(m), false
	}
	vars, top, scratch := m.vars, m.top, len(m.scratch)
	defer func() {
		recovered := recover()
		if failure, ok := recovered.(*value.Failure); ok && failure.Unread {
			m.vars, m.top, m.scratch, unread = vars, top, m.scratch[:scratch], true
		} else if recovered != nil {
			panic(recovered)
		}
	}()
	return test(m), false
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
		return m.cast(v, value.AnyList)
	})
}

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
		return s.convert(e, value.AnyList)
	}
	return e
}

func (s *scope) comprehension(node *syntax.Expr) *expr {
	st := &stream{clauses: make([]clause, len(node.Args)-1)}
	s.assuming(nil, func() { s.clauses(node, st, 1, func() { st.element = s.expr(node.Args[0]) }) })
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

// clauses compiles a comprehension from its ith part on, and then calls element with its variables in scope.
func (s *scope) clauses(node *syntax.Expr, st *stream, i int, element func()) {
	if i == len(node.Args) {
		element()
		return
	}
	c, e := &st.clauses[i-1], s.expr(node.Args[i])
	if node.Vars[i] == nil {
		e = s.condition(e)
		c.filter = e.test
		s.learn(e.yes...)
		s.clauses(node, st, i+1, element)
		return
	}
	restore := s.loopOver(s.iterable(e), node.Vars[i], c)
	c.cost = s.measured(func() { s.clauses(node, st, i+1, element) })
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
