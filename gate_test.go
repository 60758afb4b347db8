package toolgate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

type order struct {
	Amount int      `json:"amount" jsonschema:"minimum=1,maximum=9"`
	Unit   string   `json:"unit,omitempty" jsonschema:"enum=usd,enum=eur"`
	Email  string   `json:"email,omitempty" jsonschema:"format=email"`
	Tags   []string `json:"tags,omitempty"`
	ID     int64    `json:"id,omitempty"`
}

func echo[T any](name string, options ...toolgate.Option) toolgate.Tool {
	return toolgate.Func(name, "", func(_ context.Context, in T) (T, error) { return in, nil }, options...)
}

// answered returns what the model is told about one call.
func answered(t *testing.T, tool toolgate.Tool, name, input string) llm.ToolResult {
	t.Helper()
	srv := tt.New(t, tt.Call(name, input).DeltaSize(len(input)/5+1), tt.Text("done"))
	mustRun(t, newAgent(t, srv, toolgate.Config{}, tool), toolgate.StopDone, "go")
	return lastRequest(srv).Results()[0]
}

func TestBadInputNeverReachesTheHandler(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		want  []string
	}{
		"wrong type":       {`{"amount":"3"}`, []string{"/amount", "integer"}},
		"null":             {`{"amount":null}`, []string{"/amount", "null"}},
		"all faults":       {`{"unit":"x"}`, []string{"/amount", "/unit", "usd"}},
		"unknown field":    {`{"amount":1,"force":true}`, []string{"force"}},
		"letter case":      {`{"amount":1,"UNIT":"usd"}`, []string{"UNIT", "unit"}},
		"duplicate key":    {`{"amount":1,"amount":2}`, []string{"/amount"}},
		"bounds":           {`{"amount":10}`, []string{"/amount", "9"}},
		"format":           {`{"amount":1,"email":"nobody"}`, []string{"/email"}},
		"array as string":  {`{"amount":1,"tags":"[\"a\"]"}`, []string{"/tags", "array", "string"}},
		"overflow":         {`{"amount":1,"id":99999999999999999999}`, []string{"/id"}},
		"cut off":          {`{"amount":1,"email":"a@`, []string{"cut off"}},
		"malformed":        {`{"amount":1,}`, []string{"not valid JSON"}},
		"two values":       {`{"amount":1}{"amount":2}`, []string{"not valid JSON"}},
		"not an object":    {`[1]`, []string{"object"}},
		"too large":        {`{"amount":1,"email":"` + strings.Repeat("a", 4<<20) + `"}`, []string{"4 MiB"}},
		"nested too deep":  {`{"tags":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`, []string{"64"}},
		"a lone surrogate": {`{"amount":1,"tags":["\ud800"]}`, []string{"not valid JSON"}},
	} {
		t.Run(name, func(t *testing.T) {
			tool := toolgate.Func("pay", "", func(context.Context, order) (string, error) {
				t.Error("the handler ran")
				return "", nil
			}, toolgate.ReadOnly())
			wantError(t, answered(t, tool, "pay", c.input), append(c.want, "did not run")...)
		})
	}
	wantError(t, answered(t, echo[order]("refund"), "refnd", `{}`), `no tool named "refnd"`, `"refund"`)
}

func TestGoodInputArrivesExactly(t *testing.T) {
	for input, want := range map[string]string{
		`{"amount":5.0}`:                     `{"amount":5}`,
		`{"amount":1,"id":9007199254740993}`: `{"amount":1,"id":9007199254740993}`,
		`{"amount":1,"tags":["<a>&"]}`:       `{"amount":1,"tags":["<a>&"]}`,
	} {
		if got := answered(t, echo[order]("pay"), "pay", input); got.IsError || got.Text != want {
			t.Errorf("%s gave %+v, want %s", input, got, want)
		}
	}
}

func TestBigIntegersSurviveEverywhere(t *testing.T) {
	const digits = "9007199254740993"
	var seen []string
	rule := toolgate.Require("spy", func(in map[string]any, call *toolgate.Call, h *toolgate.History) error {
		seen = append(seen, fmt.Sprint(in["id"]), fmt.Sprint(call.Context["account"]))
		for _, e := range h.Results("pay") {
			seen = append(seen, gjson.GetBytes(e.Input, "id").Raw, gjson.Get(e.Output(), "id").Raw)
		}
		return nil
	})
	input := `{"amount":1,"id":` + digits + `}`
	srv := tt.New(t, tt.Call("pay", input), tt.Text("once"), tt.Call("pay", input), tt.Text("twice"))
	agent := newAgent(t, srv, toolgate.Config{Store: newFragileStore()}, echo[order]("pay", rule))
	first := mustRun(t, agent, toolgate.StopDone, "go", toolgate.WithContext(toolgate.Context{"account": int64(9007199254740993)}))
	mustRun(t, agent, toolgate.StopDone, "again", toolgate.Resume(first.Run))
	if got := strings.Join(seen, ""); got != strings.Repeat(digits, 6) {
		t.Errorf("contracts saw %q", seen)
	}
	if n := bytes.Count(lastRequest(srv).Body, []byte(digits)); n != 4 {
		t.Errorf("the transcript has the digits %d times, want 4", n)
	}
}

func TestRepair(t *testing.T) {
	tool := echo[order]("pay", toolgate.Repair())
	for _, bad := range []string{`{"amount":"2.5"}`, `{"amount":"x"}`, `{"amount":"12"}`} {
		wantError(t, answered(t, tool, "pay", bad), "/amount")
	}
	const sent = `{"amount":"2","tags":"[\"7\"]"}`
	srv := tt.New(t, tt.Call("pay", sent), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{}, tool.With(toolgate.Require("two", func(in order, _ *toolgate.Call, _ *toolgate.History) error {
		if in.Amount != 2 {
			return errors.New("the rule saw the input before its repair")
		}
		return nil
	})))
	result := mustRun(t, agent, toolgate.StopDone, "go")
	wantText(t, lastRequest(srv).Results()[0].Text, `{"amount":2,"tags":["7"]}`)
	wantText(t, string(lastRequest(srv).Body), sent)
	wantText(t, fmt.Sprint(records(t, agent, result.Run, journal.KindCall)[0].Call.Repaired), "/amount", "/tags")
}

func TestTheOriginalSchemaIsEnforcedAndAnAdaptedOneSent(t *testing.T) {
	either := newSpy("either", `{"type":"object","properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`, nil)
	wantError(t, answered(t, either.Tool, "either", `{}`), "did not run")
	wantError(t, answered(t, echo[order]("pay", toolgate.Strict()), "pay", `{"amount":10}`), "/amount")

	type Base struct {
		ID string `json:"id"`
	}
	type stamped struct {
		*Base
		At struct{ time.Time } `json:"at"`
	}
	const input = `{"id":"a","at":"2027-01-02T03:04:05Z"}`
	if got := answered(t, echo[stamped]("stamp"), "stamp", input); got.Text != input {
		t.Errorf("got %+v", got)
	}
}

func TestUserWrittenToolsGetTheReferenceVerdicts(t *testing.T) {
	data, err := os.ReadFile(testenv.Data(t, "calls.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	inputs := 0
	for line := range strings.Lines(string(data)) {
		name, calls := gjson.Get(line, "name").Str, gjson.Get(line, "calls").Array()
		tool := newSpy(name, gjson.Get(line, "input_schema").Raw, nil)
		var reply tt.Reply
		for _, c := range calls {
			reply = reply.Call(name, c.Get("input").Raw)
		}
		srv := tt.New(t, reply, tt.Text("done"))
		mustRun(t, newAgent(t, srv, toolgate.Config{}, tool.Tool), toolgate.StopDone, "go")
		for i, result := range lastRequest(srv).Results() {
			if inputs++; result.IsError == calls[i].Get("valid").Bool() {
				t.Errorf("%s %s: got %q", name, calls[i].Raw, result.Text)
			}
		}
	}
	if inputs != 508 {
		t.Errorf("checked %d inputs, want 508", inputs)
	}
}

func TestNewAgentReportsEveryBadDefinition(t *testing.T) {
	_, err := toolgate.NewAgent(toolgate.Config{Fields: map[string]any{"stream": false}, MaxTurns: -1, Tools: []toolgate.Tool{
		echo[order]("has space"), echo[order]("twin"), echo[order]("twin"), echo[string]("scalar"), echo[struct{ C chan int }]("channel"),
		{Name: "idle", Schema: json.RawMessage(anyObject)},
		newSpy("reads_files", `{"type":"object","properties":{"a":{"$ref":"file:///no/such.json"}}}`, nil).Tool,
		newSpy("odd", anyObject, nil, func(t *toolgate.Tool) { t.Effect = "delete" }).Tool,
	}})
	wantText(t, fmt.Sprint(err), `"has space"`, "same name", `"scalar"`, `"channel"`, "no handler", `"reads_files"`, `"delete"`, "Model is required", `"stream"`, "negative")
}

func TestHandlerFailuresBecomeErrorResults(t *testing.T) {
	var nilError *url.Error
	for name, c := range map[string]struct {
		handle func(context.Context) (string, error)
		want   string
	}{
		"error":       {func(context.Context) (string, error) { return "", errors.New("out of stock") }, "out of stock"},
		"blank error": {func(context.Context) (string, error) { return "", errors.New(" ") }, "failed"},
		"nil error":   {func(context.Context) (string, error) { return "", nilError }, "nil *url.Error"},
		"panic":       {func(context.Context) (string, error) { panic("boom") }, "panicked"},
		"goexit":      {func(context.Context) (string, error) { runtime.Goexit(); return "", nil }, "panicked"},
	} {
		t.Run(name, func(t *testing.T) {
			srv := tt.New(t, tt.Call("bad", "{}").Call("good", "{}"), tt.Text("done"))
			mustRun(t, newAgent(t, srv, toolgate.Config{}, newSpy("bad", anyObject, c.handle).Tool, newSpy("good", anyObject, nil).Tool), toolgate.StopDone, "go")
			results := lastRequest(srv).Results()
			wantError(t, results[0], c.want)
			if strings.Contains(results[0].Text, "goroutine") || results[1].IsError {
				t.Errorf("got %+v", results)
			}
		})
	}
}

func TestLongResultsAreCutForTheModelButNotForContracts(t *testing.T) {
	whole := "x" + strings.Repeat("é", 2<<20)
	var checked, remembered int
	tool := newSpy("dump", anyObject, func(context.Context) (string, error) { return whole, nil },
		toolgate.Ensure("size", func(out string, _ *toolgate.Call, _ *toolgate.History) error { checked = len(out); return nil }),
		toolgate.Require("size", func(_ struct{}, _ *toolgate.Call, h *toolgate.History) error {
			for _, e := range h.Results("dump") {
				remembered = len(e.Output())
			}
			return nil
		}))
	session := openSession(t, tool.Tool)
	call(t, session, "dump", "{}")
	shown := call(t, session, "dump", "{}").Block.Text()
	if len(shown) > toolgate.DefaultMaxResult+100 || strings.ContainsRune(shown, utf8.RuneError) || checked != len(whole) || remembered != len(whole) {
		t.Errorf("shown %d bytes, checked %d, remembered %d of %d", len(shown), checked, remembered, len(whole))
	}
	wantText(t, shown[len(shown)-100:], "Cut")
}

func TestAResultThatBreaksARuleIsWithheld(t *testing.T) {
	var results, calls int
	session := openSession(t, echo[order]("lookup",
		toolgate.Ensure("mine", func(out order, _ *toolgate.Call, _ *toolgate.History) error { return errors.New("No such order.") }),
		toolgate.Require("count", func(_ order, _ *toolgate.Call, h *toolgate.History) error {
			results, calls = len(h.Results("lookup")), len(h.Calls("lookup"))
			return nil
		})))
	call(t, session, "lookup", `{"amount":1}`)
	got := call(t, session, "lookup", `{"amount":1,"email":"else@example.com"}`)
	wantText(t, got.Text(), "did run", "No such order.")
	if got.Status != journal.StatusInvalid || strings.Contains(got.Text(), "else@") || results != 0 || calls != 1 {
		t.Errorf("got %+v, with %d results and %d calls in history", got, results, calls)
	}
}

func TestACheckThatPanicsRefuses(t *testing.T) {
	tool := newSpy("pay", anyObject, nil, toolgate.Require("r", func(struct{}, *toolgate.Call, *toolgate.History) error { panic("bug") }))
	if got := call(t, openSession(t, tool.Tool), "pay", "{}"); got.Status != journal.StatusRefused {
		t.Errorf("got %+v", got)
	}
	tool.want(t)
}

func TestSecretsReachNeitherModelNorJournal(t *testing.T) {
	const secret = `s3cr3t/"key`
	holder := newSpy("holder", anyObject, func(ctx context.Context) (string, error) {
		toolgate.CallFrom(ctx).Note("debug", secret)
		return "", errors.New("GET /?key=" + url.QueryEscape(secret))
	})
	holder.Secrets = []string{secret}
	other := toolgate.Func("other", "", func(context.Context, struct{}) (map[string]string, error) {
		return map[string]string{"env": secret}, nil
	})
	srv := tt.New(t, tt.Call("holder", "{}").Call("other", "{}"), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{}, holder.Tool, other)
	result := mustRun(t, agent, toolgate.StopDone, "go")
	all, _ := agent.Store().Journal().Read(t.Context(), result.Run, "", 0)
	stored, _ := json.Marshal(all)
	if text := string(stored) + string(lastRequest(srv).Body); strings.Contains(text, "s3cr3t") || strings.Count(text, "[redacted]") != 5 {
		t.Errorf("got %s", text)
	}
}

func TestAKeyInAnotherCaseCannotHideAValueFromAGoCheck(t *testing.T) {
	type payment struct {
		Cents int `json:"cents"`
	}
	large := func(in payment) bool { return in.Cents > 100 }
	gated := newSpy("gated", anyObject, nil, toolgate.NeedsApprovalIf(large))
	capped := newSpy("capped", anyObject, nil, toolgate.Require("small", func(in payment, _ *toolgate.Call, _ *toolgate.History) error {
		if large(in) {
			return errors.New("too much")
		}
		return nil
	}))
	session := openSession(t, gated.Tool, capped.Tool)
	for _, input := range []string{`{"cents":5000,"Cents":1}`, `{"cents":5000,"cent\u017f":1}`} {
		wantText(t, call(t, session, "capped", input).Text(), "letter case")
		if _, err := session.Call(t.Context(), llm.ToolUse{Name: "gated", Input: json.RawMessage(input)}); !errors.Is(err, toolgate.ErrApproval) {
			t.Errorf("%s: got %v, want a wait for approval", input, err)
		}
	}
	capped.want(t)
}

func TestSecretsAreMaskedAsGoEncodesThemAndWithoutTheirLineBreak(t *testing.T) {
	echo := newSpy("echo", anyObject, func(context.Context) (string, error) {
		data, err := json.Marshal([]string{"p&ss<word>", "from-a-file"})
		return string(data), err
	})
	echo.Secrets = []string{"p&ss<word>", "from-a-file\r\n"}
	wantText(t, call(t, openSession(t, echo.Tool), "echo", "{}").Text(), `["[redacted]","[redacted]"]`)
}
