// Package claudemodel is the table of what each Claude model accepts in a request. Package claude
// checks an agent's settings against it, the gateway adapts requests by it, and toolgatetest
// refuses requests by it. Prices are in package spend.
package claudemodel

import (
	"slices"
	"strings"
)

// The values of thinking.type.
const (
	ThinkingAdaptive     = "adaptive"
	ThinkingBudget       = "enabled"
	ThinkingBetweenTools = "between_tools"
	ThinkingDisabled     = "disabled"
)

// MinThinkingBudget is the lowest budget_tokens.
const MinThinkingBudget = 1024

// The values of the anthropic-version header. The SDK sends the new one, under which no model takes sampling members.
const (
	OldVersion = "2023-06-01"
	NewVersion = "2026-10-21"
)

// SamplingMembers are the members of a request that control sampling.
var SamplingMembers = []string{"temperature", "top_p", "top_k"}

// Efforts are the values of output_config.effort, lowest first.
var Efforts = []string{"low", "medium", "high", "xhigh", "max"}

// A Model is what one model accepts. Do not modify its slices.
type Model struct {
	MaxOutput int64    // the highest max_tokens
	Thinking  []string // the values of thinking.type
	Efforts   []string // the values of output_config.effort, lowest first

	HighEffortThinks bool // efforts xhigh and max need adaptive thinking
	ForcedToolChoice bool // tool_choice any and tool, unless thinking has a budget
	Sampling         bool // SamplingMembers, under OldVersion
	Prefill          bool // a final assistant turn
	SystemMessages   bool // role system among the messages
	Compaction       bool // the compact edit of context_management
	InferenceGeo     bool
	SignsHistory     bool // a thinking signature also covers the tools, the system prompt and earlier messages
	StandardKeywords bool // a strict schema may have only standard keywords

	Retired bool // the Claude API no longer serves it, though a cloud may
}

// TakesThinking reports whether the model accepts this thinking.type at this effort, which may be empty.
func (m Model) TakesThinking(kind, effort string) bool {
	if m.HighEffortThinks && kind != ThinkingAdaptive && (effort == "xhigh" || effort == "max") {
		return false
	}
	return slices.Contains(m.Thinking, kind)
}

// TakesForcedChoice reports whether the model accepts tool_choice any or tool beside this thinking.type.
func (m Model) TakesForcedChoice(thinking string) bool {
	return m.ForcedToolChoice && thinking != ThinkingBudget
}

// NearestEffort returns the model's highest effort that is not above the wanted one, or else its
// lowest. It is empty if none is wanted or the model has none.
func (m Model) NearestEffort(wanted string) string {
	if wanted == "" || len(m.Efforts) == 0 {
		return ""
	}
	nearest := m.Efforts[0]
	for _, level := range m.Efforts {
		if slices.Index(Efforts, level) <= slices.Index(Efforts, wanted) {
			nearest = level
		}
	}
	return nearest
}

var table = newTable()

// newTable describes each generation by how it differs from the one before.
func newTable() map[string]Model {
	models := map[string]Model{}
	add := func(m Model, names ...string) {
		for _, name := range names {
			models["claude-"+name] = m
		}
	}
	with := func(m Model, change func(*Model)) Model {
		change(&m)
		return m
	}

	v3 := Model{MaxOutput: 4096, Thinking: []string{ThinkingDisabled}, ForcedToolChoice: true, Sampling: true, Prefill: true, Retired: true}
	add(v3, "3-opus", "3-sonnet", "3-haiku")
	add(with(v3, func(m *Model) { m.MaxOutput = 8192 }), "3-5-sonnet", "3-5-haiku")

	v4 := with(v3, func(m *Model) { m.MaxOutput, m.Thinking = 64_000, []string{ThinkingBudget, ThinkingDisabled} })
	add(v4, "3-7-sonnet", "sonnet-4", "sonnet-4-0", "sonnet-4-5")
	add(with(v4, func(m *Model) { m.MaxOutput = 32_000 }), "opus-4", "opus-4-0", "opus-4-1")

	v45 := with(v4, func(m *Model) { m.Retired = false })
	add(v45, "haiku-4-5")
	add(with(v45, func(m *Model) { m.Efforts = []string{"low", "medium", "high"} }), "opus-4-5")

	v46 := with(v45, func(m *Model) {
		m.MaxOutput = 128_000
		m.Thinking = []string{ThinkingAdaptive, ThinkingBudget, ThinkingDisabled}
		m.Efforts = []string{"low", "medium", "high", "max"}
		m.Prefill, m.Compaction, m.InferenceGeo = false, true, true
	})
	add(v46, "opus-4-6", "sonnet-4-6")

	v47 := with(v46, func(m *Model) {
		m.Thinking = []string{ThinkingAdaptive, ThinkingDisabled}
		m.Efforts = Efforts
		m.Sampling = false
	})
	add(v47, "opus-4-7")

	v48 := with(v47, func(m *Model) { m.SystemMessages = true })
	add(v48, "opus-4-8", "sonnet-5")
	add(with(v48, func(m *Model) { m.HighEffortThinks = true }), "opus-5", "haiku-5-5")

	fable := with(v48, func(m *Model) { m.Thinking = []string{ThinkingAdaptive} })
	add(fable, "fable-5", "mythos-5")

	v55 := with(fable, func(m *Model) { m.ForcedToolChoice, m.SignsHistory = false, true })
	add(v55, "opus-5-5", "fable-5-1", "fable-5-2", "mythos-5-1", "mythos-5-2")
	add(with(v55, func(m *Model) {
		m.Thinking, m.HighEffortThinks = []string{ThinkingAdaptive, ThinkingBetweenTools}, true
	}), "sonnet-5-5")

	add(with(v55, func(m *Model) { m.StandardKeywords = true }), "opus-5-6", "sonnet-5-6")
	return models
}

// Lookup returns what a model accepts. The id may be an alias, a dated snapshot, or Bedrock's or
// Vertex's form of either. An unknown id gets the rules of the newest model, which accepts the least.
func Lookup(id string) (m Model, known bool) {
	m, known = table[baseName(id)]
	if !known {
		m = table["claude-sonnet-5-6"]
	}
	return m, known
}

// Served reports whether the Claude API itself answers to exactly this id.
func Served(id string) bool {
	if id == "claude-opus-4-5-20251101" || id == "claude-haiku-4-5-20251001" {
		return true
	}
	m, known := table[id]
	return known && !m.Retired
}

// baseName takes off a cloud's prefix, and any date or version: us.anthropic.claude-opus-4-5-20251101-v1:0
// and claude-opus-4-5@20251101 are both claude-opus-4-5.
func baseName(id string) string {
	name := id[max(strings.LastIndex(id, "claude-"), 0):]
	for _, suffix := range []string{"@", "-20", "-v", "-latest"} {
		name, _, _ = strings.Cut(name, suffix)
	}
	return name
}
