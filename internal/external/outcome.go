package external

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client has only a result's text to say how a call ended: OpenAI's formats have no error flag, and
// many frameworks do not set Claude's. So the texts that frameworks write in place of a tool's own
// output are known here. A denial that gives its own reason has no such text, and counts as a call.

// A knownText is the beginning of such a text. A * in it stands for part of one line.
type knownText struct {
	start  string
	status journal.Status
	// flagged says that it counts only with the error flag, since a tool's own output may begin so.
	flagged bool
}

var knownTexts = []knownText{
	{start: "Not run:", status: journal.StatusNotRun}, // for any client to use

	// pydantic-ai
	{start: "The tool call was denied.", status: journal.StatusNotRun},
	{start: "Tool not executed - ", status: journal.StatusNotRun},

	// LangChain
	{start: "User rejected the tool call for ", status: journal.StatusNotRun},
	{start: "Tool call limit exceeded. Do not ", status: journal.StatusNotRun},
	{start: "Tool '*' failed after * attempt", status: journal.StatusFailed},

	// OpenAI Agents SDK
	{start: "Tool execution was not approved.", status: journal.StatusNotRun},
	{start: "An error occurred while parsing tool arguments.", status: journal.StatusNotRun},
	{start: "Multiple handoffs detected, ignoring this one.", status: journal.StatusNotRun},
	{start: "Tool '*' timed out after ", status: journal.StatusUnknown},
	{start: "An error occurred while running the tool.", status: journal.StatusFailed},
	{start: "Tool execution failed. Error details are redacted.", status: journal.StatusFailed},

	// Vercel AI SDK. See also [thrownError].
	{start: "Tool call execution denied", status: journal.StatusNotRun},
	{start: "Tool execution denied", status: journal.StatusNotRun},
	{start: "AI_InvalidToolInputError: ", status: journal.StatusNotRun},

	// Claude Code
	{start: "The user doesn't want to proceed with this tool use.", status: journal.StatusNotRun},
	{start: "The user doesn't want to take this action right now.", status: journal.StatusNotRun},
	{start: "Claude requested permissions to ", status: journal.StatusNotRun},
	{start: "Permission to use * has been denied", status: journal.StatusNotRun, flagged: true},
	{start: "Permission for this * was denied", status: journal.StatusNotRun, flagged: true},
	{start: "Permission for this action has been denied", status: journal.StatusNotRun, flagged: true},
	{start: "Permission for this action was not settled", status: journal.StatusNotRun, flagged: true},
	{start: "PreToolUse:", status: journal.StatusNotRun, flagged: true},
	{start: "InputValidationError: ", status: journal.StatusNotRun, flagged: true},
	{start: "No such tool available: ", status: journal.StatusNotRun, flagged: true},
	{start: "[Tool call skipped: ", status: journal.StatusNotRun},
	{start: "[Tool call not run: ", status: journal.StatusNotRun},
	{start: "[Tool call refused by user]", status: journal.StatusNotRun},
	{start: "[Tool call ", status: journal.StatusUnknown}, // interrupted, stopped while running, and the like
	{start: "[Tool result missing due to internal error]", status: journal.StatusUnknown},
	{start: "[Request interrupted by user", status: journal.StatusUnknown},
	{start: "The tool call was interrupted before a result was ", status: journal.StatusUnknown},
	{start: `MCP server "*" tool "*" timed out after `, status: journal.StatusUnknown},
}

var failureEndings = []string{
	"Fix the errors and try again.",                                    // pydantic-ai
	"Please fix your mistakes.", "Please fix the error and try again.", // LangChain
}

// thrownError matches an exception as JavaScript prints it, which is all that Vercel's SDK says of one.
var thrownError = regexp.MustCompile(`^\w{0,60}(Error|Exception)(: |$)`)

const (
	// clearedText is what Claude Code leaves of an old result to save room.
	clearedText = "[Old tool result content cleared]"
	// errorTag is what Claude Code puts around its own errors.
	errorTag = "<tool_use_error>"
)

// statusOf returns how a client says that a call ended: ok, failed, unknown or not_run.
func (p *Policy) statusOf(result llm.ToolResult) journal.Status {
	text := strings.TrimLeftFunc(unwrapped(result.Text), unicode.IsSpace)
	reason, tagged := strings.CutPrefix(text, errorTag)
	reason = strings.TrimPrefix(reason, "Error: ")
	isError := result.IsError || tagged
	switch {
	case feedback.SaysNoEffect(reason):
		return journal.StatusNotRun
	case feedback.SaysUnknown(reason):
		return journal.StatusUnknown
	}
	opening := firstLine(reason)
	for _, known := range knownTexts {
		if (isError || !known.flagged) && known.begins(opening) {
			return known.status
		}
	}
	ends := func(end string) bool { return strings.HasSuffix(strings.TrimSpace(text), end) }
	if isError || p.errorPattern.MatchString(text) || thrownError.MatchString(firstLine(text)) || slices.ContainsFunc(failureEndings, ends) {
		return journal.StatusFailed
	}
	return journal.StatusOK
}

// firstLine is empty for JSON, which no known text is. That spares most results the search.
func firstLine(text string) string {
	const enough = 400
	if strings.HasPrefix(text, "{") {
		return ""
	}
	line, _, _ := strings.Cut(text[:min(len(text), enough)], "\n")
	return line
}

func (k knownText) begins(line string) bool {
	if line == "" {
		return false
	}
	part, parts, more := strings.Cut(k.start, "*")
	line, found := strings.CutPrefix(line, part)
	for found && more {
		part, parts, more = strings.Cut(parts, "*")
		_, line, found = strings.Cut(line, part)
	}
	return found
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

// withoutReminders takes off the notes that Claude Code adds after a result, if the result is JSON.
// In other text, they cannot be told from the tool's own words.
func withoutReminders(text string) string {
	if !strings.HasSuffix(strings.TrimSpace(text), "</system-reminder>") {
		return text
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(new(json.RawMessage)) != nil {
		return text
	}
	value, rest := text[:decoder.InputOffset()], text[decoder.InputOffset():]
	if !strings.HasPrefix(strings.TrimSpace(rest), "<system-reminder>") {
		return text
	}
	return value
}

// hasErrorMember reports whether text is a JSON object whose member "error" says that there was one, or an
// MCP result that says so.
func hasErrorMember(text string) bool {
	if !strings.Contains(text, `rror"`) {
		return false
	}
	object, _ := rawjson.ParseObject([]byte(text))
	value := object.Get("error")
	return object.Get("isError").IsTrue() || !value.IsNull() && !slices.Contains([]string{`false`, `""`, `0`, `{}`, `[]`}, string(value))
}
