package compile

import (
	"strings"

	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/origin"
)

func originLibrary() map[string]*builtin {
	return map[string]*builtin{
		"said":    vouched((*origin.View).Said),
		"trusted": vouched((*origin.View).Trusted),
		"tainted": {"", func(c site, _ []*expr) *expr {
			c.readsOrigin()
			return boolean(func(m *machine) bool { return m.env.Origin.Tainted() })
		}},
		"user_messages": {"", func(c site, _ []*expr) *expr {
			c.readsOrigin()
			return computed(value.ListOf(value.StringType), func(m *machine) value.Value {
				return m.listOfStrings(m.env.Origin.UserMessages())
			})
		}},
		"addresses": typed("x", value.ListOf(value.StringType), func(m *machine, x, _, _ value.Value) value.Value {
			return m.listOfStrings(origin.Addresses(m.appendTexts(nil, x, 0)...))
		}, value.AnyType),
	}
}

func (c site) readsOrigin() {
	c.mayRead(c.pos, "this reads the run")
	c.routine.history, c.ReadsOrigin = true, true
	c.routine.originReads++
}

// noteMember makes a gateway count the user's messages if a rule may read the turn of a past call.
func (s *scope) noteMember(name string) { s.ReadsOrigin = s.ReadsOrigin || name == "turn" }

// refuseOriginIn rejects the rules that run on a result and read origin. A gateway judges a result
// again with each request, and the answer would change as the conversation grew.
func (s *scope) refuseOriginIn(rules []*rule) {
	for _, r := range rules {
		if r.readsOrigin {
			s.errorf(r.pos, "", "said, trusted, tainted and user_messages are for preconditions, and this is checked on the result")
		}
	}
}

// vouched returns said or trusted.
func vouched(test func(*origin.View, string) bool) *builtin {
	return &builtin{"value", func(c site, args []*expr) *expr {
		c.readsOrigin()
		return c.apply(value.BooleanType, func(m *machine, v, _, _ value.Value) value.Value {
			return value.OfBool(m.isVouched(v, test, 0))
		}, c.convert(args[0], value.AnyType))
	}}
}

// isVouched tests each value in a list or an object. Null names nothing, so it passes.
func (m *machine) isVouched(v value.Value, test func(*origin.View, string) bool, depth int) bool {
	m.Enter(depth)
	var parts []value.Value
	switch {
	case v.Kind() == value.Null:
	case v.Kind() == value.List:
		parts = v.Items()
	case v.IsObject():
		parts = v.Values()
	case v.Kind() == value.Invalid:
		value.Failf("a value is missing or of the wrong kind")
	case v.Kind().IsNumber():
		return m.isNumberVouched(m.Text(v), test)
	default:
		text := m.Text(v)
		m.Scan(len(text))
		return test(m.env.Origin, text)
	}
	for _, part := range parts {
		if !m.isVouched(part, test, depth+1) {
			return false
		}
	}
	return true
}

// isNumberVouched lets 12.5 match 12.50, and 80.0 match 80.
func (m *machine) isNumberVouched(number string, test func(*origin.View, string) bool) bool {
	if test(m.env.Origin, number) {
		return true
	}
	whole, fraction, _ := strings.Cut(number, ".")
	if strings.ContainsAny(number, "eE") {
		return false
	}
	fraction = strings.TrimRight(fraction, "0")
	if fraction == "" && test(m.env.Origin, whole) {
		return true
	}
	for places := max(len(fraction), 1); places <= max(len(fraction), 2); places++ {
		if test(m.env.Origin, whole+"."+fraction+strings.Repeat("0", places-len(fraction))) {
			return true
		}
	}
	return false
}

// appendTexts adds the strings in v at any depth, and the keys of its Dicts.
func (m *machine) appendTexts(texts []string, v value.Value, depth int) []string {
	m.Enter(depth)
	var parts []value.Value
	switch {
	case v.Kind() == value.String:
		m.Scan(len(v.Str()))
		return append(texts, v.Str())
	case v.Kind() == value.List:
		parts = v.Items()
	case v.Kind() == value.Invalid:
		value.Failf("a value is missing or of the wrong kind")
	case v.IsObject():
		parts = v.Values()
		for _, key := range v.Keys() {
			m.Scan(len(key))
			texts = append(texts, key)
		}
	}
	for _, part := range parts {
		texts = m.appendTexts(texts, part, depth+1)
	}
	return texts
}

func (m *machine) listOfStrings(texts []string) value.Value {
	items := m.Make(len(texts))
	for i, text := range texts {
		items[i] = value.OfString(text)
	}
	return value.OfList(items)
}
