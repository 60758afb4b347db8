// Runs a tool loop with an official client, and prints each call's input and the answer.
const [library, form, url, apiKey] = process.argv.slice(2);
const streamed = form === "streamed";
const schema = { type: "object", required: ["id"], properties: { id: { type: "string" } } };
const order = '{"id":"A","customer":"c-17","total":40}';
const messages = [{ role: "user", content: "Where is my order?" }];
const common = { model: "claude-sonnet-5-6", max_tokens: 2000, thinking: { type: "adaptive" }, messages };

async function withAnthropic() {
  const { Anthropic } = require("@anthropic-ai/sdk");
  const api = new Anthropic({ baseURL: url, apiKey }).messages;
  const request = { ...common, tools: [{ name: "get_order", input_schema: schema }] };
  for (;;) {
    const reply = await (streamed ? api.stream(request).finalMessage() : api.create(request));
    const calls = reply.content.filter((block) => block.type === "tool_use");
    if (calls.length === 0) return reply.content.at(-1).text;
    console.log(...calls.map((call) => call.input.id));
    const results = calls.map((call) => ({ type: "tool_result", tool_use_id: call.id, content: order }));
    messages.push({ role: "assistant", content: reply.content }, { role: "user", content: results });
  }
}

async function withOpenAI() {
  const { OpenAI } = require("openai");
  const api = new OpenAI({ baseURL: url + "/v1", apiKey }).chat.completions;
  const request = { ...common, tools: [{ type: "function", function: { name: "get_order", parameters: schema } }] };
  for (;;) {
    const completion = await (streamed ? api.stream(request).finalChatCompletion() : api.create(request));
    const reply = completion.choices[0].message;
    if (!reply.tool_calls?.length) return reply.content;
    console.log(...reply.tool_calls.map((call) => JSON.parse(call.function.arguments).id));
    messages.push(reply, ...reply.tool_calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: order })));
  }
}

(library === "anthropic" ? withAnthropic() : withOpenAI()).then(console.log, (error) => console.log("failed:", error.message));
