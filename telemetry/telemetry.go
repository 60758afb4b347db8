package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// Options say where telemetry goes and what it holds. The zero value is ready to use.
//
// Each piece of content is cut at 32 KiB. A span that has ended cannot be changed, so a value is masked
// outside its field only once a call or the context has shown it in that field.
type Options struct {
	TracerProvider trace.TracerProvider // nil means the global one
	Logger         *slog.Logger         // nil means slog.Default()

	// Content adds prompts, replies, inputs, results and error messages, which are otherwise left out.
	Content bool
	// Redact names fields whose values are masked in content, as the usual credentials always are.
	Redact []string
}

// New returns an observer for [toolgate.Config] or [toolgate.WithObserver].
func New(options Options) toolgate.Observer {
	provider := options.TracerProvider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	tracer := provider.Tracer("github.com/toolgate/toolgate", trace.WithSchemaURL(semconv.SchemaURL))
	policy := redact.NewPolicy(nil, options.Redact)
	return func(ctx context.Context, run, owner string) toolgate.Watcher {
		w := &watcher{tracer: tracer, logger: cmp.Or(options.Logger, slog.Default()), content: options.Content, policy: policy,
			run: run, caller: trace.SpanContextFromContext(ctx), threads: map[string]*thread{}, calls: map[callKey]context.Context{}}
		w.ctx, w.span = tracer.Start(ctx, "invoke_agent", trace.WithAttributes(semconv.GenAIOperationNameInvokeAgent, semconv.GenAIConversationID(run)))
		if owner != "" {
			w.span.SetAttributes(keyOwner.String(owner))
		}
		return w
	}
}

// A watcher holds the open spans of one run.
type watcher struct {
	tracer  trace.Tracer
	logger  *slog.Logger
	content bool
	run     string
	caller  trace.SpanContext
	ctx     context.Context // holds span
	span    trace.Span

	mu      sync.Mutex
	policy  redact.Policy
	reader  timeline.Reader
	threads map[string]*thread
	calls   map[callKey]context.Context // of the handlers that are running
	said    []journal.Record            // by the user, kept only for content
}

type thread struct {
	parent  context.Context // of its requests: a sub-agent's is the call that it serves
	request context.Context // the one in progress, if any
}

type callKey struct{ thread, id string }

// within puts the run's span into a context that holds none more specific.
func (w *watcher) within(ctx context.Context) context.Context {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() && !span.Equal(w.caller) {
		return ctx
	}
	return trace.ContextWithSpan(ctx, w.span)
}

func (w *watcher) Asking(ctx context.Context, name, model string) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.abandon(w.threads[name])
	t := &thread{parent: w.within(ctx)}
	t.request, w.threads[name] = w.startRequest(t.parent, model), t
	return t.request
}

func (w *watcher) Calling(ctx context.Context, thread string, call *toolgate.Call) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx = w.startCall(w.within(ctx), call.Tool, call.ID)
	w.calls[callKey{thread, call.ID}] = ctx
	return ctx
}

func (w *watcher) Event(e toolgate.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.content {
		w.policy = timeline.Learn(w.policy, e)
	}
	step := w.reader.Apply(&e)
	switch {
	case step == nil:
	case e.Kind == journal.KindMessage && w.content && e.Thread == "":
		w.said = append(w.said, e)
	case e.Kind == journal.KindAttempt && e.Attempt.Error != "", e.Kind == journal.KindReply:
		w.endRequest(step)
	case e.Kind == journal.KindCall && step.Waiting():
		w.event(w.parentOf(e.Thread), slog.LevelInfo, "approval", callAttributes(step.Call.Tool, step.Call.ID)...)
	case e.Kind == journal.KindDecision:
		w.event(w.parentOf(e.Thread), slog.LevelInfo, "decision", append(callAttributes(step.Call.Tool, step.Call.ID), keyApproved.Bool(e.Decision.Approved))...)
	case e.Kind == journal.KindResult:
		w.endCall(step, e.Time)
	case e.Kind == journal.KindNote && e.Note.Topic != journal.TopicChat:
		w.note(e.Thread, e.Note)
	case e.Kind == journal.KindStop:
		w.stop(e.Stop)
	}
}

func (w *watcher) Done() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.threads {
		w.abandon(t)
	}
	for _, ctx := range w.calls { // sub-agents that stopped with the run
		trace.SpanFromContext(ctx).End()
	}
	w.span.End()
}

// abandon ends the span of a request that has no record, because the meter did not send it.
func (w *watcher) abandon(t *thread) {
	if t != nil && t.request != nil {
		span := trace.SpanFromContext(t.request)
		w.fail(span, "not_sent", "")
		span.End()
	}
}

func (w *watcher) parentOf(thread string) context.Context {
	if t := w.threads[thread]; t != nil {
		return t.parent
	}
	return w.ctx
}
