package wire_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
)

func TestRecordedRequestsSurviveParsingAndEncoding(t *testing.T) {
	type known struct {
		Model     string
		Stream    bool
		MaxTokens int `json:"max_tokens"`
		System    llm.Content
		Tools     []llm.Tool `json:",omitempty"`
		Messages  []llm.Message
	}
	read := func(body []byte) []any {
		var k known
		var rest map[string]json.RawMessage
		if json.Unmarshal(body, &k) != nil || json.Unmarshal(body, &rest) != nil {
			t.Fatalf("cannot read %s", body)
		}
		for _, name := range []string{"model", "stream", "max_tokens", "system", "tools", "messages"} {
			delete(rest, name)
		}
		return []any{k, rest}
	}
	for name, exchanges := range wiretest.Recorded(t) {
		for _, e := range exchanges {
			r, err := wire.ParseRequest(e.Request)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			body, err := wiretest.EncodeRequest(r.Model, r.Stream, &r.Request)
			if err != nil || len(body) != cap(body) {
				t.Fatalf("%s: got %d bytes in a buffer of %d, %v", name, len(body), cap(body), err)
			}
			wiretest.Equal(t, read(body), read(e.Request))
		}
	}
}

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		`{"max_tokens":1,"max\u005ftokens":9}`: "max_tokens: appears twice",
		`{"max_tokens":1e9}`:                   "max_tokens: must be an integer",
		`{"max_tokens":-1}`:                    "max_tokens: must be an integer",
		`{"stream":"true"}`:                    "stream: must be true or false",
		`{"tools":[1]}`:                        "tools: must be an array of objects",
		`{"messages":[{"role":"user","content":"a","content":"b"}]}`: "message 0: content appears twice",
		`{} {}`:                    "not valid JSON",
		`[]`:                       "not a JSON object",
		strings.Repeat("[", 1<<20): "not valid JSON",
	} {
		if _, err := wire.ParseRequest([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", body, err, want)
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	result := llm.ToolResult{ID: "t", Text: strings.Repeat(`{"key": "some value"}, `, 80)}.Block()
	req := &llm.Request{MaxTokens: 100, Fields: map[string]json.RawMessage{"cache_control": json.RawMessage(`{"type":"ephemeral"}`)}}
	for range 100 {
		req.Messages = append(req.Messages, llm.Message{Role: llm.User, Content: llm.Content{result}})
	}
	body, _ := wiretest.EncodeRequest("m", true, req)
	for name, step := range map[string]func(){
		"encode": func() { _, _ = wiretest.EncodeRequest("m", true, req) },
		"parse":  func() { _, _ = wire.ParseRequest(body) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}

func TestAppendingToOneMessageLeavesTheOthersAlone(t *testing.T) {
	const block = `{"type":"text","text":"kept"}`
	var turns []string
	for i := range 200 {
		turns = append(turns, `{"role":"user","content":[`+strings.TrimSuffix(strings.Repeat(block+",", i%7), ",")+`]}`)
	}
	request, err := wire.ParseRequest([]byte(`{"model":"m","max_tokens":1,"messages":[` + strings.Join(turns, ",") + "]}"))
	if err != nil || len(request.Messages) != len(turns) {
		t.Fatalf("got %+v, %v", request, err)
	}
	messages := request.Messages
	for i := range messages {
		messages[i].Content = append(messages[i].Content, llm.Block("{}"))
	}
	for i, m := range messages {
		if got, want := string(llm.AppendArray(nil, m.Content)), "["+strings.Repeat(block+",", i%7)+"{}]"; got != want {
			t.Fatalf("message %d is %s, want %s", i, got, want)
		}
	}
}
