package config

import (
	"encoding/json"
	"reflect"

	"github.com/invopop/jsonschema"
)

// Schema returns the JSON Schema of toolgate.yaml, for editors.
func Schema() (json.RawMessage, error) {
	r := &jsonschema.Reflector{FieldNameTag: "yaml", RequiredFromJSONSchemaTags: true, ExpandedStruct: true, Anonymous: true,
		LookupComment: func(t reflect.Type, name string) string {
			if t.Kind() != reflect.Struct {
				return ""
			}
			field, _ := t.FieldByName(name)
			return field.Tag.Get("doc")
		}}
	root := r.Reflect(&Config{})
	root.Title = DefaultPath
	allowShortForms(root)
	for _, section := range root.Definitions {
		allowShortForms(section)
	}
	return json.Marshal(root)
}

// allowShortForms admits what the decoder does: one item in place of a list, and a variable in
// place of a number or a switch.
func allowShortForms(section *jsonschema.Schema) {
	for pair := section.Properties.Oldest(); pair != nil; pair = pair.Next() {
		description := pair.Value.Description
		pair.Value.Description = ""
		pair.Value = withShortForms(pair.Value)
		pair.Value.Description = description
	}
}

func withShortForms(s *jsonschema.Schema) *jsonschema.Schema {
	switch s.Type {
	case "array":
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, s.Items}}
	case "boolean", "integer", "number":
		return orVariable(s)
	}
	if s.AdditionalProperties != nil {
		s.AdditionalProperties = withShortForms(s.AdditionalProperties)
	}
	return s
}

func orVariable(s *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Type: "string", Pattern: `\$\{`}}}
}

func anyType(types ...string) *jsonschema.Schema {
	s := &jsonschema.Schema{}
	for _, t := range types {
		s.AnyOf = append(s.AnyOf, &jsonschema.Schema{Type: t})
	}
	return s
}
