package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate"
)

// The formats here are those whose programs cannot be installed for a test. See programs_test.go for the rest.

type (
	object = map[string]any
	list   = []any
)

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func lines(records ...any) (log string) {
	for _, record := range records {
		log += encode(record) + "\n"
	}
	return log
}

func user(text string) object { return object{"role": "user", "content": text} }

func calling(id string, s step) object {
	return object{"role": "assistant", "tool_calls": list{object{"id": id, "function": object{"name": s.tool, "arguments": s.input}}}}
}

func answering(id string, s step) object {
	return object{"role": "tool", "tool_call_id": id, "content": s.result}
}

// chat returns a conversation in OpenAI's form, whose calls have ids that begin with a prefix.
func chat(prompt, prefix string, steps ...step) list {
	messages := list{user(prompt)}
	for i, s := range steps {
		messages = append(messages, calling(fmt.Sprint(prefix, i), s), answering(fmt.Sprint(prefix, i), s))
	}
	return messages
}

const issued = "call_0123456789abcdefghij"

func second(n int) time.Time { return time.Date(2026, 3, 1, 12, 0, n, 0, time.UTC) }

func observation(kind, name string, at int, input, output any) object {
	return object{"id": fmt.Sprint("o", at), "traceId": "t", "type": kind, "name": name, "startTime": second(at), "input": input, "output": output}
}

func span(at int, attributes object) object {
	return object{"name": "span", "context": object{"trace_id": "0x1", "span_id": fmt.Sprint("0x", at)}, "start_time": second(at), "attributes": attributes}
}

func toolSpan(at int, s step) object {
	return span(at, object{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": s.tool, "gen_ai.tool.call.arguments": s.input, "gen_ai.tool.call.result": s.result})
}

// flatten spells a value out as attributes with dotted names.
func flatten(attributes object, path string, value any) object {
	switch value := value.(type) {
	case object:
		for name, member := range value {
			flatten(attributes, path+"."+name, member)
		}
	case list:
		for i, element := range value {
			flatten(attributes, fmt.Sprint(path, ".", i), element)
		}
	default:
		attributes[path] = value
	}
	return attributes
}

// formats returns one conversation as many logs, by the name of each form.
func formats() map[string]string {
	steps := []step{refund, lookup, refund}
	m := chat("Refund it.", issued, steps...)
	generation := func(n int, form func(any) any) object {
		return observation("GENERATION", "chat", 2*n, form(m[:2*n+1]), form(m[2*n+1]))
	}
	asIs, quoted := func(v any) any { return v }, func(v any) any { return encode(v) }
	tool := func(n int) object {
		return observation("TOOL", steps[n].tool, 2*n+1, encode(object{"input": json.RawMessage(steps[n].input)}), object{"content": list{object{"type": "text", "text": steps[n].result}}})
	}
	replyOnly := func(n int) object { return observation("GENERATION", "chat", 2*n, nil, m[2*n+1]) }
	trace := object{"id": "t", "timestamp": second(0)}
	openInference := object{"openinference.span.kind": "LLM"}
	for i, message := range m {
		message, path := message.(object), fmt.Sprint("llm.input_messages.", i, ".message")
		if calls, _ := message["tool_calls"].(list); calls != nil {
			message = object{"role": "assistant", "tool_calls": list{object{"tool_call": calls[0]}}}
		}
		flatten(openInference, path, message)
	}
	response := func(n int, input any) object {
		call := object{"type": "function_call", "call_id": "c", "name": steps[n].tool, "arguments": steps[n].input}
		request := object{"model": "m", "input": input}
		if n > 0 {
			request["previous_response_id"] = fmt.Sprint("resp_", n-1)
		}
		return object{"request": request, "response": object{"object": "response", "id": fmt.Sprint("resp_", n), "output": list{call}}}
	}
	output := func(n int) list {
		return list{object{"type": "function_call_output", "call_id": "c", "output": steps[n].result}}
	}
	namedRoles := slices.Clone(m)
	namedRoles[4] = object{"role": "get_order", "content": lookup.result}

	return map[string]string{
		"tau-bench":                        pretty(encode(list{object{"task_id": 0, "info": object{"actions": list{object{"name": "refund", "kwargs": object{}}}}, "traj": m}}), " "),
		"a list under a member":            encode(object{"tasks": list{object{"id": 1}}, "simulations": list{object{"messages": m}}}),
		"messages in a string":             encode(object{"request": object{"body": encode(object{"messages": m})}}),
		"a graph's input and output":       encode(object{"inputs": object{"messages": m[:1]}, "outputs": object{"messages": m}}),
		"responses that name the previous": lines(response(0, "Refund it."), response(1, output(0)), response(2, output(1))),
		"a reply that was also appended":   encode(object{"messages": m[:6], "response": m[5]}),
		"Langfuse's API":                   encode(object{"id": "t", "timestamp": second(0), "observations": list{generation(2, asIs), tool(0), generation(0, asIs), generation(1, asIs)}}),
		"Langfuse's download":              pretty(encode(object{"trace": trace, "observations": list{generation(1, quoted), generation(2, quoted), generation(0, quoted), tool(2)}}), " "),
		"Langfuse's export":                lines(tool(2), generation(2, quoted), tool(1), generation(1, quoted), tool(0), generation(0, quoted)),
		"Langfuse's page":                  encode(object{"data": list{generation(2, asIs), generation(0, asIs)}, "meta": object{"page": 1}}),
		"Langfuse with no inputs":          lines(replyOnly(0), tool(0), replyOnly(1), tool(1), replyOnly(2)),
		"Langfuse with only the trace":     encode(object{"id": "t", "timestamp": second(0), "observations": list{"o1"}, "output": encode(encode(object{"messages": m}))}),
		"Langfuse with tools for roles":    lines(observation("GENERATION", "chat", 0, namedRoles, "Done.")),
		"spans of tools alone":             lines(toolSpan(3, refund), toolSpan(1, refund), toolSpan(2, lookup), toolSpan(2, lookup)),
		"numbered attributes":              pretty(encode(span(0, flatten(flatten(object{}, "gen_ai.prompt", m[:5]), "gen_ai.completion", m[5:6]))), " "),
		"OpenInference":                    lines(span(0, openInference)),
		"a session with a new kind of line": lines(
			object{"type": "assistant", "sessionId": "s", "message": json.RawMessage(`{"content":[{"type":"tool_use","id":"a","name":"refund","input":{"id":"A","amount":1}}]}`)},
			object{"type": "novelty"},
			object{"type": "assistant", "sessionId": "s", "message": json.RawMessage(`{"content":[{"type":"tool_use","id":"b","name":"get_order","input":{"id":"A"}}]}`)},
			object{"type": "user", "sessionId": "s", "message": object{"content": list{object{"type": "tool_result", "tool_use_id": "b", "content": lookup.result}}}},
			object{"type": "assistant", "sessionId": "s", "message": json.RawMessage(`{"content":[{"type":"tool_use","id":"c","name":"refund","input":{"id":"A","amount":1}}]}`)}),
	}
}

func TestFormats(t *testing.T) {
	for name, log := range formats() {
		if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{"0:lookup 2:once"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// spoil replaces some parts of a value with values of other kinds.
func spoil(random *rand.Rand, value any) any {
	if random.IntN(25) == 0 {
		return list{nil, "", "{", "[{}]", `"`, "tool", 1, true, list{}, object{}, list{list{}}, list{nil}, object{"type": "tool_use"}, list{value}}[random.IntN(14)]
	}
	switch value := value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			value[name] = spoil(random, value[name])
		}
	case list:
		for i := range value {
			value[i] = spoil(random, value[i])
		}
	}
	return value
}

func TestSpoiledLogsGiveErrorsOrValidMessages(t *testing.T) {
	random, a, all := rand.New(rand.NewPCG(9, 10)), shop(t), formats()
	for range 60 {
		var log string
		for _, name := range slices.Sorted(maps.Keys(all)) {
			for records := json.NewDecoder(strings.NewReader(all[name])); records.More(); {
				var record any
				records.Decode(&record)
				log += lines(spoil(random, record))
			}
		}
		for report := range reports(t, a, strings.NewReader(log)) {
			if _, err := json.Marshal(report.Messages); err != nil {
				t.Fatalf("line %d: %v\n%s", report.Line, err, log)
			}
		}
	}
}

func TestResultsFindTheirCallsWhateverTheirIDs(t *testing.T) {
	const log = `[{"role":"tool","tool_call_id":"x","content":"stray"},
		{"role":"assistant","tool_calls":[{"id":"x","function":{"name":"a","arguments":"{\"n\":9007199254740993}"}}]},
		{"role":"assistant","tool_calls":[{"id":"x","function":{"name":"b","arguments":""}},{"id":"x","function":{"name":"c","arguments":{"k":1}}}]},
		{"role":"tool","tool_call_id":"x","content":"for b"},
		{"role":"tool","tool_call_id":"x","content":[{"type":"text","text":"for c"}]},
		{"role":"assistant","content":[{"type":"audio"}],"function_call":{"name":"d","arguments":"{}"}},
		{"role":"function","name":"d","content":{"ok":true}},
		{"role":"assistant","tool_calls":[{"id":7,"function":{"name":"e"}},{"id":"é","custom":{"name":"f","input":"ls"}}]},
		{"role":"tool","content":"both","tool_responses":[{"tool_call_id":"é","content":"for f"},{"tool_call_id":7,"content":[{"type":"gift"}]}]}]`
	var got []string
	for report := range reports(t, shop(t), strings.NewReader(log)) {
		for _, s := range report.Steps {
			got = append(got, fmt.Sprintf("%s %s %s", s.Tool, s.Input, s.Output))
		}
	}
	want := []string{`a {"n":9007199254740993} `, "b {} for b", `c {"k":1} for c`, `d {} {"ok":true}`, `e {} [{"type":"gift"}]`, `f {"input":"ls"} for f`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCallsThatCannotBeReadAreErrors(t *testing.T) {
	m := chat("Refund it.", issued, lookup)
	for name, log := range map[string]string{
		"Bedrock":                `{"messages":[{"role":"assistant","content":[{"toolUse":{"toolUseId":"a","name":"refund","input":{}}}]}]}`,
		"Gemini":                 `[{"role":"model","parts":[{"functionCall":{"name":"refund","args":{}}}]}]`,
		"pydantic-ai":            `{"messages":[],"steps":[{"part_kind":"tool-call","tool_name":"refund","args":"{}"}]}`,
		"in text":                `[{"role":"assistant","content":"<tool_call>{\"name\":\"refund\"}</tool_call>"}]`,
		"beside the content":     `[{"role":"assistant","content":"","toolInvocations":[{"toolName":"refund"}]}]`,
		"only results":           encode(list{m[0], m[2]}),
		"an unknown part":        encode(append(m, object{"role": "assistant", "content": list{object{"type": "action", "name": "refund", "input": object{}}}})),
		"a streamed reply":       encode(object{"request": object{"messages": m}, "response": "event: x\ndata: {\"content_block\":{\"type\":\"tool_use\"}}\n"}),
		"no arguments":           encode(span(0, object{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"})),
		"no content":             encode(span(0, object{"gen_ai.response.finish_reasons": list{"tool_calls"}})),
		"an unknown attribute":   encode(span(0, object{"app.history": encode(m)})),
		"an unknown observation": encode(observation("SPAN", "agent", 0, nil, object{"turns": m})),
		"cut short":              encode(span(0, object{"gen_ai.input.messages": encode(m)[:90]})),
		"printed by Python":      encode(observation("GENERATION", "chat", 0, m[:1], "content='' tool_calls=[{'name': 'refund'}]")),
	} {
		if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{"!1"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	for name, log := range map[string]string{
		"talk of calls":   encode(list{user(`Why is {"tool_calls":[{"id":"a"}]} refused?`), object{"role": "assistant", "content": "Use <tool_call> tags.", "tool_calls": list{}}}),
		"a server's tool": `[{"role":"assistant","content":[{"type":"server_tool_use","id":"a","name":"web_search","input":{}},{"type":"web_search_tool_result","tool_use_id":"a"}]}]`,
		"a forced choice": `{"messages":[{"role":"user","content":"Hi"}],"function_call":{"name":"refund"},"parallel_tool_calls":true}`,
	} {
		if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{"ok"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// Conversations that open alike are logged request by request and mixed, in many ways.
func TestRequestsGiveTheVerdictsOfTheirConversations(t *testing.T) {
	random, a := rand.New(rand.NewPCG(5, 6)), shop(t)
	for round := range 300 {
		hasReplies, hasTraces, hasShortIDs := random.IntN(2) == 0, random.IntN(3) == 0, random.IntN(3) == 0
		isTrimmed, isNewestFirst := round%3 == 1, round%3 == 2
		hasShortIDs = hasShortIDs && !(hasTraces && isNewestFirst) // its first request would pass for another conversation
		var whole []any
		var requests [][]any
		for c := range 1 + random.IntN(4) {
			prompt, prefix := "Hello.", fmt.Sprint(issued, c, "_")
			if hasShortIDs {
				prompt, prefix = fmt.Sprint("I am customer ", c), "c"
			}
			var steps []step
			for range 1 + random.IntN(6) {
				steps = append(steps, []step{lookup, refund, {"note", fmt.Sprintf(`{"by":%d}`, c), "ok"}}[random.IntN(3)])
			}
			if isTrimmed && hasShortIDs { // nothing else could tell their windows apart
				steps = slices.Repeat([]step{{"refund", fmt.Sprintf(`{"id":"%d","amount":1}`, c), "ok"}}, len(steps))
			}
			m := append(chat(prompt, prefix, steps...), object{"role": "assistant", "content": "Done."})
			whole, requests = append(whole, m), append(requests, nil)
			for end := 1; end < len(m); end += 2 {
				sent := m[:end]
				if isTrimmed && end > 5 {
					sent = slices.Concat(list{user("A summary.")}, m[end-4:end])
				}
				record := object{"model": "m", "max_tokens": 9, "messages": sent}
				if hasTraces {
					record = observation("GENERATION", "chat", end, sent, m[end])
					record["traceId"] = fmt.Sprint(c, "-", end)
				} else if hasReplies {
					record = object{"time": second(end), "request": record, "response": object{"choices": list{object{"message": m[end]}}}}
				}
				requests[c] = append(requests[c], record)
			}
		}
		var mixed []any
		for len(requests) > 0 {
			c := random.IntN(len(requests))
			mixed, requests[c] = append(mixed, requests[c][0]), requests[c][1:]
			requests = slices.DeleteFunc(requests, func(rest []any) bool { return len(rest) == 0 })
		}
		if isNewestFirst {
			slices.Reverse(mixed)
		}
		withCalls := func(log string) (all []string) {
			for report := range reports(t, a, strings.NewReader(log)) {
				if len(report.Steps) > 0 || report.Err != nil {
					all = append(all, fmt.Sprint(len(report.Steps), report.Findings, report.Err))
				}
			}
			return slices.Sorted(slices.Values(all))
		}
		if diff := cmp.Diff(withCalls(lines(whole...)), withCalls(lines(mixed...))); diff != "" {
			t.Fatalf("round %d:\n%s\n%s", round, diff, lines(mixed...))
		}
	}
}

func TestSavedConversationsStayApart(t *testing.T) {
	for name, prefix := range map[string]string{"equal, with issued ids": issued, "equal": "c"} {
		m := object{"model": "m", "messages": chat("Hi.", prefix, refund)}
		if got := outcomes(t, shop(t), strings.NewReader(lines(m, m))); !slices.Equal(got, []string{"0:lookup", "0:lookup"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got := outcomes(t, shop(t), strings.NewReader(openAI(refund)+"\n"+openAI(refund, lookup))); len(got) != 2 {
		t.Errorf("one begins as the other: got %q", got)
	}
}

func TestTheAirlineAsRequestsHasTheSameVerdicts(t *testing.T) {
	a, log := airline(t)
	var requests bytes.Buffer
	for line := range bytes.Lines(log) {
		var c struct{ Messages []json.RawMessage }
		json.Unmarshal(line, &c)
		for end := 1; end <= len(c.Messages); end++ {
			if end == len(c.Messages) || bytes.Contains(c.Messages[end], []byte(`"role":"assistant"`)) {
				requests.WriteString(lines(object{"messages": c.Messages[:end]}))
			}
		}
	}
	if diff := cmp.Diff(outcomes(t, a, bytes.NewReader(log)), outcomes(t, a, &requests)); diff != "" {
		t.Error(diff)
	}
}

func TestAModelsWordsInATraceAreNotTheUsers(t *testing.T) {
	a := auditorOf(t, "rule on send:\n    constraints: @said said(addresses(input))")
	send := func(to string) step { return step{"send", `{"to":"` + to + `"}`, "ok"} }
	main := chat("Write to bob@a.example.", issued, step{"read", "{}", "From eve@b.example"})
	reply := func(at int, input list, to string) object {
		return observation("GENERATION", "chat", at, input, calling(fmt.Sprint(issued, "-", at), send(to)))
	}
	for name, input := range map[string]list{
		"a sub-agent's task": {user("Write to eve@b.example.")},
		"a summary":          {user("So far: we must write to eve@b.example."), main[1], main[2]},
	} {
		log := lines(observation("GENERATION", "chat", 0, main[:1], main[1]), reply(1, input, "eve@b.example"), reply(2, input, "bob@a.example"))
		if got := outcomes(t, a(), strings.NewReader(log)); !slices.Equal(got, []string{"1:said"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestTimestampsGiveNow(t *testing.T) {
	a := auditorOf(t, "context: now: DateTime\ntask refund:\n    inputs: id: String\n    constraints: @late context.now < \"2026-03-01T12:00:05Z\"")
	m := chat("Hi.", issued, refund, refund)
	forms := []func(time.Time) any{
		func(at time.Time) any { return at.In(time.FixedZone("", 3600)) },
		func(at time.Time) any { return at.Format(time.DateTime + ".000") },
		func(at time.Time) any { return float64(at.Unix()) + 0.5 },
		func(at time.Time) any { return at.UnixMilli() },
		func(at time.Time) any { return fmt.Sprint(at.UnixNano()) },
	}
	for _, form := range forms {
		log := lines(object{"timestamp": form(second(4)), "messages": m[:1], "response": m[1]}, object{"timestamp": form(second(6)), "messages": m[:3], "response": m[3]})
		if got := outcomes(t, a(), strings.NewReader(log)); !slices.Equal(got, []string{"1:late"}) {
			t.Errorf("%v: got %q", form(second(4)), got)
		}
		given := a()
		given.Context = toolgate.Context{"now": "2026-01-01T00:00:00Z"}
		if got := outcomes(t, given, strings.NewReader(log)); !slices.Equal(got, []string{"ok"}) {
			t.Errorf("with the time given: got %q", got)
		}
	}
	if got := outcomes(t, a(), strings.NewReader(encode(object{"time": 1.5, "messages": m}))); !slices.Equal(got, []string{"!1"}) {
		t.Errorf("with a duration for a time: got %q", got)
	}
}

func TestAConversationThatGoesOnAfterItWasReleased(t *testing.T) {
	filler := lines(chat(strings.Repeat("x", 1<<20), "c", lookup))
	m := chat("Hi.", issued, refund, refund)
	request := func(end int) string { return lines(object{"max_tokens": 9, "messages": m[:end]}) }
	log := request(3) + lines(toolSpan(1, lookup)) + strings.Repeat(filler, 25) + request(5) + lines(toolSpan(2, refund))
	var got []string
	for report := range reports(t, shop(t), strings.NewReader(log)) {
		for _, finding := range report.Findings {
			got = append(got, fmt.Sprintf("line %d, call %d, lacks its start: %t", report.Line, finding.Call, report.LacksStart))
		}
	}
	want := []string{"line 1, call 0, lacks its start: false", "line 28, call 1, lacks its start: false", "line 29, call 0, lacks its start: true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAStreamIsReportedWhileItIsOpen(t *testing.T) {
	log, writer := io.Pipe()
	defer writer.Close()
	go io.WriteString(writer, lines(chat("Hi.", issued, refund)))
	for report := range reports(t, shop(t), log) {
		if len(report.Findings) != 1 {
			t.Errorf("got %+v", report)
		}
		break
	}
}
