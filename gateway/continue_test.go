package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// An instance keeps a conversation from one request to the next. Whatever a client does to its
// messages, the model must be shown what an instance that has kept nothing would show it.
func TestAnInstanceThatKeptAConversationJudgesLikeANewOne(t *testing.T) {
	for seed := range uint64(20) {
		if kept, fresh := converseAtRandom(t, seed, false), converseAtRandom(t, seed, true); !slices.Equal(kept, fresh) {
			t.Errorf("with seed %d, one instance showed\n%s\nand new ones\n%s", seed, strings.Join(kept, "\n"), strings.Join(fresh, "\n"))
		}
	}
}

// converseAtRandom returns the results in each request that reached the model.
func converseAtRandom(t *testing.T, seed uint64, newInstances bool) (shown []string) {
	r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
	r.key = r.newKey(store.Key{Name: "open", HeaderContext: []string{"customer"}})
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var refund string
	r.api.Respond(func(req *tt.Request) tt.Reply {
		var texts []string
		for _, message := range req.Messages {
			for _, block := range message.Content {
				if block.Type() == "tool_result" {
					texts = append(texts, block.Text())
				}
			}
		}
		shown = append(shown, strings.Join(texts, " | "))
		input := refund
		if refund = ""; input != "" {
			return tt.Call("refund", input)
		}
		return tt.Call("get_order", orderA)
	})
	c := r.chat(plainClaude)
	c.fields = nil
	for n := range seed % 4 { // calls that were made elsewhere
		use := llm.ToolUse{ID: fmt.Sprint("toolu_elsewhere", n), Name: pick("get_order", "get_order", "refund", "other"), Input: []byte(`{"id":"A","amount":10}`)}
		c.hear(&llm.Reply{Content: llm.Content{use.Block()}}).answer(ownOrder)
	}
	for range 14 {
		if newInstances {
			c.rig = c.another()
		}
		if random.IntN(2) == 0 {
			refund = fmt.Sprintf(`{"id":%q,"amount":%s}`, pick("A", "B", "C"), pick("10", "50"))
		}
		c.headers = []string{"Toolgate-Context", "customer=" + pick("c-17", "c-17", "c-17", "c-17", "c-17", "c-99")}
		c.next()
		order := fmt.Sprintf(`{"id":%q,"customer":%q,"total":%s}`, pick("A", "B", "C"), pick("c-17", "c-17", "c-99"), pick("40", "60"))
		c.answer(pick(order, order, order, "Error: no", "Not run: no", "[]"))
		result := 2 + 2*random.IntN(len(c.messages)/2)
		switch random.IntN(12) {
		case 0:
			c.messages[result] = strings.Replace(c.messages[result], ":40", ":60", 1)
		case 1:
			c.messages[result] = strings.Replace(c.messages[result], "c-17", "c-99", 1)
		case 2:
			c.messages[result] = strings.Replace(c.messages[result], `"type":"tool_result"`, `"type": "tool_result"`, 1)
		case 3:
			c.messages = slices.Delete(c.messages, 1, min(3, len(c.messages)-2))
		case 4:
			c.messages[1] = strings.Replace(c.messages[1], `"id":"A"`, `"id":"B"`, 1)
		case 5:
			c.messages[1] = strings.NewReplacer(`"get_order"`, `"refund"`, `"other"`, `"refund"`, `"refund"`, `"other"`).Replace(c.messages[1])
		}
	}
	return shown
}

func TestAnEditOfACallFromElsewhereIsSeen(t *testing.T) {
	c := newRig(t).chat(plainClaude)
	elsewhere := llm.ToolUse{ID: "toolu_elsewhere", Name: "refund", Input: []byte(`{"id":"B","amount":30}`)}
	c.hear(&llm.Reply{Content: llm.Content{elsewhere.Block()}}).answer("Refunded.")
	c.delivers(tt.Call("get_order", orderA)).answer(ownOrder)
	c.messages[1] = strings.Replace(c.messages[1], `"B"`, `"A"`, 1)
	c.hides(tt.Call("refund", refund30), "refund")
}
