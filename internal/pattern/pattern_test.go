package pattern_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/pattern"
)

func mustCompile(t testing.TB, text string) *pattern.Pattern {
	t.Helper()
	p, err := new(pattern.Budget(100_000)).Compile(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return p
}

// match fails the test if the work on a long text is more than linear.
func match(t testing.TB, p *pattern.Pattern, text string) bool {
	t.Helper()
	var m pattern.Matcher
	m.Allow(5_000_000 + 200*len(text))
	found := m.Match(p, text)
	if m.Exhausted() {
		t.Errorf("%q on %.40q ran out of steps", p, text)
	}
	return found
}

func TestSpellingsOfGoKeepTheirMeaning(t *testing.T) {
	texts := []string{"", "a", "A", "ab", "aB", "a\nb", "a.b", "a..", "]", "[", "λ", "é", "1", "\a", "\n"}
	for _, written := range strings.Fields(`(?i)^ab$ a(?i)b (?i:a)b ((?i)a)b (?i)a(?-i)b (?s)a.b (?m)^b$ (?U)a+ \Aa\z (?P<n>a)b ^\pL$ ^\PL$ \p{Greek} \p{^Greek}
		\p{letter} ^[[:alpha:]]+$ [[:^alpha:][:upper:]] [[:] \x{3bb} \Qa.\E+$ \Qa.b []a] ^[^]a]$ []-a] \a \012 ^*a`) {
		p, re := mustCompile(t, written), regexp.MustCompile(written)
		for _, text := range texts {
			if got := match(t, p, text); got != re.MatchString(text) {
				t.Errorf("%s on %q: got %v", written, text, got)
			}
		}
	}
}

func TestMalformedPatterns(t *testing.T) {
	for written, want := range map[string]string{
		`(a`: "closing )", `a)`: "no (", `[a`: "closing ]", `*a`: "nothing to repeat", `a++`: "nothing to repeat", `a{2,1}`: "out of order",
		`[z-a]`: "out of order", `a\`: "backslash", `\p{Nope}`: "not a Unicode property", `\p`: "not a Unicode property", `(?>a)`: "kind of group",
		`(?<a>x)\k<b>`: "no group is named", `(?<a b>x)`: "not a name", strings.Repeat("(", 2000): "nested",
	} {
		if _, err := new(pattern.Budget(100_000)).Compile(written); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", written, err, want)
		}
	}
}

func TestBudgetBoundsSize(t *testing.T) {
	for _, written := range []string{`((ab){1000}){1000}`, `(((){9999}){9999}){9999}`, `(ab){0,2000000000}`, strings.Repeat(`[\p{L}]`, 2000), strings.Repeat("a", 100_001)} {
		if _, err := new(pattern.Budget(100_000)).Compile(written); !errors.Is(err, pattern.ErrTooLarge) {
			t.Errorf("%.40s: got %v", written, err)
		}
	}
	if size := mustCompile(t, `^[\p{L} '-]{1,100000}$`).Size(); size > 10_000 {
		t.Errorf("a repeated class takes %d bytes", size)
	}
}

func TestWorkIsLinearWithoutLookaroundOrBackreferences(t *testing.T) {
	text := strings.Repeat("a", 50_000) + "!"
	for written, want := range map[string]bool{
		`^(a+)+$`: false, `^(a|a)*$`: false, `^(a*)*$`: false, `^(a+)+$|!`: true, `[a-z]+@`: false, `.*.*.*b`: false, `^(\w+\s?)*!$`: true, `^(?!b)(a|aa)+$`: false,
	} {
		if got := match(t, mustCompile(t, written), text); got != want {
			t.Errorf("%s: got %v", written, got)
		}
	}
}

func TestExhaustionIsNeverAMatch(t *testing.T) {
	for _, written := range []string{`^(?!(a+)+b)`, `^(?=(a+)+b)|a`, `^(a+)+\1b|a`} {
		var m pattern.Matcher
		m.Allow(100_000)
		if m.Match(mustCompile(t, written), strings.Repeat("a", 50)) || !m.Exhausted() || m.Match(mustCompile(t, ""), "") {
			t.Errorf("%s: matched, or has %d steps left", written, m.StepsLeft())
		}
	}
}
