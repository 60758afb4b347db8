package external

import (
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client has only a result's text to say how a call ended: OpenAI's format has no error flag, and
// many frameworks do not set Claude's. These are the texts that frameworks write in place of a
// tool's own output. Each list holds beginnings.
var (
	// The call certainly did not run, so it leaves the history.
	notRunTexts = []string{
		"Not run:", // for any client to use

		"The tool call was denied.", "Tool not executed - ", // pydantic-ai
		"User rejected the tool call for ",                    // LangChain
		"Tool execution was not approved.",                    // OpenAI Agents SDK
		"Tool call execution denied", "Tool execution denied", // Vercel AI SDK

		// Claude Code
		"The user doesn't want to proceed with this tool use.", "The user doesn't want to take this action right now.",
		"Claude requested permissions to ", "Permission to use ", "Permission for this action was denied", "Permission for this action has been denied",
		"Permission for this tool use was denied", "PreToolUse:", "InputValidationError: ", "No such tool available: ",
	}
	// The call ran, or may have, and failed.
	failureTexts = []string{
		"An error occurred while running the tool.", // OpenAI Agents SDK
		"[Request interrupted by user",              // Claude Code
	}
	// These are endings.
	failureEndings = []string{
		"Fix the errors and try again.",                                    // pydantic-ai
		"Please fix your mistakes.", "Please fix the error and try again.", // LangChain
	}
)

const (
	// clearedText is what Claude Code leaves of an old result to save room.
	clearedText = "[Old tool result content cleared]"
	// errorTag is what Claude Code puts around its own errors.
	errorTag = "<tool_use_error>"
)

// statusOf returns how a client says that a call ended: ok, failed, unknown or not_run.
func (p *Policy) statusOf(result llm.ToolResult) journal.Status {
	text := strings.TrimLeftFunc(unwrapped(result.Text), unicode.IsSpace)
	reason := strings.TrimPrefix(strings.TrimPrefix(text, errorTag), "Error: ")
	begins := func(start string) bool { return strings.HasPrefix(reason, start) }
	ends := func(end string) bool { return strings.HasSuffix(strings.TrimSpace(text), end) }
	switch {
	case feedback.SaysNoEffect(reason), slices.ContainsFunc(notRunTexts, begins) && (result.IsError || !begins("Permission to use ")):
		return journal.StatusNotRun
	case feedback.SaysUnknown(reason):
		return journal.StatusUnknown
	case result.IsError, p.errorPattern.MatchString(text), slices.ContainsFunc(failureTexts, begins), slices.ContainsFunc(failureEndings, ends):
		return journal.StatusFailed
	}
	return journal.StatusOK
}

// unwrapped returns the text inside {"type":"text","text":...}, the form in which the OpenAI Agents
// SDK for TypeScript sends its own messages. It returns any other text as it is.
func unwrapped(text string) string {
	if !strings.HasPrefix(text, `{"type":"text","text":`) {
		return text
	}
	object, _ := rawjson.ParseObject([]byte(text))
	return object.Get("text").Text()
}

// hasErrorMember reports whether text is a JSON object whose member "error" says that there was one.
func hasErrorMember(text string) bool {
	if !strings.Contains(text, `"error"`) {
		return false
	}
	object, _ := rawjson.ParseObject([]byte(text))
	value := object.Get("error")
	return !value.IsNull() && !slices.Contains([]string{`false`, `""`, `0`, `{}`, `[]`}, string(value))
}
