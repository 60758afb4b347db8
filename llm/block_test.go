package llm_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/toolgate/toolgate/llm"
)

// A user's Model can return any bytes as a block, and they are looked at before they are refused.
func TestDamagedBlocksAreReadWithoutPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		head := []string{`{"type":"tool_use"`, `{"type":"text"`}[random.IntN(2)]
		data := []byte(`,"id":"a\"b","name":"n\\","text":"\u00e9\"\"\"\"\"\"","input":{"a":["}",1]}} `)
		for range random.IntN(4) {
			data[random.IntN(len(data))] = "{}[]\",:\\ "[random.IntN(9)]
		}
		block := llm.Block(head + string(data[:len(data)-random.IntN(2)*random.IntN(len(data))]))
		use, isCall := block.ToolUse()
		text := block.Text()

		var want struct {
			llm.ToolUse
			Text string
		}
		switch {
		case json.Unmarshal(block, &want) != nil:
		case isCall && (use.ID != want.ID || use.Name != want.Name || string(use.Input) != string(want.Input)):
			t.Fatalf("%s gave the call %+v", block, use)
		case !isCall && text != want.Text:
			t.Fatalf("%s gave the text %q", block, text)
		}
	}
}
