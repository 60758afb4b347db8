package claude_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
)

// The SDK's option for Bedrock moves the version from the header into the body, and changes nothing else.
func TestBedrocksOlderModelsGetTheirVersionAndMarker(t *testing.T) {
	sent := make(chan [2]string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- [2]string{r.Header.Get("Anthropic-Version"), gjson.GetBytes(body, "[cache_control.type,messages.0.content.0.cache_control]").Raw}
	}))
	defer server.Close()
	req := &llm.Request{MaxTokens: 10, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}},
		Fields: map[string]json.RawMessage{"cache_control": []byte(`{"type":"ephemeral"}`)}}
	for id, want := range map[string][2]string{
		"us.anthropic.claude-sonnet-4-6": {"bedrock-2023-05-31", `[{"type":"ephemeral"}]`},
		"us.anthropic.claude-opus-4-7":   {"2026-10-21", `["ephemeral"]`},
		"claude-sonnet-4-6":              {"2026-10-21", `["ephemeral"]`},
	} {
		model := claude.New(id, option.WithoutEnvironmentDefaults(), option.WithBaseURL(server.URL), option.WithAPIKey("dummy"))
		model.Send(t.Context(), req, func(llm.Chunk) {})
		if got := <-sent; got != want {
			t.Errorf("%s was sent %q, want %q", id, got, want)
		}
	}
}
