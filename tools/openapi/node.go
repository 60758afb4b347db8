package openapi

import (
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A node is a value of a description. Its members are indexed when they are first wanted, so most
// of a large description, its responses and examples, is only skipped over. A nil node is an absent
// value, and its methods return zero values.
type node struct {
	value gjson.Result
	file  string // the one that holds it, relative to the description's folder

	keys    []string // in their written order; those of an array are its indexes
	members map[string]*node
}

func (n *node) index() {
	if n.members != nil || n.value.Type != gjson.JSON {
		return
	}
	n.members = map[string]*node{}
	isArray := n.value.IsArray()
	for key, value := range n.value.ForEach {
		if isArray {
			key.Str = strconv.Itoa(len(n.keys))
		}
		n.keys = append(n.keys, key.Str)
		n.members[key.Str] = &node{value: value, file: n.file}
	}
}

func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	n.index()
	return n.members[key]
}

// all yields the members of an object, or the items of an array.
func (n *node) all() iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		if n == nil {
			return
		}
		n.index()
		for _, key := range n.keys {
			if !yield(key, n.members[key]) {
				return
			}
		}
	}
}

// raw returns the value as JSON.
func (n *node) raw() string {
	if n == nil {
		return ""
	}
	return n.value.Raw
}

// text returns a string, or a number or boolean as it is written.
func (n *node) text() string {
	if n == nil || n.value.Type == gjson.Null {
		return ""
	}
	return textOf(n.value)
}

func (n *node) isTrue() bool   { return n.raw() == "true" }
func (n *node) isObject() bool { return n != nil && n.value.IsObject() }
func (n *node) isArray() bool  { return n != nil && n.value.IsArray() }

// textOf keeps a number's own digits.
func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// quote returns text as a JSON string.
func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // it replaces invalid UTF-8
	return string(quoted)
}
