package pattern_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/pattern"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the generated patterns")
	count = flag.Int("patterns", 3000, "how many patterns each test generates")
)

type nodeCase struct {
	Pattern, Flags string
	Texts          []string
}

// compareWithNode checks each case that Node accepts, and returns how many those were.
func compareWithNode(t *testing.T, cases []nodeCase) (accepted int) {
	t.Helper()
	input, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	node := exec.Command(testenv.RecentNode(t), "testdata/regexp.mjs")
	node.Stdin, node.Stderr = bytes.NewReader(input), os.Stderr
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	var verdicts [][]bool
	if err := json.Unmarshal(output, &verdicts); err != nil {
		t.Fatal(err)
	}
	for i, c := range cases {
		if verdicts[i] == nil {
			continue
		}
		accepted++
		written := c.Pattern
		if flags := strings.TrimSuffix(c.Flags, "u"); flags != "" {
			written = "(?" + flags + ":" + written + ")"
		}
		p, err := new(pattern.Budget(100_000)).Compile(written)
		if err != nil {
			t.Errorf("%q: %v", written, err)
			continue
		}
		for j, text := range c.Texts {
			if got := match(t, p, text); got != verdicts[i][j] {
				t.Errorf("%q on %+q with flags %q: got %v, and Node the opposite", written, text, c.Flags, got)
				break
			}
		}
	}
	return accepted
}

type generator struct {
	*rand.Rand
	groups int
}

func newGenerator() *generator { return &generator{Rand: rand.New(rand.NewPCG(*seed, 0))} }

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// join returns up to most picks, one after another.
func (g *generator) join(most int, choices ...string) string {
	var b strings.Builder
	for range g.IntN(most + 1) {
		b.WriteString(g.pick(choices...))
	}
	return b.String()
}

func (g *generator) texts(characters ...string) (texts []string) {
	for range 10 {
		texts = append(texts, g.join(6, "a", "b"), g.join(5, characters...))
	}
	return texts
}

var characterAtoms = strings.Fields(`. \d \D \w \W \s \S \n \u00e9 \u{1F600} \uD83D\uDE00 😀 é K s \x41 \cJ \0 \. [ab] [^a] [^] [] [a-z] [^\W\d]
	[\s\S] [^\u0000-\u001f] [\b-] [😀-🙏] \p{L} \P{Lu} [^\p{Ll}1] \p{Script=Greek} \p{scx=Latn} \p{Extended_Pictographic} \p{White_Space}`)

func (g *generator) pattern(depth int) string {
	var b strings.Builder
	for range 1 + g.IntN(3) {
		b.WriteString(g.term(depth))
	}
	if g.IntN(4) == 0 {
		return b.String() + "|" + g.pick("", g.pattern(depth-1))
	}
	return b.String()
}

func (g *generator) term(depth int) string {
	var atom string
	switch choice := g.IntN(14); {
	case choice == 0:
		return g.pick("^", "$", `\b`, `\B`)
	case choice < 3 && depth > 0:
		return g.pick("(?=", "(?!", "(?<=", "(?<!") + g.pattern(depth-1) + ")"
	case choice < 6 && depth > 0:
		g.groups++
		atom = fmt.Sprintf("(?<g%d>", g.groups) + g.pattern(depth-1) + ")"
	case choice == 6 && depth > 0:
		atom = "(?:" + g.pattern(depth-1) + ")"
	case choice == 6:
		atom = "(?:" + g.join(8, "a", "a", "b", "|") + ")"
	case choice == 7 && g.groups > 0:
		atom = fmt.Sprintf(g.pick(`\%d`, `\k<g%d>`), 1+g.IntN(g.groups))
	case choice < 11:
		atom = g.pick("a", "b")
	default:
		atom = g.pick(characterAtoms...)
	}
	if g.IntN(2) == 0 {
		return atom
	}
	return atom + g.pick("*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0}") + g.pick("", "", "?")
}

func TestGeneratedPatternsAgreeWithNode(t *testing.T) {
	g := newGenerator()
	var cases []nodeCase
	for range *count {
		g.groups = 0
		written := fmt.Sprintf(g.pick("%s", "^(?:%s)$", "^(?:%s)$", "^%s"), g.pattern(2))
		texts := g.texts("a", "a", "b", "A", "1", "_", " ", "\n", "\r", "\v", "\u00a0", "\u2028", "\ufeff", "\u0085", "é", "É", "λ", "٣", "😀", "\u212a", "ſ", "\x00", ".")
		cases = append(cases, nodeCase{written, g.pick("u", "u", "u", "iu", "mu", "su"), texts})
	}
	if accepted := compareWithNode(t, cases); accepted != len(cases) {
		t.Errorf("Node accepted only %d of %d patterns", accepted, len(cases))
	}
}

// The patterns here are runs of fragments, so they reach the spellings that JavaScript takes only without the u flag.
func TestOddSpellingsAgreeWithNode(t *testing.T) {
	g := newGenerator()
	fragments := strings.Fields(`a b - , 1 8 { } {1} {1,2} {,2} ( ) (a) (?: (?=a) (?<n>b) [a [^b ] [\w- [+-\d | * + ? ^ $ \- \_ \/ \1 \2 \8 \01 \141 \k \k<n> \c \cA \c1 \x6 \x61 \u006 \e \b`)
	var cases []nodeCase
	for range *count {
		texts := g.texts("a", "b", "-", ",", "1", "8", "{", "}", "]", "_", "\\", "c", "k", "x", "u", "e", "6", "\x01", "\x11")
		cases = append(cases, nodeCase{g.join(5, fragments...), "", texts})
	}
	if accepted := compareWithNode(t, cases); accepted < len(cases)/4 {
		t.Errorf("Node accepted only %d of %d patterns", accepted, len(cases))
	}
}

func TestUnicodePropertiesAgreeWithNode(t *testing.T) {
	table, err := os.ReadFile("properties.txt")
	if err != nil {
		t.Fatal(err)
	}
	texts := strings.Split("aZ1 _$+(\t\u00a0\u0301éλжאع٣ก中あ한€\u200d\ufe0f😀🇫\U00010400\U0010ffff", "")
	var cases []nodeCase
	for line := range strings.Lines(string(table)) {
		names, _, _ := strings.Cut(line, ":")
		for name := range strings.FieldsSeq(names) {
			cases = append(cases, nodeCase{`\p{` + strings.TrimPrefix(name, "gc=") + `}`, "u", texts})
		}
	}
	if accepted := compareWithNode(t, cases); accepted != len(cases) {
		t.Errorf("Node accepted only %d of %d properties", accepted, len(cases))
	}
}
