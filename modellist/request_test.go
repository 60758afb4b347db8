package modellist_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAnEntrysRequestReachesOnlyItsModel(t *testing.T) {
	const members = "[max_tokens,temperature,reasoning_effort,thinking.type,inference_geo,output_config]"
	other := wiretest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if got := gjson.GetBytes(body, members).Raw; got != `[500,0.2,"low","disabled"]` {
			t.Errorf("the first model was sent %s", got)
		}
		http.Error(w, "down", http.StatusServiceUnavailable)
	})
	claude := tt.New(t, tt.Text("ok"))
	models, err := parse(t, fmt.Sprintf(`[
		{"model": "m", "base_url": %q, "max_tokens": 500, "temperature": 0.2, "request": {"reasoning_effort": "low", "thinking": {"type": "disabled"}, "inference_geo": null}},
		{"model": %q, "api_type": "anthropic", "base_url": %q, "api_key": %q, "temperature": 0.2,
			"request": {"output_config": {"effort": "low"}}}]`, other, tt.ModelName, claude.URL, claude.Key)).Models(nil)
	if err != nil {
		t.Fatal(err)
	}
	agent, err := toolgate.NewAgent(toolgate.Config{Model: models[0], Fallbacks: models[1:], Retry: toolgate.Retry{Attempts: 1},
		Thinking: &toolgate.Thinking{}, Fields: map[string]any{"inference_geo": "us", "output_config": map[string]any{"format": nil}}})
	if err == nil {
		_, err = agent.Run(t.Context(), "Hi")
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := gjson.GetBytes(claude.Requests()[0].Body, members).Raw; got != `[8192,"adaptive","us",{"format":null,"effort":"low"}]` {
		t.Errorf("the second model was sent %s", got)
	}
}

func TestACapSeesAnEntrysRequest(t *testing.T) {
	claude := tt.New(t) // any request fails the test
	models, err := parse(t, fmt.Sprintf(`[{"model": %q, "api_type": "anthropic", "base_url": %q, "api_key": %q,
		"request": {"mcp_servers": [{"type": "url", "name": "m", "url": "http://127.0.0.1:1"}]}}]`, tt.ModelName, claude.URL, claude.Key)).Models(nil)
	if err != nil {
		t.Fatal(err)
	}
	agent, err := toolgate.NewAgent(toolgate.Config{Model: cache.New(models[0], t.TempDir(), "1"), Budgets: []spend.Budget{{Run: spend.Dollar}}})
	if err != nil {
		t.Fatal(err)
	}
	if result, err := agent.Run(t.Context(), "Hi"); !strings.Contains(fmt.Sprint(result.Detail, err), "allowance") {
		t.Errorf("a request with no worst case was not refused: %q, %v", result.Detail, err)
	}
}

func TestABadRequestInAnEntryIsNamed(t *testing.T) {
	for members, want := range map[string]string{`"request": 1`: "request must be an object", `"request": {"tools": []}`: `"tools" cannot be set`, `"max_tokens": 0`: "max_tokens must be"} {
		if _, err := modellist.Parse([]byte(`[{"model": "m", ` + members + `}]`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}
