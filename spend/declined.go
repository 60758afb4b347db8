package spend

import (
	"slices"

	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// A model that declines reports its tokens whether or not they are billed, and no member of the
// usage says which. This file works that out by Anthropic's rule: a model that declines after it
// has begun its output is billed, and one that declines before is billed only in some categories.

// A billing says whether the API charges for a model call.
type billing int

const (
	billed billing = iota
	notBilled
	perhapsBilled // counted as an upper bound
)

// billingOfRefusal returns the billing of a refusal that came before any output.
func billingOfRefusal(category string) billing {
	switch category {
	case "bio", "frontier_llm", "reasoning_extraction":
		return billed
	case "", "cyber", "cryptanalysis", "general_harms":
		return notBilled
	}
	return perhapsBilled
}

// markDeclined sets the billing and the speed of the calls of each model that declined.
func markDeclined(calls []modelCall, asked terms, reply *llm.Reply) {
	refused := reply.StopReason == llm.StopRefusal
	fellBack := slices.ContainsFunc(calls, func(c modelCall) bool { return c.kind == "fallback_message" })
	if !refused && !fellBack {
		return
	}
	turns := turnsOfModels(calls)
	if len(turns) == 0 {
		return
	}
	triggers, lastModelWrote := readFallbacks(reply.Content)
	earlier, last := turns[:len(turns)-1], turns[len(turns)-1]
	if refused && !lastModelWrote {
		last.markIfSilent(billingOfRefusal(gjson.GetBytes(reply.StopDetails, "category").Str))
	}
	if !fellBack {
		return
	}
	for i, turn := range earlier {
		turn.setSpeed(asked)
		if len(triggers) == len(earlier) && triggers[i].IsObject() {
			turn.markIfSilent(billingOfRefusal(triggers[i].Get("category").Str))
		} else {
			turn.markIfSilent(perhapsBilled)
		}
	}
}

// readFallbacks returns the trigger of each fallback block, and whether any block follows the last.
func readFallbacks(content llm.Content) (triggers []gjson.Result, followed bool) {
	for _, block := range content {
		followed = block.Type() != "fallback"
		if !followed {
			triggers = append(triggers, gjson.GetBytes(block, "trigger"))
		}
	}
	return triggers, followed
}

// A modelTurn is the calls that one model made to answer a request: several, if it ran server tools.
type modelTurn []*modelCall

// turnsOfModels leaves out compaction and advisors, which are billed whatever the answer is.
func turnsOfModels(calls []modelCall) []modelTurn {
	var turns []modelTurn
	for i := range calls {
		call := &calls[i]
		if call.kind != "" && call.kind != "message" && call.kind != "fallback_message" {
			continue
		}
		if len(turns) == 0 || turns[len(turns)-1][0].model != call.model {
			turns = append(turns, nil)
		}
		turns[len(turns)-1] = append(turns[len(turns)-1], call)
	}
	return turns
}

// markIfSilent sets the billing of a turn that had no output, unless it is certainly billed.
func (t modelTurn) markIfSilent(b billing) {
	if b == billed || slices.ContainsFunc(t, func(c *modelCall) bool { return c.tokens.Output != 0 }) {
		return
	}
	for _, call := range t {
		call.billing = b
	}
}

// setSpeed is for a turn that another model took over, since usage states only the last one's speed.
// The requested model ran at the requested speed. A fallback may have run at either.
func (t modelTurn) setSpeed(asked terms) {
	for _, call := range t {
		switch {
		case call.model == asked.model:
			call.speed = asked.speed
		case slices.Contains(asked.fastFallbacks, call.model):
			call.speed, call.billing = "fast", perhapsBilled
		default:
			call.speed = "standard"
		}
	}
}
