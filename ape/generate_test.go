package ape_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

const (
	validator = "task valid:\n    inputs: email: String\n    steps: return matches(email, \"^[^@]+@[^@]+$\")\n"
	prose     = "task valid:\n    constraints: it looks right\n"
)

func TestGenerateCorrectsErrors(t *testing.T) {
	server := toolgatetest.New(t, toolgatetest.Text(prose), toolgatetest.Text("# nothing"), toolgatetest.Text("Here:\n```ape\n"+validator+"```\nDone."))
	g, err := ape.Generate(t.Context(), toolgate.Config{Model: server.Model()}, "validate email addresses", 0)
	if err != nil || g.Source != validator || g.Tries != 3 || g.Cost == (spend.Cost{}) {
		t.Fatalf("got %+v, %v", g, err)
	}
	if prompt := server.Requests()[1].Prompt(); !strings.Contains(prompt, "generated.ape:2:18: prose cannot be enforced") {
		t.Errorf("the model was told %q", prompt)
	}
	if got := outcome(g.Program.Execute("valid", []byte(`{"email":"a@b"}`))); got != "true" {
		t.Errorf("got %s", got)
	}
}

func TestGenerateGivesUp(t *testing.T) {
	for want, test := range map[string]struct {
		script  []toolgatetest.Reply
		budgets []spend.Budget
	}{
		"after 2 tries":             {script: []toolgatetest.Reply{toolgatetest.Text(prose), toolgatetest.Text(prose)}},
		"no task with steps":        {script: []toolgatetest.Reply{toolgatetest.Text("task broken"), toolgatetest.Text("task a:\n  description: 'A.'")}},
		"did not finish (max_token": {script: []toolgatetest.Reply{toolgatetest.Text(validator).Stop("max_tokens")}},
		"did not finish (budget)":   {budgets: []spend.Budget{{Run: 1}}},
	} {
		config := toolgate.Config{Model: toolgatetest.New(t, test.script...).Model(), Budgets: test.budgets}
		g, err := ape.Generate(t.Context(), config, "anything", 2)
		if wantError(t, err, want); g.Source != "" {
			t.Errorf("got the source %q", g.Source)
		}
	}
}
