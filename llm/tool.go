package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/mediatype"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A Tool is a tool definition, held as its JSON in the Messages API's form.
type Tool []byte

// NewTool returns the definition of a tool that the client runs. Fields holds any further
// members, such as "strict". Equal arguments give equal bytes, which the prompt cache needs.
func NewTool(name, description string, schema json.RawMessage, fields map[string]json.RawMessage) Tool {
	b := rawjson.Quote(nil, `{"name":`, name)
	if description != "" {
		b = rawjson.Quote(b, `,"description":`, description)
	}
	if schema != nil {
		b = append(append(b, `,"input_schema":`...), schema...)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		b = append(append(rawjson.Quote(b, ",", key), ':'), fields[key]...)
	}
	return append(b, '}')
}

// Name returns the name that the model calls the tool by.
func (t Tool) Name() string { return gjson.GetBytes(t, "name").Str }

// Description returns what the model is told about the tool.
func (t Tool) Description() string { return gjson.GetBytes(t, "description").Str }

// Schema returns the input schema. It is nil for a tool that the API defines.
func (t Tool) Schema() json.RawMessage { return json.RawMessage(object(t).Get("input_schema")) }

// MarshalJSON returns the definition itself.
func (t Tool) MarshalJSON() ([]byte, error) { return json.RawMessage(t).MarshalJSON() }

// UnmarshalJSON keeps a copy of data.
func (t *Tool) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(t).UnmarshalJSON(data) }

// String returns the definition's JSON.
func (t Tool) String() string { return string(t) }

// Limits on the input of one tool call.
const (
	MaxInputBytes = 4 << 20
	MaxInputDepth = 64
)

// A ToolUse is the model's request to call a tool.
type ToolUse struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
	// ByCode means that the call was made by code that the API is running for the model.
	ByCode bool `json:"-"`
}

// ToolUse returns the call in a tool_use block. Calls that the server runs are other kinds.
func (b Block) ToolUse() (ToolUse, bool) {
	if b.Type() != "tool_use" {
		return ToolUse{}, false
	}
	var id, name, input, caller rawjson.Value
	for key, value := range object(b).Members() { // the first of a repeated name counts
		switch {
		case id == nil && string(key) == "id":
			id = value
		case name == nil && string(key) == "name":
			name = value
		case input == nil && string(key) == "input":
			input = value
		case caller == nil && string(key) == "caller":
			caller = value
		}
	}
	by := caller.Get("type").Text()
	return ToolUse{ID: id.Text(), Name: name.Text(), Input: json.RawMessage(input), ByCode: by != "" && by != "direct"}, true
}

// Block returns the call as a tool_use block, with its input passed through [SafeInput].
func (u ToolUse) Block() Block {
	b := make([]byte, 0, len(u.ID)+len(u.Name)+len(u.Input)+48)
	b = rawjson.Quote(rawjson.Quote(b, `{"type":"tool_use","id":`, u.ID), `,"name":`, u.Name)
	return append(append(append(b, `,"input":`...), SafeInput(u.Input)...), '}')
}

const brokenInput = "INVALID_JSON"

// SafeInput returns input as a transcript can hold it. Empty input is {}, and a JSON object
// within the limits is returned as it is. Anything else is never completed by guessing: it
// becomes an object that states the fault, which [InputFault] recognises and the gate refuses.
func SafeInput(input []byte) json.RawMessage {
	input = bytes.TrimSpace(input)
	if len(input) == 0 {
		return json.RawMessage("{}")
	}
	if err := checkInput(input); err != nil {
		return encode(map[string]string{brokenInput: err.Error()})
	}
	return input
}

// InputFault returns what was wrong with an input that [SafeInput] replaced.
func InputFault(input json.RawMessage) (fault string, broken bool) {
	if !bytes.HasPrefix(input, []byte(`{"`+brokenInput+`":`)) {
		return "", false
	}
	return gjson.GetBytes(input, brokenInput).String(), true
}

func checkInput(input []byte) error {
	if len(input) > MaxInputBytes {
		return fmt.Errorf("the input is %d bytes, over the limit of 4 MiB", len(input))
	}
	// Duplicate keys are the schema check's to report, with their path and beside other faults.
	lenient := jsontext.AllowDuplicateNames(true)
	shallow := bytes.Count(input, []byte("{"))+bytes.Count(input, []byte("[")) <= MaxInputDepth
	if shallow && input[0] == '{' && jsontext.Value(input).IsValid(lenient) {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(input), lenient)
	for {
		_, err := dec.ReadToken()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the input was cut off before the end of its JSON")
		case err != nil:
			return fmt.Errorf("the input is not valid JSON: %s", syntaxFault(err))
		case dec.StackDepth() > MaxInputDepth:
			return fmt.Errorf("the input is nested more than %d levels deep", MaxInputDepth)
		case dec.StackDepth() > 0:
		case int(dec.InputOffset()) < len(input):
			return fmt.Errorf("the input is not valid JSON: it goes on after its value ends at byte %d", dec.InputOffset())
		case input[0] != '{':
			return errors.New("the input must be a JSON object")
		default:
			return nil
		}
	}
}

func syntaxFault(err error) string {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("%v at byte %d", e.Err, e.ByteOffset)
	}
	return err.Error()
}

// A ToolResult answers a [ToolUse].
type ToolResult struct {
	ID      string // of the call
	Text    string
	Media   []Block // images, documents and any other blocks, shown after the text
	IsError bool
}

// ToolResult returns the contents of a tool_result block.
func (b Block) ToolResult() (ToolResult, bool) {
	if b.Type() != "tool_result" {
		return ToolResult{}, false
	}
	r := ToolResult{ID: gjson.GetBytes(b, "tool_use_id").Str, Text: b.Text(), IsError: gjson.GetBytes(b, "is_error").Bool()}
	r.IsError = r.IsError || gjson.GetBytes(b, "status").Str == "failed" // the API's other way to say so
	for _, part := range gjson.GetBytes(b, `content.#(type!="text")#`).Array() {
		r.Media = append(r.Media, Block(part.Raw))
	}
	return r, true
}

// Block returns the result as a tool_result block. It leaves out blank text and gives an error
// some content, as the API demands.
func (r ToolResult) Block() Block {
	if r.IsError && IsBlank(r.Text) {
		r.Text = "The tool failed without a message."
	}
	b := make([]byte, 0, len(`{"type":"tool_result","tool_use_id":"","is_error":true,"content":""}`)+len(r.ID)+quotedLen(r.Text))
	b = rawjson.Quote(b, `{"type":"tool_result","tool_use_id":`, r.ID)
	if r.IsError {
		b = append(b, `,"is_error":true`...)
	}
	r.Media = slices.Clone(r.Media)
	for i, block := range r.Media {
		r.Media[i] = mediatype.Relabel(block)
	}
	switch {
	case len(r.Media) > 0 && IsBlank(r.Text):
		b = AppendArray(append(b, `,"content":`...), r.Media)
	case len(r.Media) > 0:
		b = AppendArray(append(b, `,"content":`...), append([]Block{Text(r.Text)}, r.Media...))
	case !IsBlank(r.Text):
		b = rawjson.Quote(b, `,"content":`, r.Text)
	}
	return append(b, '}')
}
