package completions

import (
	"bytes"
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
	return appendTool(nil, tool)
}

func appendTool(b []byte, tool llm.Tool) ([]byte, error) {
	var name, description, parameters rawjson.Value
	for key, value := range rawjson.Value(tool).Members() {
		switch string(key) {
		case "name":
			name = value
		case "description":
			description = value
		case "input_schema":
			parameters = value
		}
	}
	if name == nil || parameters == nil {
		return nil, fmt.Errorf("the tool %q is one of Claude's own, and has no form as an OpenAI function", name.Text())
	}
	b = append(append(b, `{"type":"function","function":{"name":`...), name...)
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
		for i, function := range slices.Collect(m[list].Elements()) {
			if list == "tools" {
				function = function.Get("function")
			} else if len(r.Tools) == 0 {
				r.Legacy = true
			}
			if err := r.addTool(function, seen); err != nil {
				return fmt.Errorf("%s[%d]: %w", list, i, err)
			}
		}
	}
	return nil
}

// addTool leaves out "strict", whose rules differ from Claude's: the gate enforces the schema.
func (r *Request) addTool(function rawjson.Value, seen map[string]bool) error {
	name, description := function.Get("name").Text(), function.Get("description").Text()
	parameters := function.Get("parameters")
	switch {
	case !function.IsObject():
		return errors.New("only functions are supported")
	case !isValidID(name, 128):
		return fmt.Errorf("the name %.140q must be 1 to 128 letters, digits, underscores or hyphens", name)
	case seen[name]:
		return fmt.Errorf("the name %q is used twice", name)
	case parameters.IsNull():
		parameters = rawjson.Value(`{"type":"object","properties":{}}`)
	case !parameters.IsObject():
		return errors.New("parameters must be a JSON Schema object")
	case parameters.Get("type") == nil:
		parameters = parameters.With(rawjson.Member{Name: "type", Value: []byte(`"object"`)})
	}
	seen[name] = true
	tool := llm.NewTool(name, description, json.RawMessage(parameters), nil)
	r.Declared = append(r.Declared, tool)
	if needsAdapting(parameters) {
		compiled, err := schema.Compile(json.RawMessage(parameters))
		if err != nil {
			return err
		}
		adapted, err := compiled.ForAPI(false)
		if err != nil {
			return err
		}
		tool = llm.NewTool(name, description, adapted, nil)
	}
	r.Tools = append(r.Tools, tool)
	return nil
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
	return hasRefusedName(parameters)
}

// hasRefusedName reports whether a schema has a property, at any depth, whose name the API refuses.
func hasRefusedName(value rawjson.Value) bool {
	var visit func(value rawjson.Value, depth int) bool
	visit = func(value rawjson.Value, depth int) bool {
		if depth > 2*llm.MaxInputDepth {
			return true // each level is scanned again, so leave such a schema to the compiler
		}
		for key, inner := range value.Members() {
			if string(key) == "properties" {
				for name := range inner.Members() {
					if !isValidID(strings.ReplaceAll(string(name), ".", "_"), 64) {
						return true
					}
				}
			}
			if visit(inner, depth+1) {
				return true
			}
		}
		for inner := range value.Elements() {
			if visit(inner, depth+1) {
				return true
			}
		}
		return false
	}
	return visit(value, 0)
}

func (r *Request) readChoice(m members) error {
	choice := m["tool_choice"]
	if choice == nil {
		choice = m["function_call"]
	}
	named := choice.Get("name")
	if named == nil {
		named = choice.Get("function").Get("name")
	}
	kind := "auto"
	switch word := choice.Text(); {
	case choice == nil, word == "auto":
	case word == "none":
		kind = word
	case word == "required":
		kind = "any"
	case named.Text() == "":
		return errors.New(`tool_choice: must be "auto", "none", "required" or a named function`)
	case slices.ContainsFunc(r.Tools, func(t llm.Tool) bool { return t.Name() == named.Text() }):
		kind = "tool"
	default:
		return fmt.Errorf("tool_choice: there is no function named %.140q", named.Text())
	}
	if kind == "any" && len(r.Tools) == 0 {
		return errors.New("tool_choice: a call is required, but there are no tools")
	}
	r.setChoice(kind, named.Text(), r.Legacy || string(m["parallel_tool_calls"]) == "false")
	return nil
}

func (r *Request) setChoice(kind, tool string, oneCall bool) {
	if len(r.Tools) == 0 || kind == "auto" && !oneCall {
		return
	}
	b := rawjson.Quote(nil, `{"type":`, kind)
	if kind == "tool" {
		b = rawjson.Quote(b, `,"name":`, tool)
	}
	if oneCall && kind != "none" {
		b = append(b, `,"disable_parallel_tool_use":true`...)
	}
	r.Fields["tool_choice"] = append(b, '}')
}
