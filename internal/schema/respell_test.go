package schema_test

import (
	"strings"
	"testing"
)

func TestOlderSpellings(t *testing.T) {
	const elsewhere = `"components":{"schemas":{"Code":{"type":"string","minLength":2},"Note":{"type":"string","nullable":true}}}`
	for _, tc := range []verdicts{
		{`{"type":"string","nullable":true,"minLength":2}`, `null "ab"`, `1 "a"`},
		{`{"type":"string","nullable":false}`, `"a"`, `null`},
		{`{"type":["string","null"],"x-nullable":true}`, `null "a"`, `1`},
		{`{"type":"string","nullable":true,"enum":["a"]}`, `null "a"`, `"b"`},
		{`{"nullable":true,"const":1}`, `null 1`, `2`},
		{`{"nullable":true,"$ref":"#/components/schemas/Code"}`, `null "ab"`, `"a"`},
		{`{"nullable":true,"type":"string","allOf":[{"$ref":"#/components/schemas/Code"}]}`, `null "ab"`, `"a" 1`},
		{`{"nullable":true,"oneOf":[{"type":"integer"},{"type":"string","nullable":true}]}`, `null 1 "a"`, `true`},
		{`{"$ref":"#/components/schemas/Note"}`, `null "a"`, `1`},
		{`{"properties":{"a":{"nullable":true,"anyOf":[{"type":"integer"},{"type":"string"}]},"b":{"$ref":"#/properties/v/properties/a/anyOf/1"}}}`, `{"a":null,"b":"x"}`, `{"b":null} {"b":1}`},
		{`{"properties":{"nullable":{"type":"boolean"}},"const":{"nullable":true}}`, `{"nullable":true}`, `{} null`},
		{`{"minimum":0,"exclusiveMinimum":true,"maximum":5,"exclusiveMaximum":false}`, `1 5`, `0 6`},
		{`{"exclusiveMaximum":true,"maximum":5}`, `4.9`, `5`},
		{`{"exclusiveMinimum":0,"required":[],"examples":{"one":{"value":1}}}`, `1`, `0`},
		{`{"items":[{"type":"integer"},{"$ref":"#/properties/v/items/0"}],"additionalItems":false}`, `[1,2] []`, `["a"] [1,"a"] [1,2,3]`},
		{`{"properties":{"a":{"required":true,"properties":{"b":{"required":true},"c":{"required":false}}}}}`, `{"a":{"b":1}}`, `{} {"a":{}}`},
		{`{"definitions":{"n":{"$id":"#n","type":"integer"}},"items":{"$ref":"#n"}}`, `[1]`, `["a"]`},
	} {
		for _, draft := range []string{``, `"$schema":"http://json-schema.org/draft-04/schema#",`, `"$schema":"http://json-schema.org/draft-07/schema#",`} {
			original := `{` + draft + `"type":"object","properties":{"v":` + tc.schema + `},` + elsewhere + `}`
			sent, err := mustCompile(t, original).ForAPI(false)
			if err != nil {
				t.Fatal(err)
			}
			compilePlain(t, string(sent)) // it must be plain 2020-12
			for _, schema := range []string{original, string(sent)} {
				verdicts{schema, atProperty(tc.valid), atProperty(tc.invalid)}.check(t)
			}
		}
	}
}

func TestTheRootMayBeNullable(t *testing.T) {
	verdicts{`{"type":"string","nullable":true}`, `null "a"`, `1`}.check(t)
	verdicts{`{"nullable":true,"$ref":"#/$defs/a","$defs":{"a":{"type":"object"}}}`, `null {}`, `1`}.check(t)
}

func atProperty(values string) string {
	return `{"v":` + strings.Join(strings.Fields(values), `} {"v":`) + `}`
}
