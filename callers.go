package toolgate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A tool's allowed_callers say whether the model may call it directly, from code that the API runs,
// or both. The API treats them as guidance, so the gate enforces them.

const (
	allowedCallers = "allowed_callers"
	codeExecution  = "code_execution_" // how the type of that server tool starts, in every version
)

func hasCaller(callers json.RawMessage, prefix string) bool {
	return slices.ContainsFunc(gjson.ParseBytes(callers).Array(), func(caller gjson.Result) bool { return strings.HasPrefix(caller.Str, prefix) })
}

func allowsCode(callers json.RawMessage) bool { return hasCaller(callers, codeExecution) }

// checkCaller refuses a call that came in a way that the tool does not allow.
func (t *checkedTool) checkCaller(use llm.ToolUse, verdict *journal.Call) {
	callers := t.Fields[allowedCallers]
	var message string
	switch {
	case callers == nil:
		return
	case use.ByCode && !allowsCode(callers):
		message = "this tool cannot be called from code; call it directly"
	case !use.ByCode && !hasCaller(callers, "direct"):
		message = "this tool can be called only from code"
	default:
		return
	}
	verdict.Verdict, verdict.Faults = journal.Refused, []Fault{{Rule: allowedCallers, Message: message}}
}

// checkCodeCallers reports what the API would refuse in a request with tools that code may call.
func (t *template) checkCodeCallers() error {
	runsCode := slices.ContainsFunc(t.Tools, func(tool llm.Tool) bool { return strings.HasPrefix(gjson.GetBytes(tool, "type").Str, codeExecution) })
	choice := gjson.ParseBytes(t.Fields["tool_choice"])
	for _, tool := range t.Tools {
		if tool.Schema() == nil {
			continue
		}
		callers := json.RawMessage(gjson.GetBytes(tool, allowedCallers).Raw)
		switch {
		case !allowsCode(callers):
		case !runsCode:
			return fmt.Errorf("tool %q may be called from code, so the server tools must include code execution", tool.Name())
		case choice.Get("disable_parallel_tool_use").Bool():
			return errors.New("disable_parallel_tool_use cannot be set when code may call tools")
		case choice.Get("name").Str == tool.Name() && !hasCaller(callers, "direct"):
			return fmt.Errorf("tool_choice cannot name %q, which only code may call", tool.Name())
		}
	}
	return nil
}
