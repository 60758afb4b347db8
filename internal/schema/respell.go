package schema

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A respeller rewrites the spellings of OpenAPI 3.0 and of drafts 3 and 4 in those of later
// drafts. Tools are often generated from such documents, and seldom say so in $schema.
type respeller struct {
	root       *value
	subschemas map[*value]bool // a property named "nullable" or a default is data, and stays as it is
	references []*value
	draft4     bool
	draft2020  bool
	changed    bool
}

// respell rewrites doc in place, and reports whether anything changed.
func respell(doc *value) bool {
	r := respeller{root: doc, subschemas: map[*value]bool{}}
	r.chooseDraft()
	r.collect(doc)
	for _, reference := range r.references {
		r.redirect(reference)
	}
	r.rewrite(doc)
	return r.changed
}

func (r *respeller) chooseDraft() {
	switch address := r.root.get("$schema").text(); {
	case strings.Contains(address, "//json-schema.org/draft-03/"), strings.Contains(address, "//json-schema.org/draft-04/"):
		r.draft4 = true
		r.set(r.root, "$schema", stringValue("http://json-schema.org/draft-07/schema#"))
	case strings.Contains(address, "//spec.openapis.org/"):
		r.draft2020 = true
		r.remove(r.root, "$schema")
	default:
		r.draft2020 = !strings.Contains(address, "/draft-0") && !strings.Contains(address, "/2019-09/")
	}
}

// collect finds v's subschemas, and those that they refer to, which may stand anywhere.
func (r *respeller) collect(v *value) {
	if v == nil || v.kind != kindObject || r.subschemas[v] {
		return
	}
	r.subschemas[v] = true
	for i := range v.kids {
		switch k := &v.kids[i]; k.key {
		case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
			r.collectEach(k)
		case "allOf", "anyOf", "oneOf", "prefixItems", "items", "additionalItems", "unevaluatedItems", "contains",
			"additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else":
			r.collect(k)
			if k.kind == kindArray {
				r.collectEach(k)
			}
		case "$ref":
			tokens, isLocal := localPointer(k.text())
			if isLocal {
				r.references = append(r.references, k)
				r.collect(r.root.at(tokens))
			}
		}
	}
}

func (r *respeller) collectEach(container *value) {
	for i := range container.kids {
		r.collect(&container.kids[i])
	}
}

// localPointer returns the steps of a reference such as #/$defs/a.
func localPointer(reference string) (tokens []string, ok bool) {
	pointer, err := url.PathUnescape(reference)
	if err != nil || !strings.HasPrefix(pointer, "#/") {
		return nil, false
	}
	return slices.Collect(jsontext.Pointer(pointer[1:]).Tokens()), true
}

// redirect points a reference at the place where its target will be after the rewriting.
func (r *respeller) redirect(reference *value) {
	tokens, _ := localPointer(reference.text())
	var moved []string
	v := r.root
	for _, token := range tokens {
		switch {
		case !r.subschemas[v]:
			moved = append(moved, token)
		case needsNullBranch(v) && movesToBranch(token):
			moved = append(moved, "anyOf", "0", token)
		default:
			moved = append(moved, r.tupleKeyword(v, token))
		}
		v = v.at([]string{token})
	}
	if slices.Equal(moved, tokens) {
		return
	}
	var pointer jsontext.Pointer
	for _, token := range moved {
		pointer = pointer.AppendToken(url.PathEscape(token))
	}
	reference.raw = quote("#" + string(pointer))
}

// rewrite changes v after its members, since a change moves them in memory.
func (r *respeller) rewrite(v *value) {
	var required []string
	if r.subschemas[v] {
		required = r.takeRequiredFlags(v.get("properties"))
	}
	for i := range v.kids {
		r.rewrite(&v.kids[i])
	}
	if !r.subschemas[v] {
		return
	}
	r.identifier(v)
	r.exclusiveBound(v, "minimum", "exclusiveMinimum")
	r.exclusiveBound(v, "maximum", "exclusiveMaximum")
	r.tuple(v)
	r.require(v, required)
	r.nullable(v)
	if examples := v.get("examples"); examples != nil && examples.kind != kindArray {
		r.remove(v, "examples") // OpenAPI also writes them as a map, which no draft allows
	}
}

func (r *respeller) set(v *value, key string, member value) {
	v.set(key, member)
	r.changed = true
}

func (r *respeller) remove(v *value, key string) {
	if v.get(key) != nil {
		v.kids = slices.DeleteFunc(v.kids, func(k value) bool { return k.key == key })
		r.changed = true
	}
}

// identifier rewrites draft 4's id. Before 2019, an identifier that is a fragment named an anchor.
func (r *respeller) identifier(v *value) {
	for _, key := range []string{"id", "$id"} {
		id := v.get(key).text()
		anchor, isFragment := strings.CutPrefix(id, "#")
		switch {
		case isFragment && r.draft2020:
			r.remove(v, key)
			if isAcceptedName(anchor) {
				r.set(v, "$anchor", stringValue(anchor))
			}
		case key == "id" && id != "" && r.draft4:
			r.remove(v, key)
			r.set(v, "$id", stringValue(id))
		}
	}
}

// exclusiveBound rewrites a flag that makes a bound exclusive.
func (r *respeller) exclusiveBound(v *value, boundKey, flagKey string) {
	flag, bound := v.get(flagKey), v.get(boundKey)
	switch {
	case flag == nil || flag.kind != kindBoolean:
	case !flag.isTrue():
		r.remove(v, flagKey)
	case bound != nil: // without a bound the flag cannot be enforced, and stays an error
		r.set(v, flagKey, *bound)
		r.remove(v, boundKey)
	}
}

func (r *respeller) isOldTuple(v *value) bool {
	items := v.get("items")
	return r.draft2020 && items != nil && items.kind == kindArray && v.get("prefixItems") == nil
}

// tupleKeyword returns the name that a keyword of v has once a tuple is rewritten.
func (r *respeller) tupleKeyword(v *value, key string) string {
	switch {
	case key == "items" && r.isOldTuple(v):
		return "prefixItems"
	case key == "additionalItems" && r.isOldTuple(v):
		return "items"
	}
	return key
}

func (r *respeller) tuple(v *value) {
	if !r.isOldTuple(v) {
		return
	}
	v.get("items").key, r.changed = "prefixItems", true
	if rest := v.get("additionalItems"); rest != nil {
		rest.key = "items"
	}
	if len(v.get("prefixItems").kids) == 0 {
		r.remove(v, "prefixItems")
	}
}

// takeRequiredFlags returns the properties that have draft 3's "required": true. It leaves an
// empty list in place of each flag.
func (r *respeller) takeRequiredFlags(properties *value) (names []string) {
	if properties == nil {
		return nil
	}
	for _, p := range properties.kids {
		flag := p.get("required")
		if flag.isTrue() {
			names = append(names, p.key)
		}
		if flag != nil && flag.kind == kindBoolean {
			flag.kind, flag.raw, r.changed = kindArray, "", true
		}
	}
	return names
}

func (r *respeller) require(v *value, names []string) {
	if len(names) > 0 && v.get("required") == nil {
		r.set(v, "required", array())
	}
	for _, name := range names {
		addOnce(v.get("required"), stringValue(name))
	}
}

// movesToBranch reports whether a keyword applies other schemas to the value, and so could refuse null.
func movesToBranch(key string) bool {
	return slices.Contains([]string{"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}, key)
}

func isNullable(v *value) bool { return v.get("nullable").isTrue() || v.get("x-nullable").isTrue() }

func needsNullBranch(v *value) bool {
	return isNullable(v) && slices.ContainsFunc(v.kids, func(k value) bool { return movesToBranch(k.key) })
}

// nullable lets null past every keyword that could refuse it. OpenAPI 3.0.3 lets it past only
// "type", but authors write the flag beside an enum or a $ref and mean the same.
func (r *respeller) nullable(v *value) {
	if needsNullBranch(v) {
		branch := object()
		for _, k := range v.kids {
			if movesToBranch(k.key) {
				branch.add(k.key, k)
			}
		}
		v.kids = slices.DeleteFunc(v.kids, func(k value) bool { return movesToBranch(k.key) })
		r.set(v, "anyOf", array(branch, objectWith("type", stringValue("null"))))
	}
	if isNullable(v) {
		if only := v.get("const"); only != nil && v.get("enum") == nil {
			r.set(v, "enum", array(*only))
			r.remove(v, "const")
		}
		if name := v.get("type"); name != nil && name.kind == kindString {
			r.set(v, "type", array(*name))
		}
		addOnce(v.get("type"), stringValue("null"))
		addOnce(v.get("enum"), value{kind: kindNull, raw: "null"})
	}
	r.remove(v, "nullable")
	r.remove(v, "x-nullable")
}

// addOnce appends a scalar to a list that lacks it.
func addOnce(list *value, item value) {
	if list != nil && list.kind == kindArray && !slices.ContainsFunc(list.kids, func(k value) bool { return k.raw == item.raw }) {
		list.kids = append(list.kids, item)
	}
}
