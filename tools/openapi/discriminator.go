package openapi

import (
	"path"
	"slices"
	"strings"
)

// A discriminator names the property whose value says which branch of a oneOf applies. JSON Schema
// has no such keyword, and the branches often overlap, so that every value would fit several and be
// refused. So each branch is held to the values that select it.

// alternatives copies the branches of a schema's oneOf or anyOf.
func (w *schemaWriter) alternatives(schema, branches *node, depth int) string {
	property := schema.get("discriminator").get("propertyName").text()
	if property == "" || !branches.isArray() {
		return w.schema(branches, depth+1)
	}
	var texts []string
	var selectors [][]string
	var resolved []*node
	for _, branch := range branches.all() {
		target, _ := w.resolve(branch) // a bad reference is reported when it is copied
		texts, resolved = append(texts, w.schema(branch, depth+2)), append(resolved, target)
		selectors = append(selectors, w.valuesFor(schema.get("discriminator"), branch))
	}
	for i := range texts {
		own, _ := w.resolve(w.fieldsOf(resolved[i]).schemas[property])
		others := slices.Concat(slices.Concat(selectors[:i]...), slices.Concat(selectors[i+1:]...))
		if own.get("enum") != nil || own.get("const") != nil || len(others) == 0 {
			continue
		}
		// Without a mapping, servers often spell the values otherwise, so only those of other branches are ruled out.
		rule := member("not", object([]string{member("enum", array(others))}))
		if schema.get("discriminator").get("mapping") != nil && len(selectors[i]) > 0 {
			rule = member("enum", array(selectors[i]))
		}
		restriction := object([]string{member("properties", object([]string{member(property, object([]string{rule}))}))})
		texts[i] = object([]string{member("allOf", array([]string{texts[i], restriction}))})
	}
	return array(texts)
}

// valuesFor returns the values that select a branch, as JSON: those that are mapped to it, or else its name.
func (w *schemaWriter) valuesFor(discriminator, branch *node) (values []string) {
	reference := branch.get("$ref")
	if reference == nil {
		return nil
	}
	name := path.Base(reference.text())
	target, _ := w.target(reference)
	for value, mapped := range discriminator.get("mapping").all() {
		isBareName := !strings.ContainsAny(mapped.text(), "#/") && mapped.text() == name
		if found, err := w.target(mapped); isBareName || err == nil && found == target {
			values = append(values, quote(value))
		}
	}
	if values == nil {
		return []string{quote(name)}
	}
	return values
}
