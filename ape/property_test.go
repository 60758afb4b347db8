package ape_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// exercise compiles source and calls each task. Nothing may panic, errors must be located or
// classed, and results and schemas must be valid. It reports whether the source compiled.
func exercise(t *testing.T, source, input string) bool {
	defer func() {
		if r := recover(); r != nil {
			t.Logf("source:\n%s\ninput: %s", source, input)
			panic(r)
		}
	}()
	p, err := ape.Options{Limits: ape.Limits{Steps: 5000}}.Compile("f.ape", source)
	if failure, ok := errors.AsType[*ape.CompileError](err); ok {
		if d := failure.Diagnostics[0]; d.Line < 1 || d.Column < 1 || err.Error() == "" {
			t.Errorf("an error has no place: %v\n%s", d, source)
		}
		return false
	}
	for _, task := range p.Tasks() {
		if _, err := toolgate.NewChecker(toolgate.Tool{Name: "t", Schema: task.Schema()}); err != nil {
			t.Errorf("%v\n%s", err, source)
		}
		result, err := task.Execute([]byte(input))
		if _, classed := errors.AsType[*ape.Error](err); !classed && !json.Valid(result) || strings.Contains(fmt.Sprint(err), "of the wrong kind") {
			t.Errorf("%s gave %s, %v\n%s", task.Name(), result, err, source)
		}
	}
	return true
}

// declarations returns the top-level declarations of the test files, each after a shared preamble.
func declarations(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/*/*.ape")
	var all []string
	for _, path := range paths {
		for piece := range strings.SplitSeq(regexp.MustCompile(`#.*`).ReplaceAllString(readFile(t, path), ""), "\n\n") {
			if strings.Contains(piece, ":") {
				all = append(all, "import math\nenum Speed: standard, express\n"+piece)
			}
		}
	}
	return all
}

func FuzzCompile(f *testing.F) {
	for _, source := range declarations(f) {
		f.Add(source, `{"a": 1, "b": 2}`)
	}
	f.Fuzz(func(t *testing.T, source, input string) { exercise(t, source, input) })
}

func TestDamagedSourceNeverPanics(t *testing.T) {
	r, sources := rand.New(rand.NewPCG(1, 1)), declarations(t)
	words := regexp.MustCompile(`\w+|\s+|.`)
	for range 2000 {
		tokens := words.FindAllString(pick(r, sources...), -1)
		for range 1 + r.IntN(2) {
			tokens[r.IntN(len(tokens))] = pick(r, "", pick(r, tokens...), pick(r, tokens...))
		}
		exercise(t, strings.Join(tokens, ""), pick(r, `{"a":1,"b":2}`, `{"n":7}`, `{"kg":1}`, `{"xs":[1,2],"d":1}`))
	}
}

var hole = regexp.MustCompile(`\b_\b`)

func randomExpression(r *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(r, strings.Fields(`i f d s b day at xs m e any opt k 0 2 -1 0.5 "a" "2024-01-01" null true [] {} e.n xs[0] [any] opt?.n`)...)
	}
	form := pick(r, "_ "+pick(r, strings.Fields("+ - * / // % == != < >= in ?? and or implies")...)+" _", "-_", "not _", "_[_]", "_.n", "_?.n", "_ < _ <= _",
		"[_, _]", "{n: _}", "E(_)", "_ with {n: _}", "if _ then _ else _", "[x for x in _]", "[_ for x in _]", "same(_)",
		pick(r, strings.Fields(`abs min sum floor ceil round sqrt factorial len lower reverse is_empty count all any sort unique is_unique
			range keys values first last date to_int to_float to_decimal to_string`)...)+"(_)",
		pick(r, strings.Fields("min max round pow contains split join slice get range add_days add_hours days_between")...)+"(_, _)",
		pick(r, "clamp", "max", "slice", "range", "replace")+"(_, _, _)")
	return "(" + hole.ReplaceAllStringFunc(form, func(string) string { return randomExpression(r, r.IntN(depth)) }) + ")"
}

// Whatever the checker accepts gives a value of the type that it inferred, or a proper error.
func TestWellTypedExpressionsRun(t *testing.T) {
	const prelude = `enum K: a, b
entity E: n: Integer
fn same(x): return x
task t:
  inputs: i: int, f: float, d: decimal, s: str, b: bool, day: Date, at: DateTime, xs: List<int>, m: Dict<str>, e: E, any: Any, opt: E?, k: K
  steps: return `
	const input = `{"i":3,"f":1.5,"d":2.50,"s":"a","b":true,"day":"2024-01-01","at":"2024-01-01T00:00:00Z","xs":[2,1],"m":{"n":"x"},"e":{"n":1},"k":"a","any":%s}`
	r, compiled := rand.New(rand.NewPCG(2, 2)), 0
	for range 4000 {
		if exercise(t, prelude+randomExpression(r, 1+r.IntN(3)), fmt.Sprintf(input, pick(r, "1", "0.5", `"2024-01-01"`, "null", "[1]", `{"n":1}`, "true"))) {
			compiled++
		}
	}
	if compiled < 400 {
		t.Errorf("only %d expressions compiled", compiled)
	}
}

// Decimals switch between a short form and a long one, which must both agree with exact fractions.
func TestDecimalsAreExact(t *testing.T) {
	p := compile(t, "task t:\n inputs: a: Decimal, b: Decimal\n steps: return [a + b, a - b, a * b, a // b, a % b, round(a, 2), if a < b then 1 else 0]")
	r := rand.New(rand.NewPCG(3, 3))
	number := func() string {
		digits := pick(r, fmt.Sprint(1+r.IntN(999)), fmt.Sprint(1+r.Int64N(1<<62)), "9223372036854775807", "9223372036854775808", "5")
		return fmt.Sprintf("%s%se%d", pick(r, "", "-"), digits, pick(r, 0, -2, -3, r.IntN(30)-20))
	}
	fraction := func(text string) *big.Rat {
		x, _ := new(big.Rat).SetString(text)
		return x
	}
	for range 3000 {
		textA, textB := number(), number()
		a, b := fraction(textA), fraction(textB)
		ratio := new(big.Rat).Quo(a, b)
		floor := new(big.Rat).SetInt(new(big.Int).Div(ratio.Num(), ratio.Denom()))
		want := []*big.Rat{new(big.Rat).Add(a, b), new(big.Rat).Sub(a, b), new(big.Rat).Mul(a, b), floor,
			new(big.Rat).Sub(a, new(big.Rat).Mul(floor, b)), fraction(a.FloatString(2)), big.NewRat(int64(max(-a.Cmp(b), 0)), 1)}
		result, err := p.Execute("t", fmt.Appendf(nil, `{"a":%s,"b":%s}`, textA, textB))
		var got []json.Number
		if err != nil || json.Unmarshal(result, &got) != nil {
			t.Fatalf("%s, %s: %v", textA, textB, err)
		}
		for i := range want {
			if fraction(got[i].String()).Cmp(want[i]) != 0 {
				t.Fatalf("%s, %s: result %d is %s, want %s", textA, textB, i, got[i], want[i].FloatString(40))
			}
		}
	}
}

// The keywords that constraints add to a schema say neither more nor less than the constraints.
func TestSchemaAgreesWithConstraints(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 300 {
		op, n := pick(r, "<", "<=", ">", ">=", "=="), 1+r.IntN(3)
		rule := fmt.Sprintf(pick(r, "x %[1]s %[2]d", "%[2]d %[1]s x", "len(s) %[1]s %[2]d", "%[2]d %[1]s len(s)", "0 < x and x %[1]s %[2]d.5", "o != null implies o %[1]s %[2]d"), op, n)
		task, _ := compile(t, "task t:\n inputs: x: Integer, s: String, o: Decimal?\n constraints: "+rule+"\n steps: return 1").Task("t")
		checker, err := toolgate.NewChecker(toolgate.Tool{Name: "t", Schema: task.Schema()})
		if err != nil {
			t.Fatal(err)
		}
		for i := range 5 {
			input := fmt.Appendf(nil, `{"x":%d,"s":%q,"o":%s}`, i, strings.Repeat("é", i), pick(r, "null", fmt.Sprint(i)))
			faults := checker.Check(toolgate.Call{Tool: "t", Input: input}, nil).Faults
			if _, err := task.Execute(input); (err == nil) != (len(faults) == 0) {
				t.Fatalf("%s on %s: the task says %v, its schema %v", rule, input, err, faults)
			}
		}
	}
}
