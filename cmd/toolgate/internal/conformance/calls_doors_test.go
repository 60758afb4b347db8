//go:build unix

package conformance_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
)

// callsDoors are those at which a program asks before it runs each call, and reports afterwards.
var callsDoors = map[string]door{
	"calls API":    {open: openCallsAPI, skip: hasUnknownTool},
	"hook":         {open: openLocalHook, skip: hasUnknownTool},
	"hook by HTTP": {open: openHTTPHook, skip: hasUnknownTool},
}

// hasUnknownTool reports a call that a program or MCP itself would answer, since it has no such tool.
func hasUnknownTool(c conversation) bool { return c.turns[0][0].want == "refused unknown-tool" }

// oneAtATime returns a program that runs each call which mayRun allows.
func (p *project) oneAtATime(mayRun func(run string, use llm.ToolUse) bool, report func(run string, use llm.ToolUse, text string, failed bool)) func(conversation) {
	return func(c conversation) {
		run := rand.Text()
		for i, turn := range c.turns {
			for j, call := range turn {
				if use := call.use(i, j); mayRun(run, use) {
					text, failed := p.runTool(call.tool, call.input)
					report(run, use, text, failed)
				}
			}
		}
	}
}

func openCallsAPI(p *project) func(conversation) {
	key := p.newKey()
	_, url := p.start("serve", "--listen", "127.0.0.1:0", "--no-model")
	return p.oneAtATime(func(run string, use llm.ToolUse) bool {
		answer := p.post(url+"/v1/calls", key, object{"run": run, "id": use.ID, "tool": use.Name, "input": use.Input})
		return gjson.GetBytes(answer, "verdict").Str == "admitted"
	}, func(run string, use llm.ToolUse, text string, failed bool) {
		status := "ok"
		if failed {
			status = "failed"
		}
		p.post(url+"/v1/calls/results", key, object{"run": run, "id": use.ID, "status": status, "output": text})
	})
}

func openLocalHook(p *project) func(conversation) {
	return p.asClaudeCode(func(event object) []byte {
		input, err := json.Marshal(event)
		ok(p.t, err)
		cmd := p.command("hook")
		cmd.Stdin = bytes.NewReader(input)
		output, err := cmd.Output()
		ok(p.t, err)
		return output
	})
}

func openHTTPHook(p *project) func(conversation) {
	key := p.newKey()
	_, url := p.start("serve", "--listen", "127.0.0.1:0")
	return p.asClaudeCode(func(event object) []byte { return p.post(url+"/v1/hook", key, event) })
}

// asClaudeCode has the tools of an MCP server, and a user who answers no prompt.
func (p *project) asClaudeCode(hook func(event object) []byte) func(conversation) {
	event := func(name, session string, use llm.ToolUse) object {
		return object{"hook_event_name": name, "session_id": session, "tool_use_id": use.ID, "tool_name": "mcp__shop__" + use.Name, "tool_input": use.Input}
	}
	return p.oneAtATime(func(session string, use llm.ToolUse) bool {
		return !bytes.Contains(hook(event("PreToolUse", session, use)), []byte("permissionDecision"))
	}, func(session string, use llm.ToolUse, text string, failed bool) {
		after := event("PostToolUse", session, use)
		after["tool_response"] = llm.Content{llm.Text(text)}
		if failed {
			after = event("PostToolUseFailure", session, use)
			after["error"] = text
		}
		hook(after)
	})
}
