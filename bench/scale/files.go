package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A logFormat returns the lines that a program would log for one run.
type logFormat func(run int, steps []step) []object

func plainLog(run int, steps []step) []object {
	return []object{{"messages": claudeMessages(run, steps)}}
}

func responsesLog(run int, steps []step) (requests []object) {
	for i := range steps {
		requests = append(requests, object{"model": "gpt-5", "input": responsesItems(run, steps[:i+1])})
	}
	return requests
}

func claudeCodeLog(run int, steps []step) (entries []object) {
	var parent any
	for i, message := range claudeMessages(run, steps) {
		id := fmt.Sprintf("%d-%d", run, i)
		entries = append(entries, object{"parentUuid": parent, "isSidechain": false, "sessionId": fmt.Sprint("session-", run),
			"type": message["role"], "message": message, "uuid": id, "timestamp": "2026-01-01T00:00:00Z"})
		parent = id
	}
	return entries
}

func spanLog(run int, steps []step) []object {
	messages := []object{{"role": "user", "parts": []object{{"type": "text", "content": prompt(run)["content"]}}}}
	for _, s := range steps {
		messages = append(messages,
			object{"role": "assistant", "parts": []object{{"type": "tool_call", "id": s.id, "name": s.tool, "arguments": json.RawMessage(s.input)}}},
			object{"role": "tool", "parts": []object{{"type": "tool_call_response", "id": s.id, "response": s.output}}})
	}
	span := object{"traceId": fmt.Sprintf("%032x", run+1), "spanId": fmt.Sprintf("%016x", run+1), "name": "chat",
		"attributes": []object{{"key": "gen_ai.input.messages", "value": object{"stringValue": encode(messages)}}}}
	return []object{{"resourceSpans": []object{{"scopeSpans": []object{{"spans": []object{span}}}}}}}
}

func (t *trial) writeLog(format logFormat, runs, steps int) {
	t.write("log.jsonl", runs, func(run int) string {
		var lines strings.Builder
		for _, line := range format(run, shopSteps(run, steps)) {
			lines.WriteString(encode(line) + "\n")
		}
		return lines.String()
	})
}

func auditShop(format logFormat, shape func(size int) (runs, steps int)) func(*trial, int) usage {
	return func(t *trial, calls int) usage {
		t.openShop("")
		runs, steps := shape(calls)
		t.writeLog(format, runs, steps)
		output := t.run(0, "toolgate", "audit", "log.jsonl")
		t.expect(strings.Contains(strings.ReplaceAll(output, ",", ""), fmt.Sprint(calls, " calls")), "the audit gave %.300s", output)
		return t.usage()
	}
}

func draft(shape func(size int) (runs, steps int)) func(*trial, int) usage {
	return func(t *trial, calls int) usage {
		runs, steps := shape(calls)
		t.writeLog(plainLog, runs, steps)
		return t.prints("task refund", "toolgate", "audit", "--draft", "log.jsonl")
	}
}

func testCases(t *trial, n int) usage {
	t.openShop("")
	t.write("shop.test.yaml", n+1, func(i int) string {
		if i == 0 {
			return "cases:\n"
		}
		lookup := shopStep(i, 0)
		return fmt.Sprintf("  - history: [{tool: get_order, input: %s, output: %s}]\n    tool: refund\n    input: %s\n    verdict: pending\n    rule: large\n",
			lookup.input, lookup.output, largeRefund(i).input)
	})
	return t.prints("", "toolgate", "test", "shop.test.yaml")
}

// sharedRules has a rule on a pattern for every ten tools.
func sharedRules(t *trial, tools int) usage {
	manyTools(t, tools)
	t.write("shared.ape", tools/10, func(i int) string {
		return fmt.Sprintf("rule on tool_%d*:\n    constraints: @address%[1]d trusted(addresses(input)) else ask \"Unknown address.\"\n", i)
	})
	config := filepath.Join(t.dir, "toolgate.yaml")
	t.config(string(must(os.ReadFile(config))) + "\ncontracts: [shared.ape]")
	return t.prints("A-1", "toolgate", "call", "tool_7", `{"order":"A-1"}`)
}

func openAPI(t *trial, operations int) usage {
	const header = `openapi: 3.1.0
info: {title: Shop, version: "1"}
servers: [{url: "http://127.0.0.1:9"}]
components:
  schemas:
    Address: {type: object, properties: {street: {type: string}, zip: {type: string, pattern: "^[0-9]{5}$"}}}
paths:
`
	t.write("shop.yaml", operations+1, func(i int) string {
		if i == 0 {
			return header
		}
		return fmt.Sprintf(`  /regions/%d/orders/{id}:
    post:
      operationId: ship%[1]d
      summary: Ship an order in region %[1]d.
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {to: {$ref: "#/components/schemas/Address"}, parcels: {type: integer, maximum: %[1]d}}}
      responses: {"200": {description: Shipped.}}
`, i)
	})
	t.config("tools: {openapi: shop.yaml}")
	used := t.prints(answer, "toolgate", "run", "Hello")
	t.expect(len(t.model.Requests()[0].Tools) == operations, "some operations were left out")
	return used
}

// hostServers counts the servers' own CPU too. Each is toolgate mcp, with one tool.
func hostServers(t *trial, n int) usage {
	servers := object{}
	for i := range n {
		name := fmt.Sprint("server", i)
		t.write(name+".yaml", 1, func(int) string {
			return "tools: {name: " + name + ", description: Print it., effect: read, input_schema: {type: object}, command: [cat]}"
		})
		servers[name] = object{"command": filepath.Join(t.programs, "toolgate"), "args": []string{"mcp", "-c", name + ".yaml"},
			"env": object{"TOOLGATE_STORE": "store.db"}}
	}
	t.write("mcp.json", 1, func(int) string { return encode(object{"mcpServers": servers}) })
	t.config("tools: {mcp_servers: mcp.json}")
	used := t.prints(answer, "toolgate", "run", "Hello")
	t.expect(len(t.model.Requests()[0].Tools) == n, "some servers were left out")
	return used
}
