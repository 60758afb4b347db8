// Package claude is the model for Claude's Messages API, and the glue for programs that call the
// API through the official SDK themselves.
//
// [New] returns a model for an agent. It reads ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL:
//
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: claude.New("claude-sonnet-5-6")})
//	result, err := agent.Run(ctx, "Hello")
//
// A program that keeps its own loop on the SDK can take each half of toolgate alone. [WithMeter] puts
// its client under a budget. [ToolParams], [Reply] and [UserMessage] connect it to a toolgate.Session,
// which checks and runs the calls.
//
// Package toolgatetest has a scripted server to test against.
package claude
