package gateway

import (
	"regexp"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// The models that take what newer ones answer with 400.
var (
	takesForcedChoice   = lazyPattern(`claude-(3-|(opus|sonnet|haiku)-4|haiku-5-5|(opus|sonnet|fable)-5($|-\d{8}|@))`)
	takesNoThinking     = lazyPattern(`claude-(3-|(opus|sonnet|haiku)-4|haiku-5-5|(opus|sonnet)-5($|-\d{8}|@))`)
	takesThinkingBudget = lazyPattern(`claude-(3-|(opus|sonnet|haiku)-4($|@|-[0-6]))`)
)

func lazyPattern(pattern string) func(model string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(model string) bool { return compiled().MatchString(model) }
}

// adapt fits a request to the model that answers it, where the client wrote it for another.
func (x *exchange) adapt() {
	aliased := x.model != x.askedModel
	if kind := x.thinking(); aliased && (kind == "enabled" && !takesThinkingBudget(x.model) || kind == "disabled" && !takesNoThinking(x.model)) {
		x.set("thinking", []byte(`{"type":"adaptive"}`))
	}
	x.settleThinking()
	if aliased || x.client.openAI {
		x.demandCall()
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
	if takesForcedChoice(x.model) && x.thinking() != "enabled" {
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
