package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/telemetry"
)

// flushPatience is how long a collector that does not answer can delay the end of a command.
const flushPatience = 3 * time.Second

// observe returns an observer that exports by OTLP, or nil unless the standard variables ask for
// that. Trouble with telemetry is a warning, and never stops a run.
func (a *app) observe(cfg *config.Config) toolgate.Observer {
	if a.observer != nil || !wantsOTLP() {
		return a.observer
	}
	warn := func(err error) { a.warn("telemetry: " + err.Error()) }
	if otlpSetting("PROTOCOL") == "grpc" {
		a.warn("telemetry is off: toolgate exports OTLP over HTTP (usually port 4318), not gRPC")
		return nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	ctx := context.Background()
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		warn(err)
		return nil
	}
	service, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("toolgate"), semconv.ServiceVersion(version())),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		warn(err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	a.onExit(func() error {
		ctx, cancel := context.WithTimeout(ctx, flushPatience)
		defer cancel()
		if err := provider.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
			a.warn("telemetry: the collector did not take the last spans within " + flushPatience.String() + "; check OTEL_EXPORTER_OTLP_ENDPOINT")
		} else if err != nil {
			warn(err)
		}
		return nil
	})
	observer := telemetry.New(telemetry.Options{TracerProvider: provider, Logger: slog.New(slog.DiscardHandler), Redact: cfg.Redact,
		Content: strings.EqualFold(os.Getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"), "true")})
	parent := propagation.MapCarrier{"traceparent": os.Getenv("TRACEPARENT"), "tracestate": os.Getenv("TRACESTATE")}
	a.observer = func(ctx context.Context, run, owner string) toolgate.Watcher {
		return observer(propagation.TraceContext{}.Extract(ctx, parent), run, owner)
	}
	return a.observer
}

func wantsOTLP() bool {
	exporters := os.Getenv("OTEL_TRACES_EXPORTER")
	return !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") && (strings.Contains(exporters, "otlp") || exporters == "" && otlpSetting("ENDPOINT") != "")
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
