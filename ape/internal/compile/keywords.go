package compile

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// addKeywords puts into the schema the parts of a precondition that compare one field to
// constants. If only is set, other fields are left alone: the condition is behind its null test.
func (s *scope) addKeywords(e *syntax.Expr, only string) {
	switch {
	case e.Kind == syntax.Binary && e.Text == "and":
		s.addKeywords(e.Args[0], only)
		s.addKeywords(e.Args[1], only)
	case e.Kind == syntax.Binary && e.Text == "implies" && only == "":
		guard := e.Args[0]
		if guard.Kind == syntax.Compare && guard.Names[0].Text == "!=" && guard.Args[0].Kind == syntax.Ident &&
			guard.Args[1].Kind == syntax.Keyword && guard.Args[1].Text == "null" {
			s.addKeywords(e.Args[1], guard.Args[0].Text)
		}
	case e.Kind == syntax.Compare:
		mirror := map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
		for i, op := range e.Names {
			s.addComparison(e.Args[i], op.Text, e.Args[i+1], only)
			s.addComparison(e.Args[i+1], mirror[op.Text], e.Args[i], only)
		}
	case s.isBuiltinCall(e, "matches"):
		if f := s.inputField(e.Args[0], only); f != nil && e.Args[1].Kind == syntax.String {
			addKeyword(f, "pattern", value.OfString(e.Args[1].Text))
		}
	case s.isBuiltinCall(e, "is_unique"):
		if f := s.inputField(e.Args[0], only); f != nil {
			addKeyword(f, "uniqueItems", value.OfBool(true))
		}
	}
}

func (s *scope) isBuiltinCall(e *syntax.Expr, name string) bool {
	return e.Kind == syntax.Call && e.Text == name && s.routine.module.findRoutine(name) == nil && e.Names[0].Text == ""
}

func (s *scope) inputField(e *syntax.Expr, only string) *value.Field {
	i, ok := s.routine.inputs.Index(e.Text)
	if !ok || e.Kind != syntax.Ident || only != "" && only != e.Text {
		return nil
	}
	return s.routine.inputs.Fields[i]
}

func (s *scope) addComparison(subject *syntax.Expr, op string, other *syntax.Expr, only string) {
	v, ok := s.literalValue(other)
	if !ok {
		return
	}
	if s.isBuiltinCall(subject, "len") {
		if f := s.inputField(subject.Args[0], only); f != nil && v.Kind().IsNumber() {
			addLength(f, op, v)
		}
		return
	}
	f := s.inputField(subject, only)
	if f == nil {
		return
	}
	kind := f.Type.NotNull().Kind
	plain := kind.IsNumber() || kind == value.String || kind == value.Enum || kind == value.Boolean
	switch {
	case op == "==" && plain:
		addKeyword(f, "const", v)
	case op == "in" && plain && v.Kind() == value.List && len(v.Items()) > 0:
		addKeyword(f, "enum", v)
	case kind.IsNumber() && op != "" && syntax.IsOrdering(op):
		addKeyword(f, map[string]string{"<": "exclusiveMaximum", "<=": "maximum", ">": "exclusiveMinimum", ">=": "minimum"}[op], v)
	}
}

func addLength(f *value.Field, op string, limit value.Value) {
	n, whole := value.ToInt(limit)
	unit := map[value.Kind]string{value.String: "Length", value.List: "Items", value.Dict: "Properties"}[f.Type.NotNull().Kind]
	if op == ">" {
		n++
	} else if op == "<" {
		n--
	}
	if !whole || unit == "" || n < 0 {
		return
	}
	if op == ">" || op == ">=" || op == "==" {
		addKeyword(f, "min"+unit, value.OfInt(n))
	}
	if op == "<" || op == "<=" || op == "==" {
		addKeyword(f, "max"+unit, value.OfInt(n))
	}
}

// addKeyword keeps the tighter of two bounds, and the first of anything else.
func addKeyword(f *value.Field, name string, v value.Value) {
	i := slices.IndexFunc(f.Keywords, func(k value.Keyword) bool { return k.Name == name })
	if i < 0 {
		f.Keywords = append(f.Keywords, value.Keyword{Name: name, Value: v})
	} else if name != "const" && v.Kind().IsNumber() {
		if lower := strings.Contains(strings.ToLower(name), "min"); value.CompareDecimals(v, f.Keywords[i].Value) > 0 == lower {
			f.Keywords[i].Value = v
		}
	}
}

// literalValue returns the JSON value of a literal other than null.
func (s *scope) literalValue(e *syntax.Expr) (value.Value, bool) {
	switch e.Kind {
	case syntax.Number:
		return value.ParseDecimal([]byte(e.Text))
	case syntax.String:
		return value.OfString(e.Text), true
	case syntax.Keyword:
		return value.OfBool(e.Text == "true"), e.Text != "null"
	case syntax.Member:
		root, _, _ := strings.Cut(e.Path(), ".")
		return value.OfString(e.Text), s.vars[root] == nil && s.routine.module.findType(e.Args[0].Path()) != nil
	case syntax.List:
		items := make([]value.Value, len(e.Args))
		for i, arg := range e.Args {
			var ok bool
			if items[i], ok = s.literalValue(arg); !ok {
				return value.Value{}, false
			}
		}
		return value.OfList(items), true
	}
	return value.Value{}, false
}
