package toolgatetest

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
)

// The estimates are plausible, and no more: the real tokenizer is not public.
const (
	bytesPerToken = 4
	toolsOverhead = 300  // tokens of the instructions that the API adds when there are tools
	mediaTokens   = 1000 // for each image or PDF
)

func tokensIn(bytes int) int64 { return int64(bytes/bytesPerToken + 1) }

// inputTokens looks at the prompt alone, so that a count agrees with the request that follows it.
func (c *checker) inputTokens() int64 {
	size := -c.mediaBytes
	for _, block := range c.req.System {
		size += len(block)
	}
	for _, tool := range c.req.Tools {
		if !gjson.GetBytes(tool, "defer_loading").Bool() {
			size += len(tool)
		}
	}
	for _, message := range c.req.Messages {
		for _, block := range message.Content {
			size += len(block)
		}
	}
	tokens := tokensIn(max(size, 0)) + c.media*mediaTokens
	if len(c.req.Tools) > 0 {
		tokens += toolsOverhead
	}
	return tokens
}

// splitUsage divides usage between message_start and message_delta as the API does: the counts
// come twice, and each of the details only once.
func splitUsage(usage object) (first, last object) {
	first, last = object{}, object{}
	for name, value := range usage {
		switch name {
		case "cache_creation", "service_tier", "inference_geo", "speed":
			first[name] = value
		case "server_tool_use", "iterations", "output_tokens_details":
			last[name] = value
		default:
			first[name], last[name] = value, value
		}
	}
	output, _ := integer(usage["output_tokens"])
	first["output_tokens"] = min(output, 1)
	return first, last
}

func addToBill(bill map[string]llm.Usage, model string, usage llm.Usage) {
	iterations := usage.Iterations
	if len(iterations) == 0 {
		iterations = []llm.Iteration{{Tokens: usage.Tokens}}
	}
	for _, iteration := range iterations {
		name := cmp.Or(iteration.Model, model)
		total := bill[name]
		total.Add(iteration.Tokens)
		bill[name] = total
	}
	total := bill[model]
	total.ServerToolUse.WebSearches += usage.ServerToolUse.WebSearches
	total.ServerToolUse.WebFetches += usage.ServerToolUse.WebFetches
	bill[model] = total
}
