package ape

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/ape/internal/value"
)

// Agrees reports the inputs of the task that a tool's JSON Schema lacks or gives an incompatible
// type. The task may leave fields out and may narrow types. A nil schema agrees.
func (t *Task) Agrees(schema json.RawMessage) error {
	found, err := differences(t.compiled.Input, schema)
	if err != nil {
		return fmt.Errorf("the schema of %s is not JSON: %w", t.Name(), err)
	}
	errs := make([]error, len(found))
	for i, difference := range found {
		errs[i] = fmt.Errorf("%s: the contract %s disagrees with its tool: %s", t.Position(), t.Name(), difference)
	}
	return errors.Join(errs...)
}

// differences returns where a schema, which may be nil, does not fit the type of an input.
func differences(input *value.Type, schema json.RawMessage) ([]string, error) {
	if schema == nil {
		return nil, nil
	}
	var c comparison
	if err := json.Unmarshal(schema, &c.root); err != nil {
		return nil, err
	}
	c.compare("input", input, []any{c.root})
	return c.differences, nil
}

type comparison struct {
	root        any
	differences []string
}

// compare is lenient: a type agrees if it fits any of the schemas that the value may match.
func (c *comparison) compare(path string, t *value.Type, schemas []any) {
	t = t.NotNull()
	var nodes []map[string]any
	for seen, queue := map[string]bool{}, slices.Clone(schemas); len(queue) > 0; queue = queue[1:] {
		if node, ok := queue[0].(map[string]any); ok {
			nodes, queue = append(nodes, node), append(queue, c.branches(node, seen)...)
		}
	}
	if types := gather(nodes, "type"); t.Kind != value.Any && len(types) > 0 && !allows(types, t) {
		c.differences = append(c.differences, fmt.Sprintf("%s is %s in the contract and %v in the schema", path, t, types))
		return
	}
	switch t.Kind {
	case value.Enum:
		values := gather(nodes, "enum")
		if len(values) > 0 && !slices.ContainsFunc(t.Names, func(name string) bool { return slices.Contains(values, any(name)) }) {
			c.differences = append(c.differences, fmt.Sprintf("%s is %s in the contract, and the schema allows none of its values", path, t))
		}
	case value.List:
		c.compare(path+"[]", t.Elem, append(gather(nodes, "items"), gather(nodes, "prefixItems")...))
	case value.Dict:
		c.compare(path+"[]", t.Elem, gather(nodes, "additionalProperties"))
	case value.Entity:
		c.compareFields(path, t, nodes)
	}
}

func (c *comparison) compareFields(path string, t *value.Type, nodes []map[string]any) {
	declared := map[string][]any{}
	listed := gather(nodes, "properties")
	for _, properties := range listed {
		members, _ := properties.(map[string]any)
		for name, schema := range members {
			declared[name] = append(declared[name], schema)
		}
	}
	others := gather(nodes, "additionalProperties")
	closed := slices.Contains(others, any(false))
	freeForm := len(gather(nodes, "patternProperties")) > 0 || !closed && (len(listed) == 0 || len(others) > 0)
	for _, f := range t.Fields {
		if schemas := declared[f.Name]; schemas != nil {
			c.compare(path+"."+f.Name, f.Type, schemas)
		} else if !freeForm {
			hint := didYouMean(f.Name, slices.Sorted(maps.Keys(declared)))
			c.differences = append(c.differences, fmt.Sprintf("the schema has no %s.%s%s", path, f.Name, hint))
		}
	}
}

// branches returns the schemas that a node refers to or combines.
func (c *comparison) branches(node map[string]any, seen map[string]bool) []any {
	var found []any
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "then", "else"} {
		found = append(found, gather([]map[string]any{node}, keyword)...)
	}
	ref, _ := node["$ref"].(string)
	if pointer, local := strings.CutPrefix(ref, "#"); local && !seen[ref] {
		seen[ref] = true
		found = append(found, follow(c.root, jsontext.Pointer(pointer)))
	}
	return found
}

func follow(at any, pointer jsontext.Pointer) any {
	for token := range pointer.Tokens() {
		members, _ := at.(map[string]any)
		items, _ := at.([]any)
		at = members[token]
		if i, err := strconv.Atoi(token); err == nil && 0 <= i && i < len(items) {
			at = items[i]
		}
	}
	return at
}

// gather returns the values of a keyword in all nodes, with lists flattened.
func gather(nodes []map[string]any, keyword string) []any {
	var values []any
	for _, node := range nodes {
		if list, ok := node[keyword].([]any); ok {
			values = append(values, list...)
		} else if v, ok := node[keyword]; ok {
			values = append(values, v)
		}
	}
	return values
}

func allows(types []any, t *value.Type) bool {
	want := t.JSONType()
	if t.Kind == value.Decimal && slices.Contains(types, "string") {
		return true
	}
	numeric := want == "integer" || want == "number"
	return slices.ContainsFunc(types, func(name any) bool { return name == want || numeric && (name == "integer" || name == "number") })
}
