// Traces a conversation with one instrumentation at a time. The exporters send to a receiver that
// writes each request on a line, as the collector's file exporter does.
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { trace } = require("@opentelemetry/api");
const { NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");
const { LoggerProvider, BatchLogRecordProcessor } = require("@opentelemetry/sdk-logs");
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { OTLPLogExporter } = require("@opentelemetry/exporter-logs-otlp-http");
const { OpenAIInstrumentation } = require("@opentelemetry/instrumentation-openai");
const { AnthropicInstrumentation } = require("@traceloop/instrumentation-anthropic");
const { LangfuseSpanProcessor } = require("@langfuse/otel");
const { observeOpenAI } = require("@langfuse/openai");
const shop = require("./shop.cjs");

let file;
const receiver = http.createServer(async (request, response) => {
  shop.write(file, JSON.parse(await text(request)));
  response.setHeader("content-type", "application/json").end("{}");
});

receiver.listen(0, "127.0.0.1", async () => {
  const url = `http://127.0.0.1:${receiver.address().port}`;
  let processor = new SimpleSpanProcessor(new OTLPTraceExporter({ url }));
  const delegate = (method) => [method, (...args) => processor[method](...args)];
  const spans = new NodeTracerProvider({ spanProcessors: [Object.fromEntries(["onStart", "onEnd", "forceFlush", "shutdown"].map(delegate))] });
  spans.register();
  const eventExporter = new OTLPLogExporter({ url });
  const events = new LoggerProvider({ processors: [new BatchLogRecordProcessor({ exporter: eventExporter, maxExportBatchSize: 4 })] });
  const official = new OpenAIInstrumentation({ captureMessageContent: true });
  official.setLoggerProvider(events);
  const { OpenAI } = require("openai");
  const anthropic = require("@anthropic-ai/sdk");
  new AnthropicInstrumentation({ enabled: false }).manuallyInstrument(anthropic);

  async function record(name, converse) {
    file = name + ".jsonl";
    await converse();
    await Promise.all([spans.forceFlush(), events.forceFlush(), eventExporter.forceFlush()]);
  }
  const inOneTrace = (converse) => () => trace.getTracer("shop").startActiveSpan("agent", (span) => converse().finally(() => span.end()));

  await record("otel-chat", () => shop.chatLoop(new OpenAI()));
  await record("otel-chat-one-trace", inOneTrace(() => shop.chatLoop(new OpenAI())));
  await record("otel-responses", () => shop.responsesLoop(new OpenAI()));
  await record("otel-anthropic", () => shop.messagesLoop(new anthropic.Anthropic()));
  official.setConfig({ captureMessageContent: false });
  await record("unreadable-otel-chat", inOneTrace(() => shop.chatLoop(new OpenAI())));
  official.disable();

  processor = new LangfuseSpanProcessor({ baseUrl: url, publicKey: "dummy", secretKey: "dummy" });
  await record("langfuse-chat", () => shop.chatLoop(observeOpenAI(new OpenAI())));
  await record("langfuse-responses", inOneTrace(() => shop.responsesLoop(observeOpenAI(new OpenAI()))));
  process.exit(0);
});
