// Saves the conversations of LangChain, the OpenAI Agents SDK and the Vercel AI SDK.
const shop = require("./shop.cjs");

const tools = (define) => Object.entries(shop.schemas).map(([name, schema]) => define(name, schema, async (input) => shop.run(name, input)));

async function langChain() {
  const { createAgent, tool } = require("langchain");
  const { ChatAnthropic } = require("@langchain/anthropic");
  const { mapChatMessagesToStoredMessages } = require("@langchain/core/messages");
  const agent = createAgent({ model: new ChatAnthropic({ model: shop.model }), tools: tools((name, schema, run) => tool(run, { name, schema })) });
  const state = await agent.invoke({ messages: [{ role: "user", content: shop.prompt }] });
  shop.write("langchain-js-state.json", state);
  shop.write("langchain-js-stored.json", mapChatMessagesToStoredMessages(state.messages));
}

async function agents() {
  const { Agent, run, tool } = require("@openai/agents");
  const all = tools((name, parameters, execute) => tool({ name, description: name, parameters, execute, strict: false }));
  const result = await run(new Agent({ name: "shop", model: shop.model, tools: all }), shop.prompt);
  shop.write("agents-js.json", { history: result.history });
}

async function vercel() {
  const { generateText, jsonSchema, stepCountIs } = require("ai");
  const { createOpenAI } = require("@ai-sdk/openai");
  const all = Object.fromEntries(tools((name, schema, execute) => [name, { inputSchema: jsonSchema(schema), execute }]));
  const result = await generateText({ model: createOpenAI().chat(shop.model), prompt: shop.prompt, tools: all, stopWhen: stepCountIs(9) });
  shop.write("vercel.json", [{ role: "user", content: shop.prompt }, ...result.responseMessages]);
}

langChain().then(agents).then(vercel);
