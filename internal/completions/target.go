package completions

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/toolgate/toolgate/llm"
)

// A Target is a model on a Chat Completions server, and how its requests differ from others'.
type Target struct {
	Model      string
	LimitField string // the member that limits the reply, on whose name servers differ
	// Own has the members that were set for this model alone, which are sent even where Claude has one of that name.
	Own map[string]json.RawMessage

	// ToolsNeedNoReasoning means that a request with tools must say reasoning_effort "none".
	ToolsNeedNoReasoning bool
	// NeedsReasoningContent means that each assistant message must have the member, if only empty.
	NeedsReasoningContent bool
	// NeedsThoughtSignature means that the first call of each assistant message must have one.
	NeedsThoughtSignature bool
}

// maxToolName is OpenAI's limit, which is half of Claude's.
const maxToolName = 64

// shortName returns a tool's name as the server sees it. A long one ends in a digest, so that it stays unique.
func shortName(name string) string {
	if len(name) <= maxToolName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_" + hex.EncodeToString(sum[:5])
	return name[:maxToolName-len(suffix)] + suffix
}

// fullName undoes [shortName].
func fullName(short string, tools []llm.Tool) string {
	if len(short) == maxToolName {
		for _, tool := range tools {
			if shortName(tool.Name()) == short {
				return tool.Name()
			}
		}
	}
	return short
}
