package completions

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// readFormat asks for JSON in words. Where structured outputs can express the schema, the API
// also enforces it. Where they cannot, a [textFilter] takes the JSON out of the answer.
func (r *Request) readFormat(m members) error {
	format := m["response_format"]
	switch kind := format.Get("type").Text(); {
	case format == nil, kind == "text":
		return nil
	case kind != "json_object" && kind != "json_schema":
		return fmt.Errorf("response_format: the type must be text, json_object or json_schema, not %.40q", cmp.Or(kind, string(format)))
	}
	original := format.Get("json_schema").Get("schema")
	r.textRules.jsonOnly = true
	r.textRules.jsonArray = original.Get("type").Text() == "array"

	instruction := "Answer with one JSON object and nothing else: no prose and no code fence."
	if r.textRules.jsonArray {
		instruction = "Answer with one JSON array and nothing else: no prose and no code fence."
	}
	if description := format.Get("json_schema").Get("description").Text(); description != "" {
		instruction += " Its purpose: " + description + "\n"
	}
	if !original.IsNull() {
		// The model is shown the whole schema, since only part of one can be enforced.
		instruction += " It must match this JSON Schema: " + string(original)
		if err := r.useStructuredOutputs(original); err != nil {
			return fmt.Errorf("response_format: %w", err)
		}
	}
	r.System = append(r.System, llm.Text(instruction))
	return nil
}

// useStructuredOutputs does nothing if they cannot express the schema.
func (r *Request) useStructuredOutputs(original rawjson.Value) error {
	compiled, err := schema.Compile(json.RawMessage(original))
	if err != nil {
		return err
	}
	strict, err := compiled.ForAPI(true)
	// A schema that lists no properties would be closed to allow only {}.
	if err != nil || !hasMembers(rawjson.Value(strict).Get("properties")) || hasRefusedName(original) {
		return nil
	}
	format := rawjson.Value(`{"type":"json_schema"}`).With(rawjson.Member{Name: "schema", Value: strict})
	r.tuning.outputConfig = r.tuning.outputConfig.With(rawjson.Member{Name: "format", Value: format})
	r.textRules.jsonOnly = false
	return nil
}

// WantsJSON reports whether the answer's text must be one JSON value.
func (r *Request) WantsJSON() bool {
	return r.textRules.jsonOnly || rawjson.Value(r.Fields["output_config"]).Get("format").IsObject()
}
