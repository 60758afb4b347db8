package completions_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

func decode(t testing.TB, array string) []llm.Message {
	t.Helper()
	return parse(t, `"messages":`+array).Messages
}

// outcomes lists each call as its name, its input and its results.
func outcomes(t testing.TB, messages []llm.Message) [][]string {
	var all [][]string
	position := map[string]int{}
	for _, m := range messages {
		for _, b := range m.Content {
			if use, ok := b.ToolUse(); ok {
				if _, taken := position[use.ID]; taken {
					t.Errorf("the id %q is used twice", use.ID)
				}
				position[use.ID], all = len(all), append(all, []string{use.Name, string(use.Input)})
			} else if result, ok := b.ToolResult(); ok {
				if i, known := position[result.ID]; known {
					all[i] = append(all[i], result.Text)
				}
			}
		}
	}
	return all
}

func TestResultsPairWithTheirCalls(t *testing.T) {
	got := outcomes(t, decode(t, `[
		{"role":"tool","tool_call_id":"x","content":"stray"},
		{"role":"assistant","tool_calls":[{"id":"x","function":{"name":"a","arguments":"{\"n\":9007199254740993}"}}]},
		{"role":"assistant","tool_calls":[{"id":"x","function":{"name":"b","arguments":""}},{"id":"x","function":{"name":"c","arguments":{"k":1}}}]},
		{"role":"tool","tool_call_id":"x","content":"for b"},
		{"role":"tool","tool_call_id":"x","content":[{"type":"text","text":"for c"}]},
		{"role":"assistant","function_call":{"name":"d","arguments":"{\"a\":"}},
		{"role":"function","name":"d","content":{"ok":true}},
		{"role":"assistant","tool_calls":[{"id":7,"function":{"name":"e"}},{"id":"f.1:é","function":{"name":"f"}}]},
		{"role":"tool","content":"both","tool_responses":[{"tool_call_id":"f.1:é","content":"for f"},{"tool_call_id":7,"content":[{"type":"gift"}]}]}
	]`))
	wiretest.Equal(t, got, [][]string{
		{"a", `{"n":9007199254740993}`, feedback.NoResult}, {"b", "{}", "for b"}, {"c", `{"k":1}`, "for c"},
		{"d", string(llm.SafeInput([]byte(`{"a":`))), `{"ok":true}`}, {"e", "{}", `[{"type":"gift"}]`}, {"f", "{}", "for f"},
	})
}

func airline(t testing.TB) []string {
	data, err := os.ReadFile(testenv.Data(t, "airline/conversations.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var arrays []string
	for line := range bytes.Lines(data) {
		value, _ := rawjson.Parse(line)
		if value.IsObject() {
			value = value.Get("messages")
		}
		arrays = append(arrays, string(value))
	}
	return arrays
}

func TestEachAirlineCallHasOneResult(t *testing.T) {
	calls := 0
	for _, array := range airline(t) {
		for _, outcome := range outcomes(t, decode(t, array)) {
			if calls++; len(outcome) != 3 {
				t.Errorf("got %q", outcome)
			}
		}
	}
	if calls != 577 {
		t.Errorf("got %d calls, want 577", calls)
	}
}

func BenchmarkDecodeMessages(b *testing.B) {
	arrays, size := airline(b), 0
	for _, array := range arrays {
		size += len(array)
	}
	b.SetBytes(int64(size))
	for b.Loop() {
		for _, array := range arrays {
			decode(b, array)
		}
	}
}
