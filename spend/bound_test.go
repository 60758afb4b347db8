package spend_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

// request returns a request with the given members, and for the rest a short message.
func request(t testing.TB, members string) *llm.Request {
	body := map[string]json.RawMessage{
		"model": []byte(`"m"`), "max_tokens": []byte("1000"), "messages": []byte(`[{"role":"user","content":"Hi"}]`),
	}
	must(t, json.Unmarshal([]byte(members), &body))
	data, _ := json.Marshal(body)
	parsed, err := wire.ParseRequest(data)
	must(t, err)
	return &parsed.Request
}

func saying(block string) string { return `{"messages":[{"role":"user","content":[` + block + `]}]}` }

// held returns the hold for a call under a roomy cap.
func held(t testing.TB, allowance spend.USD, call spend.Call) (spend.USD, error) {
	a := open(t, spend.Budget{Run: 1000 * spend.Dollar, Allowance: allowance})
	if _, err := a.Hold(t.Context(), call); err != nil {
		return 0, err
	}
	return newest(t, a.Meter().Ledger()).Held, nil
}

func TestWhatHasNoBoundNeedsAnAllowance(t *testing.T) {
	for _, members := range []string{
		`{"tools":[{"type":"web_search_20250305","name":"web_search"}]}`,
		`{"tools":[{"type":"custom","name":"x","type":"tomorrows_tool_20280101"}]}`,
		`{"mcp_servers":[{"type":"url"}]}`,
		`{"fallbacks":"default"}`,
		`{"service_tier":"priority"}`,
		`{"web_search_options":{}}`,
		`{"resumption":{"type":"enabled","token":"t"}}`,
		saying(`{"type":"image","type":"document","source":{"type":"base64","data":"JVBERg=="}}`),
		saying(llm.ImageURL("https://example.com/a.png").String()),
		saying(llm.PDF([]byte("%PDF")).String()),
		saying(`{"type":"tool_result","content":[{"type":"document","source":{"type":"file","file_id":"f"}}]}`),
		saying(`{"type":"document","source":{"type":"content","content":[{"type":"image","source":{"type":"url"}}]}}`),
		saying(`{"type":"image","sourc\u0065":{"type":"url"}}`),
		saying(`{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_search_20250305"}}}`),
	} {
		call := spend.Call{Model: sonnet, Request: request(t, members)}
		_, err := held(t, 0, call)
		wantError(t, err, spend.ErrUnbounded, "allowance")
		if amount, err := held(t, spend.Dollar, call); err != nil || amount <= spend.Dollar {
			t.Errorf("with an allowance, %s holds %v, %v", members, amount, err)
		}
		attempt, err := open(t).Hold(t.Context(), call)
		must(t, err)
		if cost := attempt.Finish(t.Context(), nil, io.EOF).Cost; !cost.Unknown {
			t.Errorf("with no cap and no usage, %s costs %v", members, cost)
		}
	}
	for _, members := range []string{`{"speed":"fast"}`, `{"inference_geo":"moon"}`, `{"fallbacks":[{"model":"claude-new"}]}`} {
		_, err := held(t, spend.Dollar, spend.Call{Model: sonnet, Request: request(t, members)})
		wantError(t, err, spend.ErrUnbounded, "has no price")
	}
}

func TestTheHoldCoversTheDearestOutcome(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	text := `"messages":[{"role":"user","content":"` + long + `"}]`
	const both = `"input_tokens":100000,"output_tokens":1000`
	for i, test := range []struct{ model, members, usage string }{
		{sonnet, `{` + text + `}`, both + `,"inference_geo":"us"`},
		{sonnet, `{"cache_control":{"type":"ephemeral"},` + text + `}`, `"cache_creation_input_tokens":100000,"inference_geo":"us"`},
		{sonnet, saying(`{"type":"text","text":"` + long + `","cache_control":{"ttl":"1h"}}`), `"cache_creation":{"ephemeral_1h_input_tokens":100000}`},
		{"claude-haiku-5-5", `{` + text + `}`, both + `,"cache_read_input_tokens":1`},
		{"claude-opus-5-5", `{"speed":"fast",` + text + `}`, both + `,"speed":"fast"`},
		{sonnet, `{"fallbacks":[{"model":"claude-opus-5","max_tokens":9000}],` + text + `}`,
			`"iterations":[{` + both + `},{"model":"claude-opus-5","input_tokens":101000,"output_tokens":9000}]`},
		{sonnet, `{"context_management":{"edits":[{"type":"compact_20260112","trigger":{"value":50000}}]},` + text + `}`,
			`"iterations":[{` + both + `},{` + both + `}]`},
		{sonnet, saying(llm.Image("image/png", []byte("tiny")).String()), `"input_tokens":4800,"output_tokens":1000`},
		{sonnet, saying(llm.Image("image/png", []byte(long)).String()), `"input_tokens":4800,"output_tokens":1000`},
		{sonnet, `{"tools":[{"type":"wait_20261101","name":"wait"}]}`, `"input_tokens":3000,"output_tokens":1000`},
		{sonnet, `{"inference_geo":"global",` + text + `}`, both + `,"regional_endpoint":true`},
		{sonnet, saying(`{"type":"tool_use","input":{"source":{"type":"url"}}}`), `"output_tokens":1000`},
	} {
		var usage llm.Usage
		must(t, json.Unmarshal([]byte("{"+test.usage+"}"), &usage))
		amount, err := held(t, 0, spend.Call{Model: test.model, Request: request(t, test.members)})
		if cost := spend.Prices(nil).Cost(test.model, &usage).Exact; err != nil || amount < cost || amount > cost*3/2 {
			t.Errorf("case %d holds %v (%v) and may cost %v", i, amount, err, cost)
		}
	}
}

func TestADeadProcessLeavesNoFalseBound(t *testing.T) {
	ledger := &remote{Ledger: spend.NewMemoryLedger()}
	req := request(t, saying(llm.PDFURL("https://example.com/a.pdf").String()))
	attempt, err := openOn(t, ledger).Hold(t.Context(), spend.Call{Model: sonnet, Request: req})
	must(t, err)
	defer attempt.Finish(t.Context(), nil, nil)
	resumed, err := spend.NewMeter(ledger, nil).Open(t.Context(), spend.Scope{Run: "run", Epoch: 1, Resumed: true})
	if must(t, err); !resumed.Cost().Unknown {
		t.Errorf("the cost is %v", resumed.Cost())
	}
}

type counter func() (int64, error)

func (c counter) CountTokens(context.Context, *llm.Request) (int64, error) { return c() }

func TestAPDFIsCounted(t *testing.T) {
	call := spend.Call{Model: sonnet, Request: request(t, saying(llm.PDF([]byte("%PDF")).String()))}
	call.Counter = counter(func() (int64, error) { return 500_000, nil })
	if amount, err := held(t, 0, call); err != nil || amount < 111*cent || amount > 120*cent {
		t.Errorf("the hold is %v, %v", amount, err)
	}
	call.Counter = counter(func() (int64, error) { return 0, errDown })
	_, err := held(t, 0, call)
	wantError(t, err, errDown, "PDF")
}

func TestAPriorMakesALongConversationFit(t *testing.T) {
	req := ask(strings.Repeat("word ", 20_000))
	req.Messages = append(req.Messages, req.Messages[0], ask("Go on").Messages[0])
	a := open(t, spend.Budget{Call: 11 * cent})
	_, err := a.Hold(t.Context(), spend.Call{Model: sonnet, Request: req})
	wantError(t, err, spend.ErrBudget, "")
	call := spend.Call{Model: sonnet, Request: req, Prior: spend.PriorAfter(2, used(20_000, 20_000).Usage)}
	_, err = a.Hold(t.Context(), call)
	must(t, err)

	req.Messages[0].Content = llm.Content{llm.Block(`{"type":"text","text":"...","cache_control":{"ttl":"1h"}}`)}
	_, err = a.Hold(t.Context(), call)
	wantError(t, err, spend.ErrBudget, "")
}

func recordedReply(t *testing.T, e toolgatetest.Exchange) *llm.Reply {
	var text string
	if json.Unmarshal(e.Response, &text) != nil {
		reply, err := wire.ParseReply(e.Response)
		must(t, err)
		return reply
	}
	var assembler wire.Assembler
	for events := sse.NewReader(strings.NewReader(text)); !assembler.Done(); {
		event, err := events.Next()
		must(t, errors.Join(err, assembler.Feed(event)))
	}
	reply, err := assembler.Reply()
	must(t, err)
	return reply
}

// continues reports whether a request is an earlier one plus its reply and more.
func continues(req, earlier *wire.Request) bool {
	n := len(earlier.Messages)
	return len(req.Messages) > n+1 && req.Messages[n].Role == llm.Assistant &&
		fmt.Sprint(req.Model, req.System, req.Tools, req.Messages[:n]) == fmt.Sprint(earlier.Model, earlier.System, earlier.Tools, earlier.Messages)
}

func TestRecordedRequestsAreRefusedOrHeldAtNoLessThanTheyCost(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	counts := map[string]int{}
	for _, file := range files {
		exchanges, err := toolgatetest.ReadRecording(file)
		must(t, err)
		earlier, prior := &wire.Request{}, spend.Prior{}
		for i, e := range exchanges {
			if e.Path != "/v1/messages" || e.Status != 200 {
				continue
			}
			req, err := wire.ParseRequest(e.Request)
			must(t, err)
			usage := recordedReply(t, e).Usage
			if strings.Contains(file, "trimmed") && len(usage.Iterations) > 1 {
				// The filler prompt was cut short. Put back the least that its tokens can have been.
				first := usage.Iterations[0]
				req.System = append(req.System, llm.Text(strings.Repeat("x", int(first.Prompt()))))
			}
			cost, priors := spend.Prices(nil).Cost(req.Model, usage), map[string]spend.Prior{"held": {}}
			if continues(req, earlier) {
				priors["held with a prior"] = prior
			}
			for kind, prior := range priors {
				amount, err := held(t, 0, spend.Call{Model: req.Model, Request: &req.Request, Prior: prior})
				// Unused output must not hide a prompt that was underestimated.
				full := *usage
				full.Output = int64(req.MaxTokens)
				switch worst := spend.Prices(nil).Cost(req.Model, &full); {
				case errors.Is(err, spend.ErrUnbounded):
					kind = strings.Replace(kind, "held", "refused", 1)
				case err != nil || cost.Unknown || amount < max(cost.Exact, worst.Exact):
					t.Errorf("%s, exchange %d: %s at %v (%v); it cost %v, and at full length %v", filepath.Base(file), i, kind, amount, err, cost, worst)
				}
				counts[kind]++
			}
			earlier, prior = req, spend.PriorAfter(len(req.Messages)+1, usage)
		}
	}
	if t.Log(counts); counts["held"] < 120 || counts["held with a prior"] < 20 {
		t.Errorf("too few requests were held: %v", counts)
	}
}
