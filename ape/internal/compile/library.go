package compile

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// A builtin is a function of the library.
type builtin struct {
	// params names the parameters. "?" marks those that may be left out, and "..." any number.
	params string
	build  func(c site, args []*expr) *expr
}

// A site is a call of a builtin.
type site struct {
	*scope
	pos syntax.Pos
}

func library() map[string]*builtin {
	all := numberLibrary()
	maps.Copy(all, textLibrary())
	maps.Copy(all, collectionLibrary())
	maps.Copy(all, timeLibrary())
	maps.Copy(all, originLibrary())
	return all
}

// mathLibrary returns what "import math" adds to all.
func mathLibrary(all map[string]*builtin) map[string]*builtin {
	operator := func(op string) *builtin {
		return &builtin{"a b", func(c site, args []*expr) *expr {
			return c.arithmetic(op, c.pos, c.accept(args[0], numbers...), c.accept(args[1], numbers...))
		}}
	}
	return map[string]*builtin{
		"add": operator("+"), "subtract": operator("-"), "multiply": operator("*"), "divide": operator("/"),
		"power": all["pow"], "abs": all["abs"], "sqrt": all["sqrt"], "factorial": all["factorial"],
	}
}

func (c *compiler) findBuiltin(m *Module, name string) *builtin {
	if b := c.library[name]; b != nil || !m.Math {
		return b
	}
	return c.math[strings.TrimPrefix(name, "math.")]
}

func (s *scope) callBuiltin(b *builtin, node *syntax.Expr, args []*expr) *expr {
	params := strings.Fields(b.params)
	usage := "it takes " + signature(params)
	if strings.HasSuffix(b.params, "...") {
		params = append(params[:len(params)-1], make([]string, max(len(args)-len(params)+1, 0))...)
	}
	ordered := make([]*expr, len(params))
	for i, arg := range args {
		if name := node.Names[i].Text; name != "" {
			i = slices.IndexFunc(params, func(p string) bool { return strings.TrimSuffix(p, "?") == name })
		}
		if i < 0 || i >= len(params) || ordered[i] != nil {
			return s.reject(arg.pos, usage, "%s has no place for this argument", node.Text)
		}
		ordered[i] = arg
	}
	for i, param := range slices.Backward(params) {
		if ordered[i] == nil && strings.HasSuffix(param, "?") && i == len(ordered)-1 {
			ordered = ordered[:i]
		} else if ordered[i] == nil {
			return s.reject(node.Pos, usage, "%s is missing an argument", node.Text)
		}
	}
	if slices.ContainsFunc(ordered, func(e *expr) bool { return e.is(value.Invalid) }) {
		return invalid()
	}
	return s.flexible(ordered, func(args []*expr) *expr { return b.build(site{s, node.Pos}, args) })
}

// An operation takes up to three arguments. Those that were not given are null.
type operation func(m *machine, a, b, c value.Value) value.Value

func (c site) apply(t *value.Type, f operation, args ...*expr) *expr {
	null := constant(value.NullType, value.Value{})
	args = append(slices.Clip(args), null, null)
	x, y, z, pos := args[0].eval, args[1].eval, args[2].eval, c.pos
	return computed(t, func(m *machine) value.Value {
		a, b, c := x(m), y(m), z(m)
		m.at = pos
		return f(m, a, b, c)
	})
}

// typed returns a builtin whose parameters and result have fixed types.
func typed(params string, result *value.Type, f operation, types ...*value.Type) *builtin {
	return &builtin{params, func(c site, args []*expr) *expr {
		converted := make([]*expr, len(args))
		for i, arg := range args {
			converted[i] = c.convert(arg, types[i])
		}
		return c.apply(result, f, converted...)
	}}
}

// expect fails unless a value of type Any is of one of the kinds.
func expect(v value.Value, kinds ...value.Kind) value.Value {
	if !slices.Contains(kinds, v.Kind()) {
		value.Failf("expected %s, found %s", kinds[len(kinds)-1], v.Kind())
	}
	return v
}
