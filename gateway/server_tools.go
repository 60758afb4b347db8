package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// The API runs server tools, and the tools of a request's mcp_servers, before the gateway sees their
// calls. No rule can be applied to those calls, so a request is refused if it offers such a tool and
// the policy restricts it.

const codeUncheckable = "tool_not_checkable"

func (x *exchange) checkServerTools() *failure {
	policy := x.settings.policy
	if x.settings.Policy.Observe || !policy.RestrictsAny() {
		return nil
	}
	var names []string
	for _, tool := range x.request.declared {
		if actsAtTheAPI(tool) {
			names = append(names, tool.Name())
		}
	}
	for server := range x.request.field("mcp_servers").Elements() {
		name := server.Get("name").Text()
		enabled, isComplete := enabledTools(server, x.request.declared)
		if !isComplete {
			return refusal(http.StatusBadRequest, codeUncheckable, "the API would run any tool of the MCP server %.100q, where the gateway's rules cannot be applied. "+
				"In its mcp_toolset, set default_config.enabled to false and enable each tool by name; or call the server from your program", name)
		}
		for _, tool := range enabled {
			names = append(names, "mcp__"+name+"__"+tool)
		}
	}
	if at := slices.IndexFunc(names, policy.Restricts); at >= 0 {
		return refusal(http.StatusBadRequest, codeUncheckable, "the API would run the tool %.200q, where the gateway's rules for it cannot be applied. "+
			"Leave it out of the request, or have those rules make an exception for it", names[at])
	}
	return nil
}

// actsAtTheAPI reports whether a named tool is run by the API. A search among the request's own tools does not count.
func actsAtTheAPI(tool llm.Tool) bool {
	kind := rawjson.Value(tool).Get("type").Text()
	return llm.IsServerToolType(kind) && !strings.HasPrefix(kind, "tool_search_tool") && tool.Name() != ""
}

// enabledTools returns the tools of an MCP server that a request enables by name, and reports whether it disables all others.
func enabledTools(server rawjson.Value, tools []llm.Tool) (names []string, isComplete bool) {
	isOff := func(config rawjson.Value) bool { return string(config.Get("enabled")) == "false" }
	if older := server.Get("tool_configuration"); older.IsObject() { // the connector's first version has no toolsets
		for name := range older.Get("allowed_tools").Elements() {
			names = append(names, name.Text())
		}
		isComplete = isOff(older) || len(names) > 0
	}
	for _, tool := range tools {
		toolset := rawjson.Value(tool)
		if toolset.Get("mcp_server_name").Text() != server.Get("name").Text() {
			continue
		}
		if isComplete = isOff(toolset.Get("default_config")); !isComplete {
			return nil, false
		}
		for name, config := range toolset.Get("configs").Members() {
			if !isOff(config) {
				names = append(names, string(name))
			}
		}
	}
	return names, isComplete
}
