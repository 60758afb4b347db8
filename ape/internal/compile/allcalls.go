package compile

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/journal"
)

// Each use of all_calls becomes a [journal.Index] for each of its tasks. It has types of its own for
// its entries and their inputs, so the compiler sees which fields are read through it. The store
// keeps only those.

// An allCalls is one use of all_calls.
type allCalls struct {
	tasks   []*Task
	indexes []*journal.Index // one for each task
	values  []evaluator      // of the fields in same

	entry, input *value.Type
	fields       []string              // those of the input that are read
	inputs       map[*syntax.Expr]bool // each x.input, and whether it is only there to have a field read
}

const maxHours = 100 * 366 * 24

func (s *scope) allCalls(node *syntax.Expr) *expr {
	tasks, named := *node, map[string]*syntax.Expr{}
	tasks.Args = nil
	for i, arg := range node.Args {
		switch name := node.Names[i]; {
		case name.Text == "":
			tasks.Args = append(tasks.Args, arg)
		case name.Text != "same" && name.Text != "hours":
			return s.reject(name.Pos, "it takes (task, ..., same: FIELDS, hours: N)", "all_calls has no parameter %s", name.Text)
		case named[name.Text] != nil:
			return s.reject(name.Pos, "", "%s is given twice", name.Text)
		default:
			named[name.Text] = arg
		}
	}
	q := s.query(&tasks)
	if q == nil {
		return invalid()
	}
	if named["same"] == nil {
		return s.reject(node.Pos, "add same: order_id, or same: [] for every call", "all_calls needs the fields that the calls must share")
	}
	a := &allCalls{tasks: q.Tasks, inputs: map[*syntax.Expr]bool{}}
	within := s.hours(named["hours"])
	for _, t := range q.Tasks {
		a.indexes = append(a.indexes, &journal.Index{Tool: t.Name, Within: within})
	}
	same := []*syntax.Expr{named["same"]}
	if same[0].Kind == syntax.List {
		same = same[0].Args
	}
	for _, field := range same {
		s.sameField(a, field)
	}
	input := *mergedInputs(q)
	a.input = &input
	a.entry = entryType("a call of "+strings.Join(q.Names, " or ")+" in any run", a.input, nil)
	s.allCallsOf[a.entry], s.allCallsOf[a.input] = a, a
	s.readIndexes(a.indexes)
	pos := node.Pos
	return computed(value.ListOf(a.entry), func(m *machine) value.Value { return a.answer(m, pos) })
}

func (s *scope) hours(node *syntax.Expr) time.Duration {
	if node == nil {
		return 0
	}
	e := s.expr(node)
	if !e.constant || !e.is(value.Integer) || e.value.Int() < 1 || e.value.Int() > maxHours {
		s.errorf(node.Start(), "for a shorter time, compare .at with context.now", "hours must be a whole number from 1 to %d, written out", maxHours)
		return 0
	}
	return time.Duration(e.value.Int()) * time.Hour
}

// sameField adds one of the fields that calls must share.
func (s *scope) sameField(a *allCalls, node *syntax.Expr) {
	path := node.Path()
	if path == "" {
		s.errorf(node.Start(), "write same: order_id, or same: [payee.iban, context.customer]", "same takes the names of fields")
		return
	}
	e := s.expr(node)
	if e.is(value.Invalid) {
		return
	}
	inContext := strings.HasPrefix(path, journal.ContextPrefix)
	switch {
	case inContext && s.vars["context"] != nil:
		s.errorf(node.Start(), "", "same cannot use an input that is named context")
		return
	case path == journal.ContextPrefix+"now":
		s.errorf(node.Start(), "use hours", "same cannot use context.now, which is not recorded")
		return
	}
	for i, t := range a.tasks {
		names, owner := strings.Split(path, "."), t.Input
		if inContext {
			names, owner = names[1:], &value.Type{Kind: value.Entity, Name: "context"}
			owner.AddField(s.routine.module.context[names[0]].Field)
		}
		f := s.fieldAt(owner, names, node)
		if f == nil {
			return
		}
		kind := f.Type.NotNull().Kind
		if !slices.Contains([]value.Kind{value.String, value.Enum, value.Integer, value.Decimal, value.Boolean, value.Date, value.Any}, kind) {
			s.errorf(node.Start(), "use a String, enum, Integer, Decimal, Boolean or Date", "same cannot compare a %s", f.Type)
			return
		}
		s.convert(e, f.Type.OrNull()) // only to check that the two can be equal
		field := journal.Field{Name: path, Numeric: kind == value.Decimal}
		if f.HasDefault {
			m := s.Program.machine(nil)
			m.protect(func() { field.Default = m.AppendJSON(nil, f.Default) }) // a constant of these types is small
			m.release()
		}
		a.indexes[i].Same = append(a.indexes[i].Same, field)
	}
	a.values = append(a.values, e.eval)
}

// fieldAt returns the field at a path into an entity. It reports an error and returns nil if there is none.
func (s *scope) fieldAt(owner *value.Type, names []string, node *syntax.Expr) *value.Field {
	i, found := owner.Index(names[0])
	if !found {
		s.noField(owner, syntax.Name{Pos: node.Start(), Text: names[0]})
		return nil
	}
	f := owner.Fields[i]
	switch {
	case len(names) == 1:
		return f
	case f.Type.NotNull().Kind != value.Entity || f.HasDefault:
		s.errorf(node.Start(), "", "same can look inside %s only if it is an entity with no default", f.Name)
		return nil
	}
	return s.fieldAt(f.Type.NotNull(), names[1:], node)
}

// readIndexes notes that the routine, and the constraint that is being compiled, read the indexes.
func (s *scope) readIndexes(indexes []*journal.Index) {
	for _, index := range indexes {
		s.readsAllCalls = true
		if !slices.Contains(s.routine.indexes, index) {
			s.routine.indexes = append(s.routine.indexes, index)
		}
	}
}

// forbidAllCallsAfterwards reports the constraints that would read all_calls once the call has run.
func (s *scope) forbidAllCallsAfterwards() {
	for _, r := range s.routine.recheck {
		if r.readsAllCalls {
			s.errorf(r.pos, "check it in a constraint that reads no output", "a postcondition cannot depend on all_calls, which is read before the call")
		}
	}
}

// noteFieldRead is told of each field that is read from an entity.
func (s *scope) noteFieldRead(owner *value.Type, node *syntax.Expr) {
	a := s.allCallsOf[owner]
	switch {
	case a == nil:
	case owner == a.input:
		a.fields = append(a.fields, node.Text)
		a.inputs[node.Args[0]] = true
	case node.Text == "turn":
		s.errorf(node.Pos, "read it from calls", "all_calls has no turn, since turns are counted within one run")
	case node.Text == "input" && !a.inputs[node]:
		a.inputs[node] = false
	}
}

// settleKeptFields completes the indexes, once every constraint has been compiled.
func (c *compiler) settleKeptFields() {
	for _, a := range c.allCallsOf {
		isReadWhole := false
		for _, onlyForField := range a.inputs {
			isReadWhole = isReadWhole || !onlyForField
		}
		for i, t := range a.tasks {
			a.indexes[i].Keep = slices.DeleteFunc(slices.Clone(t.Input.Names), func(name string) bool {
				return !isReadWhole && !slices.Contains(a.fields, name)
			})
		}
	}
}

// Indexes returns the indexes that the task's constraints read.
func (t *Task) Indexes() (indexes []journal.Index) {
	for _, index := range t.routine.indexes {
		indexes = append(indexes, *index)
	}
	return indexes
}

func (a *allCalls) answer(m *machine, pos syntax.Pos) value.Value {
	values := make([]json.RawMessage, len(a.values))
	for i, eval := range a.values {
		values[i] = m.AppendJSON(nil, eval(m))
	}
	m.at = pos
	if m.env.History == nil {
		return value.OfList(nil)
	}
	type found struct {
		*journal.Entry
		task *Task
	}
	var all []found
	for i, index := range a.indexes {
		m.Step(lookupSteps)
		for _, e := range m.env.History.AllCalls(*index, values) {
			all = append(all, found{e, a.tasks[i]})
		}
	}
	slices.SortStableFunc(all, func(a, b found) int { return a.At.Compare(b.At) })
	m.Step(len(all))
	entries := m.Make(len(all))
	for i, f := range all {
		f.Seq = i + 1
		entries[i] = f.task.Entry(f.Entry)
	}
	return value.OfList(entries)
}

// lookupSteps is what a look-up counts against a call's limit on steps, since each may be a query.
const lookupSteps = 1000

// hideUnkept makes the fields that an index did not keep an error to read, and not a default.
func (t *Task) hideUnkept(fields []value.Value, e *journal.Entry) {
	for i, name := range t.Input.Names {
		if e.Kept != nil && !slices.Contains(e.Kept, name) {
			fields[i] = value.Unknown()
		}
	}
}
