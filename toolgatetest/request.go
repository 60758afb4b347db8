package toolgatetest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/llm"
)

// A Request is a request that the server accepted. Do not modify one.
type Request struct {
	Header http.Header `json:"-"`
	Body   []byte      `json:"-"` // as it was sent

	Model     string        `json:"model"`
	MaxTokens int64         `json:"max_tokens"`
	Stream    bool          `json:"stream"`
	System    llm.Content   `json:"system"`
	Tools     []llm.Tool    `json:"tools"`
	Messages  []llm.Message `json:"messages"`

	// InputTokens is the server's estimate, which count_tokens and the default usage report.
	InputTokens int64 `json:"-"`
	// Billed is the usage of the reply. It is nil if the request cost nothing.
	Billed *llm.Usage `json:"-"`

	path string
}

// Turn returns the number of assistant messages in the request: 0 when a conversation starts.
func (r *Request) Turn() int {
	n := 0
	for _, message := range r.Messages {
		if message.Role == llm.Assistant {
			n++
		}
	}
	return n
}

// Results returns the tool results that follow the last assistant message.
func (r *Request) Results() []llm.ToolResult {
	var results []llm.ToolResult
	for _, message := range r.Messages {
		if message.Role == llm.Assistant {
			results = nil
		}
		for _, block := range message.Content {
			if result, ok := block.ToolResult(); ok {
				results = append(results, result)
			}
		}
	}
	return results
}

// Prompt returns the latest text that the user wrote.
func (r *Request) Prompt() string {
	for _, message := range slices.Backward(r.Messages) {
		if text := message.Content.Text(); message.Role == llm.User && text != "" {
			return text
		}
	}
	return ""
}

// Field returns a top-level member of the body, such as "thinking", or nil if it is absent.
func (r *Request) Field(name string) json.RawMessage {
	var fields map[string]json.RawMessage
	json.Unmarshal(r.Body, &fields) // an accepted body is an object
	return fields[name]
}

// Betas returns the betas that the request's headers name.
func (r *Request) Betas() []string {
	names := strings.Join(r.Header.Values("anthropic-beta"), ",")
	return strings.FieldsFunc(names, func(c rune) bool { return c == ',' || c == ' ' })
}
