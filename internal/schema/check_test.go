package schema_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/llm"
)

const order = `{"type":"object","additionalProperties":false,"required":["amount"],"properties":{
	"amount":{"type":"number","exclusiveMinimum":0,"multipleOf":0.01},
	"unit":{"enum":["usd","eur"]},
	"n":{"type":"integer","maximum":9007199254740993},
	"note":{"type":"string","maxLength":3},
	"day":{"type":"string","format":"date"},
	"rush":{"type":"boolean"},
	"tags":{"type":"array","items":{"type":"string"},"uniqueItems":true},
	"either":{"type":["string","integer"]},
	"meta":{"type":"object","properties":{"kind":{"type":"string"},"ids":{"items":{"type":"integer"}}}},
	"año":{"type":"integer"}}}`

const shapes = `{"oneOf":[{"$ref":"#/$defs/circle"},{"$ref":"#/$defs/square"}],"$defs":{
	"circle":{"type":"object","required":["kind","radius"],"properties":{"kind":{"const":"circle"},"radius":{"type":"integer"}}},
	"square":{"type":"object","required":["kind","side"],"properties":{"kind":{"const":"square"},"side":{"type":"number"}}}}}`

func lines(faults []schema.Fault) (texts []string) {
	for _, f := range faults {
		texts = append(texts, f.Path+": "+f.Message)
	}
	return texts
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestFaults(t *testing.T) {
	for _, tc := range []struct{ schema, input, want string }{
		{order, `{"unit":"x"}`, "/amount: required field is missing; send a number that is greater than 0, that is a multiple of 0.01\n" +
			`/unit: must be one of "usd", "eur", but got "x"`},
		{order, `{"amount":1,"unit":"USD"}`, `/unit: must be one of "usd", "eur", but got "USD"; did you mean "usd"?`},
		{order, `{"amount":null}`, "/amount: must be a number, but got null; send a value, or leave the field out if it is optional"},
		{order, `{"amount":0}`, "/amount: must be greater than 0, but got 0"},
		{order, `{"amount":19.999}`, "/amount: must be a multiple of 0.01, but got 19.999"},
		{order, `{"amount":1,"tags":"[\"a\"]"}`, "/tags: send an array, not a string that holds one: write it without the quotes"},
		{order, `{"amount":1,"n":"12"}`, "/n: send an integer, not a string that holds one: write it without the quotes"},
		{order, `{"amount":1,"n":"12.5"}`, `/n: must be an integer, but got the string "12.5"`},
		{order, `{"amount":1,"n":9007199254740994}`, "/n: must be at most 9007199254740993, but got 9007199254740994"},
		{order, `{"amount":1,"note":"éééé"}`, "/note: has 4 characters; send at most 3"},
		{order, `{"amount":1,"day":"2027-02-30"}`, `/day: must be a valid date, such as "2027-01-31", but got "2027-02-30"`},
		{order, `{"amount":1,"tags":["a","b","\u0061"]}`, "/tags/2: repeats item 0; items must be unique, so remove it"},
		{order, `{"amount":1,"tgs":[]}`, `/tgs: unknown field; did you mean "tags"?`},
		{order, `{"amount":1,"a/b~":1}`, "/a~1b~0: unknown field; remove it (allowed: amount, unit, n, note, day, rush, tags, either, meta, ano)"},
		{order, `{"AMOUNT":1}`, `/AMOUNT: field names are case-sensitive; write "amount"`},
		{order, `{"amount":1,"Amount":2}`, `/Amount: field names are case-sensitive; write "amount"`},
		{order, `{"amount":1,"meta":{"\u212aind":"x"}}`, "/meta/\u212aind: field names are case-sensitive; write \"kind\""},
		{order, `{"amount":1,"\u0061mount":2}`, "/amount: duplicate key; send it once"},
		{order, `{"amount":1,"meta":{"x":[{"y":1,"y":1}]}}`, "/meta/x/0/y: duplicate key; send it once"},
		{order, `{"amount":1,"ano":1,"año":1}`, `/ano: duplicate key ("año" is the same field); send it once`},
		{order, `{"amount":1,"año":true}`, "/ano: must be an integer, but got true"},
		{order, `{"amount":1e999999999}`, "/amount: the number 1e999999999 is out of range; use at most 1000 characters and an exponent within ±1000"},
		{order, `{"amount":1`, ": not valid JSON: it is empty or cut off; send one complete JSON value"},
		{order, ``, ": not valid JSON: it is empty or cut off; send one complete JSON value"},
		{order, `{} {}`, ": not valid JSON: more text follows the value; send one complete JSON value"},
		{order, "\"\xff\"", ": not valid JSON at byte 1: invalid UTF-8; send one complete JSON value"},
		{`true`, nested(llm.MaxInputDepth + 1), ": the input is nested more than 64 levels deep; send a flatter value"},
		{`true`, strings.Repeat(" ", llm.MaxInputBytes) + "1", ": the input is larger than 4 MiB; send less in one call"},
		{shapes, `{"kind":"square","side":"x"}`, `/side: must be a number, but got the string "x"`},
		{`{"items":{"format":"regex"}}`, `["a+","("]`, `/1: must be a valid regex, but got "("`},
		{shapes, `{"kind":"oval"}`, `/kind: must be one of "circle", "square", but got "oval"`},
		{shapes, `{"kind":"circle","Radius":1}`, `/Radius: field names are case-sensitive; write "radius"`},
		{`{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`,
			`: got an object, which fits no alternative; send one of these: (1) an object with "a"; (2) an object with "b"`},
		{`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"a":1,"b":1}`,
			`: must fit exactly one alternative, but fits both of these; keep to one: (1) an object with "a"; (2) an object with "b"`},
		{`{"anyOf":[{"type":"integer","minimum":1},{"type":"null"}]}`, `0`, ": must be at least 1, but got 0"},
		{`{"dependentRequired":{"card":["cvc"]}}`, `{"card":1}`, `/cvc: required field is missing, since "card" is present; add it`},
		{`{"not":{"required":["admin"]}}`, `{"Admin":1}`, "/Admin: field names are case-sensitive; write \"admin\"\n: must not be an object with \"admin\""},
	} {
		got := mustCompile(t, tc.schema).Check([]byte(tc.input), false)
		if diff := cmp.Diff(strings.Split(tc.want, "\n"), lines(got.Faults)); diff != "" || got.Input != nil {
			t.Errorf("%.80s: input %s, faults (-want +got):\n%s", tc.input, got.Input, diff)
		}
	}
}

func TestUnchangedInputIsTheSameBytes(t *testing.T) {
	const text = ` { "amount": 5.0, "n": 9007199254740993, "either": "12", "año": 1, "meta": {"x": 1e2} } `
	input := []byte(text)
	for _, repair := range []bool{false, true} {
		if got := mustCompile(t, order).Check(input, repair); string(got.Input) != text || &got.Input[0] != &input[0] || got.Repaired != nil {
			t.Errorf("repair=%v: %s %v %v", repair, got.Input, got.Repaired, got.Faults)
		}
	}
}

func TestChangedInput(t *testing.T) {
	for _, tc := range []struct {
		schema, input, want string
		repaired            []string
	}{
		{order, `{"amount":5.0,"n":5.0,"meta":{"ids":[1e2,-0,-12.50e1,9007199254740993.0]}}`, `{"amount":5.0,"n":5,"meta":{"ids":[100,0,-125,9007199254740993]}}`, nil},
		{order, `{"amount":1,"ano":2020,"meta":{"ano":1}}`, `{"amount":1,"año":2020,"meta":{"ano":1}}`, nil},
		{shapes, `{"kind":"circle","radius":2.0}`, `{"kind":"circle","radius":2}`, nil},
		{shapes, `{"kind":"circle","radius":"2"}`, `{"kind":"circle","radius":2}`, []string{"/radius"}},
		{order, `{"amount":"1.50","note":"12","either":"7","rush":"true","tags":"[\"1\"]"}`,
			`{"amount":1.50,"note":"12","either":"7","rush":true,"tags":["1"]}`, []string{"/amount", "/rush", "/tags"}},
		{order, `"{\"amount\":1,\"ano\":\"3.0\"}"`, `{"amount":1,"año":3}`, []string{"", "/ano"}},
	} {
		got := mustCompile(t, tc.schema).Check([]byte(tc.input), tc.repaired != nil)
		if string(got.Input) != tc.want || !slices.Equal(got.Repaired, tc.repaired) {
			t.Errorf("%s: got %s, repaired %q, faults %v", tc.input, got.Input, got.Repaired, got.Faults)
		}
	}
}

func TestRepairedInputIsChecked(t *testing.T) {
	for member, want := range map[string]string{
		`"n":"12.5"`:                 "/n: must be an integer",
		`"n":"x"`:                    "/n: must be an integer",
		`"n":"null"`:                 "/n: must be an integer",
		`"n":"1e30"`:                 "/n: must be at most",
		`"n":"1e999999999"`:          "/n: the number 1e999999999 is out of range",
		`"tags":"[1]"`:               "/tags/0: must be a string",
		`"meta":"{\"a\":1,\"a\":2}"`: "/meta/a: duplicate key",
		`"meta":"{\"KIND\":\"x\"}"`:  "/meta/KIND: field names are case-sensitive",
		`"meta":"{\"a\":` + nested(llm.MaxInputDepth-1) + `}"`: "/meta: the input is nested",
	} {
		got := lines(mustCompile(t, order).Check([]byte(`{"amount":1,`+member+`}`), true).Faults)
		if len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("%s: got %q, want %q", member, got, want)
		}
	}
}

func TestFaultsAreBounded(t *testing.T) {
	long := strings.Repeat("é", 5000)
	input := `{"` + long + `":[` + strings.Repeat(`"`+long+`",`, 99) + `"x"]}`
	got := lines(mustCompile(t, `{"additionalProperties":{"items":{"type":"integer"}}}`).Check([]byte(input), false).Faults)
	if len(got) != 21 || got[20] != ": and 80 more faults, not listed" || len(got[0]) > 250 {
		t.Errorf("%d faults: %.300q", len(got), got)
	}
}

// Each of these would outlast the test's timeout if it took quadratic or exponential time.
func TestHardCasesFinish(t *testing.T) {
	var items, members, doubling []string
	for i := range 100_000 {
		items, members = append(items, fmt.Sprintf(`{"a":%d}`, i)), append(members, fmt.Sprintf(`"k%d":1`, i))
	}
	for i := range 60 {
		doubling = append(doubling, fmt.Sprintf(`"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	deep := strings.Repeat("[", 63) + "1" + strings.Repeat("]", 63)
	for _, tc := range []struct {
		name, schema, input string
		valid               bool
	}{
		{"unique items", `{"uniqueItems":true}`, "[" + strings.Join(items, ",") + "]", true},
		{"many keys", `{"properties":{"a":{}},"required":["k99999"]}`, "{" + strings.Join(members, ",") + "}", true},
		{"many keys, one repeated", `{}`, "{" + strings.Join(members, ",") + `,"k5":1}`, false},
		{"one unknown key repeated", order, "{" + strings.Repeat(`"x":1,`, 100_000) + `"x":1}`, false},
		{"recursive union", `{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"},"minItems":1}]}`, deep, false},
		{"recursive allOf", `{"type":"array","allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, deep, false},
		{"doubling references", `{"$ref":"#/$defs/d0","$defs":{` + strings.Join(doubling, ",") + `,"d60":{"minimum":2}}}`, "1", false},
		{"nested unevaluated", strings.Repeat(`{"unevaluatedProperties":false,"anyOf":[`, 50) + `{"properties":{"a":{}}}` + strings.Repeat("]}", 50), `{"a":1}`, true},
		{"integers that grow", `{"items":{"type":"integer"}}`, "[" + strings.Repeat("1e999,", 10_000) + "1]", false},
		{"deepest allowed", `true`, nested(llm.MaxInputDepth), true},
	} {
		s := mustCompile(t, tc.schema)
		if got := s.Check([]byte(tc.input), true); (len(got.Faults) == 0) != tc.valid {
			t.Errorf("%s: %v", tc.name, got.Faults)
		}
		for _, strict := range []bool{false, true} {
			if raw, err := s.ForAPI(strict); err == nil && len(raw) > 1<<20 {
				t.Errorf("%s: %d bytes for the API", tc.name, len(raw))
			}
		}
	}
}

func TestConcurrentChecks(t *testing.T) {
	schemas := []*schema.Schema{mustCompile(t, order), mustCompile(t, shapes)}
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			format := []string{`{"amount":1,"n":%d%s}`, `{"kind":"circle","radius":%d%s}`}[i%2]
			for n := range 200 {
				got := schemas[i%2].Check(fmt.Appendf(nil, format, n, ".0"), false)
				if string(got.Input) != fmt.Sprintf(format, n, "") {
					t.Errorf("got %s %v", got.Input, got.Faults)
				}
			}
		})
	}
	wg.Wait()
}

func TestBadSchemas(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for raw, want := range map[string]string{
		``:                                   "empty or cut off",
		`null`:                               "got null",
		`{"type":"text"}`:                    "/type",
		`{"type":"string","type":"number"}`:  "#/type: the key appears more than once",
		`{"minimum":1e999999999}`:            "#/minimum: the number",
		`{"pattern":"^(?!x"}`:                "missing closing )",
		`{"patternProperties":{"[z-a]":{}}}`: "out of order",
		`{"pattern":"` + strings.Repeat("(ab){1000}", 100) + `"}`: "patterns are too large",
		`{"exclusiveMinimum":true}`:                               "/exclusiveMinimum",
		`{"properties":{"` + strings.Repeat("k", 10_000) + `":{"anyOf":[` + strings.Repeat("{},", 1000) + `{}]}}}`: "shorter keys",
		`{"$ref":"#/$defs/none"}`:                                               "#/$defs/none",
		`{"$ref":"#"}`:                                                          "refers to itself",
		`{"anyOf":[{"not":{"$ref":"#"}}]}`:                                      "refers to itself",
		`{"$ref":"other.json"}`:                                                 "no file or URL",
		`{"$ref":"file://` + filepath.ToSlash(file) + `"}`:                      "no file or URL",
		`{"$schema":"file://` + filepath.ToSlash(file) + `"}`:                   "no file or URL",
		`{"$dynamicAnchor":"a","$defs":{"b":{"$id":"b","$dynamicAnchor":"a"}}}`: "dynamic anchor",
		strings.Repeat(`{"not":`, 200) + "{}" + strings.Repeat("}", 200):        "nested more than",
		`{"anyOf":[` + strings.Repeat("{},", 5000) + `{}]}`:                     "subschemas",
	} {
		if _, err := schema.Compile([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", raw, err, want)
		}
	}
}
