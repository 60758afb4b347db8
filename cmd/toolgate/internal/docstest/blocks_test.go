package docstest

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/ruletest"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

// checks has every language that a block may be marked with.
var checks = map[string]func(*testing.T, block){
	"go":      checkGo,
	"ape":     checkAPE,
	"yaml":    checkYAML,
	"sh":      checkShell,
	"console": checkShell,
	"json":    checkJSON,
	"csv":     checkCSV,
	"python":  checkPython,
	"js":      checkJavaScript,
	"text":    func(*testing.T, block) {}, // the mark of what cannot be checked, such as output or a diagram
}

func TestBlocks(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "a-dummy-token")
	t.Setenv("SERPAPI_API_KEY", "a-dummy-key")
	for _, p := range pages() {
		for _, b := range p.blocks {
			if p.isWalkthrough() && (b.title != "" || b.language == "console") {
				continue
			}
			t.Run(b.String(), func(t *testing.T) {
				check, ok := checks[b.language]
				if !ok {
					t.Fatalf("there is no check for a block marked %q; add one, or mark it as text", b.language)
				}
				t.Parallel()
				check(t, b)
			})
		}
	}
}

func checkAPE(t *testing.T, b block) {
	if _, err := ape.Compile("block.ape", b.code); err != nil {
		t.Error(err)
	}
}

func checkYAML(t *testing.T, b block) {
	if heading, _, _ := strings.Cut(b.code, "\n"); strings.HasSuffix(heading, config.CasesSuffix) {
		checkCases(t, b)
	} else {
		checkConfig(t, b)
	}
}

// checkCases runs the block against the first APE of its page.
func checkCases(t *testing.T, b block) {
	dir, blocks := t.TempDir(), readPage(b.path).blocks
	write(t, dir, "page.ape", blocks[slices.IndexFunc(blocks, func(b block) bool { return b.language == "ape" })].code)
	var suite ruletest.Suite
	if err := suite.Load(write(t, dir, "page"+config.CasesSuffix, b.code)); err != nil {
		t.Fatal(err)
	}
	for _, result := range must(suite.Run(t.Context())) {
		if result.Failure != "" {
			t.Errorf("%s: %s", result.Case.Name, result.Failure)
		}
	}
}

// checkConfig loads the block as a toolgate.yaml, beside the files that the docs name, and holds it
// to the schema for editors.
func checkConfig(t *testing.T, b block) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/project")); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(write(t, dir, config.DefaultPath, b.code)); err != nil {
		t.Error(err)
	}
	var document any
	if err := yaml.Load([]byte(b.code), &document); err != nil {
		t.Fatal(err)
	}
	if faults := must(schema.Compile(must(config.Schema()))).Check(must(json.Marshal(document)), false).Faults; len(faults) > 0 {
		t.Errorf("an editor would mark it: %v", faults)
	}
}

func checkPython(t *testing.T, b block) {
	checkSyntax(t, testenv.Program(t, "python3"), "-m", "ast", write(t, t.TempDir(), "block.py", b.code))
}

func checkJavaScript(t *testing.T, b block) {
	checkSyntax(t, testenv.Program(t, "node"), "--check", write(t, t.TempDir(), "block.mjs", b.code))
}

func checkSyntax(t *testing.T, program string, args ...string) {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func checkJSON(t *testing.T, b block) {
	if !json.Valid([]byte(b.code)) {
		t.Error("this is not JSON")
	}
}

func checkCSV(t *testing.T, b block) {
	if _, err := csv.NewReader(strings.NewReader(b.code)).ReadAll(); err != nil {
		t.Error(err)
	}
}

func write(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
