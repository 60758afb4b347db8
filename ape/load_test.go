package ape_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/toolgate/toolgate/ape"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %.600v, want one with %q", err, part)
		}
	}
}

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "task greet:\n    inputs: name: String\n    steps:\n        if name == \"\":\n            fail \"Who?\"\n\n        return \"é \" + name # hello\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, source := range map[string]string{
		"BOM": "\uFEFF" + clean, "CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "UTF-16LE": little, "UTF-16BE": big,
		"tabs": strings.ReplaceAll(clean, "    ", "\t"), "trailing": strings.ReplaceAll(clean, "\n", " \t\n"), "no newline": strings.TrimSpace(clean),
	} {
		if got := outcome(compile(t, source).Execute("greet", []byte(`{"name":"x"}`))); got != `"é x"` {
			t.Errorf("%s: got %s", name, got)
		}
	}
	for source, want := range map[string]string{
		strings.ReplaceAll(clean, "é", "\xe9"):                       "f.ape:7:17: the file is not UTF-8",
		little[2:]:                                                   "not UTF-8",
		strings.Replace(clean, "    steps", "\tsteps", 1):            "f.ape:3:2: this indentation matches no block",
		strings.Replace(clean, "name: String", "name:\u00a0Text", 1): "U+00A0",
	} {
		_, err := ape.Compile("f.ape", source)
		wantError(t, err, want)
	}
}

func TestErrorsShowTheLine(t *testing.T) {
	_, err := ape.Compile("f.ape", "task t:\n\tinputs: été: Integer\n\tconstraints: été > 0, étè < 9 # \x1b[2J\n")
	const want = "f.ape:3:24: unknown name étè\n" +
		"     constraints: été > 0, étè < 9 # \uFFFD[2J\n" +
		"                           ^\n" +
		"    hint: did you mean été?"
	if err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestImports(t *testing.T) {
	fsys := files(
		"app/main.ape", "import geo.units\nimport shop\ntask t:\n  steps: return units.double(2), units.Unit.km",
		"app/lib/geo/units.ape", "enum Unit: km\ntask double:\n  inputs: n: Integer\n  steps: return 2 * n",
		"app/shop.ape", "task refund:\n  inputs: id: String",
		"a.ape", "import b", "b.ape", "import a",
		"again.ape", "task t:\n  steps: return 1",
		"math.ape", "import math\ntask add:\n  inputs: a: int\n  steps: return add(a, 1)")
	p, err := ape.LoadFS(fsys, "app/main.ape", "app/shop.ape", "math.ape")
	if err != nil {
		t.Fatal(err)
	}
	if got := outcome(p.Execute("t", nil)) + outcome(p.Execute("add", []byte(`{"a":1}`))); got != `[4,"km"]2` {
		t.Errorf("got %s", got)
	}
	if _, err := p.Task("double"); !errors.Is(err, ape.ErrUnknownTask) {
		t.Errorf("an imported task is a tool: %v", err)
	}
	p, _ = ape.LoadFS(fsys, "app/main.ape")
	_, err = p.Bind()
	wantError(t, err, "app/shop.ape:1:6: the contract refund matches no tool")
	_, err = ape.LoadFS(fsys, "a.ape")
	wantError(t, err, "b.ape:1:8: importing a makes a cycle")
	_, err = ape.LoadFS(fsys, "app/main.ape", "again.ape")
	wantError(t, err, "again.ape:1:6: there is already a task named t, at app/main.ape:3:6")
	_, err = ape.Options{Limits: ape.Limits{Files: 2}}.LoadFS(fsys, "app/main.ape")
	wantError(t, err, "more than 2 files")
	if _, err = ape.LoadFS(fsys, "none.ape"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestImportsStayInTheFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, files("app/main.ape", "import outside", "outside.ape", "fn f(): return 1")); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Join("..", "outside.ape"), filepath.Join(dir, "app", "outside.ape")); err != nil {
		t.Skip("no symbolic links:", err)
	}
	_, err := ape.Load(filepath.Join(dir, "app", "main.ape"))
	wantError(t, err, "cannot import outside")
}

func repeated(n int, format string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.NewReplacer("$i", fmt.Sprint(i), "$j", fmt.Sprint(i+1), "$_", strings.Repeat(" ", i%100)).Replace(format))
	}
	return b.String()
}

func TestSourceLimits(t *testing.T) {
	const task = "task t:\n steps: return "
	for source, want := range map[string]string{
		strings.Repeat("#", 1<<20+1):                                           "over the limit of 1048576 bytes",
		task + strings.Repeat("(", 1e5) + "1" + strings.Repeat(")", 1e5):       "nested more than 64",
		task + strings.Repeat("not ", 1e5) + "true":                            "nested more than 64",
		task + strings.Repeat("1 + ", 1e5) + "1":                               "more than 1000 operations",
		task + "[1 " + strings.Repeat("for x in [1] ", 1e4) + "]":              "nested more than 64",
		"fn f():\n" + repeated(99, " $_if true:\n"):                            "nested more than 64",
		"fn f():\n a0 = 1\n" + repeated(1e4, " a$j = [a$i]\n"):                 "nested more than 64",
		repeated(1e4, "fn f$i(): return f$j()\n") + "fn f10000(): return 1":    "calls are nested more than 64",
		"fn f0(): return 1\n" + repeated(70, "fn f$j(): return f$i()\n"):       "calls are nested more than 64",
		"entity E0: a: int\n" + repeated(60, "entity E$j: a: E$i, b: E$i\n"):   "more than 100000 parts",
		repeated(1e4, "entity E$i: a: E$j\n") + "entity E10000: a: int":        "nested more than 64",
		"entity E: a: List<Integer> = range(9999999)":                          "the default of a is not valid",
		task + "[" + strings.Repeat(`matches("", "(abc){999}"), `, 1000) + "]": "the patterns are too large",
		repeated(1e4, "what $i\n"):                                             "there may be more errors",
	} {
		_, err := ape.Compile("f.ape", source)
		wantError(t, err, want)
	}
}

func TestCallLimits(t *testing.T) {
	const source = "task t:\n inputs: x: Any, n: Integer = 0\n steps:\n  s = 'a'\n  for i in range(n): s = s + s\n  return len(s)"
	small, _ := ape.Options{Limits: ape.Limits{InputBytes: 30, Steps: 50, Depth: 5}}.Compile("f.ape", source)
	standard := compile(t, source)
	for _, test := range []struct {
		program     *ape.Program
		input, want string
	}{
		{standard, `{"x":"` + strings.Repeat("a", 4<<20) + `"}`, "! json the input is 4194312 bytes, over the limit"},
		{standard, `{"x":` + strings.Repeat("[", 63) + strings.Repeat("]", 63) + `}`, "1"},
		{standard, `{"x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`, "! json the JSON is nested more than 64"},
		{standard, `{"y":` + strings.Repeat("[", 1e6), "! json the JSON is nested more than 64"},
		{standard, `{"x":1,"n":99}`, "! limit the call allocated more than 16777216 bytes"},
		{standard, `{"x":1,"n":10}`, "1024"},
		{small, `{"x":1,"n":10}`, "! limit the call took more than 50 steps"},
		{small, `{"x":[[[[[]]]]]}`, "! json the JSON is nested more than 5"},
		{small, `{"x":"a string of thirty bytes"}`, "! json the input is"},
	} {
		if got := outcome(test.program.Execute("t", []byte(test.input))); !matches(got, test.want) {
			t.Errorf("%.40s: got %s, want %s", test.input, got, test.want)
		}
	}
}

func TestWarningsAndNotes(t *testing.T) {
	p := compile(t, "task t:\n constraints: note 'Be kind.'\n steps: x = 1")
	if w := p.Warnings(); len(w) != 1 || w[0].Line != 1 || !strings.Contains(w[0].Message, "always gives null") {
		t.Errorf("warnings: %v", w)
	}
	if n := p.Notes(); len(n) != 1 || n[0].Line != 2 || n[0].Message != "Be kind." {
		t.Errorf("notes: %v", n)
	}
	if got := outcome(p.Execute("t", nil)); got != "null" {
		t.Errorf("got %s", got)
	}
}

func TestAnUnusedLetIsAWarning(t *testing.T) {
	p := compile(t, `task refund:
  inputs: amount: Decimal, reason: String?
  outputs: paid: Decimal
  constraints:
    - let small = amount < 100
    - let why = reason else skip
    - let given = reason else "Give a reason."
    - let shown = amount * 2
    - let limit = amount + 1
    - let shadowed = 1
    - all(shadowed > 0 for shadowed in [1]) else "Twice that is {shown}."
    - paid < limit`)
	var got []string
	for _, w := range p.Warnings() {
		got = append(got, fmt.Sprint(w.Line, " ", strings.TrimSuffix(w.Message, " is never used, so its value is not checked")))
	}
	if want := "5 small, 6 why, 10 shadowed"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestPastedCharactersAreExplained(t *testing.T) {
	for source, want := range map[string]string{
		"task t:\n\u00a0steps: return 1": "use plain spaces",
		"task t:\n steps: return “a”":    "use straight quotes",
	} {
		if _, err := ape.Compile("t.ape", source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}
