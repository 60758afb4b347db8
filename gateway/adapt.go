package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// adapt fits a request to the model that answers it, where the client wrote it for another.
func (x *exchange) adapt() {
	aliased := x.model != x.askedModel
	if aliased {
		x.replaceRefusedThinking()
	}
	x.settleThinking()
	if aliased || x.client.openAI {
		x.demandCall()
	}
}

// replaceRefusedThinking lets the model decide how to think, or else turns thinking off, if it
// refuses the form that the client asked for.
func (x *exchange) replaceRefusedThinking() {
	model, _ := claudemodel.Lookup(x.model)
	effort := rawjson.Value(x.request.Fields["output_config"]).Get("effort").Text()
	switch kind := x.thinking(); {
	case kind == "" || model.TakesThinking(kind, effort):
	case model.TakesThinking(claudemodel.ThinkingAdaptive, effort):
		x.set("thinking", []byte(`{"type":"adaptive"}`))
	default:
		x.set("thinking", []byte(`{"type":"disabled"}`))
	}
}

func (x *exchange) thinking() string {
	return rawjson.Value(x.request.Fields["thinking"]).Get("type").Text()
}

// settleThinking turns off a fixed budget of thinking when a tool loop goes on without its
// thinking, which the models that take such a budget demand.
func (x *exchange) settleThinking() {
	if x.thinking() != "enabled" || !x.messages.Stripped && !x.client.openAI || recall.HasThinking(x.messages.List) {
		return
	}
	for _, message := range slices.Backward(x.messages.List) {
		if message.Role == llm.Assistant {
			return
		}
		if len(message.Content) > 0 && message.Content[0].Type() == "tool_result" {
			x.set("thinking", []byte(`{"type":"disabled"}`))
			return
		}
	}
}

// demandCall holds the reply to a forced choice of tool. A model that refuses one is asked in
// words, in a hidden turn, so that later requests keep their cache and their thinking.
func (x *exchange) demandCall() {
	choice := rawjson.Value(x.request.Fields["tool_choice"])
	if kind := choice.Get("type").Text(); kind != "any" && kind != "tool" {
		return
	}
	x.mustCall, x.tool = true, choice.Get("name").Text()
	if model, _ := claudemodel.Lookup(x.model); model.TakesForcedChoice(x.thinking()) {
		return
	}
	free, demand := []byte(`{"type":"auto"}`), "System: Answer by calling one of the tools."
	if choice.Get("disable_parallel_tool_use").IsTrue() {
		free = []byte(`{"type":"auto","disable_parallel_tool_use":true}`)
	}
	if x.tool != "" {
		demand = "System: Answer by calling the tool " + x.tool + "."
	}
	x.set("tool_choice", free)
	words := llm.Content{llm.Text(demand)}
	switch messages := x.request.Messages; {
	case messages[len(messages)-1].Role == llm.System: // a user's turn may not follow one
		x.hide(llm.Message{Role: llm.System, Content: words})
	case !awaitsServerTool(messages): // the API takes no words until it has run
		x.hide(llm.Message{Role: llm.User, Content: words})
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
