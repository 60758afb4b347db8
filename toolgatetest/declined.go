package toolgatetest

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// checkDeclined refuses the blocks of a model that declined which must not be sent back.
func (c *checker) checkDeclined(path string, blocks []any) {
	declined := false
	for i, item := range slices.Backward(blocks) {
		switch kind := kindOf(as[object](item)); kind {
		case "fallback":
			declined = true
		case "tool_use", "thinking", "redacted_thinking", "connector_text":
			if declined {
				c.refuse(fmt.Sprintf("%s.content.%d", path, i), "`%s` blocks before the final `fallback` block must be left out", kind)
			}
		}
	}
}

// removeFreeRefusals takes out of usage the models that declined before any output and are not billed for it.
func (m message) removeFreeRefusals(usage *llm.Usage) {
	var free []string
	for _, b := range m.blocks {
		if kindOf(b.fields) == "fallback" && b.fields["trigger"] != nil && isFreeCategory(b.fields["trigger"]) {
			free = append(free, as[string](as[object](b.fields["from"])["model"]))
		}
	}
	details, _ := decodeObject(encode(m.fields["stop_details"]))
	silent := len(m.blocks) == 0 || kindOf(m.blocks[len(m.blocks)-1].fields) == "fallback"
	if m.fields["stop_reason"] == string(llm.StopRefusal) && silent && usage.Output == 0 && isFreeCategory(details) {
		usage.Tokens = llm.Tokens{}
		if n := len(usage.Iterations); n > 0 {
			free = append(free, usage.Iterations[n-1].Model)
		}
	}
	for _, model := range free {
		wrote := slices.ContainsFunc(usage.Iterations, func(it llm.Iteration) bool { return it.Model == model && it.Output > 0 })
		if !wrote {
			usage.Iterations = slices.DeleteFunc(usage.Iterations, func(it llm.Iteration) bool { return it.Model == model })
		}
	}
}

func isFreeCategory(refusal any) bool {
	return !slices.Contains([]string{"bio", "frontier_llm", "reasoning_extraction"}, as[string](as[object](refusal)["category"]))
}
