package docstest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

// prelude has the imports and variables that a fragment may take for granted.
const prelude = "testdata/prelude.go"

func checkGo(t *testing.T, b block) {
	if strings.HasPrefix(b.code, "package main") {
		runProgram(t, b)
		return
	}
	for _, err := range typeCheck(b) {
		t.Error(err)
	}
}

// runProgram runs a whole program against a model that asks for the weather and repeats the answer.
func runProgram(t *testing.T, b block) {
	dir := t.TempDir()
	binary := filepath.Join(dir, "program.exe")
	goCommand("build", "-ldflags=-s -w", "-o", binary, write(t, dir, "main.go", b.code))
	srv := toolgatetest.NewFunc(t, func(req *toolgatetest.Request) toolgatetest.Reply {
		if req.Turn() == 0 {
			return toolgatetest.Call("get_weather", `{"city":"Toronto"}`)
		}
		return toolgatetest.Text(req.Results()[0].Text)
	})
	program := exec.Command(binary)
	program.Env = append(os.Environ(), srv.Env()...)
	output, err := program.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "rain in Toronto") {
		t.Errorf("the program ended with %v, and printed:\n%s", err, output)
	}
}

func goCommand(args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = testenv.Root(), os.Stderr
	return string(must(cmd.Output()))
}

// libraries reads the prelude's imports from the compiler's own export data.
var libraries = sync.OnceValue(func() types.Importer {
	files := map[string]string{}
	for line := range strings.Lines(goCommand("list", "-export", "-deps", "-e", "-f", "{{.ImportPath}} {{.Export}}", must(filepath.Abs(prelude)))) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
})

var (
	usingLibraries sync.Mutex
	unused         = regexp.MustCompile(`and not used|is not used`) // a fragment need not go on to use what it makes
)

// typeCheck checks a fragment, which is either functions or the body of one.
func typeCheck(b block) (faults []error) {
	code := fmt.Sprintf("\n//line %s\n%s", b, b.code)
	if !strings.HasPrefix(b.code, "func ") {
		code = "func _() error {" + code + "return nil }"
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "prelude.go", string(must(os.ReadFile(prelude)))+code, 0)
	if err != nil {
		return []error{err}
	}
	usingLibraries.Lock()
	defer usingLibraries.Unlock()
	checker := types.Config{Importer: libraries(), Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			faults = append(faults, err)
		}
	}}
	checker.Check("fragment", positions, []*ast.File{file}, nil)
	return faults
}

func TestWrongFragmentsAreFound(t *testing.T) {
	for _, code := range []string{"toolgate.NoSuchFunction()\n", "agent.Run(ctx, 1)\n", "result := agent.Run(ctx, prompt)\n", "if {\n"} {
		if len(typeCheck(block{path: "page.md", line: 1, code: code})) == 0 {
			t.Errorf("%q passed", code)
		}
	}
}
