package schema_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// BenchmarkPatterns checks one string. Go's regexp, which only matches, is there for comparison.
func BenchmarkPatterns(b *testing.B) {
	prose := strings.Repeat("Some forty characters on a line of text ", 2500)
	var codes []string
	for i := range 200 {
		codes = append(codes, fmt.Sprintf("%c%c%c", 'A'+i/8, 'A'+i%8*3, 'A'+i%26))
	}
	for _, tc := range []struct{ name, pattern, text string }{
		{"code", `^[A-Z]{3}$`, "EUR"},
		{"prefix", `^ord_`, "ord_12345"},
		{"literal", `needle`, prose + "needle"},
		{"early match", `\S.*e`, prose},
		{"words", `^(pending|paid|shipped|refunded)$`, "refunded"},
		{"200 words", "^(" + strings.Join(codes, "|") + ")$", codes[190]},
		{"uuid", `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, "123e4567-e89b-12d3-a456-426614174000"},
		{"email", `^[\w.+-]+@([a-z0-9-]+\.)+[a-z]{2,}$`, "ann.lee@mail.example.com"},
		{"name", `^[\p{L} '-]{1,100}$`, "Мария Склодовская-Кюри"},
		{"any case", `(?i)\bTEXT\b`, prose[:200]},
		{"100 KB class", `^[^<>]*$`, prose},
		{"100 KB base64", `^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`, strings.Repeat("QUJD", 25_000)},
		{"100 KB unanchored", `[a-z]+@[a-z]+`, prose + "a@b"},
	} {
		raw, _ := json.Marshal(map[string]string{"pattern": tc.pattern})
		input, _ := json.Marshal(tc.text)
		s, re := mustCompile(b, string(raw)), regexp.MustCompile(tc.pattern)
		measure(b, tc.name+"/toolgate", func() bool { return s.Check(input, false).Faults == nil })
		measure(b, tc.name+"/regexp", func() bool { return re.MatchString(tc.text) })
	}
}

// BenchmarkTooMuchMatching shows how long each kind of work takes to use up an input's allowance.
func BenchmarkTooMuchMatching(b *testing.B) {
	short, long := strings.Repeat("a", 60), strings.Repeat("a", 1<<20)
	for _, tc := range []struct{ name, pattern, text string }{
		{"lookahead", `^(?=(a+)+b)`, short},
		{"branches", `^(?=(a|a|aa)+b)`, short},
		{"backreference", `^(a+)+\1b`, short},
		{"any case", `(?i)^(.+)+\1b`, strings.Repeat("жЖ", 500)},
		{"unanchored", `[a-z]{1,1000}@`, long},
		{"exact count", `[a-z]{5000}@`, long},
		{"beyond ASCII", `\p{L}{1,1000}@`, strings.Repeat("ж", 1<<19)},
		{"lookbehind", `(?<=^\p{L}*)\B(?=\d)`, long},
		{"joins", `(a?\B){1000}@`, long},
		{"choices", `^((((a))))*\1@`, long},
	} {
		raw, _ := json.Marshal(map[string]string{"pattern": tc.pattern})
		s, input := mustCompile(b, string(raw)), []byte(`"`+tc.text+`"`)
		measure(b, tc.name, func() bool { return s.Check(input, true).Faults != nil })
	}
}
