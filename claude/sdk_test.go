package claude_test

import (
	"encoding/json"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestAHandWrittenLoopOnTheSDK(t *testing.T) {
	const input = `{"id":9007199254740993}`
	tools := []llm.Tool{llm.NewTool("f", "Does it.", json.RawMessage(`{"type":"object","properties":{"id":{"maximum":9007199254740993}}}`), nil)}
	results := []llm.Block{llm.ToolResult{ID: "t1", Text: "no", IsError: true}.Block()}
	prompt := []llm.Block{llm.Text("hi")}
	call := toolgatetest.Reply{}.CallWithID("t1", "f", input)
	srv := toolgatetest.New(t, call, toolgatetest.Text("done"), call, toolgatetest.Text("done"))
	client := anthropic.NewClient(srv.Options()...)
	check := func(reply *llm.Reply, err error) {
		t.Helper()
		if err != nil || string(reply.Content.ToolUses()[0].Input) != input {
			t.Fatalf("got %v, %v", reply, err)
		}
	}

	plain := anthropic.MessageNewParams{Model: current, MaxTokens: 100, Tools: claude.ToolParams(tools), Messages: []anthropic.MessageParam{claude.UserMessage(prompt)}}
	message, _ := client.Messages.New(t.Context(), plain)
	check(claude.Reply(message))
	plain.Messages = append(plain.Messages, message.ToParam(), claude.UserMessage(results))
	if _, err := client.Messages.New(t.Context(), plain); err != nil {
		t.Fatal(err)
	}

	beta := anthropic.BetaMessageNewParams{Model: current, MaxTokens: 100, Tools: claude.BetaToolParams(tools), Messages: []anthropic.BetaMessageParam{claude.BetaUserMessage(prompt)}}
	betaMessage, _ := client.Beta.Messages.New(t.Context(), beta)
	check(claude.Reply(betaMessage))
	beta.Messages = append(beta.Messages, betaMessage.ToParam(), claude.BetaUserMessage(results))
	if _, err := client.Beta.Messages.New(t.Context(), beta); err != nil {
		t.Fatal(err)
	}

	for _, sent := range []*toolgatetest.Request{srv.Requests()[1], srv.Requests()[3]} {
		wiretest.Equal(t, []any{sent.Tools, sent.Messages[2].Content}, []any{tools, results})
	}
}

func TestAnUnfinishedSDKMessageIsAnError(t *testing.T) {
	for _, event := range []string{"content_block_stop", "message_delta"} {
		srv := toolgatetest.New(t, toolgatetest.Call("f", "{}").End(toolgatetest.After(event, 1)))
		client := anthropic.NewClient(srv.Options()...)
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{
			Model: current, MaxTokens: 100, Messages: []anthropic.MessageParam{claude.UserMessage(hello.Messages[0].Content)},
		})
		var message anthropic.Message
		for stream.Next() {
			if err := message.Accumulate(stream.Current()); err != nil {
				t.Fatal(err)
			}
		}
		if reply, err := claude.Reply(&message); err == nil {
			t.Errorf("cut after %s: got %+v", event, reply)
		}
	}
}
