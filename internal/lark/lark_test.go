package lark_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/lark"
)

func TestPatternsAllowWhatTheGrammarDoes(t *testing.T) {
	for _, c := range []struct {
		grammar   string
		good, bad []string
	}{
		{`start: "BEGIN" LF change+ "END" LF?  // a patch
		  change: ("+" | "-") /(.*)/ LF -> line
		        | "@@" [" " /[^\/\n]+/] LF
		  %import common.LF`, []string{"BEGIN\n+a // b\n@@ f\n-\nEND", "BEGIN\n@@\nEND\n"}, []string{"BEGIN\nEND", "BEGIN\nx\nEND", "BEGIN\n@@ /\nEND"}},
		{`?start: "sum"i N (SIGN N)~1..2
		  SIGN.2: "+" | "*" "*"
		  %import common.INT -> N
		  %import common (WS, CR)
		  %ignore WS`, []string{" SUM 1 + 22 ", "sum1**2+3"}, []string{"sum 1", "sum 1 2 + 3", "sum 1 * * 2", "sum 1+2+3+4"}},
		{`start: ("a".."c"){2} /x.y/s`, []string{"acx\ny"}, []string{"adxyy", "axyy"}},
	} {
		pattern, err := lark.Pattern(c.grammar)
		if err != nil {
			t.Fatal(err)
		}
		matches := regexp.MustCompile("^(?:" + pattern + ")$").MatchString
		for i, text := range append(c.good, c.bad...) {
			if matches(text) != (i < len(c.good)) {
				t.Errorf("%s gives %t for %q", pattern, matches(text), text)
			}
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	doubling := `start: r0` + "\nr40: \"x\""
	for i := range 40 {
		doubling += fmt.Sprintf("\nr%d: r%d r%d", i, i+1, i+1)
	}
	for grammar, want := range map[string]string{
		`start: "(" start ")" | "x"`: "start refers to itself", `start: other`: `"other" is not defined`, `start: ("a"`: `")" is missing`,
		`start "a"`: "not understood", `%import python.NAME`: "only terminals of common", doubling: "too large", "start: " + strings.Repeat("(", 10_000): "too deeply",
	} {
		if _, err := lark.Pattern(grammar); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", grammar, err, want)
		}
	}
}

func TestAnyTextGivesAPatternOrAnError(t *testing.T) {
	tokens := append(strings.Fields(`start a A : | ( ) [ ] { } ~ . .. -> ? ! * 1 " / "x" /y/ %ignore %import common INT`), "\n", "\nstart:")
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var grammar string
		for range random.IntN(10) {
			grammar += tokens[random.IntN(len(tokens))] + " "
		}
		if pattern, err := lark.Pattern(grammar); pattern == "" && err == nil {
			t.Errorf("%q gives nothing", grammar)
		}
	}
}
