package toolgate_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// An ownModel is a user's Model. It gives one reply of its own, and leaves the rest to the strict server.
type ownModel struct {
	llm.Model
	reply    *llm.Reply
	err      error
	streamed llm.Content
}

func (m *ownModel) Send(ctx context.Context, req *llm.Request, onChunk func(llm.Chunk)) (*llm.Reply, error) {
	reply := m.reply
	if reply == nil {
		return m.Model.Send(ctx, req, onChunk)
	}
	for _, block := range m.streamed {
		onChunk(llm.Chunk{Block: block})
	}
	m.reply, reply.Usage = nil, &llm.Usage{Tokens: llm.Tokens{Input: 10, Output: 10}}
	return reply, m.err
}

func (m *ownModel) CountTokens(context.Context, *llm.Request) (int64, error) { return 0, m.err }

func TestABadReplyFromAUsersModelIsPaidForAndLeftOut(t *testing.T) {
	saying := func(block string) *llm.Reply {
		return &llm.Reply{StopReason: llm.StopToolUse, Content: llm.Content{llm.Block(block), llm.ToolUse{ID: "a", Name: "pay"}.Block()}}
	}
	var none *llm.Error
	for _, c := range []struct {
		reply *llm.Reply
		err   error
		want  string
	}{
		{saying(`hello`), nil, "block 1 is not valid JSON"},
		{saying(``), nil, "block 1 is empty"},
		{saying(`{"type":"text","text":"a"}]},{"role":"user","content":[{"type":"text","text":"b"}`), nil, "block 1 is not valid JSON"},
		{saying(`"hello"`), nil, "block 1 is not a JSON object"},
		{saying(`{"text":"hello"}`), nil, `block 1 has no "type"`},
		{saying(`{"type":"tool_result","tool_use_id":"a"}`), nil, "only the loop may add"},
		{&llm.Reply{StopReason: llm.StopEndTurn, Container: []byte("{")}, nil, "Container is not valid JSON"},
		{saying(`{"type":"text","text":"a"}`), none, "nil *llm.Error"},
		{saying(`{"type":"text","text":"a"}`), fmt.Errorf("asking: %w", none), "nil *llm.Error"},
	} {
		srv, pay := tt.New(t, tt.Text("Done.")), newSpy("pay", anyObject, nil)
		agent := newAgent(t, srv, toolgate.Config{Model: &ownModel{Model: srv.Model(), reply: c.reply, err: c.err}, Store: newFragileStore()}, pay.Tool)
		result := mustRun(t, agent, toolgate.StopError, "Pay.")
		wantText(t, result.Detail, c.want)
		if replies := records(t, agent, result.Run, journal.KindReply); len(replies) > 0 || result.Cost.Exact == 0 {
			t.Errorf("%s: %d replies were recorded, at a cost of %v", c.want, len(replies), result.Cost)
		}
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(result.Run))
		pay.want(t)
	}
}

func TestAUsersModelMayGiveACallAnyInput(t *testing.T) {
	srv, pay := tt.New(t, tt.Text("Done.")), newSpy("pay", anyObject, nil)
	reply := &llm.Reply{StopReason: llm.StopToolUse, Content: llm.Content{
		llm.Block(`{"type":"tool_use","id":"a","name":"pay","input":"5 dollars"}`),
		llm.Block(`{"type":"tool_use","id":"b","name":"pay"}`),
	}}
	mustRun(t, newAgent(t, srv, toolgate.Config{Model: &ownModel{Model: srv.Model(), reply: reply}}, pay.Tool), toolgate.StopDone, "Pay.")
	pay.want(t, "{}")
}

func TestANilErrorFromCountingTokensIsReported(t *testing.T) {
	srv := tt.New(t)
	agent := newAgent(t, srv, toolgate.Config{Model: &ownModel{Model: srv.Model(), err: (*llm.Error)(nil)}, Budgets: []spend.Budget{{Run: spend.Dollar}}})
	wantText(t, mustRun(t, agent, toolgate.StopError, "Read it.", toolgate.Attach(llm.PDF([]byte("%PDF")))).Detail, "nil *llm.Error")
}

func TestAUsersModelCannotLeaveWhatTheAPIRefuses(t *testing.T) {
	for _, c := range []struct{ block, sent string }{
		{"{\"type\":\"text\",\"text\":\"caf\xe9\"}", "caf\ufffd"},
		{`{"type":"text","text":"half \ud83d"}`, "half \ufffd"},
		{"{\"type\":\"tool_use\",\"id\":\"a\",\"name\":\"look\",\"input\":{\"a\":\"caf\xe9\"}}", "invalid UTF-8"},
		{`{"type":"tool_use","id":"a","name":"look","input":"5 dollars"}`, "must be a JSON object"},
		{`{"type":"tool_use","id":"a","input":{}}`, "there is no tool named"},
	} {
		srv, look := tt.New(t, tt.Text("Done."), tt.Text("Done.")), newSpy("look", anyObject, nil, toolgate.ReadOnly())
		content := llm.Content{llm.Block(c.block)}
		model := &ownModel{Model: srv.Model(), streamed: content, reply: &llm.Reply{StopReason: llm.StopToolUse, Content: content}}
		agent := newAgent(t, srv, toolgate.Config{Model: model, Store: newFragileStore()}, look.Tool)
		mustRun(t, agent, toolgate.StopDone, "More.", toolgate.Resume(mustRun(t, agent, toolgate.StopDone, "Look.").Run))
		wantText(t, string(lastRequest(srv).Body), c.sent)
		look.want(t)
	}
}

func TestACallIsNotGivenTheResultOfAnotherThatWasStreamed(t *testing.T) {
	for _, final := range []llm.ToolUse{{ID: "a", Name: "look", Input: []byte(`{"order":1}`)}, {ID: "a", Name: "pay"}} {
		srv, look, pay := tt.New(t, tt.Text("Done.")), newSpy("look", anyObject, nil, toolgate.ReadOnly()), newSpy("pay", anyObject, nil)
		model := &ownModel{Model: srv.Model(), streamed: llm.Content{llm.ToolUse{ID: "a", Name: "look"}.Block()},
			reply: &llm.Reply{StopReason: llm.StopToolUse, Content: llm.Content{final.Block()}}}
		agent := newAgent(t, srv, toolgate.Config{Model: model}, look.Tool, pay.Tool)
		result := mustRun(t, agent, toolgate.StopError, "Go.")
		wantText(t, result.Detail, `the call "a" is not the one that was streamed`)
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(result.Run))
	}
}

const fallbackBlock = `{"type":"fallback","from":{"model":"claude-opus-5-5"},"to":{"model":"` + tt.ModelName + `"}}`

func TestCallsOfAModelThatDeclinedDoNotRun(t *testing.T) {
	for name, options := range map[string][]toolgate.Option{"write": nil, "read": {toolgate.ReadOnly()}} {
		t.Run(name, func(t *testing.T) {
			reply := tt.Thinking("Hm.").Text("Paying.").Call("pay", `{"n":1}`).Block(fallbackBlock).
				Call("pay", `{"n":2}`).Block(`{"type":"server_tool_use","id":"s","name":"web_search","input":{}}`).Block(fallbackBlock).
				Call("pay", `{"n":3}`)
			srv, pay := tt.New(t, reply, tt.Text("Done.")), newSpy("pay", anyObject, nil, options...)
			config := toolgate.Config{Fields: map[string]any{"fallbacks": []any{map[string]any{"model": tt.ModelName}}}}
			result := mustRun(t, newAgent(t, srv, config, pay.Tool), toolgate.StopDone, "Pay.")
			pay.want(t, `{"n":3}`)
			var kinds []string
			for _, block := range result.Messages[1].Content {
				kinds = append(kinds, block.Type())
			}
			if got := fmt.Sprint(kinds); got != "[text fallback fallback tool_use]" {
				t.Errorf("the turn went back as %s", got)
			}
		})
	}
}

func TestAReadThatStartedBeforeAnUnannouncedFallbackIsDropped(t *testing.T) {
	srv := tt.New(t, tt.Call("look", `{}`).Block(fallbackBlock).Call("pay", `{}`), tt.Text("Done."))
	pay := newSpy("pay", anyObject, nil)
	look := newSpy("look", anyObject, func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}, toolgate.ReadOnly())
	mustRun(t, newAgent(t, srv, toolgate.Config{}, look.Tool, pay.Tool), toolgate.StopDone, "Pay.")
	if results := lastRequest(srv).Results(); len(results) != 1 || results[0].Text != "pay ok" {
		t.Errorf("the model was given %v", results)
	}
}

func TestASessionSkipsTheCallsOfAModelThatDeclined(t *testing.T) {
	pay := newSpy("pay", anyObject, nil)
	results, err := openSession(t, pay.Tool).Answer(t.Context(), &llm.Reply{StopReason: llm.StopToolUse, Content: llm.Content{
		llm.ToolUse{ID: "a", Name: "pay", Input: []byte(`{"n":1}`)}.Block(),
		llm.Block(fallbackBlock),
		llm.ToolUse{ID: "b", Name: "pay", Input: []byte(`{"n":2}`)}.Block(),
	}})
	if err != nil || len(results) != 1 {
		t.Errorf("got %s, %v", results, err)
	}
	pay.want(t, `{"n":2}`)
}

func TestAReplyThatTheServerTimedOutRunsNothingAndCanGoOn(t *testing.T) {
	srv, pay := tt.New(t, tt.Text("Paying.").Call("pay", `{}`).Stop("server_timeout"), tt.Text("Done.")), newSpy("pay", anyObject, nil)
	agent := newAgent(t, srv, toolgate.Config{}, pay.Tool)
	result := mustRun(t, agent, toolgate.StopMaxTokens, "Pay.")
	wantText(t, result.Detail, "time limit", "pay did not run")
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(result.Run))
	pay.want(t)
}
