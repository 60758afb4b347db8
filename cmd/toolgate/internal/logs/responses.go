package logs

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/llm"
)

var (
	// clientCalls are the types of the calls to OpenAI's own tools that the client runs.
	clientCalls = []string{"local_shell_call", "shell_call", "computer_call", "apply_patch_call"}
	// otherItems are the types of items that say nothing to a rule.
	otherItems = []string{"reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "tool_search_output"}
)

// isResponsesItem recognises the items of OpenAI's Responses API other than messages, which have a role.
func isResponsesItem(o object) bool {
	kind := o.text("type")
	isCallOrResult := strings.HasSuffix(kind, "_call") || strings.HasSuffix(kind, "_call_output") || kind == "function_call_result"
	return isCallOrResult && !slices.Contains([]string{"tool_call", "invalid_tool_call"}, kind) || slices.Contains(otherItems, kind)
}

// addResponsesItem also reads the items of the OpenAI Agents SDK for TypeScript. It does not mark the
// start of a message, since the calls that follow one another are one turn.
func (p *piece) addResponsesItem(o object) error {
	id := o.text("call_id", "callId", "id")
	switch kind := o.text("type"); {
	case kind == "function_call":
		return p.addCall(o)
	case kind == "custom_tool_call":
		return p.addCallItem(id, o.text("name"), customInput(o.get("input")))
	case slices.Contains(clientCalls, kind):
		return p.addCallItem(id, strings.TrimSuffix(kind, "_call"), o.get("action", "operation"))
	case strings.HasSuffix(kind, "_call_output"), kind == "function_call_result":
		output := o.get("output")
		if kind == "function_call_result" && output.Get("type").Text() == "text" {
			output = output.Get("text")
		}
		p.addResult(id, o.text("name"), output, o.text("status") == "failed")
	case !slices.Contains(otherItems, kind):
		p.addBlock(llm.Assistant, hostedResult)
	}
	return nil
}

// hostedResult stands for the work of a tool that the API ran, which gave the model an outsider's text.
var hostedResult = llm.Block(`{"type":"hosted_tool_result"}`)

// addResponseMembers reads what a response says of itself and repeats of its request.
func (p *piece) addResponseMembers(response object) {
	if p.trace == "" {
		p.id = response.text("id")
	}
	if previous := response.text("previous_response_id"); previous != "" && p.trace == "" {
		p.previousResponse, p.form = previous, addition
	}
	if p.tools == nil {
		p.addTools("tools", response.get("tools"))
	}
}

// isCodexLine recognises a line of a Codex session, which wraps Responses items.
func isCodexLine(o object) bool {
	return o.has("timestamp") && o.has("type") && o.get("payload").IsObject() &&
		slices.Contains([]string{"response_item", "session_meta", "turn_context", "event_msg", "compacted"}, o.text("type"))
}

func (d *decoder) readCodexLine(line object) {
	if payload := line.get("payload"); line.text("type") == "response_item" && isMessage(objectOf(payload)) {
		d.readLooseMessage(payload, line)
	}
}
