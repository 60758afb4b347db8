package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// An instance goes on from the history that it worked out for a conversation's last request.
// However the client then changes that conversation, it must judge as one that has never seen it.
func TestAnInstanceJudgesAConversationThatItKnowsAsANewOneWould(t *testing.T) {
	for _, s := range []style{plainClaude, {openAI: true}} {
		r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
		r.key = r.newKey(store.Key{Name: "many", HeaderContext: []string{"customer"}})
		c, outcomes := r.chat(s), map[string]int{}
		c.fields = nil
		anOrder := func() string { return fmt.Sprintf(`"id":"A%d"`, random.IntN(3)) }
		aCustomer := func() string { return []string{"c-17", "c-17", "c-17", "c-18"}[random.IntN(4)] }
		for step := range 80 {
			order, turns := anOrder(), len(c.messages)/2
			call := func(tool, input, result string) {
				use := llm.ToolUse{ID: fmt.Sprint("theirs_", step), Name: tool, Input: []byte(input)}
				c.hear(&llm.Reply{Content: llm.Content{use.Block()}}).answer(result)
			}
			switch old, choice := 1+2*random.IntN(max(turns, 1)), random.IntN(10); {
			case choice == 0:
				call("refund", "{"+order+`,"amount":5}`, "Refunded.")
			case choice < 5 || turns == 0:
				call("get_order", "{"+order+"}", fmt.Sprintf(`{%s,"customer":%q,"total":%d}`, order, aCustomer(), 20*(1+random.IntN(2)))+padding)
			case choice < 8:
				c.messages = slices.Delete(c.messages, old, old+2)
			default:
				c.messages[old+1] = strings.NewReplacer("c-17", "c-18", "c-18", "c-17", ":20", ":40").Replace(c.messages[old+1])
			}
			c.headers = []string{gateway.ContextHeader, "customer=" + aCustomer()}
			refund := tt.Call("refund", "{"+anOrder()+`,"amount":30}`)
			judge := func(instance *rig) (told []string) {
				replies := []tt.Reply{refund, done}
				r.api.Respond(func(*tt.Request) (reply tt.Reply) {
					reply, replies = replies[0], replies[1:]
					return reply
				})
				instance.send(c.path(), c.body(), c.headers...).want(t, 200)
				for _, message := range r.last().Messages {
					for _, block := range message.Content {
						told = append(told, block.Text())
					}
				}
				outcomes[fmt.Sprint("admitted: ", len(replies) == 1)]++
				return told
			}
			if knowing, fresh := judge(r), judge(r.another()); !slices.Equal(knowing, fresh) {
				t.Fatalf("at step %d the model was told\n%q\nand by a new instance\n%q", step, knowing, fresh)
			}
		}
		if len(outcomes) != 2 {
			t.Errorf("the refunds were all alike: %v", outcomes)
		}
	}
}
