package logs

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A log whose calls were not understood must not pass for a clean one. So where a record gave no
// call, it is searched for the signs of one in any format. For the records that gave some, see sighting.go.

const (
	unknownCalls = "it seems to hold tool calls, in a form that cannot be read"
	noContent    = "tools were called, but the calls' arguments were not recorded; turn on the capture of message content in the instrumentation"
)

var (
	// These are the names of members that hold calls, or the values of "type" in a call, in lower case
	// and without punctuation.
	callWords = []string{"toolcall", "toolcalls", "tooluse", "tooluses", "functioncall", "functioncalls", "toolinvocation", "toolinvocations"}
	// These are the names of members that only calls and results have.
	callIDWords = []string{"toolcallid", "tooluseid"}
	// callInText matches the ways in which models write a call as text, in which Python prints one,
	// and in which an API streams one.
	callInText = regexp.MustCompile(`(?m)^\s*(<tool_call>|<function_?calls?>|<function=|<use_mcp_tool>|\[TOOL_CALLS\]|Action:\s*\{\s*"name"|Action Input:)|` +
		`tool_calls(=|': )\[[{A-Z]|ToolUseBlock\(|'type': '(tool_use|function_call)'|` +
		`^data: .*("type": ?"(tool_use|function_call)"|"tool_calls": ?\[\{)`)
)

// noteUnread sets unread if a piece has no calls although the record that it was made of seems to.
func (p *piece) noteUnread(record rawjson.Value) {
	if p.hasCalls() || p.err != nil {
		return
	}
	isSign := func(it *item) bool {
		return it.kind == resultItem || it.kind == textItem && it.role == llm.Assistant && holdsCallInText(it.data)
	}
	if slices.ContainsFunc(p.items, isSign) || seemsToHoldCalls(record) {
		p.unread = unknownCalls
	}
}

func (p *piece) noteUnreadReply(reply rawjson.Value, saysItCalled bool) {
	p.hasUnreadReply = p.replyAt > 0 && !slices.ContainsFunc(p.items[p.replyAt:], isCall) && !p.repliesWithAll && (saysItCalled || seemsToHoldCalls(reply))
}

func mentionsCalls(text []byte) bool {
	return slices.ContainsFunc([]string{"ool", "OOL", "unction", "Action"}, func(part string) bool { return bytes.Contains(text, []byte(part)) })
}

func holdsCallInText(text rawjson.Value) bool {
	return mentionsCalls(text) && callInText.Match(text.Bytes())
}

func seemsToHoldCalls(value rawjson.Value) bool { return holdsSignOfCall(value, 0) }

// seemsToHoldAnyCalls is for a value of which nothing was read.
func (d *decoder) seemsToHoldAnyCalls(value rawjson.Value) bool {
	return seemsToHoldCalls(value) || d.sightings(object{{value: value}}, false) != nil
}

func holdsSignOfCall(value rawjson.Value, depth int) bool {
	const deepest = 12
	if depth > deepest || !mentionsCalls(value) {
		return false
	}
	if value = unquoted(value); value.IsString() {
		return holdsCallInText(value)
	}
	for element := range value.Elements() {
		if holdsSignOfCall(element, depth+1) {
			return true
		}
	}
	o := objectOf(value)
	return !isServerPart(o.text("type")) && slices.ContainsFunc(o, func(m member) bool {
		switch name := plainWord(m.name); {
		case slices.Contains(callWords, name):
			return isFilled(unquoted(m.value)) && !isToolChoice(m.value)
		case slices.Contains(callIDWords, name):
			return m.value.Text() != ""
		case name == "type" || name == "partkind" || name == "kind" || name == "role" || name == "from":
			return slices.Contains(callWords, plainWord(m.value.Bytes()))
		case name == "toolname" || name == "tool":
			return m.value.IsString() && o.has("arguments", "args", "input", "tool_input", "parameters", "params")
		case name == "tools" || name == "functions" || name == "system":
			return false
		case name == "content" || name == "text": // what people and models say about calls is not a call
			return isContainer(m.value) && holdsSignOfCall(m.value, depth+1)
		}
		return holdsSignOfCall(m.value, depth+1)
	})
}

// isToolChoice is true of a request's function_call, which only names the function that must be called.
func isToolChoice(value rawjson.Value) bool {
	o := objectOf(value)
	return len(o) == 1 && o.has("name")
}

func plainWord(text []byte) string {
	word := make([]byte, 0, 24)
	for _, c := range text[:min(len(text), cap(word))] {
		if c != '_' && c != '-' {
			word = append(word, c|0x20)
		}
	}
	return string(word)
}
