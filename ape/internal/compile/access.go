package compile

import (
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

func (s *scope) member(node *syntax.Expr) *expr {
	s.noteMember(node.Text)
	if e := s.qualified(node); e != nil {
		return e
	}
	return s.flexible(s.exprs(node.Args), func(args []*expr) *expr {
		if node.Kind == syntax.Member {
			return s.field(s.present(args[0]), node)
		}
		return s.fieldUnlessNull(args[0], node)
	})
}

// qualified compiles context.f and Enum.value, unless a variable has taken the name.
func (s *scope) qualified(node *syntax.Expr) *expr {
	owner := node.Args[0]
	if owner.Kind != syntax.Ident && (owner.Kind != syntax.Member || owner.Args[0].Kind != syntax.Ident) {
		return nil
	}
	path, module := owner.Path(), s.routine.module
	if root, _, _ := strings.Cut(path, "."); s.vars[root] != nil {
		return nil
	}
	if n := module.findType(path); n != nil && n.typ.Kind == value.Enum {
		return s.enumValue(n.typ, node)
	}
	if path != "context" {
		return nil
	}
	s.mayRead(owner.Pos, "this reads the context")
	f := module.context[node.Text]
	if f == nil {
		hint := syntax.DidYouMean(node.Text, sortedKeys(module.context))
		if hint == "" {
			hint = "declare it at the top of the file: context: " + node.Text + ": String"
		}
		return s.reject(node.Pos, hint, "the context has no field %s", node.Text)
	}
	s.routine.needs(f)
	slot := f.slot
	return computed(f.Type, func(m *machine) value.Value { return m.context[slot] })
}

func (s *scope) fieldUnlessNull(owner *expr, node *syntax.Expr) *expr {
	slot, eval := s.newSlot(), owner.eval
	field := s.field(inSlot(owner.typ.NotNull(), slot), node)
	t, get := field.typ, field.eval
	if owner.is(value.Optional) {
		t = t.OrNull()
	}
	return computed(t, func(m *machine) value.Value {
		v := eval(m)
		if v.Kind() == value.Null {
			return v
		}
		m.vars[slot] = v
		return get(m)
	})
}

func (s *scope) field(owner *expr, node *syntax.Expr) *expr {
	t, eval, name, pos := owner.typ, owner.eval, node.Text, node.Pos
	switch t.Kind {
	case value.Invalid:
		return invalid()
	case value.Dict, value.Any:
		return s.index(pos, owner, constant(value.StringType, value.OfString(name)))
	case value.Entity:
	default:
		return s.reject(pos, "functions take their subject as an argument, as in len(x)", "%s has no fields", t)
	}
	s.noteFieldRead(t, node)
	i, ok := t.Index(name)
	switch {
	case !ok:
		return s.noField(t, syntax.Name{Pos: pos, Text: name})
	case t.Merged:
		return computed(t.Fields[i].Type, func(m *machine) value.Value {
			v, _ := eval(m).Get(name)
			return m.known(v, name, pos)
		})
	case owner.variable:
		slot := owner.slot
		return computed(t.Fields[i].Type, func(m *machine) value.Value { return m.known(m.vars[slot].Values()[i], name, pos) })
	}
	return computed(t.Fields[i].Type, func(m *machine) value.Value { return m.known(eval(m).Values()[i], name, pos) })
}

func (s *scope) noField(t *value.Type, name syntax.Name) *expr {
	if n := s.named[t]; n != nil && n.decl.Broken || s.sources.Full() {
		return invalid()
	}
	return s.reject(name.Pos, syntax.DidYouMean(name.Text, t.Names), "%s has no field %s", t, name.Text)
}

// known fails on a field of an earlier call that did not fit its type. Passing over that call
// instead would let a rule such as "only once" miss it.
func (m *machine) known(v value.Value, name string, pos syntax.Pos) value.Value {
	if v.Kind() == value.Invalid {
		if name == "output" && m.unreadTool != "" {
			m.at = pos
			panic(&value.Failure{Unread: true})
		}
		m.failAt(pos, "an earlier call has no valid ", name)
	}
	return v
}

//go:noinline
func (m *machine) failAt(pos syntax.Pos, message, detail string) {
	m.at = pos
	value.Failf("%s%s", message, detail)
}

func (s *scope) index(pos syntax.Pos, owner, key *expr) *expr {
	t, find := s.lookup(owner, key)
	detail := ""
	if key.constant && key.value.Kind() == value.String {
		detail = ": " + key.value.Str()
	}
	return computed(t, func(m *machine) value.Value {
		v, found := find(m)
		if !found {
			m.failAt(pos, "there is no such index or key", detail)
		}
		return v
	})
}

// lookup compiles the search for an element of a list or a member of a dict. An index counts from
// the end only if it is written with a minus sign, so that one which comes from an input, or from
// i - 1, cannot reach the wrong element.
func (s *scope) lookup(owner, key *expr) (*value.Type, func(*machine) (value.Value, bool)) {
	t, fromEnd := value.AnyType, key.minus
	switch owner = s.present(owner); owner.typ.Kind {
	case value.List:
		t, key = owner.typ.Elem, s.convert(key, value.IntegerType)
	case value.Dict:
		t, key = owner.typ.Elem, s.convert(key, value.StringType)
	case value.Any:
		key = s.present(key)
	case value.Invalid:
		t = value.InvalidType
	default:
		t = s.reject(owner.pos, "use slice for text and a dot for a field", "%s cannot be indexed", owner.typ).typ
	}
	collection, which, pos := owner.eval, key.eval, owner.pos
	return t, func(m *machine) (value.Value, bool) {
		c, k := collection(m), which(m)
		if m.at = pos; c.IsObject() && k.Kind() == value.String {
			m.Scan(len(k.Str()))
			v, found := c.Get(k.Str())
			return m.known(v, "field", pos), found
		}
		if c.Kind() != value.List || !k.Kind().IsNumber() {
			value.Failf("%s cannot be indexed by %s", c.Kind(), k.Kind())
		}
		i, items := value.Convert(k, value.Integer).Int(), c.Items()
		if fromEnd && i < 0 {
			i += int64(len(items))
		}
		if 0 <= i && i < int64(len(items)) {
			return items[i], true
		}
		return value.Value{}, false
	}
}

func (s *scope) with(node *syntax.Expr) *expr {
	base, changes := s.present(s.expr(node.Args[0])), node.Args[1]
	if changes.Kind != syntax.Dict {
		return s.reject(changes.Pos, "", "with takes fields by name, not a comprehension")
	}
	args := s.exprs(changes.Args)
	if base.is(value.Dict) {
		return s.dictWith(base, changes.Names, args)
	}
	if !base.is(value.Entity, value.Invalid) || base.typ.Merged {
		return s.reject(node.Pos, "", "with copies an entity or a Dict, not %s", base.typ)
	}
	if base.is(value.Invalid) {
		return base
	}
	t, eval, pos := base.typ, base.eval, node.Pos
	s.requireEntity(t, pos)
	changed := s.bind(t, pos, changes.Names, args, false)
	return computed(t, func(m *machine) value.Value {
		fields := m.Make(len(t.Fields))
		copy(fields, eval(m).Values())
		for _, arg := range changed {
			fields[arg.index] = arg.eval(m)
		}
		m.at = pos
		return m.build(t, fields)
	})
}

func (s *scope) dictWith(base *expr, names []syntax.Name, args []*expr) *expr {
	t := settle(base.typ)
	eval, changes := base.eval, s.dict(t, names, args).eval
	return computed(t, func(m *machine) value.Value {
		old, changed := eval(m), changes(m)
		m.Step(len(old.Keys()) + len(changed.Keys()))
		return m.merge(old, changed)
	})
}
