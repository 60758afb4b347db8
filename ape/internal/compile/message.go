package compile

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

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
