package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/internal/schema"
)

func decodePlain(t testing.TB, raw []byte) any {
	v, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		t.Fatalf("%s: %v", raw, err)
	}
	return v
}

func compilePlain(t testing.TB, raw string) *jsonschema.Schema {
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	if err := c.AddResource("test:///s", decodePlain(t, []byte(raw))); err != nil {
		t.Fatal(err)
	}
	return c.MustCompile("test:///s")
}

// A generator draws from few names and values, so that inputs often meet a schema's conditions.
type generator struct {
	*rand.Rand
	draft7 bool
}

func newGenerator(seed uint64) generator {
	return generator{rand.New(rand.NewPCG(seed, 1)), seed%3 == 0}
}

var (
	someNumbers = strings.Fields("0 -0 1 1.0 2 -1 -1.5 0.5 5e-1 0.05 10 1e1 100 9007199254740992 9007199254740993")
	someScalars = append(strings.Fields(`null true false "" "a" "\u0061" "ab" "éé" "1" "[1]" "2027-01-31"`), someNumbers...)
	someKeys    = []string{`"a"`, `"b"`, `"c"`, `"$d"`}
)

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) some(least int, item func() string) string {
	items := make([]string, least+g.IntN(3))
	for i := range items {
		items[i] = item()
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (g generator) members(keys []string, value func() string) string {
	var members []string
	for _, i := range g.Perm(len(keys))[:g.IntN(len(keys)+1)] {
		members = append(members, keys[i]+":"+value())
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (g generator) value(depth int) string {
	inner := func() string { return g.value(depth - 1) }
	switch kind := g.IntN(4); {
	case depth > 0 && kind == 0:
		return g.some(0, inner)
	case depth > 0 && kind == 1:
		return g.members(someKeys, inner)
	}
	return g.pick(someScalars...)
}

func (g generator) schema(depth int) string {
	if g.IntN(10) == 0 {
		return g.pick("true", "false", "{}")
	}
	if depth < 2 && g.IntN(6) == 0 {
		return g.pick(`{"$ref":"#"}`, `{"$ref":"#/definitions/x"}`, `{"$ref":"#/definitions/x","type":"object"}`)
	}
	return "{" + g.keywords(depth) + "}"
}

func (g generator) keywords(depth int) string {
	var members []string
	used := map[string]bool{}
	for range 1 + g.IntN(4) {
		if key, value := g.keyword(depth); !used[key] {
			used[key], members = true, append(members, fmt.Sprintf("%q:%s", key, value))
		}
	}
	return strings.Join(members, ",")
}

func (g generator) keyword(depth int) (key, value string) {
	sub := func() string { return g.schema(depth - 1) }
	names := func() string { return g.pick(`["a"]`, `["b","$d"]`, `["c"]`) }
	switch g.IntN(8 + 9*min(depth, 1)) {
	case 0, 1:
		return "type", g.pick(`"object"`, `"array"`, `"string"`, `"integer"`, `"number"`, `["null","boolean"]`, `["object","integer"]`)
	case 2:
		return g.pick("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), g.pick(someNumbers...)
	case 3:
		return g.pick("min", "max") + g.pick("Length", "Items", "Properties", "Contains"), g.pick("0", "1", "2")
	case 4:
		return "required", names()
	case 5:
		return "const", g.value(1)
	case 6:
		return "enum", g.pick(`[1,"a",null]`, `[[],{},0.5]`, `["ab",10]`)
	case 7:
		key, value, _ = strings.Cut(g.pick(`uniqueItems true`, `multipleOf 0.5`, `multipleOf 2`, `pattern "^a"`, `format "date"`), " ")
		return key, value
	case 8, 9:
		return "properties", g.members(someKeys, sub)
	case 10:
		return "patternProperties", g.members([]string{`"^[ab]"`, `"b|c"`}, sub)
	case 11, 12:
		return g.pick("allOf", "anyOf", "oneOf"), g.some(1, sub)
	case 13:
		if g.draft7 {
			return "items", g.some(1, sub)
		}
		return "prefixItems", g.some(1, sub)
	case 14:
		if g.IntN(2) == 0 {
			return g.pick("dependencies", "dependentRequired"), g.members(someKeys, names)
		}
		return g.pick("dependencies", "dependentSchemas"), g.members(someKeys, sub)
	}
	return g.pick("not", "if", "if", "then", "else", "items", "additionalItems", "contains", "additionalProperties",
		"propertyNames", "unevaluatedProperties", "unevaluatedItems"), sub()
}

func TestCheckAgreesWithTheLibrary(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(1500) {
		g := newGenerator(seed)
		raw := g.keywords(2) + `,"definitions":{"x":` + g.schema(1) + "}}"
		if g.draft7 {
			raw = draft7 + raw
		}
		raw = "{" + raw
		s, err := schema.Compile([]byte(raw))
		if err != nil {
			if !strings.Contains(err.Error(), "refers to itself") {
				t.Fatalf("%s: %v", raw, err)
			}
			continue
		}
		forAPI(t, s, false)
		forAPI(t, s, true)
		plain := compilePlain(t, raw)
		for range 30 {
			input := []byte(g.value(3))
			want := plain.Validate(decodePlain(t, input))
			if got := s.Check(input, false); (len(got.Faults) == 0) != (want == nil) {
				t.Fatalf("schema %s\ninput %s\ngot %v\nthe library says %v", raw, input, got.Faults, want)
			}
			if got := s.Check(input, true); got.Input != nil && plain.Validate(decodePlain(t, got.Input)) != nil {
				t.Fatalf("schema %s\ninput %s became the invalid %s", raw, input, got.Input)
			}
			verdicts[want == nil]++
		}
	}
	if min(verdicts[true], verdicts[false]) < 5000 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(order, `{"amount":"1","ano":2.0,"tags":["a"],"meta":{"ids":[1e2]}}`)
	f.Add(shapes, `{"kind":"circle","radius":1}`)
	f.Add(`{`+draft7+`"items":[{"$ref":"#"}],"dependencies":{"a":["b"]}}`, `[[{"a":1}]]`)
	f.Fuzz(func(t *testing.T, raw, input string) {
		s, err := schema.Compile([]byte(raw))
		if err != nil {
			return
		}
		for _, strict := range []bool{false, true} {
			if sent, err := s.ForAPI(strict); err == nil && !json.Valid(sent) {
				t.Fatalf("ForAPI gave %s", sent)
			}
		}
		got := s.Check([]byte(input), true)
		if (got.Input == nil) == (len(got.Faults) == 0) {
			t.Fatalf("input %s with faults %v", got.Input, got.Faults)
		}
		if again := s.Check(got.Input, false); got.Input != nil && !bytes.Equal(again.Input, got.Input) {
			t.Fatalf("%s was accepted, then gave %s %v", got.Input, again.Input, again.Faults)
		}
	})
}
