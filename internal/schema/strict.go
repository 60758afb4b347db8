package schema

import (
	"fmt"
	"regexp/syntax"
	"slices"
)

func (w *writer) notStrict(n *node, reason string) {
	if w.err == nil {
		w.err = fmt.Errorf("the schema cannot be strict: at %s, %s", n.place(), reason)
	}
}

func (w *writer) refuseRecursion(n *node) {
	if w.strict && w.active[n] {
		w.notStrict(n, "it is recursive")
	}
}

// activate marks nodes as being written until the returned function is called.
func (w *writer) activate(nodes []*node) (done func()) {
	mark := func(active bool) {
		for _, n := range nodes {
			w.active[n] = active
		}
	}
	mark(true)
	return func() { mark(false) }
}

// strictSchema keeps a reference or a union that stands alone, and merges everything else.
func (w *writer) strictSchema(n *node) value {
	if w.refuseRecursion(n); !w.spend(1) {
		return object()
	}
	branches := slices.Concat(n.anyOf, n.oneOf)
	isReference := len(n.refs) == 1 && len(n.links) == 1
	isUnion := len(branches) == len(n.links) && (len(n.anyOf) > 0) != (len(n.oneOf) > 0)
	if !isReference && !isUnion || !standsAlone(n) {
		return w.merged([]*node{n}, false)
	}
	defer w.activate([]*node{n})()
	var out value
	if isReference {
		out = objectWith("$ref", w.reference(n.refs[0]))
	} else if out = w.anyOf(branches); out.kind != kindObject {
		w.notStrict(n, "no value is allowed")
	}
	for _, k := range w.keywords(n, isAnnotation).kids {
		out.set(k.key, k)
	}
	return out
}

// standsAlone reports whether n asks for nothing besides what it links to.
func standsAlone(n *node) bool {
	if len(n.names) > 0 || len(n.enums) > 0 || hasItems(n) || n.additional != nil {
		return false
	}
	for _, link := range n.links {
		if link.admits&^n.types != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(n.source.kids, func(k value) bool { return isNotedKeyword(k.key) })
}

// isNotedKeyword reports whether a keyword is worth a line of the description when a strict schema cannot have it.
func isNotedKeyword(keyword string) bool {
	switch keyword {
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType",
		"minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains", "prefixItems",
		"minProperties", "maxProperties", "propertyNames", "dependencies", "dependentRequired", "dependentSchemas",
		"enum", "const", "not", "if", "then", "else", "examples":
		return true
	}
	return false
}

// keepStrict reports whether a strict schema may have this keyword, and notes it if not.
func (m *merger) keepStrict(k *value) bool {
	keep := isAnnotation(k.key)
	switch k.key {
	case "const":
		keep = k.kind&(kindObject|kindArray) == 0
	case "enum":
		keep = !slices.ContainsFunc(k.kids, func(v value) bool { return v.kind&(kindObject|kindArray) != 0 })
	case "minItems":
		keep = k.raw == "0" || k.raw == "1"
	case "format":
		keep = formatExamples[k.text()] != "" // the API's formats are those that have an example
	case "pattern":
		// Like the API, RE2 has no lookaround or backreferences.
		re, err := syntax.Parse(k.text(), syntax.Perl)
		keep = err == nil && !hasWordBoundary(re)
	}
	if !keep && (isNotedKeyword(k.key) || k.key == "items" && k.kind == kindArray) {
		m.noteKeyword(k)
	}
	return keep
}

func hasWordBoundary(re *syntax.Regexp) bool {
	return re.Op == syntax.OpWordBoundary || re.Op == syntax.OpNoWordBoundary || slices.ContainsFunc(re.Sub, hasWordBoundary)
}

func (m *merger) finishStrict(root bool) {
	switch {
	case m.kinds == anyKind:
		m.notStrict(m.parts[0], "a value of any type is allowed; give it a type")
	case m.kinds == 0:
		m.notStrict(m.parts[0], "no value is allowed")
	}
	if m.kinds&kindObject != 0 {
		m.closeObject(root)
	}
	if m.kinds&kindArray != 0 {
		m.strictItems()
	}
}

func (m *merger) closeObject(root bool) {
	const openMap = "it is a map with free keys; list its properties, or use an array of key and value pairs"
	closed := root // a root without properties is a tool without parameters
	for _, n := range family(possible, m.parts...) {
		for _, rest := range []*node{n.additional, n.unevaluatedProperties} {
			if rest != nil && rest.types == 0 {
				closed = true
			} else if rest != nil && (rest.Bool == nil || !hasProperties(n)) {
				m.notStrict(n, openMap)
			}
		}
		if len(n.patterns) > 0 {
			m.notStrict(n, openMap)
		}
	}
	properties := m.out.get("properties")
	if !closed && len(properties.kids) == 0 {
		m.notStrict(m.parts[0], openMap)
	}
	if required := m.out.get("required"); required != nil {
		for _, name := range required.kids {
			if properties.get(name.text()) == nil {
				m.notStrict(m.parts[0], "the required field "+name.raw+" is not among its properties")
			}
		}
	}
	m.out.add("additionalProperties", boolean(false))
}

// strictItems writes one schema for all items; a tuple becomes a union.
func (m *merger) strictItems() {
	var all, tuple []*node
	for _, part := range m.parts {
		if tuple = append(tuple, part.prefix...); part.items != nil {
			all = append(all, part.items)
		}
	}
	items := boolean(false)
	if len(tuple) > 0 {
		items = m.anyOf(append(tuple, all...))
	} else if len(all) > 0 {
		items = m.allOf(all)
	}
	if items.kind == kindObject {
		m.out.add("items", items)
	}
}
