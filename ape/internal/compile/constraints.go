package compile

import (
	"slices"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// A rule is a compiled condition or let.
type rule struct {
	label, source string
	path          string // of the one input that it reads
	pos           syntax.Pos
	cost          int
	holds         predicate
	binds         int   // the slot of a let, or -1
	needs         []int // the slots of the lets that it reads
	inputs        []*variable
	message       func(*machine) string // nil for the default
	asks          string                // the whole constraint as written, if it ends in "else ask"
	skip          bool
	readsAllCalls bool
	readsOrigin   bool
	conditional   bool // it reads a let that can be skipped, and is then skipped too
}

// A Constraint describes a condition, or a let with a message.
type Constraint struct {
	Label, Source string
	Pos           syntax.Pos
}

func (s *scope) constraints() {
	r := s.routine
	for i, f := range r.inputs.Fields {
		s.define(f.Name, f.Type, i, input)
	}
	for i, f := range r.outputs.Fields {
		s.define(f.Name, f.Type, len(r.inputs.Fields)+i, output)
	}
	if r.task != nil && r.task.Shared != nil {
		s.defineSharedVariables(r.task.Shared)
	}
	reads := map[*rule][]*variable{} // its message included
	for _, c := range r.decl.Constraints {
		if c.Expr == nil {
			s.remark(c)
			continue
		}
		if c.Let.Text == "" || c.Message.Pos != 0 {
			s.Constraints = append(s.Constraints, Constraint{c.Label, c.Source, c.Pos})
		}
		originReads := r.originReads
		rule, post := s.rule(c)
		rule.readsOrigin = r.originReads > originReads
		if reads[rule] = slices.Clone(s.reads); post {
			r.post = append(r.post, rule)
			continue
		}
		r.pre = append(r.pre, rule)
		if s.describe(c); c.Let.Text == "" && !c.Ask && !rule.conditional && !s.sources.Failed() {
			s.addKeywords(c.Expr, "")
		}
	}
	r.recheck = append(letsReadBy(r.post, r.pre, reads), r.post...)
	s.forbidAllCallsAfterwards()
	s.refuseOriginIn(r.recheck)
	s.warnOfUnusedLets(reads)
}

// warnOfUnusedLets passes over a let with a message, which is a rule in its own right.
func (s *scope) warnOfUnusedLets(reads map[*rule][]*variable) {
	used := map[*variable]bool{}
	for _, variables := range reads {
		for _, v := range variables {
			used[v] = true
		}
	}
	for _, c := range s.routine.decl.Constraints {
		if name := c.Let.Text; name != "" && c.Message.Pos == 0 && !used[s.vars[name]] {
			s.warnf(c.Let.Pos, "use it in a constraint, or remove it", "%s is never used, so its value is not checked", name)
		}
	}
}

// letsReadBy returns the lets among pre that post reads, directly or not.
func letsReadBy(post, pre []*rule, reads map[*rule][]*variable) []*rule {
	needed := map[int]bool{}
	need := func(r *rule) {
		for _, v := range reads[r] {
			needed[v.slot] = true
		}
	}
	for _, r := range post {
		need(r)
	}
	var lets []*rule
	for _, r := range slices.Backward(pre) {
		if needed[r.binds] {
			need(r)
			lets = append(lets, r)
		}
	}
	slices.Reverse(lets)
	return lets
}

// remark handles a note or "deterministic".
func (s *scope) remark(c *syntax.Constraint) {
	switch task := s.routine.task; {
	case task == nil:
		s.errorf(c.Pos, "describe a field with a string after its type", "an entity's constraints must be expressions")
	case !c.Deterministic:
		task.Notes = append(task.Notes, c.Message.Text)
		s.Notes = append(s.Notes, syntax.Problem{Pos: c.Pos, Message: c.Message.Text})
	case task.Contract && !s.routine.decl.Broken:
		s.errorf(c.Pos, "remove it, or give the task steps", "deterministic cannot be enforced on a contract")
	}
}

// describe adds a precondition to what the model is told.
func (s *scope) describe(c *syntax.Constraint) {
	task, text := s.routine.task, c.Message.Text
	if text == "" && c.Let.Text == "" {
		text = c.Source
	}
	if c.Ask {
		text = "A person is asked to approve the call in this case: " + text
	}
	if task != nil && text != "" {
		task.Rules = append(task.Rules, text)
	}
}

func (s *scope) rule(c *syntax.Constraint) (r *rule, post bool) {
	r = &rule{label: c.Label, source: c.Source, pos: c.Pos, binds: -1, skip: c.Skip}
	s.reads, s.readsAllCalls = s.reads[:0], false
	var e *expr
	r.cost = s.measured(func() { e = s.expr(c.Expr) })
	seen := map[*variable]bool{}
	for _, v := range s.reads {
		switch post = post || v.post; {
		case seen[v]:
		case v.role == bound:
			r.needs, r.conditional = append(r.needs, v.slot), r.conditional || v.mayLack
		case v.role == input:
			r.inputs = append(r.inputs, v)
		}
		seen[v] = true
	}
	if len(r.inputs) == 1 {
		r.path = "/" + r.inputs[0].name
	}
	if c.Message.Pos != 0 {
		r.message = s.message(c.Message)
		if !post && slices.ContainsFunc(s.reads, func(v *variable) bool { return v.post }) {
			s.errorf(c.Message.Pos, "", "a precondition's message cannot show an output, which does not exist yet")
		}
	}
	if c.Ask {
		s.ask(c, r, post)
	}
	if c.Let.Text == "" {
		r.holds = s.condition(e).test
	} else {
		v := s.let(c, r, e)
		v.post, v.mayLack = post, c.Skip || r.conditional
	}
	r.readsAllCalls = s.readsAllCalls
	return r, post
}

func (s *scope) let(c *syntax.Constraint, r *rule, e *expr) *variable {
	if s.vars[c.Let.Text] != nil {
		s.errorf(c.Let.Pos, "", "the name %s is taken", c.Let.Text)
	}
	t, guarded := settle(e.typ), c.Skip || c.Message.Pos != 0
	if c.Message.Pos != 0 && !e.is(value.Optional, value.Any, value.Invalid) {
		s.errorf(c.Let.Pos, `write the condition as a constraint of its own, such as not is_empty(x) else "..."`,
			"this else can never fail: it tests for null, and %s is always a %s", c.Let.Text, t)
	}
	if guarded {
		t = t.NotNull()
	}
	slot, eval := s.newSlot(), e.eval
	r.binds, r.holds = slot, func(m *machine) bool {
		v := eval(m)
		if guarded && v.Kind() == value.Null {
			return false
		}
		m.vars[slot] = v
		return true
	}
	return s.define(c.Let.Text, t, slot, bound)
}
