package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// ForAPI returns the schema as the Messages API accepts it, always as the same
// bytes. It may allow more or less than the original, which Check enforces.
func (s *Schema) ForAPI(strict bool) (json.RawMessage, error) {
	if s.root.admits&kindObject == 0 {
		return nil, fmt.Errorf("a tool's input must be an object, but the schema allows %s", cmp.Or(s.root.admits.String(), "nothing"))
	}
	w := writer{Schema: s, strict: strict, defs: object(), defNames: map[*node]string{}, taken: map[string]bool{}, active: map[*node]bool{}}
	out := w.merged([]*node{s.root}, true)
	if len(w.defs.kids) > 0 {
		out.set("$defs", w.defs)
	}
	if w.err != nil {
		return nil, w.err
	}
	return out.appendJSON(nil), nil
}

// A writer turns nodes back into a document of draft 2020-12. Whatever is
// referred to moves to $defs, so no reference depends on what was rearranged.
type writer struct {
	*Schema
	strict   bool
	defs     value
	defNames map[*node]string
	taken    map[string]bool // the names in defs, folded
	active   map[*node]bool  // being written, in strict form
	work     int
	err      error
}

// maxWork bounds the subschemas written, since merging can multiply them.
const maxWork = 20 * maxSubschemas

func (w *writer) schema(n *node) value {
	switch {
	case w.strict:
		return w.strictSchema(n)
	case n.types == 0:
		return boolean(false)
	}
	return w.keywords(n, func(string) bool { return true })
}

func (w *writer) spend(work int) bool {
	if w.work += work; w.work > maxWork && w.err == nil {
		w.err = errors.New("the schema grows too large when its allOf, anyOf and oneOf are merged")
	}
	return w.err == nil
}

func (w *writer) schemas(nodes []*node) value {
	out := array()
	for _, n := range nodes {
		out.kids = append(out.kids, w.schema(n))
	}
	return out
}

func (w *writer) reference(target *node) value {
	if target == w.root && !w.strict && len(target.links) == 0 && target.types == kindObject {
		return stringValue("#")
	}
	w.refuseRecursion(target)
	name, defined := w.defNames[target]
	if !defined {
		place := target.place()
		name = newAlias(strings.TrimPrefix(place[strings.LastIndexByte(place, '/')+1:], "#"), w.taken)
		w.defNames[target], w.taken[fold(name)] = name, true
		w.defs.set(name, object())
		w.defs.set(name, w.schema(target))
	}
	return stringValue("#/$defs/" + name)
}

// keywords writes those of n's keywords that are wanted, in their original order.
func (w *writer) keywords(n *node, wanted func(string) bool) value {
	out := object()
	siblingsIgnored := n.Ref != nil && n.DraftVersion < 2019
	for _, k := range n.source.kids {
		if wanted(k.key) && (!siblingsIgnored || k.key == "$ref" || isAnnotation(k.key)) {
			w.keyword(&out, n, k)
		}
	}
	return out
}

func isAnnotation(keyword string) bool {
	return keyword == "description" || keyword == "title" || keyword == "default"
}

func (w *writer) keyword(out *value, n *node, k value) {
	one := func(key string, sub *node) {
		if sub != nil && out.get(key) == nil {
			out.set(key, w.schema(sub))
		}
	}
	many := func(key string, subs []*node) {
		if len(subs) > 0 && out.get(key) == nil {
			out.set(key, w.schemas(subs))
		}
	}
	limit := func(key string, r *big.Rat) {
		if r != nil {
			out.set(key, value{kind: kindNumber, raw: ratText(r)})
		}
	}
	switch k.key {
	case "$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$defs", "definitions", "contentSchema":
	case "$ref", "$dynamicRef", "$recursiveRef", "allOf":
		if len(n.refs) == 1 && k.key != "allOf" {
			out.set("$ref", w.reference(n.refs[0]))
		} else if len(n.refs) > 1 && out.get("allOf") == nil {
			out.set("allOf", w.conjunction(n))
		} else {
			many("allOf", n.allOf)
		}
	case "anyOf":
		many(k.key, n.anyOf)
	case "oneOf":
		many(k.key, n.oneOf)
	case "not":
		one(k.key, n.not)
	case "if":
		one(k.key, n.when)
	case "then":
		one(k.key, n.then)
	case "else":
		one(k.key, n.orElse)
	case "properties":
		properties := object()
		for _, name := range n.order {
			properties.add(w.shown(name), w.schema(n.properties[name]))
		}
		out.set(k.key, properties)
	case "patternProperties":
		patterns := object()
		for _, p := range n.patterns {
			patterns.add(p.String(), w.schema(p.schema))
		}
		out.set(k.key, patterns)
	case "required":
		out.set(k.key, w.nameList(n.Required))
	case "additionalProperties":
		one(k.key, n.additional)
	case "propertyNames":
		one(k.key, n.propertyNames)
	case "unevaluatedProperties":
		one(k.key, n.unevaluatedProperties)
	case "dependencies", "dependentRequired", "dependentSchemas":
		w.dependents(out, n)
	case "items", "prefixItems", "additionalItems":
		many("prefixItems", n.prefix)
		one("items", n.items)
	case "contains":
		one(k.key, n.contains)
	case "unevaluatedItems":
		one(k.key, n.unevaluatedItems)
	case "minimum", "exclusiveMinimum": // draft-04 has a boolean for the second
		limit("minimum", n.Minimum)
		limit("exclusiveMinimum", n.ExclusiveMinimum)
	case "maximum", "exclusiveMaximum":
		limit("maximum", n.Maximum)
		limit("exclusiveMaximum", n.ExclusiveMaximum)
	default:
		out.add(k.key, k)
	}
}

// conjunction writes n's references and allOf as one list.
func (w *writer) conjunction(n *node) value {
	all := w.schemas(n.allOf)
	for _, target := range n.refs {
		all.kids = append(all.kids, objectWith("$ref", w.reference(target)))
	}
	return all
}

func (w *writer) dependents(out *value, n *node) {
	if out.get("dependentRequired") != nil || out.get("dependentSchemas") != nil {
		return
	}
	required, schemas := object(), object()
	for _, d := range n.dependents {
		if d.schema != nil {
			schemas.set(w.shown(d.key), w.schema(d.schema))
		} else {
			required.set(w.shown(d.key), w.nameList(d.required))
		}
	}
	if len(required.kids) > 0 {
		out.set("dependentRequired", required)
	}
	if len(schemas.kids) > 0 {
		out.set("dependentSchemas", schemas)
	}
}

func (w *writer) nameList(names []string) value {
	list := array()
	for _, name := range distinct(names) {
		list.kids = append(list.kids, stringValue(w.shown(name)))
	}
	return list
}

// distinct returns the first of each item, in order.
func distinct[T comparable](items []T) (unique []T) {
	seen := make(map[T]bool, len(items))
	for _, item := range items {
		if !seen[item] {
			seen[item], unique = true, append(unique, item)
		}
	}
	return unique
}
