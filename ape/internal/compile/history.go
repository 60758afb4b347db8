package compile

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/journal"
)

// A Query is one use of calls or results.
type Query struct {
	Tasks   []*Task
	Names   []string
	Results bool
}

// A History answers queries with entries made by [Task.Entry] and [Task.WithOutput].
type History interface {
	// Entries also reports whether any of them is from [Task.WithUnreadOutput].
	Entries(q *Query) (entries []value.Value, unread bool, err error)
	// AllCalls is [journal.History.AllCalls], at the time of the call.
	AllCalls(index journal.Index, values []json.RawMessage) []*journal.Entry
}

func entryType(name string, input, output *value.Type) *value.Type {
	t := &value.Type{Kind: value.Entity, Name: name}
	t.AddField(&value.Field{Name: "tool", Type: value.StringType})
	t.AddField(&value.Field{Name: "seq", Type: value.IntegerType})
	t.AddField(&value.Field{Name: "turn", Type: value.IntegerType})
	t.AddField(&value.Field{Name: "input", Type: input})
	t.AddField(&value.Field{Name: "at", Type: value.DateTimeType})
	if output != nil {
		t.AddField(&value.Field{Name: "output", Type: output})
	}
	return t
}

func (s *scope) history(node *syntax.Expr) *expr {
	q, pos := s.query(node), node.Pos
	if q == nil {
		return invalid()
	}
	return computed(value.ListOf(s.entryOf(q, pos)), func(m *machine) value.Value {
		m.at = pos
		return m.answer(q)
	})
}

// query finds the tasks that are a call's arguments. It returns nil after an error.
func (s *scope) query(node *syntax.Expr) *Query {
	s.mayRead(node.Pos, "this reads the history")
	s.routine.history = true
	q := &Query{Results: node.Text == "results"}
	for _, arg := range node.Args {
		r := s.routine.module.findRoutine(arg.Path())
		if r == nil || r.task == nil {
			hint := syntax.DidYouMean(arg.Path(), s.routine.module.routineNames())
			if hint == "" || r != nil {
				hint = "declare a task with the tool's name and the fields that you read"
			}
			s.errorf(arg.Start(), hint, "%s takes the names of tasks", node.Text)
			return nil
		}
		if r.decl.Broken {
			return nil
		}
		r.task.ResultsAreRead = r.task.ResultsAreRead || q.Results
		r.task.CallsAreRead = r.task.CallsAreRead || !q.Results
		if !slices.Contains(q.Names, r.task.Name) {
			q.Tasks, q.Names = append(q.Tasks, r.task), append(q.Names, r.task.Name)
		}
	}
	if len(q.Tasks) == 0 {
		s.errorf(node.Pos, "", "%s needs the name of a task", node.Text)
		return nil
	}
	return q
}

// entryOf returns the type of a query's entries. Queries of the same tools share it.
func (s *scope) entryOf(q *Query, pos syntax.Pos) *value.Type {
	name := "a call of "
	var output *value.Type
	if q.Results {
		name, output = "a result of ", q.Tasks[0].outputOrAny()
		for _, t := range q.Tasks[1:] {
			if !sameShape(output, t.outputOrAny()) {
				s.errorf(pos, "", "%s returns %s, but %s returns %s", q.Names[0], output, t.Name, t.outputOrAny())
			}
		}
	}
	key := queryKey{s.routine.module, name + strings.Join(q.Names, " or ")}
	if s.queries[key] == nil {
		s.queries[key] = entryType(key.name, mergedInputs(q), output)
	}
	return s.queries[key]
}

type queryKey struct {
	module *Module
	name   string
}

// sameShape also accepts two tasks' lists of outputs that are written alike.
func sameShape(a, b *value.Type) bool {
	return a.Same(b) || strings.HasSuffix(a.Name, ".output") && strings.HasSuffix(b.Name, ".output") &&
		slices.Equal(a.Names, b.Names) && slices.EqualFunc(fieldTypes(a), fieldTypes(b), (*value.Type).Same)
}

func (t *Task) outputOrAny() *value.Type {
	if t.Output == nil {
		return value.AnyType
	}
	return t.Output
}

func mergedInputs(q *Query) *value.Type {
	if len(q.Tasks) == 1 {
		return q.Tasks[0].Input
	}
	merged := &value.Type{Kind: value.Entity, Name: "the input of " + strings.Join(q.Names, " or "), Merged: true}
	holders := map[string]int{}
	for _, t := range q.Tasks {
		for _, f := range t.Input.Fields {
			holders[f.Name]++
			merged.AddField(&value.Field{Name: f.Name, Type: f.Type})
			i, _ := merged.Index(f.Name)
			if shared := merged.Fields[i]; !shared.Type.NotNull().Same(f.Type.NotNull()) {
				shared.Type = value.AnyType
			} else if f.Type.Kind == value.Optional {
				shared.Type = f.Type
			}
		}
	}
	for _, f := range merged.Fields {
		if holders[f.Name] < len(q.Tasks) {
			f.Type = f.Type.OrNull()
		}
	}
	return merged
}

type answer struct {
	query   *Query
	entries value.Value
}

// answer asks the history once a call, however often a loop comes back to the query.
func (m *machine) answer(q *Query) value.Value {
	m.Step(len(m.answers) >> 4)
	for _, a := range m.answers {
		if a.query == q {
			return a.entries
		}
	}
	var entries []value.Value
	if m.env.History != nil {
		found, unread, err := m.env.History.Entries(q)
		if err != nil {
			value.Exceed("%v", err)
		}
		entries = found
		if unread {
			m.unreadTool = strings.Join(q.Names, " or ")
		}
	}
	m.Step(len(entries))
	m.answers = append(m.answers, answer{q, value.OfList(entries)})
	return value.OfList(entries)
}

// Entry returns an earlier call as calls shows it. A field that does not fit its type is an
// error only for a rule that reads it.
func (t *Task) Entry(e *journal.Entry) value.Value {
	m := t.program.machine(nil)
	defer m.release()
	unknown := func() []value.Value { return slices.Repeat([]value.Value{value.Unknown()}, len(t.Input.Fields)) }
	fields := unknown()
	if m.decoder.DecodeFields(orEmpty(e.Input), t.Input, m.lenient(), fields) != nil {
		fields = unknown()
	}
	t.hideUnkept(fields, e)
	return t.EntryOf(e, &Input{fields: fields}, value.Value{})
}

// EntryOf returns the entry of a call that has been decoded already.
func (t *Task) EntryOf(e *journal.Entry, in *Input, output value.Value) value.Value {
	at := value.Unknown()
	if !e.At.IsZero() {
		at = value.OfTime(e.At.In(t.program.settings.Zone))
	}
	return value.OfEntity(t.entry, []value.Value{value.OfString(t.Name), value.OfInt(int64(e.Seq)), value.OfInt(int64(e.Turn)), value.OfEntity(t.Input, in.fields), at, output})
}

// WithUnreadOutput returns an entry of results whose output is an error for a rule that reads it.
func (t *Task) WithUnreadOutput(entry value.Value) value.Value {
	fields := slices.Clone(entry.Values())
	fields[len(fields)-1] = value.Unknown()
	return value.OfEntity(t.entry, fields)
}

// WithOutput returns an entry as results shows it. It reports false if the output is not valid.
func (t *Task) WithOutput(entry value.Value, output string) (value.Value, bool) {
	m := t.program.machine(&Env{})
	defer m.release()
	fields := slices.Clone(entry.Values())
	faults := m.protect(func() { fields[len(fields)-1] = m.readOutput(t, output) })
	return value.OfEntity(t.entry, fields), faults == nil
}
