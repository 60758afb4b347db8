package schema

import (
	"math"
	"slices"
	"strings"
)

// A merger writes subschemas that apply to one value as a single schema with
// no $ref, allOf, anyOf or oneOf of its own. What it cannot express as
// keywords, it says in the description.
type merger struct {
	*writer
	parts []*node // all must hold
	kinds kinds   // what they admit together
	out   value
	notes []string
}

func (w *writer) merged(nodes []*node, root bool) value {
	m := merger{writer: w, parts: family(binding, nodes...), kinds: anyKind, out: objectWith("type", value{})}
	for _, part := range m.parts {
		m.kinds &= part.admits
		w.refuseRecursion(part)
	}
	if !w.spend(len(m.parts)) {
		return object()
	}
	if root || m.kinds == anyKind && slices.ContainsFunc(family(possible, nodes...), hasProperties) {
		m.kinds = kindObject
	} else if m.kinds == anyKind && slices.ContainsFunc(m.parts, hasItems) {
		m.kinds = kindArray
	}
	m.out.set("type", typeKeyword(m.kinds))
	defer w.activate(m.parts)()
	if m.kinds&kindObject != 0 {
		m.properties()
	}
	for _, part := range m.parts {
		m.absorb(part)
		m.noteBranches("at least one", part.anyOf)
		m.noteBranches("exactly one", part.oneOf)
	}
	if w.strict {
		m.finishStrict(root)
	}
	if notes := distinct(m.notes); len(notes) > 0 {
		text := m.out.get("description").text() + "\n\n" + strings.Join(notes, "\n")
		m.out.set("description", stringValue(strings.TrimSpace(text)))
	}
	return m.out
}

func hasProperties(n *node) bool { return len(n.properties) > 0 }

func hasItems(n *node) bool { return n.item(0) != nil }

func typeKeyword(k kinds) value {
	if k&kindNumber != 0 {
		k &^= kindInteger
	}
	names := array()
	for i, name := range kindNames {
		if k&(1<<i) != 0 {
			names.kids = append(names.kids, stringValue(name))
		}
	}
	if len(names.kids) == 1 {
		return names.kids[0]
	}
	return names
}

// absorb takes over the keywords of a part that are not merged elsewhere.
func (m *merger) absorb(part *node) {
	own := m.keywords(part, func(keyword string) bool {
		switch keyword {
		case "$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "type", "properties", "required":
			return false
		}
		return !m.strict || m.keepStrict(part.source.get(keyword))
	})
	// A condition means something only with the "then" and "else" written beside it.
	rivalCondition := m.out.get("if") != nil
	earlier := m.out
	for _, k := range own.kids {
		old := earlier.get(k.key)
		switch {
		case rivalCondition && (k.key == "if" || k.key == "then" || k.key == "else"):
			m.noteKeyword(&k)
		case old == nil:
			m.out.add(k.key, k)
		case !isAnnotation(k.key) && old.String() != k.String():
			m.noteKeyword(&k)
		}
	}
}

func (m *merger) noteKeyword(k *value) { m.notes = append(m.notes, k.key+": "+k.String()) }

func (m *merger) noteBranches(howMany string, branches []*node) {
	if len(branches) > 0 && m.spend(len(branches)) {
		m.notes = append(m.notes, "Must fit "+howMany+" of these: "+m.describeEach(branches, math.MaxInt)+".")
	}
}

// properties writes the properties of the parts, then those that only branches have.
func (m *merger) properties() {
	var names, required []string
	certain, optional := map[string][]*node{}, map[string][]*node{}
	collect := func(n *node, into map[string][]*node) {
		m.spend(len(n.order))
		names = append(names, n.order...)
		for _, name := range n.order {
			into[name] = append(into[name], n.properties[name])
		}
	}
	for _, part := range m.parts {
		collect(part, certain)
		required = append(required, part.Required...)
	}
	for _, n := range family(possible, m.parts...) {
		collect(n, optional)
	}
	properties := object()
	for _, name := range distinct(names) {
		var p value
		if all := certain[name]; len(all) > 0 {
			p = m.allOf(all)
		} else {
			p = m.anyOf(optional[name])
		}
		if p.kind != kindBoolean || !m.strict { // a closed object forbids it anyway
			properties.add(m.shown(name), p)
		}
	}
	if len(names) > 0 || m.strict || m.parts[0].source.get("properties") != nil {
		m.out.add("properties", properties)
	}
	if len(required) > 0 {
		m.out.add("required", m.nameList(required))
	}
}

func (w *writer) allOf(nodes []*node) value {
	switch {
	case slices.ContainsFunc(nodes, func(n *node) bool { return n.admits == 0 }):
		return boolean(false)
	case w.strict && len(nodes) > 1:
		return w.merged(nodes, false)
	}
	return combine("allOf", w.schemas(nodes))
}

func (w *writer) anyOf(nodes []*node) value {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.admits == 0 })
	if len(nodes) == 0 {
		return boolean(false)
	}
	return combine("anyOf", w.schemas(nodes))
}

// combine joins the different schemas of a list under a keyword; a single one stands alone.
func combine(keyword string, list value) value {
	if len(list.kids) > 1 {
		seen := map[string]bool{}
		list.kids = slices.DeleteFunc(list.kids, func(v value) bool {
			text := v.String()
			repeated := seen[text]
			seen[text] = true
			return repeated
		})
	}
	if len(list.kids) == 1 {
		return list.kids[0]
	}
	return objectWith(keyword, list)
}
