package ape_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestMatchesAgreesWithTheSchemaThatItEnters(t *testing.T) {
	p := compile(t, `
task send:
    inputs: to: String
    constraints: @form matches(to, "^(?!\\.)\\S+$")
    steps: return to`)
	for _, tools := range [][]toolgate.Tool{p.Tools(), p.Checked()} {
		toolgatetest.Admits(t, tools, call{Tool: "send", Input: `{"to":"a.b"}`})
		toolgatetest.Refuses(t, tools, call{Tool: "send", Input: `{"to":".ab"}`}, "form")
		toolgatetest.Refuses(t, tools, call{Tool: "send", Input: `{"to":"a\u00a0b"}`}, "form")
	}
}

func TestAPatternThatBacktracksReachesTheLimitOnSteps(t *testing.T) {
	p, err := ape.Options{Limits: ape.Limits{Steps: 10_000}}.Compile("f.ape", `
task send:
    inputs: to: String
    constraints: not matches(to, "^(?=(a+)+b)")
    steps: return to`)
	if err != nil {
		t.Fatal(err)
	}
	_, err = p.Execute("send", []byte(`{"to":"`+strings.Repeat("a", 50)+`"}`))
	if !errors.Is(err, ape.ErrExecution) || !strings.Contains(err.Error(), "more than 10000 steps") {
		t.Errorf("got %v", err)
	}
}
