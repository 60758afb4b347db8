package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/llm"
)

const responsesPath = "/v1/responses"

// withoutEchoedTools cuts what a response repeats of its request's tools, so that a test can tell by a
// tool's name that it was called.
func withoutEchoedTools(answer []byte) []byte {
	parts := bytes.Split(answer, []byte(`"tool_choice":`))
	for i := 1; i < len(parts); i++ {
		if _, rest, found := bytes.Cut(parts[i], []byte(`"top_p":null,`)); found {
			parts[i] = rest
		}
	}
	return bytes.Join(parts, nil)
}

// asResponsesRequest rewrites a request for a chat completion, so that the tests of that route serve both.
func asResponsesRequest(chat string) string {
	var items, tools []string
	for _, message := range gjson.Get(chat, "messages").Array() {
		switch role, content := message.Get("role").Str, message.Get("content"); {
		case role == "tool":
			items = append(items, fmt.Sprintf(`{"type":"function_call_output","call_id":%s,"output":%s}`, message.Get("tool_call_id").Raw, content.Raw))
		case role != "assistant":
			items = append(items, message.Raw)
		case content.Str != "":
			items = append(items, `{"type":"message","role":"assistant","content":[{"type":"output_text","text":`+content.Raw+`}]}`)
		}
		for _, call := range message.Get("tool_calls").Array() {
			items = append(items, call.Get(`{"type":!"function_call","call_id":id,function.name,function.arguments}`).Raw)
		}
	}
	for _, tool := range gjson.Get(chat, "tools").Array() {
		tools = append(tools, tool.Get(`{type,function.name,function.parameters}`).Raw)
	}
	body := strings.Replace(chat, `"max_tokens":`, `"max_output_tokens":`, 1)
	body, _ = sjson.Delete(body, "messages")
	body, _ = sjson.SetRaw(body, "tools", "["+strings.Join(tools, ",")+"]")
	body, _ = sjson.SetRaw(body, "input", "["+strings.Join(items, ",")+"]")
	return body
}

// finalResponse returns the response in an answer. It fails unless a stream's events are numbered in
// order, open and close one item at a time, and add up to that response.
func finalResponse(t testing.TB, answer string, streamed bool) (response gjson.Result) {
	t.Helper()
	if !streamed {
		return gjson.Parse(answer)
	}
	var items []string
	var openID, deltas string
	for n, events := 0, sse.NewReader(strings.NewReader(answer)); ; n++ {
		event, err := events.Next()
		if err == io.EOF {
			break
		}
		data := gjson.Parse(string(event.Data))
		kind, item := data.Get("type").Str, data.Get("item")
		valid := err == nil && gjson.Valid(data.Raw) && kind == string(event.Name) && data.Get("sequence_number").Raw == fmt.Sprint(n)
		switch {
		case data.Get("response").Exists():
			response, valid = data.Get("response"), valid && openID == "" && (n == 0) == (kind == "response.created")
		case data.Get("output_index").Raw != fmt.Sprint(len(items)):
			valid = false
		case kind == "response.output_item.added":
			openID, deltas, valid = item.Get("id").Str, "", valid && openID == ""
		case kind == "response.output_item.done":
			whole := item.Get("[content.0.text,summary.0.text,arguments,input].0").Str
			items, openID, valid = append(items, item.Raw), "", valid && item.Get("id").Str == openID && whole == deltas
		default:
			deltas, valid = deltas+data.Get("delta").Str, valid && data.Get("item_id").Str == openID
		}
		if !valid {
			t.Fatalf("event %d is out of place in:\n%s", n, answer)
		}
	}
	if response.Get("output").Raw != "["+strings.Join(items, ",")+"]" || response.Get("status").Str == "in_progress" {
		t.Fatalf("the stream does not end in its items:\n%s", answer)
	}
	return response
}

func replyIn(response gjson.Result) *llm.Reply {
	cached := response.Get("usage.input_tokens_details.cached_tokens").Int()
	tokens := llm.Tokens{Input: response.Get("usage.input_tokens").Int() - cached, CacheRead: cached, Output: response.Get("usage.output_tokens").Int()}
	reply := &llm.Reply{StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: tokens}}
	for _, item := range response.Get("output").Array() {
		if text := item.Get("content.0.text").Str; text != "" {
			reply.Content = append(reply.Content, llm.Text(text))
		} else if item.Get("type").Str == "function_call" {
			use := llm.ToolUse{ID: item.Get("call_id").Str, Name: item.Get("name").Str, Input: []byte(item.Get("arguments").Str)}
			reply.Content, reply.StopReason = append(reply.Content, use.Block()), llm.StopToolUse
		}
	}
	switch response.Get("incomplete_details.reason").Str {
	case "max_output_tokens":
		reply.StopReason = llm.StopMaxTokens
	case "content_filter":
		reply.StopReason = llm.StopRefusal
	}
	return reply
}
