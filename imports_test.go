package toolgate_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/toolgate/toolgate"

// layers lists folders, lowest first. A package is in the layer of the longest folder that holds it.
var layers = []string{
	"llm internal internal/wire/rawjson",
	"spend journal internal/feedback internal/mcpcontent internal/origin internal/retry internal/schema internal/wire internal/completions internal/responses internal/timeline internal/upstream",
	". claude openai modellist cache store",
	"ape guard tools",
	"chat gateway mcpserver durable telemetry toolgatetest internal/external internal/calls internal/hook internal/replay internal/testgen internal/webhook",
	"project cmd examples scripts toolgatetest/rerun internal/config internal/testkit",
}

func layerOf(t *testing.T, pkg string) int {
	dir := strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/")
	found, longest := -1, 0
	for i, layer := range layers {
		for folder := range strings.FieldsSeq(layer) {
			if (dir == "" && folder == "." || strings.HasPrefix(dir+"/", folder+"/")) && len(folder) > longest {
				found, longest = i, len(folder)
			}
		}
	}
	if found < 0 {
		t.Errorf("%s is in no layer", pkg)
	}
	return found
}

func goList(t *testing.T, args ...string) string {
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestImports(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		packages := strings.Fields(line)
		layer := layerOf(t, packages[0])
		for _, imported := range packages[1:] {
			if strings.HasPrefix(imported, module) && layerOf(t, imported) > layer {
				t.Errorf("%s imports %s, which is in a later layer", packages[0], imported)
			}
		}
	}

	heavy := []string{"sqlite", "pgx", "temporal", "modelcontextprotocol", "cobra", "x/term", "grpc", "prometheus", "otel/sdk", "aws-sdk", "oauth2"}
	for linked := range strings.FieldsSeq(goList(t, "-deps", ".", "./claude")) {
		if slices.ContainsFunc(heavy, func(name string) bool { return strings.Contains(linked, name) }) {
			t.Errorf("a program that uses only toolgate and claude links %s", linked)
		}
	}
}
