package spend_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"pgregory.net/rapid"
)

func TestUSD(t *testing.T) {
	for text, want := range map[string]string{"0.5": "0.50", " $20 ": "20.00", ".000000001": "0.000000001", "-1.2500000000000": "-1.25"} {
		if got := spend.MustParseUSD(text).String(); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "1,50", "1e3", "NaN", "+1", "--1", "1.2.3", "1.-2", "0.0000000001", "9999999999999"} {
		if got, err := spend.ParseUSD(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		want := spend.USD(rapid.Int64Min(-math.MaxInt64).Draw(t, "amount"))
		data, _ := json.Marshal(want)
		var got spend.USD
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Fatalf("%s came back as %v, %v", data, got, err)
		}
	})
}

func TestCostNeverShowsUnknownAsZero(t *testing.T) {
	for want, cost := range map[string]spend.Cost{
		"$0.000000001":                 {Exact: 1},
		"$0.010000 to $0.030000":       {Exact: cent, UpperBound: 2 * cent},
		"unknown":                      {Unknown: true},
		"unknown (at least $0.010000)": spend.Cost{Exact: cent}.Add(spend.Cost{Unknown: true}),
	} {
		if cost.String() != want || (cost.Total() == nil) != cost.Unknown {
			t.Errorf("got %s and %v, want %s", cost, cost.Total(), want)
		}
	}
}

func TestAStatedCapOfZeroIsACap(t *testing.T) {
	for _, text := range []string{`{"call":0}`, `{"run":"0.00"}`, `{"day":0}`, `{"month":0}`, `{"total":0}`, `{"model_calls":0}`} {
		var read, again spend.Budget
		must(t, json.Unmarshal([]byte(text), &read))
		data, _ := json.Marshal(read)
		must(t, json.Unmarshal(data, &again))
		_, err := open(t, again).Hold(t.Context(), spend.Call{Model: sonnet, Request: ask("Hi")})
		wantError(t, err, spend.ErrBudget, "raise")
	}
	for _, text := range []string{`{"runs":1}`, `{"run":-1}`, `{"run":"-0.000000001"}`, `{"run":""}`, `{"tool_calls":-1}`, `{"name":"a\nb"}`} {
		if json.Unmarshal([]byte(text), new(spend.Budget)) == nil {
			t.Errorf("%s was accepted", text)
		}
	}
	if zero, _ := spend.ParseStated("0"); zero != spend.Nothing {
		t.Errorf("a stated zero is %d", zero)
	}
	if _, err := spend.NewAccount(spend.Budget{Day: cent}); err == nil {
		t.Error("a day cap was accepted with no store")
	}
}

func TestPricing(t *testing.T) {
	var prices spend.Prices
	must(t, json.Unmarshal([]byte(`{"mine":{"input":15,"output":"75"},"local":{"input":0,"output":0},"claude-haiku-4-5":{"input":2,"output":2}}`), &prices))
	prices["free"] = spend.Price{}
	const million = `"input_tokens":1000000,"output_tokens":1000000`
	for _, test := range []struct{ model, usage, want string }{
		{"mine", `"input_tokens":1533,"output_tokens":100`, "$0.030495"},
		{"mine", `"cache_read_input_tokens":1`, "unknown"},
		{"local", million + `,"cache_read_input_tokens":1`, "$0.000000"},
		{"free", million + `,"cache_read_input_tokens":1`, "$0.000000"},
		{"claude-haiku-4-5-20251001", million, "$4.000000"},
		{"claude-sonnet-5-6-x", million, "unknown"},
		{sonnet, `"cache_creation_input_tokens":3000,"cache_creation":{"ephemeral_1h_input_tokens":1000}`, "$0.009000"},
		{sonnet, million + `,"server_tool_use":{"web_search_requests":3,"web_fetch_requests":9}`, "$12.030000"},
		{sonnet, million + `,"service_tier":"priority"`, "unknown"},
		{sonnet, `"input_tokens":-5`, "unknown"},
		{sonnet, `"input_tokens":9000000000000000000`, "$1000000.000000"},
		{"claude-opus-5-5", million + `,"speed":"fast","inference_geo":"us","service_tier":"batch"`, "$26.400000"},
		{"claude-mythos-5-1", million, "$60.000000"},
		{"claude-opus-5-6", million + `,"speed":"fast"`, "unknown"},
		{"claude-haiku-5-5", `"input_tokens":100000,"output_tokens":1000`, "$0.010500"},
		{"claude-haiku-5-5", `"input_tokens":100000,"cache_read_input_tokens":1,"output_tokens":1000`, "$0.05250005"},
		{"claude-haiku-5-5", `"cache_creation_input_tokens":1,"inference_geo":"us"`, "$0.000000138"},
		{"claude-haiku-5-5", `"inference_geo":"us","iterations":[{"cache_creation_input_tokens":1},{"cache_creation_input_tokens":1}]`, "$0.000000275"},
		{sonnet, `"input_tokens":1,"iterations":[{"input_tokens":1000},{"model":"claude-opus-5-6","output_tokens":1000}]`, "$0.022000"},
		{sonnet, `"iterations":[{"input_tokens":1000},{"model":"claude-new","output_tokens":1000}]`, "unknown (at least $0.002000)"},
	} {
		var usage llm.Usage
		must(t, json.Unmarshal([]byte("{"+test.usage+"}"), &usage))
		if got := prices.Cost(test.model, &usage).String(); got != test.want {
			t.Errorf("%s on %s costs %s, want %s", test.usage, test.model, got, test.want)
		}
	}

	prices["long"], _ = prices.Lookup("claude-haiku-5-5")
	delete(prices, "free")
	var again spend.Prices
	data, _ := json.Marshal(prices)
	if must(t, json.Unmarshal(data, &again)); !reflect.DeepEqual(again, prices) {
		t.Errorf("%s came back as %v", data, again)
	}
	_, err := spend.NewMeter(nil, spend.Prices{"half": {Input: cent}}).Open(t.Context(), spend.Scope{})
	if err == nil || !strings.Contains(err.Error(), "output") {
		t.Errorf("a price with no output rate gave %v", err)
	}
}

func TestRetiredModelsHaveACurrentSuggestion(t *testing.T) {
	var prices spend.Prices
	for model, want := range map[string]string{
		"claude-3-5-sonnet-20241022": sonnet, "claude-opus-4-1-20250805": "claude-opus-5-6", "claude-3-haiku-20240307": "claude-haiku-5-5",
	} {
		if got := prices.Suggest(model); !prices.Retired(model) || got != want || prices.Retired(got) || !prices.Known(got) {
			t.Errorf("%s: retired is %v, and the suggestion %s", model, prices.Retired(model), got)
		}
	}
}
