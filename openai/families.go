package openai

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/internal/completions"
)

// targetFor returns what a model's name says about the requests that it takes.
func targetFor(model string) completions.Target {
	target := completions.Target{Model: model, LimitField: "max_tokens"}
	if isFrom(model, "gpt-", 5, 0) || isFrom(model, "o", 1, 0) {
		target.LimitField = "max_completion_tokens"
	}
	// These models reason by default, and Chat Completions refuses that beside tools.
	target.ToolsNeedNoReasoning = isFrom(model, "gpt-", 5, 6)
	target.NeedsReasoningContent = strings.HasPrefix(model, "deepseek-") && !strings.Contains(model, ":") // a tag marks a local copy
	target.NeedsThoughtSignature = isFrom(model[strings.LastIndex(model, "/")+1:], "gemini-", 3, 0)
	return target
}

// isFrom reports whether a model is of the family with that prefix, in that version or a later one.
func isFrom(model, prefix string, major, minor int) bool {
	version, inFamily := strings.CutPrefix(model, prefix)
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor) // what it cannot read stays 0
	if hasMajor >= 10 {                                       // Azure writes gpt-3.5 as gpt-35
		hasMajor, hasMinor = hasMajor/10, hasMajor%10
	}
	return inFamily && cmp.Or(hasMajor-major, hasMinor-minor) >= 0
}
