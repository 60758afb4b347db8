package compile

import (
	"cmp"
	"slices"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// A step runs a statement and reports whether it returned.
type step = predicate

// A returned is a return whose values are converted once all returns have been seen.
type returned struct {
	pos   syntax.Pos
	exprs []*expr
	eval  evaluator
}

// assigned adds the names that statements assign to a set.
func assigned(list []*syntax.Stmt, names map[string]bool) map[string]bool {
	for _, stmt := range list {
		if stmt.Kind == syntax.Assign {
			for _, name := range stmt.Names {
				names[name.Text] = true
			}
		}
		for _, block := range stmt.Blocks {
			assigned(block, names)
		}
	}
	return names
}

func (s *scope) body() {
	r := s.routine
	changes := assigned(r.decl.Steps, map[string]bool{})
	var steps []step
	for i, f := range r.inputs.Fields {
		slot := i
		if changes[f.Name] { // the constraints go on seeing the input as it arrived
			slot = s.newSlot()
			steps = append(steps, store(slot, inSlot(f.Type, i).eval))
		}
		s.define(f.Name, f.Type, slot, local)
	}
	for i, f := range r.outputs.Fields {
		if s.vars[f.Name] == nil {
			s.vars[f.Name] = &variable{name: f.Name, typ: f.Type, slot: len(r.inputs.Fields) + i}
		}
	}
	block, ends := s.block(r.decl.Steps)
	r.body = sequence(append(steps, block), 0)
	if len(r.outputs.Fields) == 0 {
		s.inferResult(ends)
	} else if !ends {
		s.requireOutputs(0)
	}
}

// requireOutputs reports the outputs that may be unassigned at pos, or else at the end.
func (s *scope) requireOutputs(pos syntax.Pos) {
	for _, f := range s.routine.decl.Outputs {
		if v := s.vars[f.Name.Text]; v != nil && !s.knows(fact{root: v}) && !s.routine.decl.Broken {
			s.errorf(cmp.Or(pos, f.Name.Pos), "assign it on every path, or return it", "the output %s may be left unassigned", v.name)
		}
	}
}

func (s *scope) inferResult(ends bool) {
	r := s.routine
	count := 0
	for _, ret := range s.returns {
		count = max(count, len(ret.exprs))
	}
	if r.result != nil {
		count = 1
	}
	if count > 0 && !ends && !r.decl.Broken {
		s.errorf(r.decl.Name.Pos, "end it with return or fail", "%s does not return a value on every path", r.decl.Name.Text)
	}
	columns := make([][]*expr, count)
	returns := slices.DeleteFunc(s.returns, func(ret *returned) bool { return !s.countResults(ret.pos, len(ret.exprs), count) })
	for _, ret := range returns {
		for i, e := range ret.exprs {
			columns[i] = append(columns[i], e)
		}
	}
	types := make([]*value.Type, count)
	for i, column := range columns {
		types[i] = settle(joinAll(column))
	}
	switch {
	case r.result != nil:
		types[0] = r.result
	case count == 1:
		r.result = types[0]
	case count > 1:
		r.result, r.parts = value.AnyList, types
	default:
		r.result = value.NullType
		s.warnf(r.decl.Name.Pos, "declare outputs or return a value", "%s has no result, so it always gives null", r.decl.Name.Text)
	}
	for _, ret := range returns {
		for i, e := range ret.exprs {
			ret.exprs[i] = s.convert(e, types[i])
		}
		if ret.eval = constant(r.result, value.Value{}).eval; count == 1 {
			ret.eval = ret.exprs[0].eval
		} else if count > 1 {
			ret.eval = s.gather(value.AnyList, ret.exprs, value.OfList).eval
		}
	}
}

func (s *scope) countResults(pos syntax.Pos, have, want int) bool {
	if have != want && !s.routine.decl.Broken {
		s.errorf(pos, "", "expected %d value(s), found %d", want, have)
	}
	return have == want
}

func store(slot int, eval evaluator) step {
	return func(m *machine) bool {
		m.vars[slot] = eval(m)
		return false
	}
}

func sequence(steps []step, cost int) step {
	if len(steps) == 1 && cost == 0 {
		return steps[0]
	}
	return func(m *machine) bool {
		m.Step(cost)
		for _, step := range steps {
			if step(m) {
				return true
			}
		}
		return false
	}
}

// block compiles statements, and reports whether control never passes the last.
func (s *scope) block(list []*syntax.Stmt) (run step, ends bool) {
	steps := make([]step, len(list))
	cost := s.measured(func() {
		for i, stmt := range list {
			if ends && !s.routine.decl.Broken {
				s.errorf(stmt.Pos, "", "this step can never run")
			}
			s.cost++
			s.reads = s.reads[:0]
			run, last := s.stmt(stmt)
			steps[i], ends = run, ends || last
		}
	})
	return sequence(steps, cost), ends
}

func (s *scope) stmt(stmt *syntax.Stmt) (run step, ends bool) {
	switch stmt.Kind {
	case syntax.Assign:
		return s.assignment(stmt), false
	case syntax.Return:
		return s.returnStmt(stmt), true
	case syntax.Fail:
		message, pos := s.message(stmt.Names[0]), stmt.Pos
		return func(m *machine) bool { panic(refusal{{Kind: Runtime, Message: message(m), Pos: pos}}) }, true
	case syntax.If:
		return s.ifStmt(stmt)
	case syntax.For:
		return s.forStmt(stmt), false
	}
	return s.whileStmt(stmt)
}

func (s *scope) assignment(stmt *syntax.Stmt) step {
	e := s.expr(stmt.Exprs[0])
	if len(stmt.Names) == 1 {
		return s.assign(stmt.Names[0], e)
	}
	if !e.is(value.Invalid) && len(e.parts) != len(stmt.Names) {
		e = s.reject(e.pos, "", "expected a call with %d results", len(stmt.Names))
	}
	whole := s.newSlot()
	steps := []step{store(whole, e.eval)}
	for i, name := range stmt.Names {
		part := invalid()
		if e.parts != nil {
			part = computed(e.parts[i], func(m *machine) value.Value {
				if v := m.vars[whole]; v.IsObject() {
					return v.Values()[i]
				}
				return m.vars[whole].Items()[i]
			})
		}
		steps = append(steps, s.assign(name, part.at(name.Pos)))
	}
	return sequence(steps, len(steps))
}

func (s *scope) assign(name syntax.Name, e *expr) step {
	v := s.vars[name.Text]
	if v == nil {
		v = &variable{name: name.Text, typ: settle(e.typ), slot: s.newSlot()}
		s.vars[name.Text] = v
	}
	run := store(v.slot, s.convert(e, v.typ).eval)
	v.changed = s.clock
	if s.learn(fact{root: v}); v.typ.Kind == value.Optional && !e.is(value.Optional, value.Any) {
		s.learn(fact{v, v.name})
	}
	return run
}

func (s *scope) returnStmt(stmt *syntax.Stmt) step {
	r, exprs := s.routine, s.exprs(stmt.Exprs)
	outputs := r.outputs.Fields
	switch {
	case len(outputs) == 0:
		ret := &returned{pos: stmt.Pos, exprs: exprs}
		s.returns = append(s.returns, ret)
		return func(m *machine) bool {
			m.result = ret.eval(m)
			return true
		}
	case len(exprs) == 0:
		s.requireOutputs(stmt.Pos)
		return func(*machine) bool { return true }
	case !s.countResults(stmt.Pos, len(exprs), len(outputs)):
		return nil
	}
	// All values are computed before any output changes, since they may read the outputs.
	first, spare := len(r.inputs.Fields), s.slots
	s.slots += len(exprs)
	evals := make([]evaluator, len(exprs))
	for i, e := range exprs {
		evals[i] = s.convert(e, outputs[i].Type).eval
	}
	return func(m *machine) bool {
		for i, eval := range evals {
			m.vars[spare+i] = eval(m)
		}
		copy(m.vars[first:], m.vars[spare:spare+len(evals)])
		return true
	}
}

func (s *scope) ifStmt(stmt *syntax.Stmt) (run step, ends bool) {
	tests, blocks := make([]predicate, len(stmt.Exprs)), make([]step, len(stmt.Exprs)+1)
	var afterAll []fact // what holds after every branch that goes on
	ends = true
	s.assuming(nil, func() {
		var failed []fact // what the tests that failed have proved
		for i := range blocks {
			var body []*syntax.Stmt
			if i < len(stmt.Blocks) {
				body = stmt.Blocks[i]
			}
			cond := &expr{}
			if i < len(tests) {
				cond = s.condition(s.expr(stmt.Exprs[i]))
				tests[i] = cond.test
			}
			s.assuming(nil, func() {
				mark, branchEnds := len(s.trail), false
				s.learn(cond.yes...)
				if blocks[i], branchEnds = s.block(body); branchEnds {
					return
				}
				if ends {
					afterAll, ends = append(s.learnedSince(mark), failed...), false
				}
				afterAll = slices.DeleteFunc(afterAll, func(f fact) bool { return !s.knows(f) })
			})
			s.learn(cond.no...)
			failed = append(failed, cond.no...)
		}
	})
	s.learn(afterAll...)
	return func(m *machine) bool {
		for i, test := range tests {
			if test(m) {
				return blocks[i](m)
			}
		}
		return blocks[len(tests)](m)
	}, ends
}

// enterLoop forgets what is known about the variables that a later pass may find changed.
func (s *scope) enterLoop(body []*syntax.Stmt) {
	for name := range assigned(body, map[string]bool{}) {
		if v := s.vars[name]; v != nil {
			v.changed = s.clock
		}
	}
}

func (s *scope) forStmt(stmt *syntax.Stmt) step {
	list := s.iterable(s.expr(stmt.Exprs[0]))
	s.enterLoop(stmt.Blocks[0])
	var run step
	s.assuming(nil, func() {
		var loop clause
		restore := s.loopOver(list, stmt.Names, &loop)
		body, _ := s.block(stmt.Blocks[0])
		run = (&stream{clauses: []clause{loop}}).until(body, false)
		restore()
	})
	return run
}

func (s *scope) whileStmt(stmt *syntax.Stmt) (run step, ends bool) {
	s.enterLoop(stmt.Blocks[0])
	var cond *expr
	var body step
	cost := s.measured(func() { cond = s.condition(s.expr(stmt.Exprs[0])) })
	s.assuming(cond.yes, func() { body, _ = s.block(stmt.Blocks[0]) })
	s.learn(cond.no...)
	test, pos := cond.test, stmt.Pos
	return func(m *machine) bool {
		for m.Step(cost); test(m); m.Step(cost) {
			if m.at = pos; body(m) {
				return true
			}
		}
		return false
	}, cond.constant && cond.value.Bool()
}
