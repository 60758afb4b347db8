package schema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/schema"
)

const (
	booking = `{"type":"object","additionalProperties":false,"required":["city","nights"],"properties":{
		"city":{"type":"string","minLength":1},"nights":{"type":"integer","minimum":1,"maximum":30},"budget":{"type":"number"},
		"room":{"enum":["single","double"]},"breakfast":{"type":"boolean"},"notes":{"type":"array","items":{"type":"string"}}}}`
	bookingInput = `{"city":"Toronto","nights":3,"budget":420.5,"room":"double","breakfast":true,"notes":["quiet","late"]}`
)

var longText = `{"text":"` + strings.Repeat(`Some forty characters on a line of text\n`, 2500) + `"}`

func BenchmarkCheck(b *testing.B) {
	var rows []string
	for i := range 1000 {
		rows = append(rows, fmt.Sprintf(`{"kind":"square","side":%d}`, i))
	}
	list := "[" + strings.Join(rows, ",") + "]"
	for _, tc := range []struct{ name, schema, input string }{
		{"six fields", booking, bookingInput},
		{"100 KB string", `{"properties":{"text":{"type":"string"}}}`, longText},
		{"1000 unions", strings.Replace(strings.Replace(shapes, `"oneOf"`, `"items":{"oneOf"`, 1), `],"$defs"`, `]},"$defs"`, 1), list},
		{"1000 unique", `{"uniqueItems":true}`, list},
	} {
		input := []byte(tc.input)
		s, plain := mustCompile(b, tc.schema), compilePlain(b, tc.schema)
		measure(b, tc.name+"/toolgate", func() bool { return s.Check(input, false).Faults == nil })
		measure(b, tc.name+"/library", func() bool { return plain.Validate(decodePlain(b, input)) == nil })
		measure(b, tc.name+"/json.Valid", func() bool { return json.Valid(input) })
	}
}

func BenchmarkCompile(b *testing.B) {
	measure(b, "toolgate", func() bool { return mustCompile(b, booking) != nil })
	measure(b, "library", func() bool { return compilePlain(b, booking) != nil })
}

func BenchmarkDecode(b *testing.B) {
	type arguments struct {
		City      string   `json:"city"`
		Nights    int      `json:"nights"`
		Budget    float64  `json:"budget"`
		Room      string   `json:"room"`
		Breakfast bool     `json:"breakfast"`
		Notes     []string `json:"notes"`
		Text      string   `json:"text"`
	}
	for _, tc := range []struct{ name, input string }{{"six fields", bookingInput}, {"100 KB string", longText}} {
		input := []byte(tc.input)
		measure(b, tc.name+"/toolgate", func() bool { return schema.Decode(input, new(arguments)) == nil })
		measure(b, tc.name+"/json.Unmarshal", func() bool { return json.Unmarshal(input, new(arguments)) == nil })
	}
}

func measure(b *testing.B, name string, succeeds func() bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if !succeeds() {
				b.Fatal("failed")
			}
		}
	})
}
