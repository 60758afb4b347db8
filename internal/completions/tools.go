package completions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// EncodeTool returns a tool's definition in OpenAI's form. A tool that Claude's API defines has none.
func EncodeTool(tool llm.Tool) (json.RawMessage, error) {
	return appendTool(nil, tool, tool.Name())
}

func appendTool(b []byte, tool llm.Tool, name string) ([]byte, error) {
	var description, parameters rawjson.Value
	for key, value := range rawjson.Value(tool).Members() {
		switch string(key) {
		case "description":
			description = value
		case "input_schema":
			parameters = value
		}
	}
	if name == "" || parameters == nil {
		return nil, fmt.Errorf("the tool %q is one of Claude's own, and has no form as an OpenAI function", tool.Name())
	}
	b = rawjson.Quote(b, `{"type":"function","function":{"name":`, name)
	if description != nil {
		b = append(append(b, `,"description":`...), description...)
	}
	return append(append(append(b, `,"parameters":`...), parameters...), "}}"...), nil
}

func (r *Request) readTools(m members) error {
	seen := map[string]bool{}
	for _, list := range []string{"tools", "functions"} {
		if m[list] != nil && !m[list].IsArray() {
			return fmt.Errorf("%s: must be an array", list)
		}
		for i, tool := range slices.Collect(m[list].Elements()) {
			r.Legacy = r.Legacy || list == "functions" && len(r.Tools) == 0
			if err := r.addTool(tool, seen); err != nil {
				return fmt.Errorf("%s[%d]: %w", list, i, err)
			}
		}
	}
	return nil
}

// addTool also takes a tool in the form of the Responses API or of Claude, which some clients send.
func (r *Request) addTool(tool rawjson.Value, seen map[string]bool) error {
	kind, definition := cmp.Or(tool.Get("type").Text(), "function"), details(tool)
	name := definition.Get("name").Text()
	switch {
	case kind != "function" && kind != "custom":
		return fmt.Errorf("the type must be function or custom, not %.40q", kind)
	case !isValidID(name, 128):
		return fmt.Errorf("the name %.140q must be 1 to 128 letters, digits, underscores or hyphens", name)
	case seen[name]:
		return fmt.Errorf("the name %q is used twice", name)
	}
	seen[name] = true
	parameters := definition.Get("parameters")
	if parameters == nil {
		parameters = definition.Get("input_schema")
	}
	if kind == "custom" && parameters == nil {
		return r.addCustomTool(name, definition)
	}
	return r.addFunction(name, definition.Get("description").Text(), parameters)
}

// addFunction leaves out "strict", whose rules differ from Claude's: the gate enforces the schema.
func (r *Request) addFunction(name, description string, parameters rawjson.Value) error {
	switch {
	case parameters.IsNull():
		parameters = rawjson.Value(`{"type":"object","properties":{}}`)
	case !parameters.IsObject():
		return errors.New("parameters must be a JSON Schema object")
	case parameters.Get("type") == nil:
		parameters = parameters.With(rawjson.Member{Name: "type", Value: []byte(`"object"`)})
	}
	tool := llm.NewTool(name, description, json.RawMessage(parameters), nil)
	r.Declared = append(r.Declared, tool)
	if needsAdapting(parameters) {
		adapted, err := adapt(parameters)
		if err != nil {
			return err
		}
		tool = llm.NewTool(name, description, adapted, nil)
	}
	r.Tools = append(r.Tools, tool)
	return nil
}

// adapt gives the model an open object in place of a schema that cannot be compiled. That fault
// concerns only the calls to its tool, and the gate finds it in the declared schema.
func adapt(parameters rawjson.Value) (json.RawMessage, error) {
	compiled, err := schema.Compile(json.RawMessage(parameters))
	if err != nil {
		return json.RawMessage(`{"type":"object"}`), nil
	}
	return compiled.ForAPI(false)
}

// needsAdapting spares the usual schema from being compiled on every request.
func needsAdapting(parameters rawjson.Value) bool {
	for key, value := range parameters.Members() {
		switch string(key) {
		case "oneOf", "anyOf", "allOf":
			return true
		case "type":
			if string(value) != `"object"` {
				return true
			}
		case "$schema":
			if !bytes.Contains(value, []byte("2020-12")) {
				return true
			}
		}
	}
	return hasMember(parameters, 0, func(key string, value rawjson.Value) bool {
		return listsRefusedName(key, value) || isOlderSpelling(key, value)
	})
}

// isOlderSpelling reports whether a member is a keyword as OpenAPI 3.0 or an early draft wrote it.
// Data that looks like one costs only the compiling.
func isOlderSpelling(key string, value rawjson.Value) bool {
	switch key {
	case "nullable", "x-nullable", "exclusiveMinimum", "exclusiveMaximum", "required":
		return string(value) == "true" || string(value) == "false"
	case "items":
		return value.IsArray()
	case "examples":
		return value.IsObject()
	case "$id":
		return strings.HasPrefix(value.Text(), "#")
	}
	return false
}

// hasRefusedName reports whether a schema has a property, at any depth, whose name the API refuses.
func hasRefusedName(value rawjson.Value) bool { return hasMember(value, 0, listsRefusedName) }

func listsRefusedName(key string, value rawjson.Value) bool {
	if key != "properties" {
		return false
	}
	for name := range value.Members() {
		if !isValidID(strings.ReplaceAll(string(name), ".", "_"), 64) {
			return true
		}
	}
	return false
}

// hasMember reports whether any object inside value has a member that is wanted.
func hasMember(value rawjson.Value, depth int, isWanted func(key string, value rawjson.Value) bool) bool {
	if depth > 2*llm.MaxInputDepth {
		return true // each level is scanned again, so leave such a schema to the compiler
	}
	for key, inner := range value.Members() {
		if isWanted(string(key), inner) || hasMember(inner, depth+1, isWanted) {
			return true
		}
	}
	for inner := range value.Elements() {
		if hasMember(inner, depth+1, isWanted) {
			return true
		}
	}
	return false
}
