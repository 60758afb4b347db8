package spend_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// An outlinedModel has the outlines that the parser made of its request.
type outlinedModel struct {
	outlines []outline.Outline
	onSend   func()
}

func (outlinedModel) Name() string { return "claude-sonnet-5-6" }

func (m outlinedModel) OutlineOf(message int) outline.Outline { return m.outlines[message] }

func (m outlinedModel) Send(context.Context, *llm.Request, func(llm.Chunk)) (*llm.Reply, error) {
	m.onSend()
	return &llm.Reply{}, nil
}

func TestAnOutlineNeverChangesAHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string {
		all := strings.Fields(choices)
		return all[random.IntN(len(all))]
	}
	var object func(depth int) string
	object = func(depth int) string {
		var members []string
		for range 1 + random.IntN(2) {
			value := pick(`"text" "tool_result" "tool_reference" "image" "url" "base64" "1h" null true`)
			if depth > 0 && random.IntN(2) == 0 {
				value = fmt.Sprintf(pick("%s [%s]"), object(depth-1))
			}
			name := pick("type type content content text input caller source tool definition citations cache_control ttl data")
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	plain := 0
	for range 5000 {
		block := object(3)
		parsed, err := wire.ParseRequest([]byte(`{"max_tokens":9,"messages":[{"role":"user","content":[` + block + `]}]}`))
		must(t, err)
		if !parsed.Outlines[0].Plain {
			continue
		}
		plain++
		var got spend.USD
		account := open(t, spend.Budget{Run: 1000 * spend.Dollar})
		model := outlinedModel{parsed.Outlines, func() { got = newest(t, account.Meter().Ledger()).Held }}
		_, _, err = account.Send(t.Context(), model, &parsed.Request, spend.Prior{}, nil)
		must(t, err)
		want, err := held(t, 0, spend.Call{Model: model.Name(), Request: &parsed.Request})
		if err != nil || got != want {
			t.Fatalf("%s is held at %v by its outline, and at %v (%v) when it is read", block, got, want, err)
		}
	}
	if plain < 300 {
		t.Errorf("only %d blocks were plain", plain)
	}
}
