//go:build unix

package conformance_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

type object = map[string]any

// A route is how a client speaks one of the gateway's formats.
type route struct {
	path, toolsMember, messagesMember string

	tool func(name string, schema json.RawMessage) object
	// turn returns the messages for a reply and the results of its calls.
	turn func(reply *llm.Reply, results []llm.ToolResult) []any
	read func(body []byte, streamed bool) (*llm.Reply, error)
	skip func(conversation) bool
}

var routes = map[string]route{
	"messages": {
		path: "/v1/messages", toolsMember: "tools", messagesMember: "messages",
		tool: func(name string, schema json.RawMessage) object { return object{"name": name, "input_schema": schema} },
		turn: func(reply *llm.Reply, results []llm.ToolResult) []any {
			var blocks llm.Content
			for _, result := range results {
				blocks = append(blocks, result.Block())
			}
			return []any{llm.Message{Role: llm.Assistant, Content: reply.Content}, llm.Message{Role: llm.User, Content: blocks}}
		},
		read: func(body []byte, streamed bool) (*llm.Reply, error) {
			if streamed {
				return assemble(body, &wire.Assembler{})
			}
			return wire.ParseReply(body)
		},
	},
	"chat": {
		path: "/v1/chat/completions", toolsMember: "tools", messagesMember: "messages", read: readCompletion,
		tool: func(name string, schema json.RawMessage) object {
			return object{"type": "function", "function": object{"name": name, "parameters": schema}}
		},
		turn: func(reply *llm.Reply, results []llm.ToolResult) []any {
			var calls, answers []any
			for i, use := range reply.Content.ToolUses() {
				calls = append(calls, object{"id": use.ID, "type": "function", "function": functionCall(use)})
				answers = append(answers, object{"role": "tool", "tool_call_id": use.ID, "content": results[i].Text})
			}
			return append([]any{object{"role": "assistant", "tool_calls": calls}}, answers...)
		},
	},
	"responses": {
		path: "/v1/responses", toolsMember: "tools", messagesMember: "input", read: readResponse,
		tool: func(name string, schema json.RawMessage) object {
			return object{"type": "function", "name": name, "parameters": schema}
		},
		turn: func(reply *llm.Reply, results []llm.ToolResult) []any {
			var calls, answers []any
			for i, use := range reply.Content.ToolUses() {
				calls = append(calls, object{"type": "function_call", "call_id": use.ID, "name": use.Name, "arguments": string(use.Input)})
				answers = append(answers, object{"type": "function_call_output", "call_id": use.ID, "output": results[i].Text})
			}
			return append(calls, answers...)
		},
	},
	"functions": {
		path: "/v1/chat/completions", toolsMember: "functions", messagesMember: "messages", read: readCompletion,
		tool: func(name string, schema json.RawMessage) object { return object{"name": name, "parameters": schema} },
		turn: func(reply *llm.Reply, results []llm.ToolResult) []any {
			use := reply.Content.ToolUses()[0]
			return []any{object{"role": "assistant", "function_call": functionCall(use)}, object{"role": "function", "name": use.Name, "content": results[0].Text}}
		},
		skip: func(c conversation) bool { // the format has room for one call in a turn
			return slices.ContainsFunc(c.turns, func(turn []call) bool { return len(turn) > 1 })
		},
	},
}

func functionCall(use llm.ToolUse) object {
	return object{"name": use.Name, "arguments": string(use.Input)}
}

func readCompletion(body []byte, streamed bool) (*llm.Reply, error) {
	if streamed {
		return assemble(body, &completions.Assembler{})
	}
	return new(completions.Assembler).Parse(body)
}

// readResponse returns only the calls. A stream's are taken from their own events, on which a client may act at once.
func readResponse(body []byte, streamed bool) (*llm.Reply, error) {
	response := gjson.ParseBytes(body)
	items := response.Get("output").Array()
	if streamed {
		items = nil
		events := sse.NewReader(bytes.NewReader(body))
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			data := gjson.ParseBytes(event.Data)
			if data.Get("type").Str == "response.output_item.done" {
				items = append(items, data.Get("item"))
			}
			response = data.Get("response")
		}
	}
	if response.Get("status").Str != "completed" {
		return nil, errors.New("the response is not completed")
	}
	reply := &llm.Reply{}
	for _, item := range items {
		if item.Get("type").Str == "function_call" {
			use := llm.ToolUse{ID: item.Get("call_id").Str, Name: item.Get("name").Str, Input: []byte(item.Get("arguments").Str)}
			reply.Content = append(reply.Content, use.Block())
		}
	}
	return reply, nil
}

func assemble(body []byte, stream wire.Stream) (*llm.Reply, error) {
	for events := sse.NewReader(bytes.NewReader(body)); !stream.Done(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		if err := stream.Feed(event); err != nil {
			return nil, err
		}
	}
	return stream.Reply()
}

func gatewayDoors() map[string]door {
	doors := map[string]door{}
	for name, r := range routes {
		for suffix, streamed := range map[string]bool{"": false, " streamed": true} {
			open := func(p *project) func(conversation) { return r.open(p, streamed) }
			doors[name+suffix] = door{open: open, fromClient: true, skip: r.skip}
		}
	}
	return doors
}

// schemas returns the schema of each of the project's tools, for a client to declare as its own.
func (p *project) schemas() map[string]json.RawMessage {
	cfg, err := config.Load(p.dir + "/toolgate.yaml")
	ok(p.t, err)
	tools, err := cfg.OpenTools(p.t.Context())
	ok(p.t, err)
	defer tools.Close()
	schemas := map[string]json.RawMessage{}
	for _, tool := range tools.Tools {
		schemas[tool.Name] = tool.Schema
	}
	return schemas
}

func (p *project) post(url, key string, request any) []byte {
	body, err := json.Marshal(request)
	ok(p.t, err)
	req, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, url, bytes.NewReader(body))
	ok(p.t, err)
	req.Header.Set("Content-Type", "application/json")
	res, err := bearer(key).RoundTrip(req)
	ok(p.t, err)
	defer res.Body.Close()
	body, err = io.ReadAll(res.Body)
	ok(p.t, err)
	return body
}

// open returns a client's tool loop.
func (r route) open(p *project, streamed bool) func(conversation) {
	key := p.newKey()
	_, url := p.start("serve", "--listen", "127.0.0.1:0")
	var tools []object
	for name, schema := range p.schemas() {
		tools = append(tools, r.tool(name, schema))
	}
	return func(c conversation) {
		p.script(c)
		messages := []any{object{"role": "user", "content": c.name}}
		for {
			request := object{"model": tt.ModelName, "stream": streamed, r.toolsMember: tools, r.messagesMember: messages}
			if r.path == "/v1/messages" {
				request["max_tokens"] = 2000
			}
			body := p.post(url+r.path, key, request)
			if bytes.Contains(body, []byte("approval_pending")) {
				return
			}
			reply, err := r.read(body, streamed)
			if err != nil {
				p.t.Fatalf("%s: %v in %s", c.name, err, body)
			}
			var results []llm.ToolResult
			for _, use := range reply.Content.ToolUses() {
				text, failed := p.runTool(use.Name, string(use.Input))
				results = append(results, llm.ToolResult{ID: use.ID, Text: text, IsError: failed})
			}
			if results == nil {
				return
			}
			messages = append(messages, r.turn(reply, results)...)
		}
	}
}
