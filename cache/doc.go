// Package cache keeps a model's replies on disk, so that a request that was made before costs
// nothing. It is for development and tests: a cached reply's tool calls run again, through the gate.
//
//	model := cache.New(claude.New("claude-sonnet-5-6"), ".toolgate/cache", "41")
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model})
//
// A reply is found by the seed, the model's name and the request, without credentials or URL. Only
// whole replies that end in an answer or in tool calls are kept, in files that only their owner can
// read. Delete the folder to start again.
//
// A hit holds nothing against a cap, and adds nothing to the ledger. The CostWithoutCache method of
// toolgate.Result says what the run would have cost. This is not the API's prompt cache, which agents
// use by default.
package cache
