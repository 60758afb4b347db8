package config

import (
	"encoding/json"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"
)

// JSON is any value, converted to JSON with its keys in order and its numbers exact.
type JSON json.RawMessage

func (j *JSON) decode(d *decoder, n *yaml.Node, _ string) { *j = d.appendJSON(nil, n) }

// JSONSchema describes the value for editors.
func (JSON) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{} }

// An Object is [JSON] that must have keys and values.
type Object json.RawMessage

func (o *Object) decode(d *decoder, n *yaml.Node, key string) {
	if n.Kind != yaml.MappingNode {
		d.faultf(n, "%s must be keys and values, written key: value", key)
		return
	}
	*o = d.appendJSON(nil, n)
}

// JSONSchema describes the value for editors.
func (Object) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "object"} }

func (d *decoder) appendJSON(out []byte, n *yaml.Node) []byte {
	switch n = dealias(n); n.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		for i, m := range d.members(n) {
			out = d.appendJSON(append(appendString(appendComma(out, i), m.key.Value), ':'), m.value)
		}
		return append(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			out = d.appendJSON(appendComma(out, i), item)
		}
		return append(out, ']')
	}
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return append(out, "null"...)
	case tag == "!!bool":
		return append(out, strings.ToLower(n.Value)...)
	case tag == "!!int", tag == "!!float", n.Style == 0 && isJSONNumber(n.Value): // the last is too large for a float
		return append(out, d.number(n)...)
	}
	text, _ := d.expand(n)
	return appendString(out, text)
}

func appendComma(out []byte, index int) []byte {
	if index > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // it replaces what is not UTF-8
	return out
}

func isJSONNumber(text string) bool {
	return jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid()
}

// number returns a YAML number as JSON writes it.
func (d *decoder) number(n *yaml.Node) string {
	if isJSONNumber(n.Value) {
		return n.Value
	}
	text := strings.ReplaceAll(n.Value, "_", "")
	digits := strings.TrimLeft(text, "+-")
	padded := len(digits) > 1 && digits[0] == '0' && digits[1] != '.' // octal, or an id that would lose its zeros
	if value, _, err := apd.NewFromString(text); err == nil && !padded && isJSONNumber(value.String()) {
		return value.String()
	}
	d.faultf(n, "%s is not a plain decimal number; write it as one, or quote it if it is text", n.Value)
	return "0"
}
