package pattern_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/internal/pattern"
)

func findAll(t *testing.T, written, text string) []string {
	t.Helper()
	finder, err := new(pattern.Budget(100_000)).CompileFinder(written)
	if err != nil {
		t.Fatal(err)
	}
	var m pattern.Matcher
	m.Allow(5_000_000)
	found := slices.Collect(m.FindAll(finder, text))
	if m.Exhausted() {
		t.Errorf("%q on %q ran out of steps", written, text)
	}
	return found
}

// Go and JavaScript find the same matches as long as no part of the pattern can match nothing.
func TestFindAllAgreesWithGo(t *testing.T) {
	g := newGenerator()
	part := func() string {
		return g.pick("a", "b", "[ab]", "é", "(a|ab)", "(?:ab|a|b)", "[^a]") + g.pick("", "", "+", "+?", "{2}", "{1,2}", "{1,2}?")
	}
	for range *count / 10 {
		written := g.pick("", "", "^") + part() + g.pick("", part(), "|"+part(), "(?:"+part()+")*") + g.pick("", "", "$")
		for _, text := range g.texts("a", "b", "é", " ") {
			if got, want := findAll(t, written, text), regexp.MustCompile(written).FindAllString(text, -1); !slices.Equal(got, want) {
				t.Fatalf("%q on %q: got %q, want %q", written, text, got, want)
			}
		}
	}
}

func TestFindAllLooksAroundAndPassesEmptyMatches(t *testing.T) {
	for written, want := range map[string][]string{`a*`: {"aa", "", "a", "", ""}, `(?<=é)a`: {"a"}, `(a)\1|b`: {"aa", "b"}} {
		if got := findAll(t, written, "aaéab"); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", written, got, want)
		}
	}
}
