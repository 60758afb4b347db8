package ape_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/ape"
)

// eachFile runs a test on each annotated file of a folder of testdata.
func eachFile(t *testing.T, dir string, test func(t *testing.T, path string, lines []string)) {
	paths, _ := filepath.Glob(filepath.Join("testdata", dir, "*.ape"))
	if len(paths) == 0 {
		t.Fatal("no test files")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path, strings.Split(readFile(t, path), "\n")) })
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func compile(t testing.TB, source string) *ape.Program {
	t.Helper()
	p, err := ape.Compile("test.ape", source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// outcome returns a result, or "!", the error's kind or class, and its faults.
func outcome(result json.RawMessage, err error) string {
	if err == nil {
		return string(result)
	}
	if e, ok := errors.AsType[*ape.CompileError](err); ok {
		return "! compile " + e.Diagnostics[0].Message + " | " + e.Diagnostics[0].Hint
	}
	e, _ := errors.AsType[*ape.Error](err)
	text := "! " + map[error]string{ape.ErrUnknownTask: "unknown", ape.ErrInvalidJSON: "json", ape.ErrType: "type", ape.ErrExecution: string(e.Kind)}[e.Class]
	for _, f := range e.Faults {
		text += " " + f.String() + ";"
	}
	return text
}

// matches compares a result exactly. For an error, "..." stands for any text, as it does at the end.
func matches(got, want string) bool {
	if !strings.HasPrefix(want, "!") {
		return got == want
	}
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")).MatchString(got)
}

func evaluate(declarations, expression string) string {
	p, err := ape.Compile("test.ape", declarations+"\ntask expression:\n  steps: return "+expression)
	if err != nil {
		return outcome(nil, err)
	}
	return outcome(p.Execute("expression", nil))
}

// In testdata/run, "#> TASK INPUT => OUTCOME" calls a task, "#= EXPRESSION => OUTCOME" evaluates
// an expression, and "#schema TASK => JSON" gives the properties of a task's schema.
func TestRun(t *testing.T) {
	eachFile(t, "run", func(t *testing.T, path string, lines []string) {
		p, err := ape.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range lines {
			test, want, found := strings.Cut(line, " => ")
			if !found {
				continue
			}
			var got string
			switch kind, rest, _ := strings.Cut(test, " "); kind {
			case "#=":
				got = evaluate(strings.Join(lines, "\n"), rest)
			case "#>":
				task, input, _ := strings.Cut(rest, " ")
				got = outcome(p.Execute(task, []byte(input)))
			case "#schema":
				var schema struct{ Properties json.RawMessage }
				if task, err := p.Task(rest); err != nil || json.Unmarshal(task.Schema(), &schema) != nil {
					t.Fatalf("%s:%d: no schema", path, i+1)
				}
				got = string(schema.Properties)
			}
			if !matches(got, want) {
				t.Errorf("%s:%d: %s\n got %s\nwant %s", path, i+1, test, got, want)
			}
		}
	})
}

// In testdata/errors, "#! TEXT" is part of the message or the hint of the one error on its line.
func TestCompileErrors(t *testing.T) {
	eachFile(t, "errors", func(t *testing.T, path string, lines []string) {
		_, err := ape.Load(path)
		failure, ok := errors.AsType[*ape.CompileError](err)
		if !ok {
			t.Fatalf("got %v, want a CompileError", err)
		}
		got := map[int][]string{}
		for _, d := range failure.Diagnostics {
			got[d.Line] = append(got[d.Line], fmt.Sprintf("%s | %s", d.Message, d.Hint))
		}
		for i, line := range lines {
			_, want, expected := strings.Cut(line, "#! ")
			if found := got[i+1]; !expected && len(found) > 0 || expected && (len(found) != 1 || !strings.Contains(found[0], want)) {
				t.Errorf("%s:%d: got %q, want %q", path, i+1, found, want)
			}
		}
	})
}
