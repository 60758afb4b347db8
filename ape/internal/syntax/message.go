package syntax

import (
	"strings"
	"unicode/utf8"
)

// A Message is text with expressions in braces. Literals has one more element than Inserts, and
// each insert follows the literal of the same index.
type Message struct {
	Literals []string
	Inserts  []*Expr
}

// ParseMessage splits a message, and records its errors in sources. Braces that are evidently not
// meant as an expression, such as those of JSON or of a pattern, stay in the text.
func ParseMessage(sources *Sources, text Name, maxDepth int) Message {
	var m Message
	var literal strings.Builder
	for rest, more := text.Text, true; more; {
		var before string
		before, rest, more = strings.Cut(rest, "{")
		literal.WriteString(before)
		if !more {
			break
		}
		length := strings.IndexAny(rest, "{}")
		var insert *Expr
		if length > 0 && rest[length] == '}' {
			insert = parseInsert(sources, Name{text.Pos, rest[:length]}, maxDepth)
		}
		if insert == nil {
			literal.WriteByte('{')
			continue
		}
		m.Literals, m.Inserts = append(m.Literals, literal.String()), append(m.Inserts, insert)
		literal.Reset()
		rest = rest[length+1:]
	}
	m.Literals = append(m.Literals, literal.String())
	return m
}

// parseInsert returns nil if what stands in the braces is text, or has an error.
func parseInsert(sources *Sources, inside Name, maxDepth int) *Expr {
	var own Sources // escapes keep places in a string from being places in the file
	s := scanner{sources: &own, text: "(" + inside.Text + ")"}
	s.base = own.Add("", s.text)
	p := parser{sources: &own, maxDepth: maxDepth}
	var e *Expr
	p.block(s.lines(maxDepth), func() { e = p.expr() })

	first, _ := utf8.DecodeRuneInString(inside.Text)
	startsWithName := IsName(string(first))
	if own.Failed() {
		if startsWithName && !strings.Contains(inside.Text, ":") {
			problem := own.Errors()[0]
			sources.Errorf(inside.Pos, problem.Hint, "in {%.100s}: %s", inside.Text, problem.Message)
		}
		return nil
	}
	if !startsWithName && (isBlank(first) || !e.hasName()) {
		return nil
	}
	e.moveTo(inside.Pos)
	return e
}

func (e *Expr) hasName() bool {
	for _, arg := range e.Args {
		if arg.hasName() {
			return true
		}
	}
	return e.Kind == Ident || e.Kind == Call
}

func (e *Expr) moveTo(pos Pos) {
	e.Pos = pos
	for _, names := range append([][]Name{e.Names}, e.Vars...) {
		for i := range names {
			names[i].Pos = pos
		}
	}
	for _, arg := range e.Args {
		arg.moveTo(pos)
	}
}
