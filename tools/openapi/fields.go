package openapi

import (
	"slices"
	"strings"
)

// fields are the properties of a body's schema, gathered through its references and its allOf.
type fields struct {
	names    []string
	schemas  map[string]*node
	required map[string]bool
	others   *node // its additionalProperties
	beside   *node // the properties that stand beside that keyword
	// plain means that the above is all that the schema says, so that it can be merged into another.
	plain bool

	visited map[*node]bool
}

// annotations are the keywords that say nothing about an object that is sent.
var annotations = slices.Concat(unsent, []string{"title", "description", "nullable", "default", "deprecated", "readOnly", "$comment"})

func (c *schemaCopier) fieldsOf(schema *node) *fields {
	f := &fields{schemas: map[string]*node{}, required: map[string]bool{}, visited: map[*node]bool{}, plain: true}
	f.gather(c.files, schema)
	for name := range f.required {
		f.plain = f.plain && f.schemas[name] != nil
	}
	for _, name := range f.names { // additionalProperties applies to the fields of other parts too
		f.plain = f.plain && (f.others == nil || f.others.isTrue() || f.beside.get(name) != nil)
	}
	return f
}

func (f *fields) gather(files *files, schema *node) {
	if f.visited[schema] {
		return
	}
	f.visited[schema] = true
	f.plain = f.plain && schema.isObject()
	for keyword, value := range schema.all() {
		switch keyword {
		case "$ref":
			target, _ := files.target(value) // a bad one is reported when the schema is copied
			f.gather(files, target)
		case "allOf":
			for _, part := range value.all() {
				f.gather(files, part)
			}
		case "properties":
			for name, property := range value.all() {
				f.plain = f.plain && f.schemas[name] == nil
				f.names, f.schemas[name] = append(f.names, name), property
			}
		case "required":
			for _, name := range value.all() {
				f.required[name.text()] = true
			}
		case "additionalProperties":
			f.plain = f.plain && f.others == nil
			f.others, f.beside = value, schema.get("properties")
		case "type":
			f.plain = f.plain && (value.text() == "object" || value.isArray() && strings.Contains(value.raw(), `"object"`))
		default:
			f.plain = f.plain && (strings.HasPrefix(keyword, "x-") || slices.Contains(annotations, keyword))
		}
	}
}

// canJoin reports whether the fields can be arguments beside those that the input has.
func (f *fields) canJoin(input *inputSchema) bool {
	return f.plain && len(f.names) > 0 && !slices.ContainsFunc(f.names, func(name string) bool { return input.arguments[name] })
}

// addTo makes each field an argument. If the body is optional, its required fields are needed only
// once the input has any field.
func (f *fields) addTo(input *inputSchema, optional bool) error {
	var present, required []string
	for _, name := range f.names {
		if input.isReadOnly(f.schemas[name]) {
			continue
		}
		err := input.add(name, f.schemas[name], "", f.required[name] && !optional)
		if err != nil {
			return err
		}
		present = append(present, name)
		if f.required[name] {
			required = append(required, quote(name))
		}
	}
	if optional && required != nil {
		var dependencies []string
		for _, name := range present {
			dependencies = append(dependencies, member(name, array(required)))
		}
		input.keywords = append(input.keywords, member("dependentRequired", object(dependencies)))
	}
	if f.others == nil {
		return nil
	}
	return input.allowOthers(f.others)
}
