package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/llm"
)

// adapt fits a request to the model that answers it, where the client wrote it for another.
func (x *exchange) adapt() {
	aliased := x.request.model != x.request.askedModel
	if aliased {
		x.replaceRefusedThinking()
	}
	x.settleThinking()
	if aliased || x.request.translated {
		x.demandCall()
	}
}

// replaceRefusedThinking lets the model decide how to think, or else turns thinking off, if it
// refuses the form that the client asked for.
func (x *exchange) replaceRefusedThinking() {
	model, _ := claudemodel.Lookup(x.request.model)
	effort := x.request.field("output_config").Get("effort").Text()
	switch kind := x.thinking(); {
	case kind == "" || model.TakesThinking(kind, effort):
	case model.TakesThinking(claudemodel.ThinkingAdaptive, effort):
		x.request.set("thinking", []byte(`{"type":"adaptive"}`))
	default:
		x.request.set("thinking", []byte(`{"type":"disabled"}`))
	}
}

func (x *exchange) thinking() string {
	return x.request.field("thinking").Get("type").Text()
}

// settleThinking turns off a fixed budget of thinking when a tool loop goes on without its
// thinking, which the models that take such a budget demand.
func (x *exchange) settleThinking() {
	messages := x.outgoing.with(x.hidden).messages
	if x.thinking() != "enabled" || !x.outgoing.stripped && !x.request.translated || slices.ContainsFunc(messages, hasThinking) {
		return
	}
	for _, message := range slices.Backward(messages) {
		if message.Role == llm.Assistant {
			return
		}
		if len(message.Content) > 0 && message.Content[0].Type() == "tool_result" {
			x.request.set("thinking", []byte(`{"type":"disabled"}`))
			return
		}
	}
}

// demandCall holds the reply to a forced choice of tool. A model that refuses one is asked in
// words, in a hidden turn, so that later requests keep their cache and their thinking.
func (x *exchange) demandCall() {
	choice := x.request.field("tool_choice")
	if kind := choice.Get("type").Text(); kind != "any" && kind != "tool" {
		return
	}
	x.request.mustCall, x.request.mustCallTool = true, choice.Get("name").Text()
	if model, _ := claudemodel.Lookup(x.request.model); model.TakesForcedChoice(x.thinking()) {
		return
	}
	free, demand := []byte(`{"type":"auto"}`), "System: Answer by calling one of the tools."
	if choice.Get("disable_parallel_tool_use").IsTrue() {
		free = []byte(`{"type":"auto","disable_parallel_tool_use":true}`)
	}
	if x.request.mustCallTool != "" {
		demand = "System: Answer by calling the tool " + x.request.mustCallTool + "."
	}
	x.request.set("tool_choice", free)
	words := llm.Content{llm.Text(demand)}
	switch messages := x.request.Messages; {
	case messages[len(messages)-1].Role == llm.System: // a user's turn may not follow one
		x.hidden = append(x.hidden, llm.Message{Role: llm.System, Content: words})
	case !awaitsServerTool(messages): // the API takes no words until it has run
		x.hidden = append(x.hidden, llm.Message{Role: llm.User, Content: words})
	}
}

// awaitsServerTool reports whether the model's last turn has a call of a server tool and not its result.
func awaitsServerTool(messages []llm.Message) bool {
	for _, message := range slices.Backward(messages) {
		if message.Role == llm.Assistant {
			return len(message.Content.UnfinishedServerCalls()) > 0
		}
	}
	return false
}
