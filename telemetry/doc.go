// Package telemetry reports runs as OpenTelemetry spans, under the GenAI conventions, and as logs.
//
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Observer: telemetry.New(telemetry.Options{})})
//
// A run's span is a child of the span in the caller's context, and the spans that a handler starts
// are children of its call's. The package links OpenTelemetry's API, and no SDK or exporter.
//
// For a session, a chat or a single run, pass [toolgate.WithObserver]. For another backend, write a
// [toolgate.Observer].
//
// # Spans
//
//   - "invoke_agent" is one start or resume of a run. Its gen_ai.conversation.id is the run's id. It
//     has toolgate.stop, toolgate.owner, and as toolgate.cost_usd the cost of the run so far.
//   - "chat MODEL" is one attempt at a request. It has gen_ai.request.model, gen_ai.response.*,
//     gen_ai.usage.*, anthropic.* and toolgate.cost_usd.
//   - "execute_tool TOOL" is one call, even if it was refused. It has gen_ai.tool.name,
//     gen_ai.tool.call.id and toolgate.status. A name that the model made up is left out.
//
// A span that failed has error.type, which is not_sent for a request that a budget stopped. An unknown
// cost is left out, and an upper bound is in toolgate.cost_upper_bound_usd.
//
// # Events and logs
//
// The events toolgate.refusal, toolgate.retry, toolgate.breaker and toolgate.budget are logged as
// warnings. The events toolgate.approval and toolgate.decision are logged at info, as is toolgate.TOPIC
// for any other [toolgate.Call.Note]. The end of a run is logged at info, or as an error if it failed.
// A request or a call is logged at debug, or as a warning if it failed.
package telemetry
