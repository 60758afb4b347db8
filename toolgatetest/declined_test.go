package toolgatetest_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

const declinedForCyber = `{"type":"fallback","from":{"model":"claude-opus-5-5"},"to":{"model":"` + tt.ModelName + `"},"trigger":{"type":"refusal","category":"cyber"}}`

// A quietT takes the failures that a server reports.
type quietT struct{ testing.TB }

func (quietT) Errorf(string, ...any) {}
func (quietT) Error(...any)          {}

func TestTheBlocksOfAModelThatDeclinedAreNotTakenBack(t *testing.T) {
	first := tt.Thinking("one").Text("Hello.")
	second := tt.Thinking("two").Call("f", `{}`).Block(declinedForCyber).Thinking("three").Text("No need.")
	model := tt.New(quietT{t}, first, second, tt.Text("Done.")).Model()
	req := &llm.Request{MaxTokens: 100}
	say := func(earlier llm.Content) (*llm.Reply, error) {
		if earlier != nil {
			req.Messages = append(req.Messages, llm.Message{Role: llm.Assistant, Content: earlier})
		}
		req.Messages = append(req.Messages, llm.Message{Role: llm.User, Content: llm.Content{llm.Text("Go on.")}})
		return model.Send(t.Context(), req, func(llm.Chunk) {})
	}
	reply, _ := say(nil)
	reply, _ = say(reply.Content)
	if _, err := say(reply.Content); err == nil || !strings.Contains(err.Error(), "before the final `fallback` block") {
		t.Errorf("the whole reply gave %v", err)
	}
	req.Messages = req.Messages[:3]
	if _, err := say(reply.Content.WithoutDeclined()); err != nil {
		t.Error(err)
	}
}

func TestAFreeRefusalIsNotOnTheBill(t *testing.T) {
	answered := llm.Tokens{Input: 10, Output: 5}
	srv := tt.New(t, tt.Block(declinedForCyber).Text("Yes.").Usage(llm.Usage{Tokens: answered, Iterations: []llm.Iteration{
		{Type: "message", Model: "claude-opus-5-5", Tokens: llm.Tokens{Input: 1000}},
		{Type: "fallback_message", Model: tt.ModelName, Tokens: answered},
	}}))
	req := &llm.Request{MaxTokens: 100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi.")}}}}
	if _, err := srv.Model().Send(t.Context(), req, func(llm.Chunk) {}); err != nil {
		t.Fatal(err)
	}
	if bill := srv.Bill(); len(bill) != 1 || bill[tt.ModelName].Tokens != answered {
		t.Errorf("the bill is %v", bill)
	}
}
