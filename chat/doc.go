// Package chat runs conversations between agents: two agents, a group, several in sequence, or
// one nested in an agent's reply.
//
// Each agent has its own append-only transcript. One budget and one journal cover the whole chat,
// and it resumes like any run, with [toolgate.Resume].
//
// Here one agent proposes calls, and another executes them:
//
//	assistant := chat.Assistant("assistant", toolgate.Config{Model: model, Tools: []toolgate.Tool{weather}})
//	user := chat.UserProxy("user", chat.Never, "get_weather")
//	c, err := chat.New(chat.Config{
//		Agents:        []chat.Agent{assistant, user},
//		Conversations: []chat.Conversation{{From: "user", To: "assistant"}},
//	})
//	result, err := c.Run(ctx, "What's the weather in Toronto?")
//	fmt.Println(result.Summary, result.Cost)
//
// A tool is defined once, on the agent that is offered it. Its schema, contracts and approval hold
// whoever executes it, and the offering agent pays for it. If the executing agent asks its person
// first, any text that they type cancels the calls.
//
// [Agent] says how an agent finds its reply, [Group] how speakers are chosen, and [Nested] how a
// conversation is held aside. To hand one agent a single task, [toolgate.Agent.AsTool] is simpler.
package chat
