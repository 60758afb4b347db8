package toolgate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestEventsTellTheRunInOrder(t *testing.T) {
	srv := tt.New(t, tt.Thinking("hm").Text("Looking.").Call("look", "{}"), tt.Text("Found."))
	agent := newAgent(t, srv, toolgate.Config{}, newSpy("look", anyObject, nil).Tool)
	var kinds []string
	var last toolgate.Event
	for e, err := range agent.Stream(t.Context(), "go") {
		if _, jsonErr := json.Marshal(e); err != nil || jsonErr != nil || e.Seq <= last.Seq {
			t.Fatalf("event %+v after %d: %v, %v", e, last.Seq, err, jsonErr)
		}
		kinds, last = append(kinds, string(e.Kind)), e
	}
	const want = "start setup message thinking text attempt reply call result text attempt reply stop"
	if got := strings.Join(kinds, " "); got != want || last.Stop.Text != "Found." {
		t.Errorf("got %s, ending with %+v\nwant %s", got, last.Stop, want)
	}
	var followed []string
	for e := range journal.Follow(t.Context(), agent.Store().Journal(), last.Stop.Run, "", 7) {
		followed = append(followed, string(e.Kind))
	}
	if got := strings.Join(followed, " "); got != "call result attempt reply stop" {
		t.Errorf("followed %s", got)
	}
}

func TestCancelDuringACallThenGoOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	slow := newSpy("slow", anyObject, func(ctx context.Context) (string, error) { cancel(); <-ctx.Done(); return "", ctx.Err() }, toolgate.SafeToRepeat())
	later := newSpy("later", anyObject, nil)
	srv := tt.New(t, tt.Thinking("plan").Call("slow", "{}").Call("later", "{}"), tt.Text("fine"))
	agent := newAgent(t, srv, toolgate.Config{}, slow.Tool, later.Tool)
	result, err := agent.Run(ctx, "go")
	if !errors.Is(err, context.Canceled) || result.Stop != toolgate.StopCancelled {
		t.Fatalf("got %+v, %v", result, err)
	}
	mustRun(t, agent, toolgate.StopDone, "go on", toolgate.Resume(result.Run))
	req := lastRequest(srv)
	wantError(t, req.Results()[0], "cancelled")
	wantError(t, req.Results()[1], "not run")
	if content := req.Messages[2].Content; len(req.Messages) != 3 || content[2].Text() != "go on" {
		t.Errorf("got %s", req.Body)
	}
	later.want(t)
}

func TestLeavingTheStreamMidThinkingSendsNoUnfinishedBlock(t *testing.T) {
	srv := tt.New(t, tt.Thinking("a long unfinished thought").Stall(tt.After("content_block_delta", 1)), tt.Text("ok"))
	agent := newAgent(t, srv, toolgate.Config{})
	for e := range agent.Stream(t.Context(), "go", toolgate.RunID("r")) {
		if e.Kind == toolgate.EventThinking {
			break
		}
	}
	result := mustRun(t, agent, toolgate.StopDone, "go on", toolgate.Resume("r"))
	if body := lastRequest(srv).Body; bytes.Contains(body, []byte("thinking")) || result.Cost.UpperBound == 0 {
		t.Errorf("cost %v, request %s", result.Cost, body)
	}
}

func TestAPanicInTheListenerFreesTheRun(t *testing.T) {
	srv := tt.New(t, tt.Text("first"), tt.Text("second"))
	agent := newAgent(t, srv, toolgate.Config{})
	func() {
		defer func() {
			if p := recover(); p != "mine" {
				t.Errorf("recovered %v", p)
			}
		}()
		for e := range agent.Stream(t.Context(), "go", toolgate.RunID("r")) {
			if e.Kind == toolgate.EventText {
				panic("mine")
			}
		}
	}()
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume("r"))
}

func pixel() llm.Block {
	var data bytes.Buffer
	png.Encode(&data, image.NewGray(image.Rect(0, 0, 1, 1)))
	return llm.Image("image/png", data.Bytes())
}

func TestAResultThatTheAPIRefusesBecomesAnError(t *testing.T) {
	runs := 0
	draw := toolgate.Func("draw", "", func(_ context.Context, in struct{ Good bool }) (llm.Block, error) {
		if runs++; in.Good {
			return pixel(), nil
		}
		return llm.Image("image/png", []byte("not a picture")), nil
	})
	srv := tt.New(t, tt.Thinking("").Call("draw", `{"Good":true}`).Call("draw", `{"Good":false}`), tt.Text("done")).ExpectRefusal("image")
	mustRun(t, newAgent(t, srv, toolgate.Config{}, draw), toolgate.StopDone, "go")
	results := lastRequest(srv).Results()
	wantError(t, results[1], "did run", "image")
	if runs != 2 || len(results[0].Media) != 1 {
		t.Errorf("%d runs, results %+v", runs, results)
	}
}

func TestAnAttachmentThatTheAPIRefusesStopsTheRunButDoesNotBreakIt(t *testing.T) {
	srv := tt.New(t, tt.Text("a dot")).ExpectRefusal("messages.0.content.0")
	agent := newAgent(t, srv, toolgate.Config{})
	result := mustRun(t, agent, toolgate.StopError, "what is this?", toolgate.Attach(llm.PDF([]byte("junk"))))
	mustRun(t, agent, toolgate.StopDone, "or this?", toolgate.Resume(result.Run), toolgate.Attach(pixel()))
	wantText(t, string(lastRequest(srv).Body), "left out", "image/png")
}

func TestEmptyRepliesAreNotSentBack(t *testing.T) {
	srv := tt.New(t, tt.Reply{}, tt.Text("\n\n").Call("ping", ""), tt.Thinking("only thought"), tt.Text("hello"))
	ping := newSpy("ping", anyObject, func(context.Context) (string, error) { return "", nil })
	agent := newAgent(t, srv, toolgate.Config{}, ping.Tool)
	for _, prompt := range []string{"one", "two", "three"} {
		mustRun(t, agent, toolgate.StopDone, prompt, toolgate.Conversation("c"))
	}
	ping.want(t, "{}")
	wantText(t, string(lastRequest(srv).Body), `"input":{}`)
	if result := mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume("c")); result.Text != "hello" || len(srv.Requests()) != 4 {
		t.Errorf("resuming a finished run gave %q after %d requests", result.Text, len(srv.Requests()))
	}
}

func TestOnlyToolUseRunsAWrite(t *testing.T) {
	for reason, want := range map[llm.StopReason]toolgate.StopReason{
		llm.StopMaxTokens: toolgate.StopMaxTokens, llm.StopContextFull: toolgate.StopContext, llm.StopRefusal: toolgate.StopRefusal,
		llm.StopEndTurn: toolgate.StopDone, llm.StopSequence: toolgate.StopDone, "new_reason": toolgate.StopError,
	} {
		for _, next := range []string{"", "go on"} {
			t.Run(string(reason)+"/"+next, func(t *testing.T) {
				write := newSpy("write", anyObject, nil)
				srv := tt.New(t, tt.Thinking("t").Text("Writing.").Call("write", "{}").Call("write", `{"path":"a","body":"he`).Stop(reason), tt.Text("ok"))
				agent := newAgent(t, srv, toolgate.Config{}, write.Tool)
				result := mustRun(t, agent, want, "go")
				if reason == llm.StopMaxTokens {
					wantText(t, result.Detail, "cut off", "write")
				}
				mustRun(t, agent, toolgate.StopDone, next, toolgate.Resume(result.Run))
				write.want(t)
				if body := lastRequest(srv).Body; bytes.Contains(body, []byte("tool_use")) {
					t.Errorf("a call was sent back: %s", body)
				}
			})
		}
	}
}

func TestFailedAttemptsAreRetractedAndRetried(t *testing.T) {
	half := tt.Text("half an answer, and more").Call("write", `{"a":1}`)
	for name, failure := range map[string]tt.Reply{
		"overloaded event":   half.Error(tt.After("content_block_delta", 1), 529, "Overloaded"),
		"clean end":          half.End(tt.After("content_block_stop", 2)),
		"dropped connection": half.Drop(tt.After("content_block_delta", 3)),
		"silence":            half.Stall(tt.After("content_block_delta", 1)),
		"failed schema":      half.Unclosed().Stop(llm.StopSchemaFailed),
		"repeated ids":       half.CallWithID("a", "write", "{}").CallWithID("a", "write", "{}"),
		"rate limit":         tt.HTTPError(429, "slow down").Header("retry-after-ms", "5"),
		"server error":       tt.HTTPError(500, "oops"),
	} {
		t.Run(name, func(t *testing.T) {
			srv, write := tt.New(t, failure, tt.Text("whole")), newSpy("write", anyObject, nil)
			model := claude.New(tt.ModelName, srv.Options()...)
			if name == "silence" {
				model.IdleTimeout = time.Second
			}
			var shown string
			var attempts int
			for e, err := range newAgent(t, srv, toolgate.Config{Model: model}, write.Tool).Stream(t.Context(), "go") {
				switch {
				case err != nil:
					t.Fatal(err)
				case e.Kind == toolgate.EventText:
					shown += e.Text
				case e.Kind == toolgate.EventRetract:
					shown = ""
				case e.Kind == journal.KindAttempt:
					attempts++
				}
			}
			if write.want(t); shown != "whole" || attempts != 2 {
				t.Errorf("shown %q after %d attempts", shown, attempts)
			}
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	for want, failure := range map[int]tt.Reply{
		4: tt.HTTPError(529, "Overloaded"),
		1: tt.HTTPError(429, "come back tomorrow").Header("retry-after", "86400"),
	} {
		srv := tt.NewFunc(t, func(*tt.Request) tt.Reply { return failure })
		result := mustRun(t, newAgent(t, srv, toolgate.Config{}), toolgate.StopError, "go")
		if got := len(srv.Requests()); got != want || result.Cost != (spend.Cost{}) {
			t.Errorf("%d requests costing %v, want %d for nothing", got, result.Cost, want)
		}
	}
}

func TestFallbacksAreTriedInOrder(t *testing.T) {
	down, up := tt.New(t, tt.HTTPError(403, "no")), tt.New(t, tt.Text("from the second"))
	var said string
	for event, err := range newAgent(t, down, toolgate.Config{Fallbacks: []llm.Model{up.Model()}}).Stream(t.Context(), "go") {
		switch {
		case err != nil:
			t.Fatal(err)
		case event.Kind == toolgate.EventText:
			said += event.Text
		case event.Note != nil:
			said += event.Note.Topic + ", " + event.Note.Text + "\n"
		}
	}
	wantText(t, said, "fallback, asking "+tt.ModelName+" instead: ", "403", "\nfrom the second")
}

func TestAFullContextStopsTheRun(t *testing.T) {
	srv := tt.New(t, tt.HTTPError(400, "prompt is too long: 1000001 tokens > 1000000 maximum"))
	mustRun(t, newAgent(t, srv, toolgate.Config{}), toolgate.StopContext, "go")
}

const (
	searchTool   = `{"type":"web_search_20250305","name":"web_search"}`
	searchCall   = `{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"q"}}`
	searchResult = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[]}`
)

func TestAPausedTurnGoesBackAsItIs(t *testing.T) {
	srv := tt.New(t, tt.Text("Searching. ").Block(searchCall).Stop(llm.StopPauseTurn).Field("container", `{"id":"c1"}`), tt.Block(searchResult).Text("Found."))
	result := mustRun(t, newAgent(t, srv, toolgate.Config{ServerTools: []llm.Tool{llm.Tool(searchTool)}}), toolgate.StopDone, "go")
	req := lastRequest(srv)
	if len(req.Messages) != 2 || len(req.Messages[1].Content.UnfinishedServerCalls()) != 1 || string(req.Field("container")) != `"c1"` || result.Text != "Searching. Found." {
		t.Errorf("text %q, request %s", result.Text, req.Body)
	}
}

func TestAMessageWaitsForAServerCallToFinish(t *testing.T) {
	srv := tt.New(t, tt.Block(searchCall).Stop(llm.StopPauseTurn), tt.Block(searchResult).Text("Found."), tt.Text("Noted."))
	config := toolgate.Config{ServerTools: []llm.Tool{llm.Tool(searchTool)}, MaxTurns: 1, Store: toolgate.NewMemoryStore()}
	first := mustRun(t, newAgent(t, srv, config), toolgate.StopMaxTurns, "go")
	config.MaxTurns = 0
	result := mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "also this", toolgate.Resume(first.Run))
	if result.Text != "Noted." || lastRequest(srv).Prompt() != "also this" {
		t.Errorf("text %q, request %s", result.Text, lastRequest(srv).Body)
	}
}

func TestCompactionGoesOn(t *testing.T) {
	const summary = `{"type":"compaction","content":"so far"}`
	srv := tt.New(t, tt.Block(summary).Stop(llm.StopCompaction), tt.Text("done"))
	mustRun(t, newAgent(t, srv, toolgate.Config{Compact: 60_000}), toolgate.StopDone, "go")
	req := lastRequest(srv)
	wantText(t, string(req.Body)+fmt.Sprint(req.Betas()), "so far", "60000", "compact-2026")
}

func TestThinkingSurvivesTheJournalAndYieldsToAChangedSetup(t *testing.T) {
	srv := tt.New(t, tt.Thinking("").RedactedThinking().Call("look", "{}"), tt.Text("a"), tt.Text("b"), tt.Text("c"))
	config := toolgate.Config{Store: newFragileStore(), Thinking: &toolgate.Thinking{}, Tools: []toolgate.Tool{newSpy("look", anyObject, nil).Tool}}
	mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "one", toolgate.RunID("r"))
	mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "two", toolgate.Resume("r"))
	wantText(t, string(lastRequest(srv).Body), `"thinking":""`, "redacted_thinking")
	config.System, config.Tools = "New rules.", nil
	mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "three", toolgate.Resume("r"))
}

func TestThinkingThatTheAPINoLongerAcceptsIsDropped(t *testing.T) {
	store := toolgate.NewMemoryStore()
	first, second := tt.New(t, tt.Block(`{"type":"thinking","thinking":"t","signature":"foreign"}`).Text("a")), tt.New(t, tt.Text("b")).ExpectRefusal("signature")
	mustRun(t, newAgent(t, first, toolgate.Config{Store: store}), toolgate.StopDone, "one", toolgate.RunID("r"))
	mustRun(t, newAgent(t, second, toolgate.Config{Store: store}), toolgate.StopDone, "two", toolgate.Resume("r"))
}

func TestLoopsStopAndPollingGoesOn(t *testing.T) {
	for want, turns := range map[toolgate.StopReason]int{toolgate.StopLoop: 5, toolgate.StopMaxTurns: 50} {
		polls := 0
		tool := newSpy("poll", anyObject, func(context.Context) (string, error) {
			if want == toolgate.StopMaxTurns {
				polls++
			}
			return fmt.Sprint(polls, "%"), nil
		})
		srv := tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Call("poll", "{}") })
		agent := newAgent(t, srv, toolgate.Config{}, tool.Tool)
		mustRun(t, agent, want, "", toolgate.Resume(mustRun(t, agent, want, "go").Run))
		if got := len(srv.Requests()); got != 2*turns {
			t.Errorf("%s after %d requests in two goes, want %d each", want, got, turns)
		}
	}
}

func TestCostIsExactOrUnknown(t *testing.T) {
	usage := llm.Usage{Tokens: llm.Tokens{Input: 10, CacheWrite: 1000, CacheRead: 2000, Output: 100}}
	for model, want := range map[string]string{"claude-sonnet-4-6": "$0.005880", "my-model": "unknown"} {
		srv := tt.New(t, tt.Text("hi").Usage(usage)).AllowAnyModel()
		result := mustRun(t, newAgent(t, srv, toolgate.Config{Model: claude.New(model, srv.Options()...)}), toolgate.StopDone, "go")
		if got := result.Usage[0]; result.Cost.String() != want || got.CacheReadTokens != 2000 || got.OutputTokens != 100 {
			t.Errorf("%s cost %v with %+v, want %s", model, result.Cost, got, want)
		}
	}
}

func TestTheCachedPrefixIsTheSameBytesEveryTime(t *testing.T) {
	srv := tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Text("hi") })
	for range 20 {
		config := toolgate.Config{System: "Be brief.", Fields: map[string]any{"metadata": map[string]any{"user_id": "u"}, "stop_sequences": []string{"x"}}}
		for i := range 5 {
			config.Tools = append(config.Tools, echo[order](fmt.Sprint("tool", i)))
		}
		mustRun(t, newAgent(t, srv, config), toolgate.StopDone, "go")
		if first, last := srv.Requests()[0].Body, lastRequest(srv).Body; !bytes.Equal(first, last) || bytes.Count(last, []byte("cache_control")) != 2 {
			t.Fatalf("got %s\nthen %s", first, last)
		}
	}
}

func TestOneAgentKeepsCustomersApart(t *testing.T) {
	type key struct{}
	whoami := toolgate.Func("whoami", "", func(ctx context.Context, _ struct{}) (string, error) {
		call := toolgate.CallFrom(ctx)
		return fmt.Sprint(ctx.Value(key{}), call.Context["customer"], call.Owner), nil
	})
	srv := tt.NewFunc(t, func(r *tt.Request) tt.Reply {
		if results := r.Results(); len(results) > 0 {
			return tt.Text(results[0].Text)
		}
		return tt.Call("whoami", "{}")
	})
	agent := newAgent(t, srv, toolgate.Config{})
	var wg sync.WaitGroup
	for _, name := range strings.Fields("a b c d e f g h") {
		wg.Go(func() {
			ctx, own := context.WithValue(t.Context(), key{}, name), []toolgate.RunOption{toolgate.Owner(name), toolgate.WithTools(whoami)}
			first, err := agent.Run(ctx, "who?", append(slices.Clip(own), toolgate.WithContext(toolgate.Context{"customer": name}))...)
			again, againErr := agent.Run(ctx, "and now?", append(own, toolgate.Resume(first.Run))...)
			if want := strings.Repeat(name, 3); err != nil || againErr != nil || first.Text != want || again.Text != want {
				t.Errorf("%s got %q, %v and %q, %v", name, first.Text, err, again.Text, againErr)
			}
			if _, err := agent.Run(ctx, "mine now", toolgate.Resume(first.Run), toolgate.Owner("stranger")); !errors.Is(err, journal.ErrNotFound) {
				t.Errorf("a stranger got %v", err)
			}
		})
	}
	wg.Wait()
}

func TestARunHasOneDriver(t *testing.T) {
	var hold tt.Hold
	srv := tt.New(t, tt.Text("hi").Hold(tt.Before(), &hold))
	agent := newAgent(t, srv, toolgate.Config{})
	var wg sync.WaitGroup
	wg.Go(func() { agent.Run(t.Context(), "go", toolgate.RunID("r")) })
	hold.Wait(t.Context(), 1)
	_, busy := agent.Run(t.Context(), "me too", toolgate.Resume("r"))
	hold.Release()
	wg.Wait()
	_, taken := agent.Run(t.Context(), "again", toolgate.RunID("r"))
	_, empty := agent.Run(t.Context(), " ")
	if !errors.Is(busy, journal.ErrBusy) || !errors.Is(taken, journal.ErrExists) || empty == nil {
		t.Errorf("got %v, %v and %v", busy, taken, empty)
	}
}

func TestAModelWithoutANameIsRefused(t *testing.T) {
	srv := tt.New(t)
	wantText(t, mustRun(t, newAgent(t, srv, toolgate.Config{Model: nameless{srv.Model()}}), toolgate.StopError, "go").Detail, "name is empty")
}

type nameless struct{ llm.Model }

func (nameless) Name() string { return "" }

func TestAServerCallThatIsNeverFinishedDoesNotShutOutTheUser(t *testing.T) {
	for want, last := range map[toolgate.StopReason]tt.Reply{toolgate.StopRefusal: tt.Text("No").Stop(llm.StopRefusal), toolgate.StopDone: {}} {
		srv := tt.New(t, tt.Thinking("t").Block(searchCall).Stop(llm.StopPauseTurn)).Respond(func(r *tt.Request) tt.Reply {
			if r.Prompt() == "go" {
				return last
			}
			return tt.Text("Noted.")
		})
		agent := newAgent(t, srv, toolgate.Config{ServerTools: []llm.Tool{llm.Tool(searchTool)}})
		mustRun(t, agent, want, "go", toolgate.RunID("r"))
		wantText(t, mustRun(t, agent, toolgate.StopDone, "something else", toolgate.Resume("r")).Text, "Noted.")
	}
}

func TestAContainerThatHasExpiredIsNotAskedFor(t *testing.T) {
	for expires, want := range map[string]string{"2020-01-01T00:00:00Z": "", "2200-01-01T00:00:00.5Z": `"c1"`} {
		srv := tt.New(t, tt.Text("a").Field("container", `{"id":"c1","expires_at":"`+expires+`"}`), tt.Text("b"))
		agent := newAgent(t, srv, toolgate.Config{})
		mustRun(t, agent, toolgate.StopDone, "one", toolgate.RunID("r"))
		mustRun(t, agent, toolgate.StopDone, "two", toolgate.Resume("r"))
		if got := string(lastRequest(srv).Field("container")); got != want {
			t.Errorf("expiry %s: asked for container %q, want %q", expires, got, want)
		}
	}
}
