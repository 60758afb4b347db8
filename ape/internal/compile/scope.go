package compile

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

type role uint8

const (
	local role = iota
	input
	output
	bound // by let
)

type variable struct {
	name    string
	typ     *value.Type
	slot    int
	role    role
	post    bool // it is, or depends on, an output
	mayLack bool // it is, or depends on, a let that can be skipped
	isRead  bool
	changed int // the clock when it was last assigned
}

// A fact is that a path from a variable is not null or, with no path, that the variable is assigned.
type fact struct {
	root *variable // nil for the context
	path string
}

type learned struct {
	fact
	before int
}

// A scope is the state of compiling one routine.
type scope struct {
	*compiler
	routine  *routine
	vars     map[string]*variable
	slots    int
	cost     int  // operations compiled so far
	constant bool // a default is being compiled
	inSteps  bool // of a task, which may read neither context nor history
	reads    []*variable
	returns  []*returned

	readsAllCalls bool // the constraint that is being compiled does

	// Facts are undone from a trail rather than copied for each branch, to keep compiling linear.
	facts map[fact]int // the clock when each was learned
	trail []learned
	clock int
}

func (c *compiler) newScope(r *routine) *scope {
	return &scope{compiler: c, routine: r, vars: map[string]*variable{}, facts: map[fact]int{}}
}

func (s *scope) newSlot() int {
	s.slots++
	return s.slots - 1
}

// define adds a variable that already has its value.
func (s *scope) define(name string, t *value.Type, slot int, role role) *variable {
	v := &variable{name: name, typ: t, slot: slot, role: role, post: role == output}
	s.vars[name] = v
	s.learn(fact{root: v})
	return v
}

// shadow defines a loop's variable until the returned function is called.
func (s *scope) shadow(name string, t *value.Type) (*variable, func()) {
	outer := s.vars[name]
	return s.define(name, t, s.newSlot(), local), func() {
		if s.vars[name] = outer; outer == nil {
			delete(s.vars, name)
		}
	}
}

func (s *scope) learn(facts ...fact) {
	for _, f := range facts {
		s.clock++
		s.trail = append(s.trail, learned{f, s.facts[f]})
		s.facts[f] = s.clock
	}
}

func (s *scope) knows(f fact) bool {
	if f.root == nil || f.path == "" {
		return s.facts[f] > 0
	}
	return s.facts[f] > f.root.changed
}

// assuming compiles with some facts added, and then forgets all that was learned.
func (s *scope) assuming(facts []fact, compile func()) {
	mark := len(s.trail)
	s.learn(facts...)
	compile()
	for _, l := range slices.Backward(s.trail[mark:]) {
		s.facts[l.fact] = l.before
	}
	s.trail = s.trail[:mark]
}

func (s *scope) learnedSince(mark int) []fact {
	var facts []fact
	for _, l := range s.trail[mark:] {
		facts = append(facts, l.fact)
	}
	return facts
}

// notNull returns the facts that hold when e is not null: for a?.b, those of a and of a.b.
func (s *scope) notNull(e *syntax.Expr) []fact {
	var facts []fact
	path := e.Path()
	name, _, _ := strings.Cut(path, ".")
	for path != "" {
		facts = append(facts, fact{s.vars[name], path})
		path = path[:max(strings.LastIndexByte(path, '.'), 0)]
	}
	return facts
}

// narrowed drops the question mark from the type of a path that is known not to be null.
func (s *scope) narrowed(node *syntax.Expr, e *expr) *expr {
	if e.typ.Kind == value.Optional {
		if facts := s.notNull(node); len(facts) > 0 && s.knows(facts[0]) {
			return e.as(e.typ.Elem)
		}
	}
	return e
}

// measured returns the cost of what compile adds.
func (s *scope) measured(compile func()) int {
	before := s.cost
	compile()
	cost := s.cost - before
	s.cost = before
	return cost + 1
}

// reject reports an error and returns an expression that causes no further ones.
func (s *scope) reject(pos syntax.Pos, hint, format string, args ...any) *expr {
	s.errorf(pos, hint, format, args...)
	return invalid()
}

// mayRead reports an error unless the context and the history can be read here.
func (s *scope) mayRead(pos syntax.Pos, what string) {
	if s.constant || s.inSteps || s.routine.kind == entityRoutine {
		s.errorf(pos, "", "%s, which only a task's constraints may do", what)
	}
}

func (r *routine) needs(fields ...*ContextField) {
	for _, f := range fields {
		if !slices.Contains(r.context, f) {
			r.context = append(r.context, f)
		}
	}
}

// require compiles a routine that this one runs, and reports whether it can be called.
func (s *scope) require(r *routine, pos syntax.Pos) bool {
	name := r.decl.Name.Text
	if r.progress == underway {
		s.errorf(pos, "use a loop", "%s would call itself, and recursion is not allowed", name)
		return false
	}
	if s.active < s.settings.Depth {
		s.compileRoutine(r)
	}
	if r.progress != done || r.depth+1 >= s.settings.Depth {
		s.errorf(pos, "", "calls are nested more than %d deep", s.settings.Depth)
		return false
	}
	if r.kind == fnRoutine && (r.history || len(r.context) > 0) {
		s.mayRead(pos, name+" reads the context or the history")
	}
	s.routine.depth = max(s.routine.depth, r.depth+1)
	s.routine.history = s.routine.history || r.history
	s.routine.originReads += min(r.originReads, 1)
	s.routine.needs(r.context...)
	s.readIndexes(r.indexes)
	return true
}

// requireEntity compiles the constraints that run when a value of type t is built.
func (s *scope) requireEntity(t *value.Type, pos syntax.Pos) {
	if r := s.entities[leaf(t)]; r != nil {
		s.require(r, pos)
	}
}

func (c *compiler) compileRoutine(r *routine) {
	if r.progress != waiting {
		return
	}
	r.progress = underway
	c.active++
	s := c.newScope(r)
	s.slots = len(r.inputs.Fields) + len(r.outputs.Fields)
	if r.kind == entityRoutine {
		for _, f := range r.inputs.Fields {
			s.requireEntity(f.Type, r.decl.Name.Pos)
		}
	}
	s.constraints()
	if r.decl.HasSteps {
		s.vars, s.inSteps = map[string]*variable{}, r.kind == taskRoutine
		s.body()
	}
	r.slots, r.progress = s.slots, done
	c.active--
}
