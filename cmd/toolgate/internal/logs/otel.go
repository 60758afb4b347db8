package logs

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// OpenTelemetry's conventions for generative AI have put messages in three places over time: in
// numbered attributes, in events, and in attributes that hold JSON. Instrumentations of each kind are
// in use, beside those of OpenInference, Langfuse and the Vercel AI SDK, which have names of their own.

var (
	inputAttributes     = []string{"gen_ai.input.messages", "ai.prompt.messages", "langfuse.observation.input", "gen_ai.prompt"}
	outputAttributes    = []string{"gen_ai.output.messages", "ai.response.toolCalls", "langfuse.observation.output", "gen_ai.completion"}
	toolsAttributes     = []string{"gen_ai.tool.definitions", "ai.prompt.tools"}
	sessionAttributes   = []string{"gen_ai.conversation.id", "session.id", "langfuse.session.id"}
	toolNameAttributes  = []string{"gen_ai.tool.name", "ai.toolCall.name", "tool.name", "traceloop.entity.name"}
	callIDAttributes    = []string{"gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id"}
	argumentsAttributes = []string{"gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", "ai.toolCall.input",
		"langfuse.observation.input", "input.value", "traceloop.entity.input", "gen_ai.prompt"}
	resultAttributes = []string{"gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "ai.toolCall.output",
		"langfuse.observation.output", "output.value", "traceloop.entity.output", "gen_ai.completion"}
	kindAttributes = []string{"langfuse.observation.type", "openinference.span.kind", "traceloop.span.kind", "gen_ai.operation.name", "ai.operationId"}
)

// readOTLP reads an export request in JSON, as the collector's file exporter writes one on each line.
func (d *decoder) readOTLP(request object) {
	for resource := range request.get("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches").Elements() {
		for scope := range objectOf(resource).get("scopeSpans", "scope_spans", "scopeLogs", "scope_logs", "instrumentationLibrarySpans").Elements() {
			for span := range objectOf(scope).get("spans", "logRecords", "log_records").Elements() {
				d.readSpan(objectOf(span))
			}
		}
	}
}

// isSpan recognises a span or a log record as OTLP, the SDKs' console exporters, Jaeger and Phoenix write it.
func isSpan(o object) bool {
	trace, _ := spanIDs(o)
	return trace != "" && o.has("attributes", "Attributes", "tags", "startTimeUnixNano", "span_kind") && !o.has("inputs", "input")
}

func spanIDs(o object) (trace, id string) {
	if context := objectOf(o.get("context", "SpanContext", "spanContext", "_spanContext")); context != nil {
		o = context
	}
	trace = o.text("traceId", "trace_id", "traceID", "TraceID", "context.trace_id")
	return strings.TrimPrefix(trace, "0x"), strings.TrimPrefix(o.text("spanId", "span_id", "spanID", "SpanID", "context.span_id"), "0x")
}

// readSpan reads a span, or a log record, which is an event of a span.
func (d *decoder) readSpan(o object) {
	attributes := attributesOf(o)
	s := span{
		session: attributes.text(sessionAttributes...),
		parent:  strings.TrimPrefix(o.text("parentSpanId", "parent_span_id", "parent_id"), "0x"),
		start:   d.TimeOf(o.get("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "StartTime", "timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano")),
		end:     d.TimeOf(o.get("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "EndTime")),
		failed:  hasFailed(o) || attributes.has("error.type"),
	}
	if trace, id := spanIDs(o); strings.Trim(trace, "0") != "" { // zeros stand for no trace
		s.trace, s.id = trace, id
	}
	eventName := cmp.Or(o.text("eventName", "event_name"), attributes.text("event.name"))
	if isMessageEvent(eventName) {
		d.readMessageEvent(s, eventName, plainValue(o.get("body"), 0))
		return
	} else if eventName != "" {
		s.form = spanEvent
	}
	var events []rawjson.Value
	for event := range o.get("events", "Events").Elements() {
		fields := objectOf(event)
		if name := fields.text("name", "Name"); isMessageEvent(name) {
			events = append(events, eventMessage(name, attributesOf(fields).json()))
		} else {
			attributes = append(attributes, attributesOf(fields)...)
		}
	}
	for event := range unquoted(attributes.get("events")).Elements() { // pydantic-ai
		events = append(events, eventMessage(event.Get("event.name").Text(), event))
	}
	switch kind := strings.ToLower(cmp.Or(attributes.text(kindAttributes...), o.text("span_kind"))); {
	case kind == "tool", kind == "execute_tool", kind == "ai.toolcall", attributes.has("gen_ai.tool.name") && !attributes.has(inputAttributes...):
		name := cmp.Or(attributes.text(toolNameAttributes...), o.text("name", "Name", "operationName"))
		d.readToolRun(s, attributes.text(callIDAttributes...), name, attributes.get(argumentsAttributes...), attributes.get(resultAttributes...))
	case (kind == "span" || kind == "event") && !attributes.has("gen_ai.input.messages"), kind == "unknown" && attributes.has("input.value"):
		d.readUntypedSpan(s, o.text("name", "Name", "operationName"), attributes.get(argumentsAttributes...), attributes.get(resultAttributes...))
	case holdsSteps(kind):
		d.readOtherSpan(s, attributes)
	case !attributes.has("langfuse.observation.type") || kind == "generation" || attributes.has("gen_ai.input.messages"):
		d.readModelSpan(s, kind, attributes, events)
	default:
		d.readOtherSpan(s, attributes)
	}
}

// holdsSteps recognises the span that the Vercel AI SDK puts around a loop. It begins before all the
// steps and has the calls of the last, so it must not be read as a model's call.
func holdsSteps(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "ai.generatetext") || strings.HasSuffix(name, "ai.streamtext")
}

func hasFailed(span object) bool {
	code := objectOf(span.get("status", "Status")).text("code", "status_code", "Code")
	return code == "2" || strings.HasSuffix(strings.ToUpper(code), "ERROR")
}

func (d *decoder) readModelSpan(s span, kind string, attributes object, events []rawjson.Value) {
	input := firstPresent(attributes.get(inputAttributes...), numbered(attributes, "gen_ai.prompt."), numbered(attributes, "llm.input_messages."))
	output := firstPresent(attributes.get(outputAttributes...), numbered(attributes, "gen_ai.completion."), numbered(attributes, "llm.output_messages."))
	if input == nil && len(events) > 0 {
		input = arrayOf(events)
	}
	if kind == "llm" { // OpenInference
		input, output = firstPresent(input, attributes.get("input.value")), firstPresent(output, attributes.get("output.value"))
	}
	s.system = attributes.get("gen_ai.system_instructions")
	s.tools = firstPresent(attributes.get(toolsAttributes...), numbered(attributes, "llm.request.functions."), numbered(attributes, "llm.tools."))
	reasons := attributes.get("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason", "ai.response.finishReason")
	s.calledTools = bytes.Contains(reasons, []byte("tool"))
	if input == nil && output == nil && !s.calledTools {
		d.readOtherSpan(s, attributes)
		return
	}
	d.readModelCall(s, input, output)
}

func firstPresent(values ...rawjson.Value) rawjson.Value {
	if i := slices.IndexFunc(values, func(v rawjson.Value) bool { return v != nil }); i >= 0 {
		return values[i]
	}
	return nil
}

func isMessageEvent(name string) bool {
	return name == "gen_ai.choice" || strings.HasPrefix(name, "gen_ai.") && strings.HasSuffix(name, ".message")
}

// eventMessage returns the message in an event's body, which leaves out a role that its name gives.
func eventMessage(name string, body rawjson.Value) rawjson.Value {
	role := strings.TrimSuffix(strings.TrimPrefix(name, "gen_ai."), ".message")
	if inner := body.Get("gen_ai.event.content"); inner != nil {
		body = inner
	}
	if body = unquoted(body); role == "choice" {
		role, body = "assistant", unquoted(body.Get("message"))
	}
	message := objectOf(body)
	if content := unquoted(message.get("content")); isQuotedBlocks(content) {
		message = slices.Insert(message, 0, member{[]byte("content"), content})
	}
	return append(message, member{[]byte("role"), quote(role)}, member{[]byte("content"), quote("")}).json()
}

func (d *decoder) readMessageEvent(s span, name string, body rawjson.Value) {
	p := d.newSpanPiece(spanEvent, s)
	isReply := name == "gen_ai.choice"
	if index, _ := body.Get("index").Count(); isReply && index > 0 {
		return
	}
	d.addMessages(p, eventMessage(name, body))
	if p.replyAt = len(p.items); isReply {
		p.replyAt = 0
	}
	// Without the capture of content, an event still has the names of the calls.
	if slices.ContainsFunc(p.items, func(it *item) bool { return it.kind == callItem && it.data == nil }) {
		p.items, p.replyAt, p.unread = nil, 0, noContent
	}
	d.keep(p)
}
