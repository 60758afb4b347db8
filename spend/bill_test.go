package spend_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/openai"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// costUnderACap sends a request to a model, and returns what it was charged.
func costUnderACap(t *testing.T, prices spend.Prices, allowance spend.USD, m llm.Model, req *llm.Request) (spend.Cost, error) {
	account, err := spend.NewMeter(nil, prices).Open(t.Context(), spend.Scope{Budgets: []spend.Budget{{Run: 100 * spend.Dollar, Allowance: allowance}}})
	must(t, err)
	_, _, err = account.Send(t.Context(), m, req, spend.Prior{}, nil)
	return account.Cost(), err
}

func claudeAnswering(t *testing.T, name, body string, options ...option.RequestOption) llm.Model {
	url := wiretest.Serve(t, wiretest.Respond(200, body))
	return claude.New(name, append(options, option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey("dummy-key"))...)
}

func openAIAnswering(t *testing.T, members string) llm.Model {
	body := wiretest.Events(`{"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`, `{"choices":[],`+members+`}`, "[DONE]")
	return openai.New("gpt", openai.Config{BaseURL: wiretest.Serve(t, wiretest.Respond(200, body)), APIKey: "dummy-key"})
}

func TestAReplyThatRunningCodeMadeCostsItsStatedUsage(t *testing.T) {
	const call = `{"type":"tool_use","id":"a","name":"f","input":{}`
	const byCode = call + `,"caller":{"type":"code_execution_20260120","tool_id":"s"}}`
	message := func(block string) string {
		return `{"id":"m","content":[` + block + `],"stop_reason":"tool_use","usage":{"input_tokens":0,"output_tokens":0}}`
	}
	whole := func(block string) string {
		return wiretest.Events(`{"type":"message_start","message":`+message(block)+`}`, `{"type":"message_stop"}`)
	}
	for name, test := range map[string]struct {
		model llm.Model
		free  bool
	}{
		"in the first event":         {claudeAnswering(t, sonnet, whole(byCode)), true},
		"there, with no caller":      {claudeAnswering(t, sonnet, whole(call+"}")), true},
		"not streamed":               {claudeAnswering(t, sonnet, message(byCode)), true},
		"from the scripted server":   {tt.New(t, tt.Block(byCode)).Model(), true},
		"a server that counts never": {claudeAnswering(t, sonnet, message(call+"}")), false},
	} {
		cost, err := costUnderACap(t, nil, 0, test.model, ask("Hi"))
		if err != nil || (cost == spend.Cost{}) != test.free {
			t.Errorf("%s: the cost is %v, %v", name, cost, err)
		}
	}
}

func TestAModelThatDeclinedIsBilledByItsCategory(t *testing.T) {
	const opus, fable = "claude-opus-5-5", "claude-fable-5-2" // $4 and $8 a million in
	block := func(category string) string { return `{"type":"fallback","trigger":{"category":` + category + `}}` }
	entry := func(kind, model string, output int) string {
		return fmt.Sprintf(`{"type":%q,"model":%q,"input_tokens":100000,"output_tokens":%d}`, kind, model, output)
	}
	const text = `,{"type":"text","text":"Yes."}`
	silent, answer := entry("message", opus, 0), ","+entry("fallback_message", sonnet, 1000) // $0.40 and $0.21
	const refusal = `"stop_reason":"refusal","stop_details":{"category":%q}`
	for name, test := range map[string]struct{ request, content, iterations, stop, want string }{
		"cyber":           {content: block(`"cyber"`) + text, iterations: silent + answer, want: "$0.210000"},
		"no category":     {content: block(`null`) + text, iterations: silent + answer, want: "$0.210000"},
		"bio":             {content: block(`"bio"`) + text, iterations: silent + answer, want: "$0.610000"},
		"a new category":  {content: block(`"new"`) + text, iterations: silent + answer, want: "$0.210000 to $0.610000"},
		"no trigger":      {content: `{"type":"fallback"}` + text, iterations: silent + answer, want: "$0.210000 to $0.610000"},
		"after output":    {content: block(`"cyber"`) + text, iterations: entry("message", opus, 1000) + answer, want: "$0.630000"},
		"after a search":  {content: block(`"cyber"`) + text, iterations: entry("message", opus, 1000) + "," + silent + answer, want: "$1.030000"},
		"after a summary": {content: block(`"cyber"`) + text, iterations: entry("compaction", opus, 1000) + "," + silent + answer, want: "$0.630000"},
		"two handovers": {content: block(`"cyber"`) + "," + block(`"bio"`) + text,
			iterations: silent + "," + entry("message", fable, 0) + answer, want: "$1.010000"},
		"all declined, free": {content: block(`"cyber"`), iterations: silent + "," + entry("fallback_message", sonnet, 0),
			stop: fmt.Sprintf(refusal, "general_harms"), want: "$0.000000"},
		"all declined, the last billed": {content: block(`"cyber"`), iterations: silent + "," + entry("fallback_message", sonnet, 0),
			stop: fmt.Sprintf(refusal, "bio"), want: "$0.200000"},
		"in fast mode": {request: `"speed":"fast"`, content: block(`"bio"`) + text, iterations: silent + answer, want: "$1.010000"},
	} {
		if test.stop == "" {
			test.stop = `"stop_reason":"end_turn"`
		}
		var reply llm.Reply
		must(t, json.Unmarshal(fmt.Appendf(nil, `{"model":%q,"content":[%s],%s,"usage":{"speed":"standard","iterations":[%s]}}`,
			sonnet, test.content, test.stop, test.iterations), &reply))
		attempt, err := open(t).Hold(t.Context(), spend.Call{Model: opus, Request: request(t, "{"+test.request+"}")})
		must(t, err)
		if got := attempt.Finish(t.Context(), &reply, nil).Cost.String(); got != test.want {
			t.Errorf("%s: charged %s, want %s", name, got, test.want)
		}
	}
}

var gptPrices = spend.Prices{"gpt": {Input: 4 * spend.Dollar, Output: 20 * spend.Dollar, CacheRead: 40 * cent, CacheWrite5m: 8 * spend.Dollar}}

func TestOpenAIUsageIsPricedAtItsOwnRatesOrUnknown(t *testing.T) {
	usage := func(more string) string { return `"usage":{"prompt_tokens":5000,"completion_tokens":0` + more + `}` }
	for _, test := range []struct{ request, reply, want string }{
		{``, usage(`,"prompt_tokens_details":{"cached_tokens":500,"cache_write_tokens":4000}`), "$0.034200"},
		{``, usage(`,"prompt_cache_hit_tokens":5000`), "$0.002000"},
		{``, `"service_tier":"default",` + usage(""), "$0.020000"},
		{``, `"service_tier":"priority",` + usage(""), "unknown"},
		{``, `"service_tier":"flex",` + usage(""), "unknown"},
		{`"service_tier":"priority"`, usage(""), "unknown"},
		{`"service_tier":"priority"`, `"service_tier":"default",` + usage(""), "$0.020000"},
		{`"web_search_options":{}`, usage(""), "unknown (at least $0.020000)"},
	} {
		cost, err := costUnderACap(t, gptPrices, spend.Dollar, openAIAnswering(t, test.reply), request(t, "{"+test.request+"}"))
		if err != nil || cost.String() != test.want {
			t.Errorf("%s answered with %s costs %v (%v), want %s", test.request, test.reply, cost, err, test.want)
		}
	}
}

func TestAnotherVendorsCacheWritesAreHeld(t *testing.T) {
	account, err := spend.NewMeter(nil, gptPrices).Open(t.Context(), spend.Scope{Budgets: []spend.Budget{{Run: 60 * cent}}})
	must(t, err)
	_, err = account.Hold(t.Context(), spend.Call{Model: "gpt", Request: ask(strings.Repeat("x", 100_000))}) // $0.80 to write
	wantError(t, err, spend.ErrBudget, "")
}

func TestAnImageForAnotherVendorNeedsAnAllowance(t *testing.T) {
	image := llm.Image("image/png", []byte("png"))
	for _, block := range []llm.Block{image, llm.ToolResult{ID: "a", Media: []llm.Block{image}}.Block()} {
		req, m := request(t, saying(block.String())), openAIAnswering(t, `"usage":{"prompt_tokens":48000,"completion_tokens":0}`)
		_, err := costUnderACap(t, gptPrices, 0, m, req)
		wantError(t, err, spend.ErrUnbounded, "an image")
		if cost, err := costUnderACap(t, gptPrices, 50*cent, m, req); err != nil || cost.String() != "$0.192000" {
			t.Errorf("with an allowance, the cost is %v, %v", cost, err)
		}
	}
}

func TestARegionalEndpointCostsMore(t *testing.T) {
	own := spend.Price{Input: 3 * spend.Dollar, Output: spend.Dollar}
	const haiku, profile = "claude-haiku-4-5-20251001", "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
	for _, test := range []struct {
		region, asked, answered string
		prices                  spend.Prices
		want                    string
	}{
		{"global", sonnet, sonnet, nil, "$2.000000"},
		{"europe-west1", sonnet, sonnet, nil, "$2.200000"},
		{"us", sonnet, sonnet, nil, "$2.200000"},
		{"us-east5", "claude-opus-4-1", "claude-opus-4-1", nil, "$15.000000"},
		{"us-east5", sonnet, sonnet, spend.Prices{sonnet: own}, "$3.000000"},
		{"us-east5", "claude-haiku-4-5@20251001", haiku, spend.Prices{"claude-haiku-4-5@20251001": own}, "$3.000000"},
		{"global", profile, haiku, spend.Prices{profile: own}, "$3.000000"},
	} {
		// This is what the SDK's option for Vertex does to the address.
		vertex := option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			r.URL.Path = "/v1/projects/p/locations/" + test.region + "/publishers/anthropic/models/m:streamRawPredict"
			return next(r)
		})
		message := `{"model":"` + test.answered + `","content":[],"stop_reason":"end_turn","usage":{"input_tokens":1000000,"output_tokens":0}}`
		for _, body := range []string{message, wiretest.Events(`{"type":"message_start","message":`+message+`}`, `{"type":"message_stop"}`)} {
			cost, err := costUnderACap(t, test.prices, 0, claudeAnswering(t, test.asked, body, vertex), ask("Hi"))
			if err != nil || cost.String() != test.want {
				t.Errorf("%s in %s costs %v (%v), want %s", test.asked, test.region, cost, err, test.want)
			}
		}
	}
}

func TestNoPriceIsSuggestedForAnUnknownModel(t *testing.T) {
	_, err := held(t, 0, spend.Call{Model: "claude-mythos-5-2", Request: ask("Hi")})
	wantError(t, err, spend.ErrUnbounded, "{input: RATE, output: RATE}}, or use a listed model such as claude-mythos-5-1")
}
