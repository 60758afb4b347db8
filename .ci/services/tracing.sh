# Installs OpenTelemetry's and Langfuse's instrumentations, whose output the audit's tests read, and
# exports their folder as TOOLGATE_TEST_TRACING. They have clients of their own, since each supports
# only some versions. Set that variable to a folder outside the repository to keep them between runs.

tracing_dir=${TOOLGATE_TEST_TRACING:-$scratch/tracing}

command -v npm >/dev/null || apt_install nodejs npm

npm install --prefix "$tracing_dir" --no-package-lock --no-save --ignore-scripts --no-audit --no-fund --loglevel error \
	@opentelemetry/api@1.9.1 @opentelemetry/sdk-trace-node@2.12.2 @opentelemetry/sdk-logs@0.223.0 \
	@opentelemetry/exporter-trace-otlp-http@0.223.0 @opentelemetry/exporter-logs-otlp-http@0.223.0 \
	@opentelemetry/instrumentation-openai@0.21.0 @traceloop/instrumentation-anthropic@0.27.0 \
	@langfuse/otel@5.11.1 @langfuse/openai@5.11.1 openai@6.30.1 @anthropic-ai/sdk@0.80.0

export TOOLGATE_TEST_TRACING=$tracing_dir
