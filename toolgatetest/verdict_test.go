package toolgatetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

// complaints records what an assertion reports.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestVerdictAssertions(t *testing.T) {
	type payment struct {
		Amount int `json:"amount"`
	}
	tools := []toolgate.Tool{toolgate.Func("pay", "Pay.", func(context.Context, payment) (string, error) { return "", nil },
		toolgate.Require("once", func(_ payment, _ *toolgate.Call, history *toolgate.History) error {
			if len(history.Calls("pay")) > 0 {
				return errors.New("already paid")
			}
			return nil
		}))}
	first := toolgatetest.Case{Tool: "pay", Input: `{"amount":1}`}
	second := first
	second.History = []toolgatetest.Past{{Tool: "pay", Input: first.Input, NoResult: true}}

	for want, assert := range map[string]func(toolgatetest.TB){
		"": func(t toolgatetest.TB) {
			toolgatetest.Admits(t, tools, first)
			toolgatetest.Refuses(t, tools, second, "once")
			toolgatetest.Refuses(t, tools, toolgatetest.Case{Tool: "pay", Input: `{}`}, "schema")
		},
		`refused by ["once"], want it admitted`:  func(t toolgatetest.TB) { toolgatetest.Admits(t, tools, second) },
		`admitted, want it refused by ["once"]`:  func(t toolgatetest.TB) { toolgatetest.Refuses(t, tools, first, "once") },
		`refused by ["once"], want ["a" "once"]`: func(t toolgatetest.TB) { toolgatetest.Refuses(t, tools, second, "once", "a") },
	} {
		got := &complaints{TB: t}
		if assert(got); !strings.Contains(got.text, want) || want == "" && got.text != "" {
			t.Errorf("got %q, want %q", got.text, want)
		}
	}
}
