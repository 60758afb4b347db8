package compile

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// message compiles text with {expressions} in it.
func (s *scope) message(text syntax.Name) func(*machine) string {
	parsed := syntax.ParseMessage(s.sources, text, s.settings.Depth)
	inserts := make([]evaluator, len(parsed.Inserts))
	for i, node := range parsed.Inserts {
		inserts[i] = s.insert(node)
	}
	return func(m *machine) string {
		var b strings.Builder
		for i, insert := range inserts {
			b.WriteString(parsed.Literals[i])
			b.WriteString(m.show(insert(m), m.Text))
		}
		return b.String() + parsed.Literals[len(inserts)]
	}
}

// insert compiles one expression of a message. It gives null if it reads a let that was skipped,
// or is a plain path that leads through null.
func (s *scope) insert(node *syntax.Expr) evaluator {
	for step := node; node.Path() != "" && step.Kind != syntax.Ident; step = step.Args[0] {
		step.Kind = syntax.SafeMember
	}
	before := len(s.reads)
	eval := s.expr(node).eval
	var lets []int
	for _, v := range s.reads[before:] {
		if v.role == bound {
			lets = append(lets, v.slot)
		}
	}
	return func(m *machine) value.Value {
		if anyUnset(m.vars, lets) {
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
