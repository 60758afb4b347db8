package telemetry

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// What the conventions have no name for.
const (
	keyOwner      = attribute.Key("toolgate.owner")
	keyStop       = attribute.Key("toolgate.stop")
	keyStatus     = attribute.Key("toolgate.status")
	keyRule       = attribute.Key("toolgate.rule")
	keyApproved   = attribute.Key("toolgate.approved")
	keyDetail     = attribute.Key("toolgate.detail")
	keyCost       = attribute.Key("toolgate.cost_usd")
	keyUpperBound = attribute.Key("toolgate.cost_upper_bound_usd")
)

func (w *watcher) startRequest(ctx context.Context, model string) context.Context {
	provider := semconv.GenAIProviderNameOpenAI // the other wire format
	if strings.Contains(model, "claude") {
		provider = semconv.GenAIProviderNameAnthropic
	}
	w.span.SetAttributes(provider)
	ctx, _ = w.tracer.Start(ctx, "chat "+model, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(semconv.GenAIOperationNameChat, provider, semconv.GenAIRequestModel(model), semconv.GenAIConversationID(w.run)))
	return ctx
}

func (w *watcher) endRequest(step *timeline.Step) {
	t := w.threads[step.Thread]
	if t == nil || t.request == nil {
		return
	}
	ctx, span := t.request, trace.SpanFromContext(t.request)
	t.request = nil
	defer span.End()
	var attributes []attribute.KeyValue
	if step.Attempt != nil {
		charge := step.Attempt.Charge
		attributes = append(costAttributes(charge.Cost), semconv.GenAIResponseModel(charge.Model))
		attributes = append(attributes, usageAttributes(charge.Usage)...)
	}
	span.SetAttributes(attributes...)
	if step.Reply == nil {
		w.fail(span, "request_failed", step.Attempt.Error)
		w.log(ctx, slog.LevelWarn, "request failed", append(attributes, w.detail(step.Attempt.Error)...))
		return
	}
	span.SetAttributes(semconv.GenAIResponseID(step.Reply.ID), semconv.GenAIResponseFinishReasons(string(step.Reply.StopReason)))
	span.SetAttributes(stopAttributes(step.Reply)...)
	if w.content {
		span.SetAttributes(semconv.GenAIOutputMessagesKey.String(w.messages("assistant", string(step.Reply.StopReason), step.Text)))
	}
	w.log(ctx, slog.LevelDebug, "request ended", attributes)
}

func callAttributes(tool, id string) []attribute.KeyValue {
	if tool == "" {
		return []attribute.KeyValue{semconv.GenAIToolCallID(id)}
	}
	return []attribute.KeyValue{semconv.GenAIToolName(tool), semconv.GenAIToolCallID(id)}
}

func (w *watcher) startCall(ctx context.Context, tool, id string, options ...trace.SpanStartOption) context.Context {
	attributes := append(callAttributes(tool, id), semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolType("function"), semconv.GenAIConversationID(w.run))
	ctx, _ = w.tracer.Start(ctx, strings.TrimSpace("execute_tool "+tool), append(options, trace.WithAttributes(attributes...))...)
	return ctx
}

func (w *watcher) endCall(step *timeline.Step, at time.Time) {
	key, tool, result := callKey{step.Thread, step.Call.ID}, step.Call.Tool, step.Result
	// A name that the model made up is content, and there is no end to such names.
	if slices.ContainsFunc(step.Faults(), func(f journal.Fault) bool { return f.Rule == journal.RuleUnknownTool }) {
		tool = ""
	}
	ctx := w.calls[key]
	delete(w.calls, key)
	if ctx == nil { // it never reached its handler
		ctx = w.startCall(w.parentOf(step.Thread), tool, key.id, trace.WithTimestamp(at))
	}
	span := trace.SpanFromContext(ctx)
	defer span.End()
	status := keyStatus.String(string(result.Status))
	span.SetAttributes(status)
	for _, fault := range step.Faults() {
		w.event(ctx, slog.LevelWarn, "refusal", slices.Concat(callAttributes(tool, key.id), w.detail(fault.String()), []attribute.KeyValue{keyRule.String(fault.Rule)})...)
	}
	level := slog.LevelDebug
	if result.Status != journal.StatusOK {
		w.fail(span, string(result.Status), result.Text())
	}
	if result.Status == journal.StatusFailed || result.Status == journal.StatusUnknown {
		level = slog.LevelWarn
	}
	if w.content {
		span.SetAttributes(semconv.GenAIToolCallArgumentsKey.String(w.shown(string(step.Call.Input))), semconv.GenAIToolCallResultKey.String(w.shown(result.Block.Text())))
	}
	w.log(ctx, level, "call ended", append(callAttributes(tool, key.id), status))
}

func (w *watcher) note(thread string, note *journal.Note) {
	ctx := w.calls[callKey{thread, note.Call}]
	if ctx == nil {
		ctx = w.parentOf(thread)
	}
	detail, level := w.detail(note.Text), slog.LevelWarn
	switch state, _, _ := strings.Cut(note.Text, ":"); {
	case note.Topic == "budget": // these words are the runtime's own
		detail = []attribute.KeyValue{keyDetail.String(note.Text)}
	case note.Topic == "breaker" && !w.content: // and so are these, up to the colon
		detail = []attribute.KeyValue{keyDetail.String(state)}
	case note.Topic != "breaker" && note.Topic != "retry":
		level = slog.LevelInfo
	}
	w.event(ctx, level, note.Topic, detail...)
}

func (w *watcher) stop(stop *journal.Stop) {
	attributes := append(costAttributes(stop.Cost), keyStop.String(string(stop.Reason)))
	w.span.SetAttributes(attributes...)
	level := slog.LevelInfo
	switch stop.Reason {
	case journal.StopBudget:
		w.event(w.ctx, slog.LevelWarn, "budget", keyDetail.String(stop.Detail))
	case journal.StopError:
		w.fail(w.span, string(stop.Reason), stop.Detail)
		level = slog.LevelError
	}
	if w.content { // masked last, when the calls have shown which of the user's words are sensitive
		var said []string
		for _, record := range w.said {
			said = append(said, record.Content.Text())
		}
		w.span.SetAttributes(semconv.GenAIInputMessagesKey.String(w.messages("user", "", said...)),
			semconv.GenAIOutputMessagesKey.String(w.messages("assistant", string(stop.Reason), stop.Text)))
	}
	w.log(w.ctx, level, "run stopped", attributes)
}

// costAttributes leaves out a cost that is unknown, so that nothing sums it as zero.
func costAttributes(cost spend.Cost) (attributes []attribute.KeyValue) {
	if !cost.Unknown {
		attributes = append(attributes, keyCost.String(cost.Exact.String()))
	}
	if cost.UpperBound > 0 {
		attributes = append(attributes, keyUpperBound.String(cost.UpperBound.String()))
	}
	return attributes
}

func (w *watcher) fail(span trace.Span, kind, message string) {
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
	span.SetStatus(codes.Error, w.shown(message))
}

// event adds an event to the span of ctx, and logs it.
func (w *watcher) event(ctx context.Context, level slog.Level, name string, attributes ...attribute.KeyValue) {
	trace.SpanFromContext(ctx).AddEvent("toolgate."+name, trace.WithAttributes(attributes...))
	w.log(ctx, level, name, attributes)
}

func (w *watcher) log(ctx context.Context, level slog.Level, message string, attributes []attribute.KeyValue) {
	if !w.logger.Enabled(ctx, level) {
		return
	}
	fields := []slog.Attr{slog.String("run", w.run)}
	for _, a := range attributes {
		fields = append(fields, slog.Any(string(a.Key), a.Value.AsInterface()))
	}
	w.logger.LogAttrs(ctx, level, "toolgate: "+message, fields...)
}

const contentBytes = 32 << 10

// shown returns content as it may be exported: masked and bounded, or not at all.
func (w *watcher) shown(content string) string {
	if !w.content {
		return ""
	}
	content = w.policy.Text(content)
	return strings.ToValidUTF8(content[:min(len(content), contentBytes)], "")
}

func (w *watcher) detail(content string) []attribute.KeyValue {
	if !w.content {
		return nil
	}
	return []attribute.KeyValue{keyDetail.String(w.shown(content))}
}

// messages returns texts in the conventions' form.
func (w *watcher) messages(role, finish string, texts ...string) string {
	type part struct {
		Type    string `json:"type"`
		Content string `json:"content"`
	}
	type message struct {
		Role   string `json:"role"`
		Parts  []part `json:"parts"`
		Finish string `json:"finish_reason,omitempty"`
	}
	messages := []message{}
	for _, text := range texts {
		messages = append(messages, message{role, []part{{"text", w.shown(text)}}, finish})
	}
	data, _ := json.Marshal(messages) // strings alone cannot fail
	return string(data)
}
