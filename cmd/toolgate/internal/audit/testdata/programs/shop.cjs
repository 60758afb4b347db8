// The tools that every program offers, and loops that run them with the official clients.
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const schemas = { get_order: object({ id: { type: "string" } }), refund: object({ id: { type: "string" }, amount: { type: "number" } }) };
const model = "claude-sonnet-5-6";
const prompt = "Refund order A.";

function run(name, input) {
  if (name === "refund") return "Refunded.";
  return input.id === "A" ? JSON.stringify({ id: "A", customer: "c-17", total: 40 }) : "Error: no such order.";
}

const define = (form) => Object.entries(schemas).map(([name, schema]) => form(name, schema));

// Each loop returns the conversation, and gives each request and its response to log.
async function messagesLoop(client, log = () => {}) {
  const messages = [{ role: "user", content: prompt }];
  for (;;) {
    const request = { model, max_tokens: 1000, messages, tools: define((name, input_schema) => ({ name, input_schema })) };
    const response = await client.messages.create(request);
    log(request, response);
    messages.push({ role: "assistant", content: response.content });
    const calls = response.content.filter((block) => block.type === "tool_use");
    if (calls.length === 0) return messages;
    messages.push({ role: "user", content: calls.map((c) => ({ type: "tool_result", tool_use_id: c.id, content: run(c.name, c.input) })) });
  }
}

async function chatLoop(client, log = () => {}) {
  const messages = [{ role: "user", content: prompt }];
  for (;;) {
    const request = { model, messages, tools: define((name, parameters) => ({ type: "function", function: { name, parameters } })) };
    const response = await client.chat.completions.create(request);
    log(request, response);
    const reply = response.choices[0].message;
    messages.push(reply);
    if (!reply.tool_calls?.length) return messages;
    for (const { id, function: call } of reply.tool_calls) {
      messages.push({ role: "tool", tool_call_id: id, content: run(call.name, JSON.parse(call.arguments)) });
    }
  }
}

async function responsesLoop(client, log = () => {}) {
  const input = [{ role: "user", content: prompt }];
  for (;;) {
    const request = { model, input, store: false, tools: define((name, parameters) => ({ type: "function", name, parameters, strict: false })) };
    const response = await client.responses.create(request);
    log(request, response);
    input.push(...response.output);
    const calls = response.output.filter((item) => item.type === "function_call");
    if (calls.length === 0) return input;
    input.push(...calls.map((c) => ({ type: "function_call_output", call_id: c.call_id, output: run(c.name, JSON.parse(c.arguments)) })));
  }
}

const write = (name, value) => require("node:fs").appendFileSync(name, JSON.stringify(value) + "\n");

module.exports = { schemas, model, prompt, run, write, messagesLoop, chatLoop, responsesLoop };
