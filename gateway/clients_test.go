package gateway_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/toolrunner"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A loop runs a tool loop with an official client. It returns the id in each call that it was
// given, then the answer or else the error, a line each.
type loop func(t *testing.T, r *rig, form string) string

func script(t *testing.T, program string, env []string, args ...string) string {
	cmd := testenv.Client(t, program, args...)
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func python(library string) loop {
	return func(t *testing.T, r *rig, form string) string {
		return script(t, testenv.Variable(t, "TOOLGATE_TEST_PYTHON"), nil, "testdata/clients/loop.py", library, form, r.url, r.key)
	}
}

func typeScript(library string) loop {
	return func(t *testing.T, r *rig, form string) string {
		modules := "NODE_PATH=" + filepath.Join(testenv.Variable(t, "TOOLGATE_TEST_NODE"), "node_modules")
		return script(t, testenv.Program(t, "node"), []string{modules}, "testdata/clients/loop.cjs", library, form, r.url, r.key)
	}
}

func goRunner(t *testing.T, r *rig, form string) string {
	var out strings.Builder
	tool, err := toolrunner.NewBetaToolFromJSONSchema("get_order", "An order.", func(_ context.Context, in struct {
		ID string `json:"id" jsonschema:"required"`
	}) (anthropic.BetaToolResultBlockParamContentUnion, error) {
		fmt.Fprintln(&out, in.ID)
		return anthropic.BetaToolResultBlockParamContentUnion{OfText: &anthropic.BetaTextBlockParam{Text: ownOrder}}, nil
	})
	ok(t, err)
	client := anthropic.NewClient(append(r.api.Options(), option.WithBaseURL(r.url), option.WithAPIKey(r.key))...)
	params := anthropic.BetaToolRunnerParams{BetaMessageNewParams: anthropic.BetaMessageNewParams{
		Model: tt.ModelName, MaxTokens: 2000,
		Thinking: anthropic.BetaThinkingConfigParamUnion{OfAdaptive: &anthropic.BetaThinkingConfigAdaptiveParam{}},
		Messages: []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock("Where is my order?"))},
	}}
	var last *anthropic.BetaMessage
	if form == "plain" {
		last, err = client.Beta.Messages.NewToolRunner([]anthropic.BetaTool{tool}, params).RunToCompletion(t.Context())
	} else {
		runner := client.Beta.Messages.NewToolRunnerStreaming([]anthropic.BetaTool{tool}, params)
		for events := range runner.AllStreaming(t.Context()) {
			for _, err = range events {
			}
			if err != nil {
				break
			}
		}
		last = runner.LastMessage()
	}
	if err != nil {
		return out.String() + "failed: " + err.Error()
	}
	return out.String() + last.Content[len(last.Content)-1].Text + "\n"
}

func TestOfficialClients(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	for name, run := range map[string]loop{
		"python anthropic": python("anthropic"), "python openai": python("openai"),
		"typescript anthropic": typeScript("anthropic"), "typescript openai": typeScript("openai"), "go": goRunner,
	} {
		for _, form := range []string{"plain", "streamed"} {
			t.Run(name+" "+form, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				r.api.Add(wrongThenRight...).Add(done)
				if got := run(t, r, form); got != "A\nDone.\n" {
					t.Fatalf("the client printed %q", got)
				}
				extends(t, r.last(), r.api.Requests()[1])
				contains(t, string(r.last().Body), "adaptive", "first", "second")

				// Neither a turn that stays invalid nor a spent budget is retried.
				r.api.Add(wrongThenRight[0], wrongThenRight[0], wrongThenRight[0])
				contains(t, run(t, r, form), "failed:", "refused 3 times")
				r.key = r.newKey(store.Key{Name: "spent", Budget: spend.Budget{Total: spend.Nothing}})
				contains(t, run(t, r, form), "failed:", "over budget")
				eventually(t, "the refusal is logged", func() bool { return strings.Contains(r.logs.String(), "budget_exceeded") })
				if n := strings.Count(r.logs.String(), "budget_exceeded"); n != 1 {
					t.Errorf("the client asked %d times", n)
				}
			})
		}
	}
}
