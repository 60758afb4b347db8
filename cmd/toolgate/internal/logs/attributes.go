package logs

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// attributesOf returns the attributes of a span or an event, which are an object or a list of keys and values.
func attributesOf(holder object) object {
	attributes := holder.get("attributes", "Attributes", "tags")
	if attributes.IsObject() {
		return objectOf(attributes)
	}
	return pairs(attributes, 0)
}

func pairs(list rawjson.Value, depth int) (o object) {
	for element := range list.Elements() {
		pair := objectOf(element)
		o = append(o, member{pair.get("key", "Key").Bytes(), plainValue(pair.get("value", "Value"), depth)})
	}
	return o
}

// plainValue returns the JSON that one of OTLP's typed values stands for, and any other value as it is.
func plainValue(value rawjson.Value, depth int) rawjson.Value {
	o := objectOf(value)
	switch {
	case value == nil, depth > 4*llm.MaxInputDepth:
		return rawjson.Value("null")
	case o.has("Type") && o.has("Value"): // Go's console exporter
		return o.get("Value")
	case o != nil && len(o) == 0:
		return rawjson.Value("null")
	case len(o) != 1:
		return value
	}
	switch inner := o[0].value; string(o[0].name) {
	case "stringValue", "string_value", "boolValue", "bool_value", "doubleValue", "double_value":
		return inner
	case "intValue", "int_value":
		if n, err := strconv.ParseInt(inner.Text(), 10, 64); err == nil {
			return strconv.AppendInt(nil, n, 10)
		}
		return inner
	case "kvlistValue", "kvlist_value":
		return pairs(inner.Get("values"), depth+1).json()
	case "arrayValue", "array_value":
		var elements []rawjson.Value
		for element := range inner.Get("values").Elements() {
			elements = append(elements, plainValue(element, depth+1))
		}
		return arrayOf(elements)
	}
	return value
}

func arrayOf(elements []rawjson.Value) rawjson.Value { return llm.AppendArray(nil, elements) }

func (o object) json() rawjson.Value {
	text := []byte("{")
	for i, m := range o {
		text = rawjson.Quote(text, ","[:min(i, 1)], m.name)
		text = append(append(text, ':'), m.value...)
	}
	return append(text, '}')
}

// numbered returns the array that attributes such as PREFIX0.role and PREFIX0.tool_calls.1.name
// spell out, or nil if there are none.
func numbered(attributes object, prefix string) rawjson.Value {
	var below object
	for _, m := range attributes {
		if rest, ok := bytes.CutPrefix(m.name, []byte(prefix)); ok && len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9' && bytes.Count(rest, []byte(".")) < 8 {
			below = append(below, member{rest, m.value})
		}
	}
	if below == nil {
		return nil
	}
	return nest(below)
}

// wrappers are the steps of OpenInference's paths that say nothing.
var wrappers = []string{"message", "message_content", "tool_call", "tool", "json_schema"}

// nest makes one value of members whose names are dotted paths. Steps that are numbers make an array.
func nest(flat object) rawjson.Value {
	byStep := map[string]object{}
	for _, m := range flat {
		if len(m.name) == 0 {
			return m.value
		}
		step, rest, _ := bytes.Cut(m.name, []byte("."))
		byStep[string(step)] = append(byStep[string(step)], member{rest, m.value})
	}
	steps := slices.SortedFunc(maps.Keys(byStep), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	if len(steps) == 1 && slices.Contains(wrappers, steps[0]) {
		return nest(byStep[steps[0]])
	}
	var members object
	var elements []rawjson.Value
	for _, step := range steps {
		value := nest(byStep[step])
		if _, err := strconv.Atoi(step); err == nil {
			elements = append(elements, value)
		} else if blocks := unquoted(value); step == "content" && isQuotedBlocks(blocks) {
			members = append(members, member{[]byte(step), blocks})
		} else {
			members = append(members, member{[]byte(step), value})
		}
	}
	if elements != nil {
		return arrayOf(elements)
	}
	return members.json()
}

// isQuotedBlocks recognises the content of a message that was made a string to fit in an attribute.
func isQuotedBlocks(content rawjson.Value) bool {
	first := objectOf(firstElement(content))
	return first.has("type") && (isReplyPart(first) || isResultPart(first))
}
