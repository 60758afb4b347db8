package toolgate_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// Every recorded conversation in which Claude called a tool and went on to an answer is run again
// through the real loop, with the recorded tools giving the recorded results.
func TestRecordedToolConversationsReachTheirAnswers(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	conversations := 0
	for _, path := range paths {
		exchanges, err := tt.ReadRecording(path)
		if err != nil {
			t.Fatal(err)
		}
		var turns []tt.Exchange
		for _, e := range exchanges {
			if e.Path != "/v1/messages" || e.Status != 200 {
				continue
			}
			turns = append(turns, e)
			if reply := recordedReply(t, e); isAnswer(reply) {
				if len(turns) > 1 {
					conversations++
					t.Run(filepath.Base(path), func(t *testing.T) { replayConversation(t, turns) })
				}
				turns = nil
			}
		}
	}
	if t.Logf("%d conversations", conversations); conversations < 40 {
		t.Errorf("found only %d tool conversations", conversations)
	}
}

func isAnswer(r *llm.Reply) bool {
	return r.StopReason == llm.StopEndTurn || r.StopReason == llm.StopSequence
}

func recordedReply(t *testing.T, e tt.Exchange) *llm.Reply {
	srv := tt.New(t, tt.Replay(e))
	reply, err := srv.Model().Send(t.Context(), &llm.Request{MaxTokens: 1, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("?")}}}}, func(llm.Chunk) {})
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func replayConversation(t *testing.T, turns []tt.Exchange) {
	srv := tt.New(t).AllowAnyModel()
	var replies []*llm.Reply
	var wantCalls int
	results := map[string]llm.ToolResult{}
	config := toolgate.Config{NoCache: true, MaxTokens: 32000}
	for _, e := range turns {
		srv.Add(tt.Replay(e))
		replies = append(replies, recordedReply(t, e))
		wantCalls += len(replies[len(replies)-1].Content.ToolUses())
		for _, block := range gjson.GetBytes(e.Request, "messages.#.content|@flatten").Array() {
			if result, ok := llm.Block(block.Raw).ToolResult(); ok {
				results[result.ID] = result
			}
		}
	}
	calls := 0
	for _, reply := range replies { // Claude did send bad input, which the recording shows as an error
		for _, use := range reply.Content.ToolUses() {
			if results[use.ID].IsError && strings.Contains(results[use.ID].Text, "validation error") {
				wantCalls--
			}
		}
	}
	handler := func(_ context.Context, call *toolgate.Call) (toolgate.Output, error) {
		calls++
		return toolgate.Output{Text: results[call.ID].Text, Media: results[call.ID].Media}, nil
	}
	for _, definition := range gjson.GetBytes(turns[len(turns)-1].Request, "tools").Array() {
		tool := toolgate.Tool{Name: definition.Get("name").Str, Description: definition.Get("description").Str,
			Schema: llm.Tool(definition.Raw).Schema(), Strict: definition.Get("strict").Bool(), Handler: handler}
		json.Unmarshal([]byte(definition.Raw), &tool.Fields)
		for _, key := range []string{"name", "description", "input_schema", "strict"} {
			delete(tool.Fields, key)
		}
		if tool.Schema != nil || tool.Name == "computer" {
			config.Tools = append(config.Tools, tool)
		} else {
			config.ServerTools = append(config.ServerTools, llm.Tool(definition.Raw))
		}
	}
	config.Model = claude.New(gjson.GetBytes(turns[0].Request, "model").Str, append(srv.Options(), option.WithHeader("anthropic-version", "2023-06-01"))...)

	result := mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "the recorded prompt")
	wantText(t, result.Text, replies[len(replies)-1].Content.Text())
	if calls != wantCalls || srv.Remaining() != 0 || result.Cost.Unknown || result.Cost.Exact == 0 {
		t.Errorf("%d of %d calls ran, %d replies unused, cost %v: %v", calls, wantCalls, srv.Remaining(), result.Cost, lastRequest(srv).Results())
	}
	sent := slices.DeleteFunc(lastRequest(srv).Messages, func(m llm.Message) bool { return m.Role != llm.Assistant })
	for i, reply := range replies[:len(replies)-1] {
		if got, want := llm.AppendArray(nil, sent[i].Content), llm.AppendArray(nil, reply.Content); string(got) != string(want) {
			t.Errorf("turn %d went back as %s\nwant %s", i, got, want)
		}
	}
}
