package completions

import (
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// readUsage translates a completion's usage, or returns nil if it holds no counts.
func readUsage(usage rawjson.Value) *llm.Usage {
	prompt, hasPrompt := usage.Get("prompt_tokens").Count()
	output, hasOutput := usage.Get("completion_tokens").Count()
	if !hasPrompt || !hasOutput || prompt == 0 { // zeros are how some servers say that they did not count
		return nil
	}
	// The prompt includes what was read from the cache and written to it. OpenAI's names come first.
	details := usage.Get("prompt_tokens_details")
	read := largestCount(details.Get("cached_tokens"), usage.Get("prompt_cache_hit_tokens"), usage.Get("cached_tokens"))
	written := largestCount(details.Get("cache_write_tokens"), details.Get("cache_creation_tokens"), usage.Get("cache_creation_input_tokens"))
	read = min(read, prompt)
	written = min(written, prompt-read)
	total := largestCount(usage.Get("total_tokens")) // some servers count reasoning only here
	return &llm.Usage{
		Tokens:        llm.Tokens{Input: prompt - read - written, CacheRead: read, CacheWrite: written, Output: max(output, total-prompt)},
		OutputDetails: llm.OutputDetails{Thinking: largestCount(usage.Get("completion_tokens_details").Get("reasoning_tokens"))},
	}
}

func largestCount(values ...rawjson.Value) (largest int64) {
	for _, value := range values {
		n, _ := value.Count()
		largest = max(largest, n)
	}
	return largest
}

// serviceTier translates the names that servers have for their ordinary rates.
func serviceTier(name string) string {
	switch name {
	case "default", "auto", "on_demand":
		return "standard"
	}
	return name
}
