package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/internal/toolname"
)

// A tool's schema must stand alone, so each schema that it refers to is copied into its $defs.
// The older spellings of OpenAPI 3.0, such as nullable, stay: package schema reads them.

// The limits of a tool's schema, checked here so that no more than that is ever copied.
const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 64
)

// A copied schema is JSON whose references point into $defs.
type copied struct {
	json   string
	refers []*definition
}

// A definition is the target of a reference. It is copied once, however many tools need it.
type definition struct {
	name   string
	source *node
	copied
	err error
}

type schemaCopier struct {
	*files
	is30        bool // OpenAPI 3.0 ignores what stands beside a $ref
	definitions map[*node]*definition
	taken       map[string]bool // the names of definitions
}

func newSchemaCopier(files *files, is30 bool) *schemaCopier {
	return &schemaCopier{files: files, is30: is30, definitions: map[*node]*definition{}, taken: map[string]bool{}}
}

// copy returns a schema as it applies to a request. An absent schema allows anything.
func (c *schemaCopier) copy(schema *node) (copied, error) {
	if schema == nil {
		return copied{json: "{}"}, nil
	}
	w := schemaWriter{schemaCopier: c}
	text := w.schema(schema, 0)
	return copied{text, w.refers}, w.err
}

// definitionsFor returns the members of $defs that the references need, at any remove.
func (c *schemaCopier) definitionsFor(needed []*definition) ([]string, error) {
	var members []string
	seen, size := map[*definition]bool{}, 0
	for i := 0; i < len(needed); i++ {
		d := needed[i]
		if seen[d] {
			continue
		}
		seen[d] = true
		if d.json == "" {
			d.copied, d.err = c.copy(d.source)
		}
		if d.err != nil {
			return nil, d.err
		}
		size += len(d.json)
		if size > maxSchemaBytes {
			return nil, errors.New("the schemas that it refers to are larger than 1 MiB")
		}
		members = append(members, member(d.name, d.json))
		needed = append(needed, d.refers...)
	}
	return members, nil
}

// isReadOnly reports whether a property belongs only to responses.
func (c *schemaCopier) isReadOnly(property *node) bool {
	target, _ := c.resolve(property) // a bad reference is reported when it is copied
	return property.get("readOnly").isTrue() || target.get("readOnly").isTrue()
}

// A schemaWriter copies one schema.
type schemaWriter struct {
	*schemaCopier
	refers []*definition
	err    error
	whole  *node // the outermost schema of which the present one is a part, through allOf
}

func (w *schemaWriter) schema(n *node, depth int) string {
	if depth > maxSchemaDepth {
		w.err = fmt.Errorf("a schema is nested more than %d levels deep", maxSchemaDepth)
		return "{}"
	}
	if n.isArray() {
		var items []string
		for _, item := range n.all() {
			items = append(items, w.schema(item, depth+1))
		}
		return array(items)
	}
	if !n.isObject() {
		return n.raw()
	}
	siblingsIgnored := w.is30 && n.get("$ref") != nil
	var members []string
	for keyword, value := range n.all() {
		// Authors write these beside a reference and mean them, whatever the version says.
		if siblingsIgnored && keyword != "$ref" && keyword != "description" && keyword != "nullable" {
			continue
		}
		text := w.keyword(n, keyword, value, depth)
		if text != "" {
			members = append(members, member(keyword, text))
		}
	}
	return object(members)
}

// unsent are the keywords that restrict nothing, or that name places which the copy does not have.
var unsent = []string{"example", "examples", "xml", "externalDocs", "discriminator", "writeOnly", "$schema", "$id", "$anchor", "$defs", "definitions"}

// keyword returns the value that a keyword has in the copy, or "" to leave it out.
func (w *schemaWriter) keyword(schema *node, keyword string, value *node, depth int) string {
	if value.raw() == "null" && keyword != "const" && keyword != "default" { // as YAML reads a key with nothing after it
		return ""
	}
	outer := w.whole
	defer func() { w.whole = outer }()
	whole := cmp.Or(outer, schema)
	w.whole = nil
	switch keyword {
	case "$ref":
		return w.reference(value)
	case "allOf":
		w.whole = whole
		return w.schema(value, depth+1)
	case "anyOf", "oneOf":
		return w.alternatives(schema, value, depth)
	case "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains",
		"additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "contentSchema":
		return w.schema(value, depth+1)
	case "properties", "patternProperties", "dependentSchemas", "dependencies":
		var members []string
		for name, subschema := range value.all() {
			if keyword != "properties" || !w.isReadOnly(subschema) {
				members = append(members, member(name, w.schema(subschema, depth+1)))
			}
		}
		return object(members)
	case "required":
		if !value.isArray() {
			return value.raw()
		}
		var names []string
		allFields := sync.OnceValue(func() *fields { return w.fieldsOf(whole) })
		for _, name := range value.all() {
			property := schema.get("properties").get(name.text())
			if property == nil {
				property = allFields().schemas[name.text()]
			}
			if !w.isReadOnly(property) {
				names = append(names, quote(name.text()))
			}
		}
		return array(names)
	}
	if strings.HasPrefix(keyword, "x-") || slices.Contains(unsent, keyword) {
		return ""
	}
	return value.raw()
}

func (w *schemaWriter) reference(reference *node) string {
	target, err := w.target(reference)
	if err != nil {
		w.err = err
		return ""
	}
	d := w.definitions[target]
	if d == nil {
		d = &definition{name: toolname.Valid(path.Base(reference.text())), source: target}
		for w.taken[d.name] {
			d.name += fmt.Sprint("_", len(w.taken))
		}
		w.definitions[target], w.taken[d.name] = d, true
	}
	w.refers = append(w.refers, d)
	return quote("#/$defs/" + d.name)
}

func member(key, json string) string { return quote(key) + ":" + json }
func object(members []string) string { return "{" + strings.Join(members, ",") + "}" }
func array(items []string) string    { return "[" + strings.Join(items, ",") + "]" }
