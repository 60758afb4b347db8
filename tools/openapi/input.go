package openapi

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/internal/schema"
)

// An inputSchema collects the arguments of one tool.
type inputSchema struct {
	*schemaCopier
	arguments  map[string]bool
	properties []string // as JSON members
	required   []string // as JSON strings
	keywords   []string // further members of the schema
	others     string   // the schema of undeclared arguments
	refers     []*definition
}

func newInputSchema(copier *schemaCopier) *inputSchema {
	return &inputSchema{schemaCopier: copier, arguments: map[string]bool{}, others: "false"}
}

// freeName returns the name, with the prefix before it as often as it takes to be unused.
func (in *inputSchema) freeName(name, prefix string) string {
	for in.arguments[name] {
		name = prefix + name
	}
	return name
}

// add declares an argument. A description, if there is one, replaces that of the schema.
func (in *inputSchema) add(name string, source *node, description string, required bool) error {
	property, err := in.copy(source)
	if err != nil {
		return err
	}
	if description != "" && gjson.Parse(property.json).IsObject() {
		property.json, _ = sjson.SetRaw(property.json, "description", quote(description)) // fails only for a bad path
	}
	in.arguments[name] = true
	in.properties = append(in.properties, member(name, property.json))
	in.refers = append(in.refers, property.refers...)
	if required {
		in.required = append(in.required, quote(name))
	}
	return nil
}

// allowOthers admits undeclared arguments that fit a schema.
func (in *inputSchema) allowOthers(source *node) error {
	others, err := in.copy(source)
	in.others, in.refers = others.json, append(in.refers, others.refers...)
	return err
}

// finish returns the schema, if it can be both enforced and sent to the API.
func (in *inputSchema) finish() (json.RawMessage, error) {
	members := []string{`"type":"object"`, member("properties", object(in.properties))}
	if len(in.required) > 0 {
		members = append(members, member("required", array(in.required)))
	}
	members = slices.Concat(members, in.keywords, []string{member("additionalProperties", in.others)})
	definitions, err := in.definitionsFor(in.refers)
	if err != nil {
		return nil, err
	}
	if len(definitions) > 0 {
		members = append(members, member("$defs", object(definitions)))
	}
	text := json.RawMessage(object(members))
	compiled, err := schema.CompileAndKeep(text)
	if err != nil {
		return nil, err
	}
	_, err = compiled.ForAPI(false)
	return text, err
}
