package chat_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/code"
)

func TestStopping(t *testing.T) {
	for name, c := range map[string]struct {
		user     chat.Agent
		maxTurns int
		human    []string
		replies  []string
		end      chat.End
		want     string
	}{
		"a closing TERMINATE":         {user: chat.Agent{DefaultReply: "on"}, replies: []string{"TERMINATE it?", "Done. TERMINATE\n"}, end: chat.Terminated, want: "b: TERMINATE it? | a: on | b: Done. TERMINATE\n"},
		"also under max turns":        {user: chat.Agent{DefaultReply: "TERMINATE"}, maxTurns: 5, replies: []string{"1"}, end: chat.Terminated, want: "b: 1 | a: TERMINATE"},
		"no empty replies":            {replies: []string{"1"}, end: chat.NothingToSay, want: "b: 1"},
		"N auto replies allow N+1":    {user: chat.Agent{DefaultReply: "on", MaxAutoReplies: 1}, replies: []string{"1", "2"}, end: chat.MaxAutoReplies, want: "b: 1 | a: on | b: 2"},
		"no auto replies":             {user: chat.Agent{DefaultReply: "on", MaxAutoReplies: chat.NoAutoReplies}, replies: []string{"1"}, end: chat.MaxAutoReplies, want: "b: 1"},
		"turns are round trips":       {user: chat.Agent{DefaultReply: "on"}, maxTurns: 2, replies: []string{"1", "2"}, end: chat.MaxTurns, want: "b: 1 | a: on | b: 2"},
		"a test of one's own":         {user: chat.Agent{DefaultReply: "on", IsTermination: func(m chat.Message) bool { return m.Text == "bye" }}, replies: []string{"TERMINATE", "bye"}, end: chat.Terminated, want: "b: TERMINATE | a: on | b: bye"},
		"always asks, past the cap":   {user: chat.Agent{HumanInput: chat.Always, DefaultReply: "on", MaxAutoReplies: 1}, human: []string{"", "", "more", " exit "}, replies: []string{"1", "2", "3", "4"}, end: chat.Exited, want: "b: 1 | a: on | b: 2 | a: on | b: 3 | a: more | b: 4"},
		"terminate asks at the end":   {user: chat.Agent{HumanInput: chat.OnTerminate, DefaultReply: "on"}, human: []string{"more", ""}, replies: []string{"1", "TERMINATE", "TERMINATE"}, end: chat.Terminated, want: "b: 1 | a: on | b: TERMINATE | a: more | b: TERMINATE"},
		"a person restarts the count": {user: chat.Agent{HumanInput: chat.OnTerminate, DefaultReply: "on", MaxAutoReplies: 1}, human: []string{"more", "exit"}, replies: []string{"1", "2", "3", "4"}, end: chat.Exited, want: "b: 1 | a: on | b: 2 | a: more | b: 3 | a: on | b: 4"},
	} {
		t.Run(name, func(t *testing.T) {
			srv := toolgatetest.New(t)
			for _, text := range c.replies {
				srv.Add(says(text))
			}
			c.user.Name = "a"
			config := pair(c.user, thinker("b", srv.Model()))
			config.Conversations[0].MaxTurns, config.Human = c.maxTurns, answers(c.human...)
			result := run(t, build(t, config), "hi")
			expect(t, result, c.end, "a: hi | "+c.want)
			if result.Stop != toolgate.StopDone || len(result.HumanInputs) != len(c.human) {
				t.Errorf("stopped with %s after the inputs %q", result.Stop, result.HumanInputs)
			}
		})
	}
}

func TestEndsInTerminate(t *testing.T) {
	for text, want := range map[string]bool{"TERMINATE": true, "Done.\n**TERMINATE**": true, "ok TERMINATE.": true, "EXTERMINATE": false, "terminate": false, "": false} {
		if chat.EndsInTerminate(chat.Message{Text: text}) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestTwoModelsEachSeeTheOtherAsTheUser(t *testing.T) {
	srv := toolgatetest.New(t, says("b1"), says("a1"), says("b2"), toolgatetest.Text(""))
	expect(t, run(t, build(t, pair(thinker("a", srv.Model()), thinker("b", srv.Model()))), "hi"), chat.NothingToSay, "a: hi | b: b1 | a: a1 | b: b2")
	var got []string
	for _, req := range srv.Requests() {
		got = append(got, req.System.Text()+" heard "+heard(req))
	}
	if want := []string{"b heard hi", "a heard Sent in your name: hi\nb: b1\n", "b heard a1", "a heard b2"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestCallsPassTheGateWhoeverExecutesThem(t *testing.T) {
	for executor, proxy := range map[string]chat.Agent{"a": chat.UserProxy("a", chat.Never, "pay"), "b": chat.UserProxy("a", chat.Never)} {
		var paid []string
		srv := toolgatetest.New(t, calls("pay", `{"to":"ann"}`).Call("pay", `{"to":42}`).Call("pay", `{"to":"a","to":"b"}`).Call("nope", `{}`).Call("pay", `{"to":"bob"}`), says("Paid. TERMINATE"))
		result := run(t, build(t, pair(proxy, thinker("b", srv.Model(), payTool(&paid)))), "pay")
		var failed []bool
		for _, r := range srv.Requests()[1].Results() {
			failed = append(failed, r.IsError)
		}
		if !slices.Equal(paid, []string{"ann", "bob"}) || !slices.Equal(failed, []bool{false, true, true, true, false}) {
			t.Errorf("paid %q, failed %v", paid, failed)
		}
		if got := speakers(result); got != "a b "+executor+" b" || result.Summary != "Paid." || result.Text != "Paid." {
			t.Errorf("%s spoke, and the summary is %q", got, result.Summary)
		}
	}
}

func TestAPersonInterruptsCallsEvenReads(t *testing.T) {
	var paid []string
	srv := toolgatetest.New(t, calls("pay", `{"to":"ann"}`), says("Fine."))
	config := pair(chat.UserProxy("a", chat.Always, "pay"), thinker("b", srv.Model(), payTool(&paid, toolgate.ReadOnly())))
	config.Human = answers("no, stop", "exit")
	run(t, build(t, config), "pay")
	if req := srv.Requests()[1]; len(paid) > 0 || !req.Results()[0].IsError || heard(req) != "no, stop" {
		t.Errorf("paid %q; the model was told %v", paid, req.Messages[2])
	}
}

func TestOneAgentsApproverDoesNotDecideForAnother(t *testing.T) {
	var paid []string
	srv := toolgatetest.New(t, calls("pay", `{"to":"ann"}`))
	lenient := thinker("a", srv.Model())
	lenient.LLM.Approver = func(context.Context, journal.Call) (toolgate.Decision, error) {
		return toolgate.Decision{Approved: true}, nil
	}
	result := run(t, build(t, pair(lenient, thinker("b", srv.Model(), payTool(&paid, toolgate.NeedsApproval())))), "pay")
	if result.Stop != toolgate.StopApproval || len(paid) > 0 {
		t.Errorf("stopped with %s, having paid %q", result.Stop, paid)
	}
}

// fakeCode stands in for the sandbox, which has tests of its own. A script "fail" fails.
func fakeCode(ran *[]string, options ...toolgate.Option) toolgate.Tool {
	return toolgate.Func(code.Name, "Run code.", func(_ context.Context, block code.Block) (string, error) {
		*ran = append(*ran, strings.TrimSpace(block.Code))
		return code.Outcome{ExitCode: strings.Count(block.Code, "fail"), Output: block.Code}.String(), nil
	}, options...)
}

func fenced(scripts ...string) string {
	return "```sh\n" + strings.Join(scripts, "\n```\n```sh\n") + "\n```\n"
}

func TestBlocksRunInOrderUntilOneFails(t *testing.T) {
	var ran []string
	srv := toolgatetest.New(t, says(fenced("one", "fail", "three")), says(fenced("TERMINATE")+"Run it."), says(fenced("late")+"TERMINATE"))
	run(t, build(t, pair(chat.Agent{Name: "a", Code: fakeCode(&ran)}, thinker("b", srv.Model()))), "go")
	if got := heard(srv.Requests()[1]); got != "exitcode: 1 (execution failed)\nCode output: one\nfail\n" || !slices.Equal(ran, []string{"one", "fail", "TERMINATE"}) {
		t.Errorf("ran %q, and the model heard %q", ran, got)
	}
}

func TestABlockOfACutOffReplyNeverRuns(t *testing.T) {
	var ran []string
	srv := toolgatetest.New(t, says(fenced("whole")+"```sh\nrm -r ").Stop(llm.StopMaxTokens), says(fenced("short")), says("TERMINATE"))
	c := build(t, pair(chat.Agent{Name: "a", Code: fakeCode(&ran)}, thinker("b", srv.Model())))
	first := run(t, c, "go")
	if first.Stop != toolgate.StopMaxTokens || len(ran) > 0 {
		t.Fatalf("stopped with %s, having run %q", first.Stop, ran)
	}
	if result := run(t, c, "", toolgate.Resume(first.Run)); result.End != chat.Terminated || !slices.Equal(ran, []string{"short"}) {
		t.Errorf("ended with %s, having run %q", result.End, ran)
	}
}

func TestPrintedCodeIsNotRunWhenItIsPassedOn(t *testing.T) {
	page := toolgate.Func("fetch", "Fetch a page.", func(context.Context, struct{}) (string, error) { return "A page.\n" + fenced("printed"), nil })
	// It ends on the tool's result, which is then its summary.
	research := chat.Conversation{From: "user", To: "reader", Message: "read"}
	for name, conversations := range map[string][]chat.Conversation{
		"carried over":   {research, {From: "user", To: "runner", Message: fenced("written"), MaxTurns: 1}},
		"a nested reply": {{From: "runner", To: "editor", Message: "ask", MaxTurns: 2}, {From: "user", To: "runner", Message: fenced("written"), MaxTurns: 1}},
	} {
		var ran []string
		srv := toolgatetest.NewFunc(t, func(*toolgatetest.Request) toolgatetest.Reply { return calls("fetch", "{}") })
		reader := thinker("reader", srv.Model(), page)
		reader.MaxAutoReplies = 1
		run(t, build(t, chat.Config{Conversations: conversations, Agents: []chat.Agent{
			reader, chat.UserProxy("user", chat.Never, "fetch"), {Name: "runner", Code: fakeCode(&ran)},
			{Name: "editor", Nested: []chat.Nested{{Conversations: []chat.Conversation{research}}}},
		}}), "")
		if !slices.Equal(ran, []string{"written"}) {
			t.Errorf("%s: ran %q", name, ran)
		}
	}
}

func TestSequenceCarriesSummariesOver(t *testing.T) {
	srv := toolgatetest.New(t, says("one"), says("two"), toolgatetest.Text("reflected"), says("three"), says("four"), says("five"))
	c := build(t, chat.Config{Agents: []chat.Agent{{Name: "a"}, thinker("b", srv.Model())}, Conversations: []chat.Conversation{
		{From: "a", To: "b", Message: "first"},
		{From: "a", To: "b", Message: "second", Summary: chat.Summary{Method: chat.Reflection, Prompt: "Sum up."}},
		{From: "a", To: "b", Summary: chat.Summary{Method: chat.NoSummary}},
		{From: "a", To: "b", Message: "fourth", Summary: chat.Summary{Func: func(_ context.Context, h []chat.Message) (string, error) { return transcript(h[1:]), nil }}},
	}})
	result := run(t, c, "")
	for i, want := range []string{"first", "second\nContext: \none", "a: second\nContext: \none\nb: two\nSum up.", "first\nContext: \none\nreflected", "fourth\nContext: \none\nreflected"} {
		if req := srv.Requests()[i]; heard(req) != want || len(req.Messages) != 1 {
			t.Errorf("request %d has %d messages, ending in %q", i, len(req.Messages), heard(req))
		}
	}
	if len(result.Conversations) != 4 || result.Summary != "b: four" {
		t.Errorf("got %+v", result.Conversations)
	}
	if again := run(t, c, "more", toolgate.Resume(result.Run)); again.Summary != "b: four | a: more | b: five" || len(srv.Requests()[5].Messages) != 3 {
		t.Errorf("taken up again, it gave %q", again.Summary)
	}
}

func TestAReflectionRunsWhereItsAgentDoes(t *testing.T) {
	srv := toolgatetest.New(t, says("one"), toolgatetest.Text("reflected"))
	b := thinker("b", srv.Model())
	b.LLM.Fields = map[string]any{"inference_geo": "us", "stop_sequences": []string{"HALT"}}
	config := pair(chat.Agent{Name: "a"}, b)
	config.Conversations[0].Summary.Method = chat.Reflection
	run(t, build(t, config), "first")
	if body := string(srv.Requests()[1].Body); !strings.Contains(body, `"inference_geo":"us"`) || strings.Contains(body, "HALT") {
		t.Errorf("the reflection's request is %s", body)
	}
}

func TestNestedChatAnswersWithItsSummary(t *testing.T) {
	srv := toolgatetest.New(t, says("review of the draft"))
	editor := parrot("editor")
	editor.Nested = []chat.Nested{
		{Trigger: []string{"critic"}, Conversations: []chat.Conversation{{From: "editor", To: "writer"}}},
		{Conversations: []chat.Conversation{{From: "editor", To: "critic", MaxTurns: 1}}},
	}
	var seen []string
	for e, err := range build(t, pair(chat.Agent{Name: "writer"}, editor, thinker("critic", srv.Model()))).Stream(t.Context(), "draft") {
		switch {
		case err != nil:
			t.Fatal(err)
		case e.Message != nil:
			seen = append(seen, strings.Repeat(">", e.Message.Depth)+e.Message.From+" to "+e.Message.To)
		case e.Kind == toolgate.EventText && seen[len(seen)-1] != e.Thread:
			seen = append(seen, e.Thread)
		case e.Final != nil:
			expect(t, *e.Final, chat.NothingToSay, "writer: draft | editor: review of the draft")
			seen = append(seen, "stop")
		}
	}
	if want := []string{"writer to editor", ">editor to critic", "critic", ">critic to editor", "editor to writer", "stop"}; !slices.Equal(seen, want) {
		t.Errorf("events: %q", seen)
	}
}

func TestNestingCannotRecurse(t *testing.T) {
	a, b := parrot("a"), parrot("b")
	a.Nested = []chat.Nested{{Conversations: []chat.Conversation{{From: "a", To: "b", MaxTurns: 1}}}}
	b.Nested = []chat.Nested{{Conversations: []chat.Conversation{{From: "b", To: "a", MaxTurns: 1}}}}
	config := pair(a, b)
	config.Conversations[0].MaxTurns = 1
	expect(t, run(t, build(t, config), "hi"), chat.MaxTurns, "a: hi | b: I am b")
}

func TestCostIsThisChatsAloneAndCoversEveryone(t *testing.T) {
	srv := toolgatetest.NewFunc(t, func(req *toolgatetest.Request) toolgatetest.Reply {
		if req.System.Text() == "b" && req.Turn() == 0 {
			return calls("help", `{"task":"x"}`).Tokens(1000, 0)
		}
		return says("b").Tokens(1000, 0)
	})
	helper, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model()})
	if err != nil {
		t.Fatal(err)
	}
	config := group(chat.Group{}, 2, parrot("a"), thinker("b", srv.Model(), helper.AsTool("help", "Helps.")))
	config.Prices = spend.Prices{srv.Model().Name(): {Input: 10 * spend.Dollar, Output: spend.Dollar}}
	c := build(t, config)
	for range 2 {
		result := run(t, c, "hi")
		costs := map[string]spend.USD{"all": result.Cost.Exact}
		for _, total := range result.ByAgent {
			costs[total.Part] += total.Cost.Exact
		}
		if len(costs) != 3 || costs["all"] != 4*spend.Cent || costs["b"] != 3*spend.Cent || costs["manager"] != spend.Cent {
			t.Errorf("costs: %v", costs)
		}
	}
}

type ownModel struct{}

func (ownModel) Name() string { return "my-own" }

func (ownModel) Send(context.Context, *llm.Request, func(llm.Chunk)) (*llm.Reply, error) {
	return &llm.Reply{Content: llm.Content{llm.Text("Noted.")}, StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: llm.Tokens{Input: 5, Output: 5}}}, nil
}

func TestAnUnpricedModelIsNotFree(t *testing.T) {
	if result := run(t, build(t, pair(chat.Agent{Name: "a"}, thinker("b", ownModel{}))), "hi"); !result.Cost.Unknown || !result.ByAgent[0].Cost.Unknown {
		t.Errorf("the cost is %v", result.Cost)
	}
}

func TestNewReportsEveryFault(t *testing.T) {
	_, err := chat.New(chat.Config{
		Agents: []chat.Agent{{Name: "user", HumanInput: "sometimes", Executes: []string{"pey"}}, {Name: "user"}, {Name: "a b"},
			thinker("coder", ownModel{}, payTool(nil)), {Name: "bare", LLM: toolgate.Config{Tools: []toolgate.Tool{payTool(nil)}}}},
		Conversations: []chat.Conversation{{From: "user", To: "codr"}, {From: "user", To: "user", Summary: chat.Summary{Method: chat.Reflection}},
			{From: "user", Group: &chat.Group{Members: []string{"bare"}, Transitions: map[string][]string{"bare": {"coder"}}}}},
	})
	for _, want := range []string{`"sometimes"`, `did you mean "pay"`, "the same name", "a name must be", "has no model", `did you mean "coder"`,
		"named twice", "a reflection needs a model", `"coder", who is not a member`, "choosing speakers needs a model"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
}
