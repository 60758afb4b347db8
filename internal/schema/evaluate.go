package schema

import (
	"fmt"
	"math/big"
	"strings"
	"unicode/utf8"
)

type visit struct {
	node  *node
	value *value
}

type verdict uint8

const (
	passed verdict = iota + 1
	failed
	reported // failed, and its faults are in the report
)

// A trial is the evaluation of one value against one node.
type trial struct {
	*checker
	n    *node
	v    *value
	loud bool // faults are reported; otherwise only the verdict matters
	ok   bool
}

// evaluate reports whether v passes n. No node judges a value afresh for each
// way that leads to it, which is what makes recursive unions affordable.
func (c *checker) evaluate(n *node, v *value, loud bool) bool {
	if v.refused || c.exhausted != nil {
		return true
	}
	if n.memo {
		if known := c.verdicts[visit{n, v}]; known == passed || known == reported || known == failed && !loud {
			return known == passed
		}
	}
	t := trial{checker: c, n: n, v: v, loud: loud, ok: true}
	t.run()
	if n.memo {
		t.remember()
	}
	return t.ok
}

func (t *trial) remember() {
	if t.verdicts == nil {
		t.verdicts = map[visit]verdict{}
	}
	known := failed
	if t.ok {
		known = passed
	} else if t.loud {
		known = reported
	}
	t.verdicts[visit{t.n, t.v}] = known
}

func (t *trial) fail(message func() string) {
	t.ok = false
	if t.loud {
		t.add(message)
	}
}

// settled reports whether there is no point in looking further.
func (t *trial) settled() bool { return !t.ok && !t.loud }

func (t *trial) apply(n *node, v *value) {
	if n != nil && !t.settled() && !t.evaluate(n, v, t.loud) {
		t.ok = false
	}
}

func (t *trial) passes(n *node, v *value) bool { return t.evaluate(n, v, false) }

func (t *trial) run() {
	n, v := t.n, t.v
	if n.admits&v.kind == 0 && n.admits&v.schemaKind() == 0 {
		t.fail(func() string { return wrongKind(n, v) })
		return
	}
	for _, e := range n.enums {
		t.identity = v.appendIdentity(t.identity[:0])
		if !e.identities[string(t.identity)] {
			t.fail(func() string { return notAmong(e.values, v) })
			return
		}
	}
	switch v.kind {
	case kindString:
		t.string()
	case kindNumber:
		t.number()
	case kindArray:
		t.array()
	case kindObject:
		t.object()
	}
	if len(n.links) > 0 {
		t.applicators()
	}
	if n.unevaluatedProperties != nil && v.kind == kindObject {
		t.unevaluated(n.unevaluatedProperties)
	}
	if n.unevaluatedItems != nil && v.kind == kindArray {
		t.unevaluated(n.unevaluatedItems)
	}
}

func (t *trial) count(have int, least, most *int, noun string) {
	if least != nil && have < *least {
		t.fail(func() string { return fmt.Sprintf("has %s; send at least %d", plural(have, noun), *least) })
	}
	if most != nil && *most >= 0 && have > *most { // negative: too large for an int
		t.fail(func() string { return fmt.Sprintf("has %s; send at most %d", plural(have, noun), *most) })
	}
}

func (t *trial) string() {
	n := t.n
	if n.MinLength == nil && n.MaxLength == nil && n.pattern == nil && n.format == nil {
		return
	}
	text := t.v.text()
	if n.MinLength != nil || n.MaxLength != nil {
		t.count(utf8.RuneCountInString(text), n.MinLength, n.MaxLength, "character")
	}
	if n.pattern != nil && !t.matches(n.pattern, text) {
		t.fail(func() string {
			return fmt.Sprintf("must match the pattern %s, but got %s", clipTo(n.pattern.String(), 300), show(t.v))
		})
	}
	if n.format != nil && !t.hasFormat(n.format, text) {
		t.fail(func() string { return wrongFormat(n.format.name, t.v) })
	}
}

func (t *trial) number() {
	if len(t.n.bounds) > 0 {
		d := toDecimal(t.v.raw)
		for _, b := range t.n.bounds {
			if margin := d.compare(b.limit) * b.side; margin < 0 || margin == 0 && b.exclusive {
				t.fail(func() string { return fmt.Sprintf("must be %s, but got %s", b.phrase, show(t.v)) })
			}
		}
	}
	if step := t.n.MultipleOf; step != nil {
		if r, ok := new(big.Rat).SetString(t.v.raw); !ok || !r.Quo(r, step).IsInt() {
			t.fail(func() string {
				return fmt.Sprintf("must be a multiple of %s, but got %s", clip(ratText(step)), show(t.v))
			})
		}
	}
}

func (t *trial) array() {
	n, v := t.n, t.v
	t.count(len(v.kids), n.MinItems, n.MaxItems, "item")
	for i := 0; i < len(v.kids) && n.item(i) != nil && !t.settled(); i++ {
		t.child(n.item(i), i)
	}
	if n.UniqueItems && len(v.kids) > 1 && !t.settled() {
		t.unique()
	}
	if n.contains != nil && !t.settled() {
		t.containing()
	}
}

func (t *trial) child(n *node, i int) {
	t.enter(t.v, i)
	if n.types == 0 && t.v.kind == kindObject {
		t.fail(func() string { return t.schema.unknownField(t.n, t.v.kids[i].key) })
	} else {
		t.apply(n, &t.v.kids[i])
	}
	t.leave()
}

func (t *trial) unique() {
	first := make(map[string]int, len(t.v.kids))
	for i := range t.v.kids {
		t.identity = t.v.kids[i].appendIdentity(t.identity[:0])
		if j, repeated := first[string(t.identity)]; repeated {
			t.enter(t.v, i)
			t.fail(func() string { return fmt.Sprintf("repeats item %d; items must be unique, so remove it", j) })
			t.leave()
		} else {
			first[string(t.identity)] = i
		}
	}
}

func (t *trial) containing() {
	matches, least := 0, 1
	for i := range t.v.kids {
		if t.passes(t.n.contains, &t.v.kids[i]) {
			matches++
		}
	}
	if t.n.MinContains != nil {
		least = *t.n.MinContains
	}
	complain := func(limit string, count int) {
		t.fail(func() string {
			return fmt.Sprintf("must hold %s %s matching %s, but holds %d", limit, plural(count, "item"), t.schema.describe(t.n.contains), matches)
		})
	}
	if matches < least {
		complain("at least", least)
	}
	if most := t.n.MaxContains; most != nil && matches > *most {
		complain("at most", *most)
	}
}

func (t *trial) object() {
	n, v := t.n, t.v
	t.count(len(v.kids), n.MinProperties, n.MaxProperties, "field")
	t.require(n.Required, nil)
	for i := 0; i < len(v.kids) && !t.settled(); i++ {
		t.member(n, v.kids[i].key, func(m *node) { t.child(m, i) })
		if n.propertyNames != nil && !t.passes(n.propertyNames, new(stringValue(v.kids[i].key))) {
			t.enter(v, i)
			t.fail(func() string {
				return "this field name is not allowed; a name must be " + t.schema.describe(n.propertyNames)
			})
			t.leave()
		}
	}
	for i, d := range n.dependents {
		if v.get(d.key) != nil {
			t.require(d.required, &n.dependents[i])
			t.apply(d.schema, v)
		}
	}
}

func (t *trial) require(names []string, because *dependent) {
	var present map[string]bool
	if len(names) > smallObject && len(t.v.kids) > smallObject {
		present = make(map[string]bool, len(t.v.kids))
		for i := range t.v.kids {
			present[t.v.kids[i].key] = true
		}
	}
	for _, name := range names {
		if present[name] || present == nil && t.v.get(name) != nil {
			continue
		}
		if t.ok = false; !t.loud {
			return
		}
		t.addBelow(t.schema.shown(name), func() string {
			var b strings.Builder
			b.WriteString("required field is missing")
			if because != nil {
				b.WriteString(", since " + quote(t.schema.shown(because.key)) + " is present")
			}
			if p := t.n.properties[name]; p != nil && p.admits != anyKind {
				return b.String() + "; send " + t.schema.describe(p)
			}
			return b.String() + "; add it"
		})
	}
}
