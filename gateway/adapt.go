package gateway

import (
	"slices"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// adapt fits a request to the model that answers it, where the client wrote it for another.
func (x *exchange) adapt() {
	if !x.request.translated && !x.changesNothing() { // a translation has done so already
		x.relabelImages()
	}
	x.fitToModel(x.request.model != x.request.askedModel)
}

// fallBackTo makes the request one for another model, for the rest of the exchange.
func (x *exchange) fallBackTo(model string) {
	x.request.model, x.request.cache.opening = model, nil
	if x.request.answeredBy != nil {
		*x.request.answeredBy = model
	}
	x.fitToModel(true)
}

func (x *exchange) fitToModel(replaced bool) {
	if replaced {
		x.dropSampling()
		x.fitEffort()
		x.replaceRefusedThinking()
		x.fitMaxTokens()
	}
	x.settleThinking()
	if replaced || x.request.translated {
		x.demandCall()
	}
}

// dropSampling drops what a program set for the model that it named, since newer ones refuse it.
// A translation has already put it in the form that the older ones take.
func (x *exchange) dropSampling() {
	if model, _ := claudemodel.Lookup(x.request.model); !model.Sampling || !x.request.translated {
		for _, name := range claudemodel.SamplingMembers {
			x.request.remove(name)
		}
	}
}

func (x *exchange) fitEffort() {
	model, known := claudemodel.Lookup(x.request.model)
	config := x.request.field("output_config")
	wanted := config.Get("effort").Text()
	switch nearest := model.NearestEffort(wanted); {
	case !known || nearest == wanted || !slices.Contains(claudemodel.Efforts, wanted): // the API names a wrong value
	case nearest != "":
		x.request.set("output_config", config.With(rawjson.Member{Name: "effort", Value: encodeJSON(nearest)}))
	case string(config.Without("effort")) == "{}":
		x.request.remove("output_config")
	default:
		x.request.set("output_config", config.Without("effort"))
	}
}

// fitMaxTokens lowers the limit to the model's own, and leaves room under it for more than thinking.
func (x *exchange) fitMaxTokens() {
	r := x.request
	model, known := claudemodel.Lookup(r.model)
	if !known || int64(r.MaxTokens) <= model.MaxOutput {
		return
	}
	r.MaxTokens = int(model.MaxOutput)
	if budget, _ := r.field("thinking").Get("budget_tokens").Count(); budget >= model.MaxOutput {
		r.set("thinking", r.field("thinking").With(rawjson.Member{Name: "budget_tokens", Value: encodeJSON(r.MaxTokens / 2)}))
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
