package completions

import (
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/lark"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A custom tool takes one text where a function takes JSON. Claude is given a tool whose input
// has one property, a string, under this name.
const customProperty = "input"

// addCustomTool shows the model the tool's grammar, and declares it as a pattern for the gate to enforce.
func (r *Request) addCustomTool(name string, definition rawjson.Value) error {
	shown := object{"type": "string", "description": "The tool's whole input, as raw text."}
	enforced := object{"type": "string"}
	switch format := definition.Get("format"); {
	case format.IsNull(), format.Get("type").Text() == "text":
	case format.Get("type").Text() == "grammar":
		syntax, grammar := details(format).Get("syntax").Text(), details(format).Get("definition").Text()
		pattern, err := grammarPattern(syntax, grammar)
		if err != nil {
			return fmt.Errorf("the grammar of %s cannot be enforced: %w", name, err)
		}
		enforced["pattern"] = pattern
		shown["description"] = fmt.Sprintf("The tool's whole input, as raw text. It must match this %s grammar:\n%s", syntax, grammar)
	default:
		return errors.New("the format of a custom tool must be text or grammar")
	}
	tool := func(property object) llm.Tool {
		input := object{"type": "object", "properties": object{customProperty: property}, "required": []string{customProperty}, "additionalProperties": false}
		return llm.NewTool(name, definition.Get("description").Text(), encode(input), nil)
	}
	r.Tools = append(r.Tools, tool(shown))
	r.Declared = append(r.Declared, tool(enforced))
	if r.customTools == nil {
		r.customTools = map[string]bool{}
	}
	r.customTools[name] = true
	return nil
}

// grammarPattern returns a JSON Schema pattern for the texts that a grammar allows.
func grammarPattern(syntax, grammar string) (pattern string, err error) {
	switch syntax {
	case "regex":
		pattern = grammar
	case "lark":
		pattern, err = lark.Pattern(grammar)
	default:
		err = errors.New("its syntax must be regex or lark")
	}
	if err != nil {
		return "", err
	}
	pattern = "^(?:" + pattern + ")$"
	_, err = schema.Compile(encode(object{"type": "object", "properties": object{customProperty: object{"pattern": pattern}}}))
	return pattern, err
}

// customText returns the text of a call to a custom tool. An input of another shape, which only a
// gateway that observes lets through, is given as its JSON.
func customText(use llm.ToolUse) string {
	if text := rawjson.Value(use.Input).Get(customProperty); text.IsString() {
		return text.Text()
	}
	return string(use.Input)
}
