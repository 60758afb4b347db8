package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestTheScriptFailsAndIsFixed(t *testing.T) {
	testenv.Program(t, "bwrap")
	testenv.Program(t, "/usr/bin/python3")
	srv, dir := toolgatetest.NewFunc(t, standIn), t.TempDir()
	var out strings.Builder
	if err := converse(t.Context(), &out, srv.Model(), dir); err != nil {
		t.Fatal(err)
	}
	rest := out.String()
	for _, want := range []string{"executor:\nexitcode: 1 (execution failed)", "TypeError", "critic:\nThe numbers are still strings",
		"executor:\nexitcode: 0 (execution succeeded)\nCode output: 5.0", "done (terminated)"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing from:\n%s", want, &out)
		}
	}
	if script, err := os.ReadFile(filepath.Join(dir, "mean.py")); err != nil || !strings.Contains(string(script), "int(n)") {
		t.Errorf("mean.py holds %q, %v", script, err)
	}
}
