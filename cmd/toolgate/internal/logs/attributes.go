package logs

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// attributesOf returns the attributes of a span or an event. They are a list of keys and values, an
// object, or the columns of a row of Phoenix's table.
func attributesOf(holder object) (flat object) {
	attributes := holder.get("attributes", "Attributes", "tags")
	if attributes.IsArray() {
		return pairs(attributes, 0)
	}
	for _, m := range objectOf(attributes) {
		flat = flat.withFlattened(string(m.name), m.value)
	}
	for _, m := range holder {
		if name, ok := bytes.CutPrefix(m.name, []byte("attributes.")); ok {
			flat = flat.withFlattened(string(name), m.value)
		}
	}
	return flat
}

// longestPath is the most steps that the dotted name of an attribute is taken to have.
const longestPath = 12

var (
	// nestedNamespaces are OpenInference's, whose attributes Phoenix exports as nested objects and arrays.
	nestedNamespaces = []string{"llm", "openinference", "input", "output", "tool", "tool_call", "session"}
	// wholeValues are the last steps of the attributes that hold a program's own JSON.
	wholeValues = []string{"value", "arguments", "json_schema", "parameters", "content"}
)

// withFlattened adds an attribute, or those that are nested in it under their dotted names.
func (o object) withFlattened(name string, value rawjson.Value) object {
	if !isContainer(value) {
		return append(o, member{[]byte(name), value})
	}
	steps := strings.Split(name, ".")
	if !slices.Contains(nestedNamespaces, steps[0]) || slices.Contains(wholeValues, steps[len(steps)-1]) || len(steps) >= longestPath {
		return append(o, member{[]byte(name), value})
	}
	for step, inner := range value.Members() {
		o = o.withFlattened(name+"."+string(step), inner)
	}
	for i, inner := range slices.Collect(value.Elements()) {
		o = o.withFlattened(name+"."+strconv.Itoa(i), inner)
	}
	return o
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
		if rest, ok := bytes.CutPrefix(m.name, []byte(prefix)); ok && len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9' && bytes.Count(rest, []byte(".")) < longestPath {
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
