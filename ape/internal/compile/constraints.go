package compile

import (
	"fmt"
	"slices"
	"strings"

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
	skip          bool
}

func (s *scope) constraints() {
	r := s.routine
	for i, f := range r.inputs.Fields {
		s.define(f.Name, f.Type, i, input)
	}
	for i, f := range r.outputs.Fields {
		s.define(f.Name, f.Type, len(r.inputs.Fields)+i, output)
	}
	reads := map[*rule][]*variable{} // its message included
	for _, c := range r.decl.Constraints {
		if c.Expr == nil {
			s.remark(c)
			continue
		}
		rule, post := s.rule(c)
		if reads[rule] = slices.Clone(s.reads); post {
			r.post = append(r.post, rule)
			continue
		}
		r.pre = append(r.pre, rule)
		if s.describe(c); c.Let.Text == "" && !s.sources.Failed() {
			s.addKeywords(c.Expr, "")
		}
	}
	r.recheck = append(letsReadBy(r.post, r.pre, reads), r.post...)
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
	if task != nil && text != "" {
		task.Rules = append(task.Rules, text)
	}
}

func (s *scope) rule(c *syntax.Constraint) (r *rule, post bool) {
	r = &rule{label: c.Label, source: c.Source, pos: c.Pos, binds: -1, skip: c.Skip}
	s.reads = s.reads[:0]
	var e *expr
	r.cost = s.measured(func() { e = s.expr(c.Expr) })
	seen := map[*variable]bool{}
	for _, v := range s.reads {
		switch post = post || v.post; {
		case seen[v]:
		case v.role == bound:
			r.needs = append(r.needs, v.slot)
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
	if c.Let.Text == "" {
		r.holds = s.condition(e).test
	} else {
		s.let(c, r, e).post = post
	}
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

// message compiles text with {name.field} in it.
func (s *scope) message(text syntax.Name) func(*machine) string {
	var literals []string
	var inserts []evaluator
	rest, from := text.Text, 0
	for {
		open := strings.IndexByte(rest[from:], '{')
		length := strings.IndexAny(rest[from+open+1:], "{}")
		if open < 0 || length < 0 {
			break
		}
		open += from
		inside := rest[open+1 : open+1+length]
		if from = open + 1; rest[from+length] == '}' && inside != "" && syntax.IsName(string([]rune(inside)[0])) && !strings.Contains(inside, ":") {
			literals, inserts = append(literals, rest[:open]), append(inserts, s.insert(text.Pos, inside))
			rest, from = rest[from+length+1:], 0
		}
	}
	return func(m *machine) string {
		var b strings.Builder
		for i, insert := range inserts {
			fmt.Fprintf(&b, "%s%s", literals[i], m.show(insert(m), m.Text))
		}
		return b.String() + rest
	}
}

func (s *scope) insert(pos syntax.Pos, path string) evaluator {
	var node *syntax.Expr
	names := strings.Split(path, ".")
	for _, name := range names {
		if !syntax.IsName(name) || len(names) > s.settings.Depth {
			return s.reject(pos, "give the value a name first", "a message can insert {name} or {name.field}, not {%s}", path).eval
		}
		if node == nil {
			node = &syntax.Expr{Kind: syntax.Ident, Pos: pos, Text: name}
		} else {
			node = &syntax.Expr{Kind: syntax.SafeMember, Pos: pos, Text: name, Args: []*syntax.Expr{node}}
		}
	}
	eval, root := s.expr(node).eval, s.vars[names[0]]
	return func(m *machine) value.Value {
		if root != nil && m.vars[root.slot].Kind() == value.Invalid { // a let that was skipped
			return value.Value{}
		}
		return eval(m)
	}
}

// show formats a value for a message, and cuts it short if it is long.
func (m *machine) show(v value.Value, format func(value.Value) string) string {
	const most = 200
	if v.Kind() == value.List && len(v.Items()) > most {
		v = value.OfList(v.Items()[:most])
	}
	text := format(v)
	if cut := fmt.Sprintf("%.*s", most, text); len(cut) < len(text) {
		return cut + "..."
	}
	return text
}

// explain returns the message of a rule that does not hold.
func (m *machine) explain(r *rule, quote bool) string {
	if r.message != nil {
		return r.message(m)
	}
	message := r.source + " does not hold"
	if !quote || len(r.inputs) == 0 {
		return message
	}
	values := make([]string, len(r.inputs))
	for i, v := range r.inputs {
		values[i] = v.name + " = " + m.show(m.vars[v.slot], func(v value.Value) string { return string(m.AppendJSON(nil, v)) })
	}
	return message + " (" + strings.Join(values, ", ") + ")"
}

// check runs rules in the current frame and returns all that fail. It quotes the values of
// inputs only if asked, since those of a nested call may come from the context or the history.
func (m *machine) check(rules []*rule, kind FaultKind, quote bool) (faults []Fault) {
	for next := 0; next < len(rules); {
		m.checkFrom(rules, &next, &faults, kind, quote)
	}
	return faults
}

// checkFrom stops early after a rule that could not be evaluated.
func (m *machine) checkFrom(rules []*rule, next *int, faults *[]Fault, kind FaultKind, quote bool) {
	vars, top, finished := m.vars, m.top, false
	defer func() {
		if finished {
			return
		}
		r, cause := rules[*next-1], m.faultsOf(recover())
		if cause[0].Kind == Limit {
			panic(refusal(cause))
		}
		m.vars, m.top = vars, top
		*faults = append(*faults, Fault{kind, r.label, r.path, r.source + " could not be checked: " + cause[0].Message, r.pos})
	}()
	for *next < len(rules) {
		r := rules[*next]
		*next++
		if r.binds >= 0 {
			vars[r.binds] = value.Unknown()
		}
		if r.skipped(vars) {
			continue
		}
		m.at = r.pos
		if m.Step(r.cost); !r.holds(m) && !r.skip {
			message := m.explain(r, quote)
			m.Alloc(len(message))
			*faults = append(*faults, Fault{kind, r.label, r.path, message, r.pos})
		}
	}
	finished = true
}

func (r *rule) skipped(vars []value.Value) bool {
	for _, slot := range r.needs {
		if vars[slot].Kind() == value.Invalid {
			return true
		}
	}
	return false
}
