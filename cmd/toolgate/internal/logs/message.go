package logs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// isMessage recognises a message of Claude, OpenAI, LangChain, OpenTelemetry or the Vercel AI SDK, or
// an item of the Responses API.
func isMessage(o object) bool {
	if o.get("role").IsString() {
		return o.has("content", "parts", "blocks", "tool_calls", "toolCalls", "function_call", "tool_call_id") || len(o) <= 2 && !o.has("name", "id")
	}
	_, role := langChainMessage(o)
	return role != "" || isResponsesItem(o)
}

var modelRoles = []string{"assistant", "ai", "model"}

// addMessages adds one message, or an array of them.
func (d *decoder) addMessages(p *piece, messages rawjson.Value) {
	if !messages.IsArray() {
		p.err = cmp.Or(p.err, d.addMessage(p, messages))
		return
	}
	i := 0
	for message := range messages.Elements() {
		if firstElement(message).IsObject() {
			d.addMessages(p, message)
		} else if err := d.addMessage(p, message); err != nil {
			p.err = cmp.Or(p.err, fmt.Errorf("messages[%d]: %w", i, err))
		}
		i++
	}
}

func (d *decoder) addMessage(p *piece, message rawjson.Value) (err error) {
	m, start := objectOf(message), len(p.items)
	fields, role := m, m.text("role")
	if role == "" {
		fields, role = langChainMessage(m)
	}
	switch {
	case role == "" && isResponsesItem(m):
		return p.addResponsesItem(m)
	case role == "":
		return errors.New("it is not a message, since it has no role")
	}
	err = p.addWithRole(fields, role)
	if slices.Contains(modelRoles, strings.ToLower(role)) {
		d.noteOtherCalls(p, fields, start)
	}
	at := d.TimeOf(m.get("timestamp", "created_at", "createdAt"))
	for i, it := range p.items[start:] {
		it.isFirst, it.at = i == 0, at
	}
	return err
}

func (p *piece) addWithRole(m object, role string) error {
	content, calls := m.get("content", "parts", "contents", "blocks", "refusal"), callsOf(m)
	switch role = strings.ToLower(role); {
	case m.text("requestor") == "user", len(calls) > 0 && calls[0].Get("requestor").Text() == "user": // tau2-bench's simulated user has tools of its own
		return nil
	case role == "tool", role == "function", role == "user" && m.text("tool_call_id") != "": // OpenInference keeps Claude's role
		return p.addToolMessage(m, content)
	case slices.Contains(modelRoles, role), len(calls) > 0:
		return p.addAssistantMessage(content, calls)
	case role == "system", role == "developer":
		p.addSystem(content)
		return nil
	case role != "user" && role != "human":
		return p.addNamedResult(m, content)
	case isLangChainSummary(m):
		return p.addContent(llm.Assistant, content)
	}
	return p.addContent(llm.User, content)
}

// callsOf returns the calls that a message lists beside its content.
func callsOf(m object) (calls []rawjson.Value) {
	for _, list := range []rawjson.Value{m.get("tool_calls", "toolCalls"), m.get("invalid_tool_calls")} {
		if list = unquoted(list); list.IsArray() {
			calls = slices.AppendSeq(calls, list.Elements())
		} else if list != nil {
			calls = append(calls, list)
		}
	}
	if legacy := m.get("function_call"); legacy.IsObject() {
		calls = append(calls, legacy)
	}
	if extra := m.get("additional_kwargs"); calls == nil && extra.IsObject() {
		return callsOf(slices.DeleteFunc(objectOf(extra), func(m member) bool { return string(m.name) == "additional_kwargs" }))
	}
	return calls
}

// addAssistantMessage takes the calls from the list if there is one, since some programs log each
// call there and in the content too.
func (p *piece) addAssistantMessage(content rawjson.Value, calls []rawjson.Value) error {
	start := len(p.items)
	err := p.addContent(llm.Assistant, content)
	if len(calls) == 0 {
		return err
	}
	p.items = p.items[:start+len(slices.DeleteFunc(p.items[start:], isCall))]
	for _, call := range calls {
		if err := p.addCall(objectOf(unquoted(call))); err != nil {
			return err
		}
	}
	return nil
}

// addCall reads a call in any form but Claude's.
func (p *piece) addCall(call object) error {
	id := call.text("call_id", "callId", "toolCallId", "id")
	if custom := objectOf(call.get("custom")); custom != nil {
		return p.addCallItem(id, custom.text("name"), customInput(custom.get("input")))
	}
	if function := objectOf(call.get("function")); function != nil {
		call = function
	}
	input := call.get("arguments", "args", "input")
	if input.IsString() {
		input = input.Bytes()
	}
	return p.addCallItem(id, call.text("name", "toolName", "function"), input)
}

// customInput returns the input of a tool that takes plain text, as the gateway shows it to contracts.
func customInput(text rawjson.Value) []byte {
	return append(rawjson.Quote(nil, `{"input":`, text.Bytes()), '}')
}

func (p *piece) addCallItem(id, name string, input []byte) error {
	if name == "" {
		return errors.New("a call names no tool")
	}
	p.items = append(p.items, &item{kind: callItem, role: llm.Assistant, id: id, name: name, data: input})
	return nil
}

func (p *piece) addToolMessage(m object, content rawjson.Value) error {
	id := cmp.Or(m.text("tool_call_id", "toolCallId", "call_id"), m.get("additional_kwargs").Get("tool_call_id").Text())
	switch {
	case m.get("tool_responses").IsArray(): // AutoGen holds a turn's results in one message
		for response := range m.get("tool_responses").Elements() {
			o := objectOf(response)
			p.addResult(o.text("tool_call_id"), o.text("name"), o.get("content"), false)
		}
	case isResultPart(objectOf(firstElement(content))):
		return p.addContent(llm.User, content)
	case id == "" && isToolDefinition(content): // Langfuse lists LangChain's tools among the messages
		p.addTools("tools", slices.Concat([]byte("["), content, []byte("]")))
	default:
		flag := m.get("is_error", "error")
		failed := m.text("status") == "error" || flag.IsTrue() || flag.Text() != ""
		p.addResult(cmp.Or(id, m.text("id")), m.text("name"), content, failed)
	}
	return nil
}

// addNamedResult reads a result whose role is the name of its tool, as Langfuse logs LangChain's.
func (p *piece) addNamedResult(m object, content rawjson.Value) error {
	role := m.text("role")
	if !slices.ContainsFunc(p.items, func(it *item) bool { return it.kind == callItem && it.name == role }) {
		return fmt.Errorf("the role must be system, developer, user, assistant, tool or function, not %.40q", role)
	}
	p.addResult(m.text("tool_call_id"), role, content, false)
	return nil
}
