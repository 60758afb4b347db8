// Package llm is the vocabulary that the rest of toolgate shares: messages, blocks, usage and the
// Model interface. Content is held as JSON in the form of Claude's Messages API; a Model for
// another wire format translates at its edge.
//
// Most programs need only [Image], [PDF] and [Text], for an attachment or a tool's result. To bring a
// model of your own, implement [Model]:
//
//	type echo struct{}
//
//	func (echo) Name() string { return "echo" }
//
//	func (echo) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
//		last := req.Messages[len(req.Messages)-1]
//		return &llm.Reply{Content: llm.Content{llm.Text(last.Content.Text())}, StopReason: llm.StopEndTurn}, nil
//	}
//
// Under a budget, a model also needs a price, and its replies need a [Usage]. Packages claude and
// openai have the models that come with toolgate.
package llm
