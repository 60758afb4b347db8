package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/telemetry"
	"github.com/toolgate/toolgate/toolgatetest"
)

func Example() {
	server, err := toolgatetest.Start(toolgatetest.Text("Hello."))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	spans := tracetest.NewSpanRecorder() // in place of an exporter
	observer := telemetry.New(telemetry.Options{
		TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans)),
		Logger:         slog.New(slog.DiscardHandler),
	})
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), Observer: observer})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := agent.Run(context.Background(), "Hi"); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// chat claude-sonnet-5-6
	// invoke_agent
}
