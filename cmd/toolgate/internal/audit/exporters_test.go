package audit_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// These logs have the shapes of public files that the programs wrote. Each holds the conversation of formats.

var shopSteps = []step{refund, lookup, refund}

func callID(n int) string { return fmt.Sprint(issued, n) }

// inForm returns the conversation with its calls and results in a program's form.
func inForm(call, result func(id string, s step) object) list {
	messages := list{user("Refund it.")}
	for n, s := range shopSteps {
		messages = append(messages, call(callID(n), s), result(callID(n), s))
	}
	return messages
}

// eachRequest returns a record for each request of the conversation.
func eachRequest(messages list, record func(at int, sent list, reply any) any) (records list) {
	for end := 1; end < len(messages); end += 2 {
		records = append(records, record(end, messages[:end], messages[end]))
	}
	return records
}

func numberedAttributes(sent list, reply any) object {
	return flatten(flatten(object{}, "gen_ai.prompt", sent), "gen_ai.completion", list{reply})
}

func attributeList(attributes object, pair func(key string, value any) object) (pairs list) {
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		pairs = append(pairs, pair(key, attributes[key]))
	}
	return pairs
}

func exporterFormats() map[string]string {
	m := inForm(calling, answering)
	jaeger := eachRequest(m, func(at int, sent list, reply any) any {
		tag := func(key string, value any) object { return object{"key": key, "type": "string", "value": value} }
		return object{"traceID": "a1", "spanID": fmt.Sprint(at), "operationName": "chat", "startTime": second(at).UnixMicro(), "tags": attributeList(numberedAttributes(sent, reply), tag)}
	})
	slices.Reverse(jaeger)
	goSpans := eachRequest(m, func(at int, sent list, reply any) any {
		pair := func(key string, value any) object {
			return object{"Key": key, "Value": object{"Type": "STRING", "Value": value}}
		}
		return object{"Name": "chat", "SpanContext": object{"TraceID": "a1", "SpanID": fmt.Sprint(at)}, "StartTime": second(at),
			"Attributes": attributeList(numberedAttributes(sent, reply), pair), "Events": nil, "Status": object{"Code": "Unset"}}
	})
	anonymous := inForm(calling, func(_ string, s step) object { return object{"role": "tool", "content": s.result} })
	withoutIDs := eachRequest(anonymous, func(at int, sent list, reply any) any {
		attributes := numberedAttributes(sent, reply)
		maps.DeleteFunc(attributes, func(key string, _ any) bool {
			return strings.HasPrefix(key, "gen_ai.prompt.") && strings.Contains(key, "tool_calls")
		})
		return span(at, attributes)
	})
	tau2 := append(slices.Clone(m), object{"role": "user", "tool_calls": list{object{"id": "u", "name": "refund", "arguments": object{}, "requestor": "user"}}},
		object{"role": "tool", "id": "u", "content": "done", "requestor": "user"})
	llamaIndex := inForm(func(id string, s step) object {
		return object{"role": "assistant", "blocks": list{}, "additional_kwargs": object{"tool_calls": calling(id, s)["tool_calls"]}}
	}, func(id string, s step) object {
		return object{"role": "tool", "blocks": list{object{"block_type": "text", "text": s.result}}, "additional_kwargs": object{"tool_call_id": id}}
	})
	return map[string]string{
		"Jaeger":                    encode(object{"data": list{object{"traceID": "a1", "spans": jaeger, "processes": object{}}}}),
		"Go's stdout exporter":      lines(goSpans...),
		"prompts with no calls":     lines(withoutIDs...),
		"tau2-bench's user's tools": encode(object{"simulations": list{object{"messages": tau2}}}),
		"LlamaIndex":                encode(llamaIndex),
	}
}

func responsesFormats() map[string]string {
	items := inForm(func(id string, s step) object {
		return object{"type": "function_call", "call_id": id, "name": s.tool, "arguments": s.input}
	}, func(id string, s step) object {
		return object{"type": "function_call_output", "call_id": id, "output": s.result}
	})
	line := func(kind string, payload any) string {
		return lines(object{"timestamp": second(0), "type": kind, "payload": payload})
	}
	codex := line("session_meta", object{"id": "s", "cwd": "/shop"}) + line("turn_context", object{"model": "m"})
	for _, item := range items {
		codex += line("response_item", object{"type": "reasoning", "summary": list{}}) + line("response_item", item) + line("event_msg", object{"type": "token_count"})
	}
	oldestFirst := encode(object{"object": "list", "data": items})
	slices.Reverse(items)
	return map[string]string{"Codex": codex, "a page of items": oldestFirst, "a page of items, newest first": encode(object{"object": "list", "data": items})}
}

func vercelFormats() map[string]string {
	call := func(id string, s step) object {
		return object{"role": "assistant", "content": list{object{"type": "tool-call", "toolCallId": id, "toolName": s.tool, "input": json.RawMessage(s.input)}}}
	}
	result := func(id string, s step) object {
		return object{"role": "tool", "content": list{object{"type": "tool-result", "toolCallId": id, "toolName": s.tool, "output": object{"type": "text", "value": s.result}}}}
	}
	m := inForm(call, result)
	var spans, toolSpans, generations, parts list
	var calls string
	for n, s := range shopSteps {
		calls = encode(list{object{"toolCallId": callID(n), "toolName": s.tool, "input": s.input}})
		spans = append(spans, span(2*n+1, object{"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": encode(m[:2*n+1]), "ai.response.toolCalls": calls,
			"ai.prompt.tools": list{encode(object{"type": "function", "name": "refund", "inputSchema": object{"type": "object"}})}}))
		toolSpans = append(toolSpans, span(2*n+2, object{"ai.operationId": "ai.toolCall", "ai.toolCall.name": s.tool, "ai.toolCall.id": callID(n), "ai.toolCall.args": s.input, "ai.toolCall.result": encode(s.result)}))
		generations = append(generations, observation("GENERATION", "ai.generateText.doGenerate", n+1, encode(m[:2*n+1]), calls))
		parts = append(parts, object{"type": "step-start"}, object{"type": "tool-" + s.tool, "toolCallId": callID(n), "state": "output-available", "input": json.RawMessage(s.input), "output": s.result})
	}
	outer := span(0, object{"ai.operationId": "ai.generateText", "ai.prompt": `{"prompt":"Refund it."}`, "ai.response.toolCalls": calls})
	generations = append(generations, observation("GENERATION", "ai.generateText", 0, `{"prompt":"Refund it."}`, calls))
	return map[string]string{
		"Vercel through Langfuse": encode(object{"trace": object{"id": "t"}, "observations": generations}),
		"Vercel's spans":          lines(slices.Concat(spans, toolSpans, list{outer})...),
		"Vercel's spans of tools": lines(toolSpans...),
		"Vercel's UI messages":    encode(list{object{"role": "user", "parts": list{object{"type": "text", "text": "Refund it."}}}, object{"role": "assistant", "parts": parts}}),
	}
}

func phoenixFormats() map[string]string {
	// Its instrumentation of Claude's client gives a result the user's role.
	m := inForm(func(id string, s step) object {
		return object{"message": object{"role": "assistant", "tool_calls": list{object{"tool_call": calling(id, s)["tool_calls"].(list)[0]}}}}
	}, func(id string, s step) object {
		return object{"message": object{"role": "user", "tool_call_id": id, "content": s.result}}
	})
	m[0] = object{"message": m[0]}
	dotted := func(messages ...any) (all list) {
		for _, message := range messages {
			all = append(all, flatten(object{}, "message", message.(object)["message"]))
		}
		return all
	}
	var tools list
	for n, s := range shopSteps {
		tool := span(n, object{"tool": object{"name": s.tool}, "input": object{"value": json.RawMessage(s.input)}, "output": object{"value": s.result}})
		tool["span_kind"] = "TOOL"
		tools = append(tools, tool)
	}
	return map[string]string{
		"Phoenix's spans of tools": encode(object{"data": tools}),
		"Phoenix's nested attributes": lines(eachRequest(m, func(at int, sent list, reply any) any {
			return span(at, object{"llm": object{"input_messages": sent, "output_messages": list{reply}}})
		})...),
		"Phoenix's table": encode(eachRequest(m, func(at int, sent list, reply any) any {
			return object{"context.trace_id": "t", "context.span_id": fmt.Sprint(at), "span_kind": "LLM", "start_time": second(at).UnixMilli(),
				"attributes.llm.input_messages": dotted(sent...), "attributes.llm.output_messages": dotted(reply)}
		})),
	}
}

func TestTheFormatsOfOtherPrograms(t *testing.T) {
	for _, logs := range []map[string]string{exporterFormats(), responsesFormats(), vercelFormats(), phoenixFormats()} {
		for name, log := range logs {
			if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{"0:lookup 2:once"}) {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestCallsInAModelsTextAreErrors(t *testing.T) {
	for _, text := range []string{
		"Thought:\nAt once.\nAction:\n{\"name\": \"refund\", \"arguments\": {}}",
		"Action: refund\nAction Input: A",
		`<functioncall> {"name": "refund"}`,
		"<function=refund>{}</function>",
	} {
		log := encode(list{user("Refund it."), object{"role": "assistant", "content": text}})
		if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{"!1"}) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
