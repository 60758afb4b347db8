package completions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A toolChoice is tool_choice in Claude's form.
type toolChoice struct {
	Type    string `json:"type"`
	Name    string `json:"name,omitempty"`
	OneCall bool   `json:"disable_parallel_tool_use,omitempty"`
}

// choiceTypes gives Claude's word for each that clients use, alone or as the type of an object.
var choiceTypes = map[string]string{"auto": "auto", "none": "none", "required": "any", "any": "any"}

// readChoice takes the forms of Chat Completions, and those of the Responses API and Claude, which clients also send.
func (r *Request) readChoice(m members) error {
	given := m["tool_choice"]
	if given == nil {
		given = m["function_call"]
	}
	choice, err := r.parseChoice(given)
	if err != nil {
		return fmt.Errorf("tool_choice: %w", err)
	}
	if choice.Type == "any" && len(r.Tools) == 0 {
		return errors.New("tool_choice: a call is required, but there are no tools")
	}
	oneCall := r.Legacy || string(m["parallel_tool_calls"]) == "false" || given.Get("disable_parallel_tool_use").IsTrue()
	choice.OneCall = oneCall && choice.Type != "none"
	if len(r.Tools) > 0 && choice != (toolChoice{Type: "auto"}) {
		r.Fields["tool_choice"] = encode(choice)
	}
	return nil
}

func (r *Request) parseChoice(given rawjson.Value) (toolChoice, error) {
	word := cmp.Or(given.Text(), given.Get("type").Text())
	name := details(given).Get("name").Text()
	switch {
	case given == nil:
		return toolChoice{Type: "auto"}, nil
	case choiceTypes[word] != "":
		return toolChoice{Type: choiceTypes[word]}, nil
	case word == "allowed_tools":
		return r.keepAllowedTools(details(given))
	case name == "":
		return toolChoice{}, errors.New(`must be "auto", "none", "required", a named tool or allowed_tools`)
	case !slices.ContainsFunc(r.Tools, func(tool llm.Tool) bool { return tool.Name() == name }):
		return toolChoice{}, fmt.Errorf("there is no function named %.140q", name)
	}
	return toolChoice{Type: "tool", Name: name}, nil
}

// keepAllowedTools removes the other tools from the request, so that a call to one is refused.
func (r *Request) keepAllowedTools(allowed rawjson.Value) (toolChoice, error) {
	mode := cmp.Or(allowed.Get("mode").Text(), "auto")
	if mode != "auto" && mode != "required" || !allowed.Get("tools").IsArray() {
		return toolChoice{}, errors.New(`allowed_tools needs an array of tools, and the mode "auto" or "required"`)
	}
	isAllowed := map[string]bool{}
	for _, tool := range r.Tools {
		isAllowed[tool.Name()] = false
	}
	for tool := range allowed.Get("tools").Elements() {
		name := details(tool).Get("name").Text()
		if _, exists := isAllowed[name]; !exists {
			return toolChoice{}, fmt.Errorf("there is no function named %.140q", name)
		}
		isAllowed[name] = true
	}
	isExcluded := func(tool llm.Tool) bool { return !isAllowed[tool.Name()] }
	r.Tools = slices.DeleteFunc(r.Tools, isExcluded)
	r.Declared = slices.DeleteFunc(r.Declared, isExcluded)
	return toolChoice{Type: choiceTypes[mode]}, nil
}

// details returns the member that an object's type names, as "function" in {"type": "function",
// "function": {...}}. Without one it returns the object, since some clients write the details there.
func details(object rawjson.Value) rawjson.Value {
	if inner := object.Get(cmp.Or(object.Get("type").Text(), "function")); inner.IsObject() {
		return inner
	}
	return object
}
