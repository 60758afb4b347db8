package schema_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/schema"
)

const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`

func TestForAPI(t *testing.T) {
	for _, tc := range []struct {
		name         string
		strict       bool
		schema, want string
	}{
		{"order and digits", false, `{"type":"object","properties":{"z":{"type":"integer","maximum":9007199254740993},"a":true},"required":["z"]}`,
			`{"type":"object","properties":{"z":{"type":"integer","maximum":9007199254740993},"a":{}},"required":["z"]}`},
		{"anything", false, `true`, `{"type":"object"}`},
		{"root anyOf", false, `{"description":"Find.","properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
			`{"type":"object","properties":{"a":{},"b":{}},"description":"Find.\n\nMust fit at least one of these: (1) an object with \"a\"; (2) an object with \"b\"."}`},
		{"root oneOf", false, shapes,
			`{"type":"object","properties":{"kind":{"anyOf":[{"const":"circle"},{"const":"square"}]},"radius":{"type":"integer"},"side":{"type":"number"}},` +
				`"description":"Must fit exactly one of these: (1) an object with \"kind\" set to \"circle\", \"radius\" (an integer); (2) an object with \"kind\" set to \"square\", \"side\" (a number)."}`},
		{"root allOf", false, `{"allOf":[{"properties":{"a":{"minimum":1}},"required":["a"]},{"properties":{"a":{"maximum":2}}}]}`,
			`{"type":"object","properties":{"a":{"allOf":[{"minimum":1},{"maximum":2}]}},"required":["a"]}`},
		{"recursive root $ref", false, `{"$ref":"#/$defs/T","$defs":{"unused":{},"T":{"type":"object","properties":{"next":{"$ref":"#/$defs/T"}}}}}`,
			`{"type":"object","properties":{"next":{"$ref":"#/$defs/T"}},"$defs":{"T":{"type":"object","properties":{"next":{"$ref":"#/$defs/T"}}}}}`},
		{"draft-07", false, `{` + draft7 + `"properties":{"p":{"items":[{"type":"string"}],"additionalItems":false},"q":{"$ref":"#/definitions/Q","type":"null","title":"Q"}},` +
			`"dependencies":{"p":["q"],"q":{"minProperties":2}},"definitions":{"Q":{"type":"integer"}}}`,
			`{"type":"object","properties":{"p":{"prefixItems":[{"type":"string"}],"items":false},"q":{"$ref":"#/$defs/Q","title":"Q"}},` +
				`"dependentRequired":{"p":["q"]},"dependentSchemas":{"q":{"minProperties":2}},"$defs":{"Q":{"type":"integer"}}}`},
		{"aliases", false, `{"properties":{"$filter":{"items":{"properties":{"año":{}},"required":["año"]}},"x":{"$ref":"#/properties/$filter/items/properties/a%C3%B1o"}}}`,
			`{"type":"object","properties":{"_filter":{"items":{"properties":{"ano":{}},"required":["ano"]}},"x":{"$ref":"#/$defs/a_C3_B1o"}},"$defs":{"a_C3_B1o":{}}}`},
		{"strict bounds", true, `{"properties":{"n":{"type":"integer","description":"Count.","minimum":1,"maximum":9,"nullable":true}}}`,
			`{"type":"object","properties":{"n":{"type":["integer","null"],"description":"Count.\n\nminimum: 1\nmaximum: 9"}},"additionalProperties":false}`},
		{"strict strings", true, `{"properties":{"s":{"type":"array","minItems":1,"items":{"type":"string","format":"date","pattern":"\\bx"}}}}`,
			`{"type":"object","properties":{"s":{"type":"array","minItems":1,"items":{"type":"string","format":"date","description":"pattern: \"\\\\bx\""}}},"additionalProperties":false}`},
		{"strict union", true, `{"properties":{"u":{"title":"U","oneOf":[{"$ref":"#/$defs/A"},{"type":"null"}]}},"$defs":{"A":{"allOf":[{"properties":{"a":{"type":"string"}}},{"properties":{"b":{"enum":[1]}}}]}}}`,
			`{"type":"object","properties":{"u":{"anyOf":[{"$ref":"#/$defs/A"},{"type":"null"}],"title":"U"}},"additionalProperties":false,` +
				`"$defs":{"A":{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"integer","enum":[1]}},"additionalProperties":false}}}`},
		{"strict without parameters", true, `{"type":"object"}`, `{"type":"object","properties":{},"additionalProperties":false}`},
	} {
		for range 5 {
			if got, err := mustCompile(t, tc.schema).ForAPI(tc.strict); string(got) != tc.want {
				t.Errorf("%s: %v\n got %s\nwant %s", tc.name, err, got, tc.want)
				break
			}
		}
	}
}

func TestForAPIRefuses(t *testing.T) {
	for raw, want := range map[string]string{
		`{"type":"string"}`:                          "must be an object",
		`false`:                                      "must be an object",
		`{"properties":{"next":{"$ref":"#"}}}`:       "recursive",
		`{"properties":{"m":{"type":"object"}}}`:     "#/properties/m, it is a map",
		`{"additionalProperties":{"type":"string"}}`: "it is a map",
		`{"properties":{"v":{}}}`:                    "any type",
		`{"required":["a"]}`:                         "not among its properties",
	} {
		if _, err := mustCompile(t, raw).ForAPI(true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", raw, err, want)
		}
	}
}

func TestAliasesDoNotCollide(t *testing.T) {
	long := strings.Repeat("x", 64)
	names := []string{"año", "ANO", "añó", "$a", "@a", "_a", "", "名前", "住所", long, long + "1", long + "2"}
	var properties []string
	for _, name := range names {
		properties = append(properties, fmt.Sprintf(`%q:{"const":%[1]q}`, name))
	}
	s := mustCompile(t, `{"additionalProperties":false,"properties":{`+strings.Join(properties, ",")+`}}`)
	var sent struct {
		Properties map[string]struct{ Const string }
	}
	if err := json.Unmarshal(forAPI(t, s, false), &sent); err != nil || len(sent.Properties) != len(names) {
		t.Fatalf("%v: %v", sent, err)
	}
	for alias, p := range sent.Properties {
		got := s.Check(fmt.Appendf(nil, `{%q:%q}`, alias, p.Const), false)
		if want := fmt.Sprintf(`{%q:%[1]q}`, p.Const); string(got.Input) != want {
			t.Errorf("%s: got %s %v, want %s", alias, got.Input, got.Faults, want)
		}
	}
}

// forAPI returns what would be sent, or nil, having checked it against the API's rules.
func forAPI(t testing.TB, s *schema.Schema, strict bool) json.RawMessage {
	t.Helper()
	raw, err := s.ForAPI(strict)
	if err != nil {
		return nil
	}
	mustCompile(t, string(raw))
	root := decodePlain(t, raw).(map[string]any)
	if root["type"] != "object" || root["$ref"] != nil || root["anyOf"] != nil || root["oneOf"] != nil || root["allOf"] != nil {
		t.Fatalf("the API refuses this root: %s", raw)
	}
	if problem := apiProblem(root, strict); problem != "" {
		t.Fatalf("the API refuses %s in %s", problem, raw)
	}
	return raw
}

var (
	acceptedName   = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	strictKeywords = strings.Fields("type properties required additionalProperties items enum const anyOf $ref $defs default description title minItems pattern format")
)

func apiProblem(v any, strict bool) (problem string) {
	s, _ := v.(map[string]any)
	for key, member := range s {
		if strict && !slices.Contains(strictKeywords, key) {
			return key
		}
		switch key {
		case "properties", "$defs":
			for name, sub := range member.(map[string]any) {
				if !acceptedName.MatchString(name) {
					return "the name " + name
				}
				problem += apiProblem(sub, strict)
			}
		case "anyOf", "oneOf", "allOf", "prefixItems":
			for _, sub := range member.([]any) {
				problem += apiProblem(sub, strict)
			}
		case "items", "additionalProperties", "not", "if", "then", "else":
			problem += apiProblem(member, strict)
		}
	}
	if strict && strings.Contains(fmt.Sprint(s["type"]), "object") && s["additionalProperties"] != false {
		return "an open object"
	}
	if strict && s["anyOf"] != nil && (s["type"] != nil || s["properties"] != nil) {
		return "a sibling of anyOf"
	}
	return problem
}
