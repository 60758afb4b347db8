package toolgate_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// narrow is a server whose context window holds 200,000 bytes.
func narrow(t *testing.T, status int, first tt.Reply) *tt.Server {
	return tt.NewFunc(t, func(r *tt.Request) tt.Reply {
		switch {
		case len(r.Body) > 200_000:
			return tt.HTTPError(status, fmt.Sprintf("prompt is too long: %d tokens > 50000 maximum", len(r.Body)/4))
		case r.Turn() == 0:
			return first
		}
		return tt.Text("done")
	})
}

func TestResultsThatOverflowTheContextAreCutToFit(t *testing.T) {
	for _, status := range []int{400, 413} {
		page := newSpy("page", anyObject, func(context.Context) (string, error) { return strings.Repeat("é", 30_000), nil })
		reply := tt.Thinking("t").Call("brief", "{}")
		for range 10 {
			reply = reply.Call("page", "{}")
		}
		srv := narrow(t, status, reply)
		mustRun(t, newAgent(t, srv, toolgate.Config{Store: newFragileStore()}, page.Tool, newSpy("brief", anyObject, nil).Tool), toolgate.StopDone, "go")
		results := lastRequest(srv).Results()
		wantText(t, results[10].Text, "éé\n[Cut")
		if len(page.seen()) != 10 || results[0].Text != "brief ok" || results[10].IsError || len(results[10].Text) < 5000 {
			t.Errorf("%d runs; the results start with %q and end with %d bytes", len(page.seen()), results[0].Text, len(results[10].Text))
		}
	}
}

func TestAPromptThatOverflowsTheContextDoesNotBreakTheRun(t *testing.T) {
	srv, huge := narrow(t, 400, tt.Text("hello")), strings.Repeat("x", 300_000)
	agent := newAgent(t, srv, toolgate.Config{})
	mustRun(t, agent, toolgate.StopDone, "one", toolgate.Conversation("c"))
	wantText(t, mustRun(t, agent, toolgate.StopContext, huge, toolgate.Conversation("c")).Detail, "left out")
	mustRun(t, agent, toolgate.StopDone, "shorter", toolgate.Conversation("c"))

	wide := tt.New(t, tt.Text("read it all"))
	mustRun(t, newAgent(t, srv, toolgate.Config{Fallbacks: []llm.Model{wide.Model()}}), toolgate.StopDone, huge)
	wantText(t, lastRequest(wide).Prompt(), huge)
}

func TestALongHistoryIsNotBlamedOnTheLastResult(t *testing.T) {
	text := strings.Repeat("y", 20_000)
	page := newSpy("page", anyObject, func(context.Context) (string, error) { return text, nil })
	agent := newAgent(t, narrow(t, 400, tt.Call("page", "{}")), toolgate.Config{}, page.Tool)
	result := mustRun(t, agent, toolgate.StopContext, strings.Repeat("x", 190_000))
	if kept := result.Messages[2].Content[0].Text(); kept != text {
		t.Errorf("%d bytes of the result are left for a resume with compaction", len(kept))
	}
}

func TestARefusalOfSomethingElseCostsNoImage(t *testing.T) {
	for _, why := range []string{
		"You have reached your usage limits; see the documentation.",
		"This request cannot be served immediately.",
		"tools.0.custom.input_schema.properties.image: JSON schema is invalid",
	} {
		srv := tt.New(t, tt.HTTPError(400, why), tt.Text("a dot"))
		agent := newAgent(t, srv, toolgate.Config{})
		mustRun(t, agent, toolgate.StopError, "what is this?", toolgate.RunID("r"), toolgate.Attach(pixel()))
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume("r"))
		wantText(t, string(lastRequest(srv).Body), "image/png")
	}
}

func TestMediaThatTheAPIOnceAcceptedAndNowRefusesIsLeftOut(t *testing.T) {
	for _, why := range []string{
		"Unable to download the file. Please verify the URL and try again.",
		"messages.2.content.0.tool_result.content.0.image: dimensions exceed max allowed size for many-image requests",
	} {
		link := toolgate.Func("link", "", func(context.Context, struct{}) (llm.Block, error) {
			return llm.ImageURL("https://files.example/signed.png"), nil
		})
		draw := toolgate.Func("draw", "", func(context.Context, struct{}) (llm.Block, error) { return pixel(), nil })
		srv := tt.New(t, tt.Thinking("t").Call("link", "{}"), tt.Thinking("t").Call("draw", "{}")).Respond(func(r *tt.Request) tt.Reply {
			if strings.Contains(string(r.Body), "signed.png") {
				return tt.HTTPError(400, why)
			}
			return tt.Text("done")
		})
		agent := newAgent(t, srv, toolgate.Config{Store: newFragileStore()}, link, draw)
		mustRun(t, agent, toolgate.StopDone, "go", toolgate.RunID("r"))
		sent := len(srv.Requests())
		mustRun(t, agent, toolgate.StopDone, "more", toolgate.Resume("r"))
		wantText(t, string(lastRequest(srv).Body), "did run", "image/png")
		if len(srv.Requests()) != sent+1 {
			t.Error("the repair was not recorded")
		}
	}
}

func TestAnAttachmentCannotBeACallOrAResult(t *testing.T) {
	agent := newAgent(t, tt.New(t), toolgate.Config{})
	_, err := agent.Run(t.Context(), "go", toolgate.Attach(llm.ToolResult{ID: "t1", Text: "x"}.Block()))
	wantText(t, fmt.Sprint(err), "attachment 1", "tool_result")
}

func drawing(image llm.Block) toolgate.Tool {
	return toolgate.Func("draw", "", func(context.Context, struct{}) (llm.Block, error) { return image, nil })
}

func TestAToolsImageIsKeptUnlessLeavingItOutHelps(t *testing.T) {
	for why, refusals := range map[string]int{
		"Your organization must sign the data retention document before it can use this model.": 1,
		"messages.1.content.0.text: this image of a message is not what was expected":           1,
		"Could not process PDF":   1,
		"Could not process image": 2,
		"messages.2.content.0.tool_result.content.0.image: not allowed today": 2,
	} {
		script := []tt.Reply{tt.Thinking("t").Call("draw", "{}")}
		for i := range refusals {
			script = append(script, tt.HTTPError(400, []string{why, "Your credit balance is too low."}[i]))
		}
		srv := tt.New(t, append(script, tt.Text("a dot"))...)
		agent := newAgent(t, srv, toolgate.Config{}, drawing(pixel()))
		mustRun(t, agent, toolgate.StopError, "go", toolgate.RunID("r"))
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume("r"))
		wantText(t, string(lastRequest(srv).Body), "image/png", `"thinking"`)
	}
}

func TestOnlyTheLinkThatCannotBeDownloadedIsLeftOut(t *testing.T) {
	link := toolgate.Func("link", "", func(_ context.Context, in struct{ Name string }) (llm.Block, error) {
		return llm.ImageURL("https://files.example/" + in.Name + ".png"), nil
	})
	srv := tt.New(t, tt.Call("link", `{"Name":"old"}`).Call("link", `{"Name":"expired"}`), tt.Call("link", `{"Name":"new"}`)).Respond(func(r *tt.Request) tt.Reply {
		if strings.Contains(string(r.Body), "expired.png") {
			return tt.HTTPError(400, "Unable to download the file. Please verify the URL and try again.")
		}
		return tt.Text("done")
	})
	mustRun(t, newAgent(t, srv, toolgate.Config{}, link), toolgate.StopDone, "go")
	wantText(t, string(lastRequest(srv).Body), "old.png", "new.png", "did run")
}

func TestAResultStaysWholeIfShorteningItDoesNotHelp(t *testing.T) {
	text := strings.Repeat("y", 20_000)
	page := newSpy("page", anyObject, func(context.Context) (string, error) { return text, nil })
	srv := tt.New(t, tt.Call("page", "{}")).Respond(func(*tt.Request) tt.Reply { return tt.HTTPError(400, "prompt is too long") })
	result := mustRun(t, newAgent(t, srv, toolgate.Config{}, page.Tool), toolgate.StopContext, "go")
	if kept := result.Messages[2].Content[0].Text(); kept != text {
		t.Errorf("%d bytes of the result are left", len(kept))
	}
}
