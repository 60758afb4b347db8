package toolgatetest

// A model is what one of the API's models accepts.
type model struct {
	maxOutput      int64
	thinking       string // the values of thinking.type, separated by spaces
	disablesToHigh bool   // thinking can be disabled only up to effort high
	forcedTools    bool   // tool_choice any and tool
	sampling       bool   // under the old API version
	prefill        bool
	systemMessages bool
	bindsHistory   bool
	plainKeywords  bool // a strict schema may have no keyword that is not standard
	noXHigh        bool // effort xhigh
}

// anyModel stands for a model whose rules are not known.
var anyModel = model{
	maxOutput: 128_000, thinking: "adaptive between_tools enabled disabled",
	forcedTools: true, sampling: true, prefill: true, systemMessages: true,
}

func findModel(id string) (m model, known bool) {
	m = model{maxOutput: 128_000, thinking: "adaptive"}
	switch id {
	case "claude-opus-5-6", "claude-sonnet-5-6":
		m.systemMessages, m.bindsHistory, m.plainKeywords = true, true, true
	case "claude-opus-5-5", "claude-fable-5-2", "claude-fable-5-1", "claude-mythos-5-2", "claude-mythos-5-1":
		m.systemMessages, m.bindsHistory = true, true
	case "claude-sonnet-5-5":
		m.thinking, m.systemMessages, m.bindsHistory = "adaptive between_tools", true, true
	case "claude-fable-5", "claude-mythos-5":
		m.forcedTools, m.systemMessages = true, true
	case "claude-haiku-5-5", "claude-opus-5":
		m.thinking, m.disablesToHigh, m.forcedTools, m.systemMessages = "adaptive disabled", true, true, true
	case "claude-sonnet-5", "claude-opus-4-8":
		m.thinking, m.forcedTools, m.systemMessages = "adaptive disabled", true, true
	case "claude-opus-4-7":
		m.thinking, m.forcedTools = "adaptive disabled", true
	case "claude-opus-4-6", "claude-sonnet-4-6":
		m.thinking, m.forcedTools, m.sampling, m.noXHigh = "adaptive enabled disabled", true, true, true
	case "claude-opus-4-5", "claude-opus-4-5-20251101", "claude-haiku-4-5", "claude-haiku-4-5-20251001":
		m = model{maxOutput: 64_000, thinking: "enabled disabled", forcedTools: true, sampling: true, prefill: true, noXHigh: true}
	default:
		return anyModel, false
	}
	return m, true
}
