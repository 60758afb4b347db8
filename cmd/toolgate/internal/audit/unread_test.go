package audit_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/llm"
)

func with(base object, name string, value any) object {
	base[name] = value
	return base
}

func untyped(at int, s step) object {
	return observation("SPAN", s.tool, at, object{"args": list{}, "kwargs": json.RawMessage(s.input)}, s.result)
}

func sessionLine(kind, uuid string, at int, block any) object {
	return object{"type": kind, "sessionId": "s", "uuid": uuid, "timestamp": second(at), "message": object{"content": list{block}}}
}

func useBlock(id string, s step) object {
	return object{"type": "tool_use", "id": id, "name": s.tool, "input": json.RawMessage(s.input)}
}

func progress(line object) object {
	delete(line, "sessionId")
	return object{"type": "progress", "sessionId": "s", "uuid": "p" + line["uuid"].(string), "toolUseID": "agent_msg", "parentToolUseID": "task",
		"data": object{"type": "agent_progress", "agentId": "a1", "message": line}}
}

func TestNoCallGoesUnreadInSilence(t *testing.T) {
	const read, inPart, unread, clean = "0:lookup 2:once", "in part", "!1", "ok"
	m := chat("Refund it.", issued, lookup)
	said := func(members object) object { return with(with(members, "role", "assistant"), "content", "") }
	then := func(messages ...any) list { return slices.Concat(m, messages) }
	input := json.RawMessage(refund.input)
	answer := observation("GENERATION", "chat", 9, m[:1], "Done.")
	mail := step{"send_mail", `{"to":"a@b.example"}`, "sent"}
	subAgent := func(uuid string) []object {
		return []object{
			sessionLine("assistant", uuid+"1", 1, useBlock("a", refund)), sessionLine("assistant", uuid+"2", 2, useBlock("b", lookup)),
			sessionLine("user", uuid+"3", 3, object{"type": "tool_result", "tool_use_id": "b", "content": lookup.result}),
		}
	}
	var inProgress, inOwnFile string
	for i := range 3 {
		inProgress += lines(progress(subAgent("x")[i]), progress(subAgent("x")[i]))
		inOwnFile += lines(with(with(subAgent("y")[i], "agentId", "a1"), "isSidechain", true))
	}
	lastRefund := lines(sessionLine("assistant", "z", 4, useBlock("c", refund)))

	for name, trial := range map[string][2]string{
		"untyped spans of tools with contracts": {lines(untyped(1, refund), untyped(2, lookup), untyped(3, refund), answer), read},
		"untyped spans in OTLP":                 {lines(span(1, object{"langfuse.observation.type": "span", "langfuse.observation.input": mail.input})), unread},
		"untyped spans of unknown tools":        {lines(untyped(1, mail), answer), unread},
		"untyped spans of both":                 {lines(untyped(1, lookup), untyped(2, mail), answer), inPart},
		"an untyped span of a declared tool": {lines(untyped(1, refund), untyped(2, mail), untyped(3, refund), untyped(4, step{"rank", `{"k":3}`, "ok"}),
			with(observation("GENERATION", "chat", 0, m[:1], nil), "metadata", object{"tools": list{object{"name": "send_mail", "input_schema": object{}}}})), "0:lookup 2:lookup"},
		"untyped spans of calls that the model shows": {lines(observation("GENERATION", "chat", 0, m[:1], m[1]), untyped(1, lookup), untyped(2, step{"rank", `{"k":3}`, "ok"})), clean},
		"a span around the model's":                   {lines(untyped(0, refund), with(observation("GENERATION", "chat", 1, m[:1], m[1]), "parentObservationId", "o0")), clean},
		"a span with calls that no model shows":       {lines(observation("GENERATION", "chat", 0, m[:1], m[1]), observation("CHAIN", "agent", 1, nil, object{"turns": chat("Hi.", "c", refund)})), inPart},

		"a sub-agent in progress lines":     {inProgress + lastRefund, read},
		"and in its own file too":           {inProgress + lastRefund + inOwnFile, read},
		"a call in an unknown kind of line": {lines(sessionLine("assistant", "1", 1, useBlock("b", lookup)), object{"type": "novelty", "sessionId": "s", "block": useBlock("c", refund)}), inPart},
		"a line that repeats a call":        {lines(object{"type": "stream_event", "sessionId": "s", "block": useBlock("b", step{"get_order", "{}", ""})}, sessionLine("assistant", "1", 1, useBlock("b", lookup))), clean},

		"a known and an unknown member": {encode(then(said(object{"toolInvocations": list{object{"toolName": "refund"}}}))), inPart},
		"both in one message":           {encode(list{m[0], with(calling("c", lookup), "more", list{object{"name": "send_mail", "arguments": mail.input}})}), inPart},
		"one call in two members":       {encode(list{m[0], with(calling("c", lookup), "chunks", list{object{"name": "get_order", "args": lookup.input}})}), clean},
		"a call and one in text":        {encode(then(object{"role": "assistant", "content": "<tool_call>{\"name\":\"refund\"}</tool_call>"})), inPart},
		"a call and an example in text": {encode(then(object{"role": "assistant", "content": "Like this:\n```\n<tool_call>{}</tool_call>\n```"})), clean},
		"a message on each line":        {lines(then(said(object{"actions": list{object{"name": "refund", "args": input}}}))...), inPart},
		"two lists":                     {encode(object{"new": list{object{"messages": m}}, "old": list{object{"steps": list{object{"name": "refund", "arguments": input}}}}}), "ok; !1"},

		"actions of a message":         {encode(list{m[0], said(object{"actions": list{object{"name": "send_mail", "parameters": object{"to": "a"}}}})}), unread},
		"a known tool in any member":   {encode(list{m[0], said(object{"did": object{"op": "refund", "with": input}})}), unread},
		"a reply that is a call":       {encode(list{m[0], object{"role": "assistant", "content": `{"action":"send_mail","action_input":{"to":"a"}}`}}), unread},
		"steps beside the messages":    {encode(object{"messages": m[:1], "steps": list{object{"function": "send_mail", "args": object{"to": "a"}}}}), unread},
		"steps beside other calls":     {encode(object{"messages": m, "steps": list{object{"name": "refund", "input": input}}}), inPart},
		"steps that repeat the calls":  {encode(object{"messages": m, "steps": list{object{"name": "get_order", "arguments": lookup.input}}}), clean},
		"the calls that were expected": {encode(object{"messages": m[:1], "reward_info": object{"checks": list{object{"name": "refund", "arguments": input}}}}), clean},
		"a model and its settings":     {encode(object{"messages": m, "model": object{"name": "m", "parameters": object{"temperature": 0}}}), clean},
		"definitions":                  {encode(object{"messages": m, "offered": list{object{"name": "refund", "parameters": object{"type": "object", "properties": object{}}}}}), clean},
	} {
		if got := strings.Join(outcomes(t, shop(t), strings.NewReader(trial[0])), "; "); got != trial[1] {
			t.Errorf("%s: got %q, want %q", name, got, trial[1])
		}
	}

	a := shop(t)
	a.Tools = []llm.Tool{llm.NewTool("send_mail", "", []byte(`{"required":["subject"]}`), nil)}
	if got := outcomes(t, a, strings.NewReader(lines(untyped(1, mail), untyped(2, step{"rank", `{"k":3}`, "ok"})))); !slices.Equal(got, []string{"0:schema"}) {
		t.Errorf("with the tools given: got %q", got)
	}
}
