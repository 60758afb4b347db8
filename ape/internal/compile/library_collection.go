package compile

import (
	"slices"
	"unicode/utf8"

	"github.com/toolgate/toolgate/ape/internal/value"
)

func collectionLibrary() map[string]*builtin {
	integer := value.IntegerType
	return map[string]*builtin{
		"len": {"x", func(c site, args []*expr) *expr { return c.length(args[0]) }},
		"is_empty": {"x", func(c site, args []*expr) *expr {
			length := c.length(args[0]).eval
			return boolean(func(m *machine) bool { return length(m).Int() == 0 })
		}},
		"any": {"items", func(c site, args []*expr) *expr {
			st := c.streamOf(args[0])
			return boolean(st.exists(c.condition(st.element).test))
		}},
		"all": {"items", func(c site, args []*expr) *expr {
			st := c.streamOf(args[0])
			return negated(boolean(st.exists(negated(c.condition(st.element)).test)))
		}},
		"count": {"items", count},
		"zip":   {"a b ...", zip},
		"first": end(false),
		"last":  end(true),
		"get": {"items key", func(c site, args []*expr) *expr {
			t, find := c.lookup(args[0], args[1])
			return computed(t.OrNull(), func(m *machine) value.Value {
				v, _ := find(m)
				return v
			})
		}},
		"sort": {"items", func(c site, args []*expr) *expr {
			list := c.sortable(args[0])
			return apply1(list.typ, c.pos, list, sortList)
		}},
		"unique": {"items", func(c site, args []*expr) *expr {
			list := c.list(args[0])
			return apply1(list.typ, c.pos, list, func(m *machine, v value.Value) value.Value { return value.OfList(m.Unique(v.Items())) })
		}},
		"is_unique": {"items", func(c site, args []*expr) *expr {
			return apply1(value.BooleanType, c.pos, c.list(args[0]), func(m *machine, v value.Value) value.Value {
				return value.OfBool(len(m.Unique(v.Items())) == len(v.Items()))
			})
		}},
		"range": typed("from to? step?", value.ListOf(integer), rangeOf, integer, integer, integer),
		"keys": {"dict", func(c site, args []*expr) *expr {
			return apply1(value.ListOf(value.StringType), c.pos, c.dictionary(args[0]), keys)
		}},
		"values": {"dict", func(c site, args []*expr) *expr {
			d := c.dictionary(args[0])
			return apply1(value.ListOf(d.typ.Elem), c.pos, d, func(_ *machine, v value.Value) value.Value { return value.OfList(v.Values()) })
		}},
		"reverse": {"x", func(c site, args []*expr) *expr {
			x := c.sequential(args[0])
			return apply1(x.typ, c.pos, x, reverse)
		}},
		"slice": {"x from to?", func(c site, args []*expr) *expr {
			converted := []*expr{c.sequential(args[0])}
			for _, bound := range args[1:] {
				converted = append(converted, c.convert(bound, integer))
			}
			return c.apply(converted[0].typ, slice, converted...)
		}},
	}
}

func (c site) sequential(e *expr) *expr {
	if e = c.accept(e, value.String, value.List); e.is(value.String) {
		return e.as(value.StringType)
	}
	return e
}

func (c site) dictionary(e *expr) *expr {
	if e = c.accept(e, value.Dict); e.is(value.Dict) {
		return e
	}
	return c.convert(e, value.AnyDict)
}

// sortable checks that e is a list of values that can be ordered.
func (c site) sortable(e *expr) *expr {
	e = c.list(e)
	c.accept(computed(e.typ.Elem, nil).at(e.pos), orderable...)
	return e
}

func (c site) length(e *expr) *expr {
	return apply1(value.IntegerType, c.pos, c.accept(e, value.String, value.List, value.Dict), func(m *machine, v value.Value) value.Value {
		switch {
		case v.Kind() == value.String:
			m.Scan(len(v.Str()))
			return value.OfInt(int64(utf8.RuneCountInString(v.Str())))
		case v.IsObject():
			return value.OfInt(int64(len(v.Keys())))
		}
		return value.OfInt(int64(len(expect(v, value.List).Items())))
	})
}

// count counts the elements that are not false, so it serves both count(x > 0 for x in xs)
// and count(x for x in xs if x > 0).
func count(c site, args []*expr) *expr {
	st, slot := c.streamOf(args[0]), c.newSlot()
	element := st.element.eval
	return fold(st, inSlot(value.IntegerType, slot), value.OfInt(0), func(m *machine) bool {
		if v := element(m); v.Kind() != value.Boolean || v.Bool() {
			m.vars[slot] = value.OfInt(m.vars[slot].Int() + 1)
		}
		return false
	})
}

// end returns first or last, which look no further than they need to.
func end(backward bool) *builtin {
	return &builtin{"items", func(c site, args []*expr) *expr {
		st, slot := c.streamOf(args[0]), c.newSlot()
		element := st.element.eval
		found := st.until(func(m *machine) bool {
			m.vars[slot] = element(m)
			return true
		}, backward)
		return computed(st.element.typ.OrNull(), func(m *machine) value.Value {
			if found(m) {
				return m.vars[slot]
			}
			return value.Value{}
		})
	}}
}

func (m *machine) clone(list value.Value) []value.Value {
	items := m.Make(len(list.Items()))
	copy(items, list.Items())
	return items
}

func sortList(m *machine, v value.Value) value.Value {
	items := m.clone(v)
	slices.SortStableFunc(items, m.Compare)
	return value.OfList(items)
}

func keys(m *machine, v value.Value) value.Value {
	names := m.asDict(v).Keys()
	m.Step(len(names))
	m.Alloc(len(names) * value.Size)
	return value.OfStrings(names)
}

func rangeOf(m *machine, from, to, step value.Value) value.Value {
	if to.Kind() == value.Null {
		from, to = value.OfInt(0), from
	}
	if step.Kind() == value.Null {
		step = value.OfInt(1)
	}
	// The length is the ceiling of the distance over the step.
	length := -value.Calculate("//", value.Calculate("-", from, to), step).Int()
	items := m.Make(int(min(max(length, 0), int64(m.MaxSteps)+1)))
	for i := range items {
		items[i] = value.OfInt(from.Int() + int64(i)*step.Int())
	}
	return value.OfList(items)
}

func (m *machine) runes(v value.Value) []rune {
	m.Scan(len(v.Str()))
	m.Alloc(len(v.Str()))
	return []rune(v.Str())
}

func reverse(m *machine, v value.Value) value.Value {
	if v.Kind() == value.String {
		runes := m.runes(v)
		slices.Reverse(runes)
		return value.OfString(string(runes))
	}
	items := m.clone(expect(v, value.List))
	slices.Reverse(items)
	return value.OfList(items)
}

func slice(m *machine, v, from, to value.Value) value.Value {
	if v.Kind() == value.String {
		return value.OfString(string(between(m.runes(v), from, to)))
	}
	return value.OfList(between(expect(v, value.List).Items(), from, to))
}

// between cuts items. A negative bound counts from the end, and one out of range is moved in.
func between[T any](items []T, from, to value.Value) []T {
	n := int64(len(items))
	place := func(bound value.Value) int64 {
		switch {
		case bound.Kind() == value.Null:
			return n
		case bound.Int() < 0:
			return max(n+bound.Int(), 0)
		}
		return min(bound.Int(), n)
	}
	return items[place(from):max(place(from), place(to))]
}
