package telemetry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/telemetry"
	"github.com/toolgate/toolgate/toolgatetest"
)

type payment struct {
	Card string `json:"card" jsonschema:"maxLength=12"`
}

// observe runs a script under a span of the caller's. It returns each span as its path and events,
// and the text of everything that was exported or logged.
func observe(t *testing.T, options telemetry.Options, budget spend.Budget, script ...toolgatetest.Reply) (paths []string, exported string) {
	recorder, logs := tracetest.NewSpanRecorder(), new(bytes.Buffer)
	options.TracerProvider = sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	options.Logger = slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	tracer, server := options.TracerProvider.Tracer("test"), toolgatetest.New(t, script...)
	pay := toolgate.Func("pay", "Pays.", func(ctx context.Context, in payment) (string, error) {
		_, span := tracer.Start(ctx, "bank")
		defer span.End()
		toolgate.CallFrom(ctx).Note("breaker", "open for 1m0s: "+in.Card)
		return "", errors.New("PRIVATE bank declined " + in.Card)
	})
	clerk, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), Tools: []toolgate.Tool{pay}})
	if err != nil {
		t.Fatal(err)
	}
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), Tools: []toolgate.Tool{pay, clerk.AsTool("clerk", "Helps.")},
		Retry: toolgate.Retry{Wait: time.Millisecond}, Budgets: []spend.Budget{budget}, Observer: telemetry.New(options)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, caller := tracer.Start(t.Context(), "caller")
	if _, err := agent.Run(ctx, "PRIVATE: pay with 4242-4242"); err != nil {
		t.Fatal(err)
	}
	caller.End()

	names := map[trace.SpanID]string{}
	for _, span := range recorder.Started() {
		path := names[span.Parent().SpanID()] + "/" + strings.TrimSuffix(span.Name(), " "+toolgatetest.ModelName)
		names[span.SpanContext().SpanID()] = path
		if span.EndTime().IsZero() {
			t.Errorf("%s never ended", path)
		}
		attributes := span.Attributes()
		for _, event := range span.Events() {
			path, attributes = path+" +"+event.Name, slices.Concat(attributes, event.Attributes)
		}
		for _, a := range attributes {
			exported += fmt.Sprintf("%s=%v\n", a.Key, a.Value.AsInterface())
		}
		paths, exported = append(paths, path), exported+span.Name()+span.Status().Description+"\n"
	}
	return paths, exported + logs.String()
}

var troubled = []toolgatetest.Reply{
	toolgatetest.HTTPError(529, "PRIVATE overload"),
	toolgatetest.Text("PRIVATE words").Call("pay", `{"card":"4242-4242"}`).Call("PRIVATE_tool", `{}`).Call("clerk", `{"task":"PRIVATE task"}`).Tokens(1000, 100),
	toolgatetest.Call("pay", `{"card":"4242-4242-4242-4242"}`), toolgatetest.Text("PRIVATE report"),
	toolgatetest.Text("PRIVATE answer about 4242-4242"),
}

func TestSpansNestAndHoldNoContent(t *testing.T) {
	paths, exported := observe(t, telemetry.Options{}, spend.Budget{}, troubled...)
	const run = "/caller/invoke_agent"
	want := []string{"/caller", run + " +toolgate.retry", run + "/chat", run + "/chat",
		run + "/execute_tool pay +toolgate.breaker", run + "/execute_tool pay/bank", run + "/execute_tool +toolgate.refusal",
		run + "/execute_tool clerk", run + "/execute_tool clerk/chat", run + "/execute_tool clerk/execute_tool pay +toolgate.refusal",
		run + "/execute_tool clerk/chat", run + "/chat"}
	if diff := cmp.Diff(want, paths); diff != "" {
		t.Error(diff)
	}
	if strings.Contains(exported, "PRIVATE") || strings.Contains(exported, "4242-") {
		t.Errorf("content was exported:\n%s", exported)
	}
	for _, fact := range []string{"gen_ai.usage.input_tokens=1000\n", "gen_ai.provider.name=anthropic", "toolgate.rule=schema",
		"error.type=failed", "toolgate.stop=done", "toolgate.detail=open for 1m0s\n", `level=WARN msg="toolgate: refusal"`} {
		if !strings.Contains(exported, fact) {
			t.Errorf("%q is missing from:\n%s", fact, exported)
		}
	}
}

func TestContentIsRedacted(t *testing.T) {
	_, exported := observe(t, telemetry.Options{Content: true, Redact: []string{"card"}}, spend.Budget{}, troubled...)
	if strings.Contains(exported, "4242-") || !strings.Contains(exported, "bank declined [redacted]") || !strings.Contains(exported, "pay with [redacted]") {
		t.Error(exported)
	}
}

func TestABudgetStopIsAnEvent(t *testing.T) {
	paths, exported := observe(t, telemetry.Options{}, spend.Budget{Run: spend.Microdollar})
	if paths[1] != "/caller/invoke_agent +toolgate.budget" || !strings.Contains(exported, "error.type=not_sent") {
		t.Errorf("%q\n%s", paths, exported)
	}
}

func TestAChatsOwnStepsAreNotLogged(t *testing.T) {
	var logs bytes.Buffer
	c, err := chat.New(chat.Config{
		Agents:        []chat.Agent{{Name: "ann"}, {Name: "bob", DefaultReply: "Hello."}},
		Conversations: []chat.Conversation{{From: "ann", To: "bob"}},
		Observer:      telemetry.New(telemetry.Options{Logger: slog.New(slog.NewTextHandler(&logs, nil))}),
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Run(t.Context(), "Hi."); err != nil || strings.Count(logs.String(), "\n") != 1 || !strings.Contains(logs.String(), "run stopped") {
		t.Errorf("%v, and logged:\n%s", err, &logs)
	}
}

func TestUsageAndRefusalsHaveTheSDKsNames(t *testing.T) {
	last := llm.Tokens{Input: 10, CacheWrite: 200, CacheWriteSplit: llm.CacheWriteSplit{OneHour: 200}, Output: 30}
	usage := llm.Usage{Tokens: last, OutputDetails: llm.OutputDetails{Thinking: 20}, Iterations: []llm.Iteration{
		{Type: "message", Model: "claude-opus-5-5", Tokens: llm.Tokens{Input: 1000, Output: 5}}, {Type: "fallback_message", Tokens: last},
	}}
	refusal := toolgatetest.Text("No.").Stop(llm.StopRefusal).Field("stop_details", `{"category":"cyber"}`).Usage(usage)
	_, exported := observe(t, telemetry.Options{}, spend.Budget{}, refusal)
	for _, fact := range []string{
		"gen_ai.usage.input_tokens=1210", "gen_ai.usage.output_tokens=35", "gen_ai.usage.cache_write.input_tokens=200",
		"gen_ai.usage.reasoning.output_tokens=20", "anthropic.usage.cache_creation.ephemeral_1h_input_tokens=200",
		"anthropic.message.stop_reason=refusal", "anthropic.message.stop_details.category=cyber",
	} {
		if !strings.Contains(exported, fact+"\n") {
			t.Errorf("%q is missing from:\n%s", fact, exported)
		}
	}
}
