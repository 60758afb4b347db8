package schema_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/llm"
)

// verdicts lists the inputs of one schema, separated by spaces.
type verdicts struct{ schema, valid, invalid string }

func (v verdicts) check(t *testing.T) {
	t.Helper()
	original := mustCompile(t, v.schema)
	for inputs, want := range map[string]bool{v.valid: true, v.invalid: false} {
		for input := range strings.FieldsSeq(inputs) {
			if got := original.Check([]byte(input), false); (got.Faults == nil) != want || got.Undecided {
				t.Errorf("%s on %s: got %v", v.schema, input, got.Faults)
			}
		}
	}
}

func TestPatternsAreJavaScripts(t *testing.T) {
	for _, v := range []verdicts{
		{`{"pattern":"^(?!\\.)(?!.*\\.\\.)[\\w.+-]+@[a-z.]+$"}`, `"a.b@c.de"`, `".a@c.de" "a..b@c.de" "a@c.de\n"`},
		{`{"pattern":"^[^\\u0000-\\u001f]*$"}`, `"" "é😀"`, `"a\tb"`},
		{`{"pattern":"^(?!__.*__$)[^\\p{Cc}\\p{Cf}\"\\\\./[\\]]{1,200}$"}`, `"__a" "año"`, `"__a__" "a[" "a\u200d"`},
		{`{"pattern":"^\\S+$"}`, `"ab"`, `"a\u00a0b" "a\u000bb" "a\ufeff"`},
		{`{"pattern":"^.{1,5000}$"}`, `"😀"`, `"a\rb" "a\u2028b" ""`},
		{`{"pattern":"^(['\"]).*\\1$"}`, `"'a'"`, `"'a\""`},
		{`{"patternProperties":{"^(?!x)":{"type":"integer"}},"additionalProperties":false}`, `{"a":1}`, `{"a":"1"} {"x":1}`},
		{`{"propertyNames":{"pattern":"(?<!_)$"}}`, `{"_a":1}`, `{"a_":1}`},
		{`{"format":"regex"}`, `"(?<=a)(b)\\1" "\\u0041" "(?P<a>b)"`, `"(" "a{2,1}"`},
	} {
		v.check(t)
	}
}

func TestTooMuchMatchingRefusesTheInput(t *testing.T) {
	const backtracks = `"^(?=(a+)+b)"`
	hard := `"` + strings.Repeat("a", 60) + `"`
	for _, tc := range []struct{ name, schema, input, path string }{
		{"under not", `{"properties":{"s":{"not":{"pattern":` + backtracks + `}}}}`, `{"s":` + hard + `}`, "/s"},
		{"choosing a schema for a key", `{"patternProperties":{` + backtracks + `:false}}`, `{` + hard + `:1}`, ""},
		{"over many strings", `{"items":{"anyOf":[{"pattern":` + backtracks + `},true]}}`, "[" + strings.Repeat(`"aaaaaaaaaaaaaaaa",`, 10_000) + `""]`, "/"},
		{"unanchored", `{"pattern":"[a-z]{1,1000}@"}`, `"` + strings.Repeat("a", 1<<20) + `"`, ""},
		{"as a format", `{"not":{"format":"regex"}}`, `"` + strings.Repeat("a", 1<<20) + `"`, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			got := mustCompile(t, tc.schema).Check([]byte(tc.input), true)
			if len(got.Faults) != 1 || !strings.Contains(got.Faults[0].Message, "too much work") || !strings.HasPrefix(got.Faults[0].Path, tc.path) || !got.Undecided || got.Input != nil {
				t.Errorf("got %v", got.Faults)
			}
		})
	}
}

func TestTheLargestInputsPassOrdinaryPatterns(t *testing.T) {
	for written, unit := range map[string]string{
		`^$|^(?:[0-9a-zA-Z+/]{4})*(?:(?:[0-9a-zA-Z+/]{2}==)|(?:[0-9a-zA-Z+/]{3}=))?$`: "QUJD",
		`^(.|\\n)*$`:            "ab c",
		`^(?!\\s*$)[\\p{L} ]+$`: "жж",
	} {
		input := `"` + strings.Repeat(unit, llm.MaxInputBytes/len(unit)-1) + `"`
		if got := mustCompile(t, `{"pattern":"`+written+`"}`).Check([]byte(input), false); got.Faults != nil {
			t.Errorf("%s: %v", written, got.Faults)
		}
	}
}

func TestAStrictSchemaDescribesThePatternsThatItCannotHave(t *testing.T) {
	got, err := mustCompile(t, `{"properties":{"a":{"type":"string","pattern":"^(?!x)"},"b":{"type":"string","pattern":"^x"}}}`).ForAPI(true)
	const want = `{"type":"object","properties":{"a":{"type":"string","description":"pattern: \"^(?!x)\""},"b":{"type":"string","pattern":"^x"}},"additionalProperties":false}`
	if string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
