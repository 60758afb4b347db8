package schema

import (
	"fmt"
	"slices"
)

func (t *trial) applicators() {
	n, v := t.n, t.v
	for _, link := range n.links {
		if link.role == binding {
			t.apply(link.node, v)
		}
	}
	if t.settled() {
		return
	}
	if len(n.anyOf) > 0 && !slices.ContainsFunc(n.anyOf, func(b *node) bool { return t.passes(b, v) }) {
		t.noBranch(n.anyOf)
	}
	if len(n.oneOf) > 0 {
		t.exactlyOne()
	}
	if n.not != nil && t.passes(n.not, v) {
		t.fail(func() string { return "must not be " + t.schema.describe(n.not) })
	}
	if n.when != nil {
		t.apply(t.consequence(n), v)
	}
}

func (t *trial) consequence(n *node) *node {
	if t.passes(n.when, t.v) {
		return n.then
	}
	return n.orElse
}

func (t *trial) exactlyOne() {
	var match *node
	for _, b := range t.n.oneOf {
		if !t.passes(b, t.v) {
			continue
		}
		if match != nil {
			t.fail(func() string {
				return "must fit exactly one alternative, but fits both of these; keep to one: " + t.schema.describeEach([]*node{match, b}, maxAlternatives)
			})
			return
		}
		match = b
	}
	if match == nil {
		t.noBranch(t.n.oneOf)
	}
}

// noBranch explains why a value fits no branch. If its kind or a tag field
// shows which one was meant, that branch's own faults say the most.
func (t *trial) noBranch(branches []*node) {
	if t.ok = false; !t.loud {
		return
	}
	meant := slices.DeleteFunc(slices.Clone(branches), func(b *node) bool { return b.admits&t.v.schemaKind() == 0 })
	if len(meant) > 1 && t.v.kind == kindObject {
		if meant = t.narrowByTag(meant); len(meant) == 0 {
			return
		}
	}
	if len(meant) == 1 {
		t.apply(meant[0], t.v)
		return
	}
	t.fail(func() string {
		return fmt.Sprintf("got %s, which fits no alternative; send one of these: %s", show(t.v), t.schema.describeEach(branches, maxAlternatives))
	})
}

// narrowByTag keeps the branches that accept the members which all of them
// restrict to listed values. If none accepts one, it reports that and returns none.
func (t *trial) narrowByTag(branches []*node) []*node {
	for i := 0; i < len(t.v.kids) && len(branches) > 1; i++ {
		m := &t.v.kids[i]
		tag := func(b *node) *node { return b.target().properties[m.key] }
		if slices.ContainsFunc(branches, func(b *node) bool { return tag(b) == nil || len(tag(b).target().enums) == 0 }) {
			continue
		}
		fitting := slices.DeleteFunc(slices.Clone(branches), func(b *node) bool { return !t.passes(tag(b), m) })
		if len(fitting) == 0 {
			t.addBelow(m.label, func() string {
				var values []value
				for _, b := range branches {
					values = append(values, tag(b).target().enums[0].values...)
				}
				return notAmong(values, m)
			})
		}
		branches = fitting
	}
	return branches
}

// target looks through nodes that only point to another.
func (n *node) target() *node {
	for len(n.links) == 1 && n.links[0].role == binding && len(n.names)+len(n.enums) == 0 {
		n = n.links[0].node
	}
	return n
}

// unevaluated applies rest to the children that no other keyword has covered.
func (t *trial) unevaluated(rest *node) {
	if t.settled() {
		return
	}
	covered := make([]bool, len(t.v.kids))
	t.cover(t.n, covered, map[*node]bool{})
	for i := range covered {
		if !covered[i] {
			t.child(rest, i)
		}
	}
}

// cover marks the children that n evaluates. A binding subschema counts even if
// it fails: the verdict is then fixed, and its fields should not be called unknown.
func (t *trial) cover(n *node, covered []bool, seen map[*node]bool) {
	if n == nil || seen[n] {
		return
	}
	seen[n] = true
	for i := range covered {
		covered[i] = covered[i] || t.covers(n, i)
	}
	next := slices.Concat(n.refs, n.allOf)
	for _, b := range slices.Concat(n.anyOf, n.oneOf, []*node{n.when}) {
		if b != nil && t.passes(b, t.v) {
			next = append(next, b)
		}
	}
	if n.when != nil {
		next = append(next, t.consequence(n))
	}
	for _, d := range n.dependents {
		if t.v.get(d.key) != nil {
			next = append(next, d.schema)
		}
	}
	for _, m := range next {
		t.cover(m, covered, seen)
	}
}

func (t *trial) covers(n *node, i int) bool {
	kid := &t.v.kids[i]
	if t.v.kind == kindObject {
		return n != t.n && n.unevaluatedProperties != nil || t.member(n, kid.key, func(*node) {})
	}
	return n != t.n && n.unevaluatedItems != nil || n.item(i) != nil ||
		n.contains != nil && n.DraftVersion >= 2020 && t.passes(n.contains, kid)
}

// family lists the nodes and all that they link to in a role up to weakest, each once, in the order written.
func family(weakest role, nodes ...*node) (members []*node) {
	seen := map[*node]bool{}
	var add func(*node)
	add = func(n *node) {
		if seen[n] {
			return
		}
		seen[n], members = true, append(members, n)
		for _, link := range n.links {
			if link.role <= weakest {
				add(link.node)
			}
		}
	}
	for _, n := range nodes {
		add(n)
	}
	return members
}
