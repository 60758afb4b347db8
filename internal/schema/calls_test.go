package schema_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

func mustCompile(t testing.TB, raw string) *schema.Schema {
	t.Helper()
	s, err := schema.Compile([]byte(raw))
	if err != nil {
		t.Fatalf("Compile(%s): %v", raw, err)
	}
	return s
}

// The tools are from the Berkeley Function Calling Leaderboard, the verdicts from python-jsonschema.
func TestRecordedVerdicts(t *testing.T) {
	data, err := os.ReadFile(testenv.Data(t, "calls.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range bytes.Lines(data) {
		var tool struct {
			Name   string
			Schema json.RawMessage `json:"input_schema"`
			Calls  []struct {
				Input json.RawMessage
				Valid bool
			}
		}
		if err := json.Unmarshal(line, &tool); err != nil {
			t.Fatal(err)
		}
		s := mustCompile(t, string(tool.Schema))
		if forAPI(t, s, true); forAPI(t, s, false) == nil {
			t.Errorf("%s cannot be sent", tool.Name)
		}
		for _, call := range tool.Calls {
			checked++
			if faults := s.Check(call.Input, false).Faults; (len(faults) == 0) != call.Valid {
				t.Errorf("%s %s: want valid=%v, got %v", tool.Name, call.Input, call.Valid, faults)
			}
		}
	}
	if checked == 0 {
		t.Fatal("no calls")
	}
}
