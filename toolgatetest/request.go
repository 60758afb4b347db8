package toolgatetest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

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

// An object is a decoded JSON object whose numbers are json.Number. The rules read requests in
// this form so that they share no decoding with the clients that they judge.
type object = map[string]any

func decodeObject(data []byte) (object, bool) {
	if !utf8.Valid(data) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var o object
	err := decoder.Decode(&o)
	return o, err == nil && o != nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0
}

// as returns v if it is a T, and otherwise the zero T.
func as[T any](v any) T {
	t, _ := v.(T)
	return t
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func kindOf(v any) string { return as[string](as[object](v)["type"]) }

func integer(v any) (int64, bool) {
	n, err := as[json.Number](v).Int64()
	return n, err == nil
}

// blocksOf returns content as a list, whichever of the API's two forms it has.
func blocksOf(content any) []any {
	if text, ok := content.(string); ok {
		return []any{object{"type": "text", "text": text}}
	}
	return as[[]any](content)
}

// encode returns the JSON of a value that is known to have one. Like the API, it leaves <, > and & alone.
func encode(v any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
