package chat_test

import (
	"context"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

// says is a reply with signed thinking, so the server refuses any later change to its transcript.
func says(text string) toolgatetest.Reply { return toolgatetest.Thinking("hm").Text(text) }

func calls(tool, input string) toolgatetest.Reply {
	return toolgatetest.Thinking("hm").Call(tool, input)
}

func thinker(name string, model llm.Model, tools ...toolgate.Tool) chat.Agent {
	return chat.Agent{Name: name, LLM: toolgate.Config{Model: model, System: name, Tools: tools, Thinking: &toolgate.Thinking{}}}
}

func parrot(name string) chat.Agent { return chat.Agent{Name: name, DefaultReply: "I am " + name} }

// pair has the first agent open a conversation with the second.
func pair(agents ...chat.Agent) chat.Config {
	return chat.Config{Agents: agents, Conversations: []chat.Conversation{{From: agents[0].Name, To: agents[1].Name}}}
}

// group has the first agent open a conversation among all.
func group(g chat.Group, maxTurns int, agents ...chat.Agent) chat.Config {
	for _, a := range agents {
		g.Members = append(g.Members, a.Name)
	}
	return chat.Config{Agents: agents, Conversations: []chat.Conversation{{From: agents[0].Name, Group: &g, MaxTurns: maxTurns}}}
}

func build(t testing.TB, config chat.Config) *chat.Chat {
	t.Helper()
	c, err := chat.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func run(t testing.TB, c *chat.Chat, message string, options ...toolgate.RunOption) chat.Result {
	t.Helper()
	result, err := c.Run(t.Context(), message, options...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func transcript(history []chat.Message) string {
	var lines []string
	for _, m := range history {
		lines = append(lines, m.From+": "+m.String())
	}
	return strings.Join(lines, " | ")
}

func speakers(result chat.Result) string {
	var names []string
	for _, m := range result.History {
		names = append(names, m.From)
	}
	return strings.Join(names, " ")
}

func expect(t *testing.T, result chat.Result, end chat.End, want string) {
	t.Helper()
	if got := transcript(result.History); got != want || result.End != end {
		t.Errorf("got  %s (%s, %s)\nwant %s (%s)", got, result.End, result.Stop, want, end)
	}
}

func answers(list ...string) func(context.Context, chat.Question) (string, error) {
	return func(context.Context, chat.Question) (string, error) {
		if len(list) == 0 {
			return "", chat.ErrNoHuman
		}
		answer := list[0]
		list = list[1:]
		return answer, nil
	}
}

func heard(req *toolgatetest.Request) string { return req.Messages[len(req.Messages)-1].Content.Text() }

type payment struct {
	To string `json:"to"`
}

// payTool is a write that lists whom it paid.
func payTool(paid *[]string, options ...toolgate.Option) toolgate.Tool {
	return toolgate.Func("pay", "Pay someone.", func(_ context.Context, in payment) (string, error) {
		*paid = append(*paid, in.To)
		return "paid " + in.To, nil
	}, options...)
}
