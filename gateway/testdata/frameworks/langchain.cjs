const { createAgent, humanInTheLoopMiddleware, tool } = require("langchain");
const { Command, MemorySaver } = require("@langchain/langgraph");
const { ChatAnthropic } = require("@langchain/anthropic");
const { ChatOpenAI } = require("@langchain/openai");
const { main, model, orderInput, refundInput, prompts, approves } = require("./shop.cjs");

main(async ({ api, streamed, url, key }, shop) => {
  const agent = createAgent({
    model:
      api === "messages"
        ? new ChatAnthropic({ model, apiKey: key, anthropicApiUrl: url })
        : new ChatOpenAI({ model, apiKey: key, configuration: { baseURL: `${url}/v1` }, ...(api === "responses" && { useResponsesApi: true }) }),
    tools: [
      tool(shop.getOrder, { name: "get_order", description: "An order.", schema: orderInput }),
      tool(shop.refund, { name: "refund", description: "Refunds.", schema: refundInput }),
    ],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
    checkpointer: new MemorySaver(),
  });
  const thread = { configurable: { thread_id: "1" } };
  const run = async (input) => {
    if (streamed) for await (const _ of await agent.stream(input, { ...thread, streamMode: "messages" }));
    else await agent.invoke(input, thread);
    return agent.graph.getState(thread);
  };
  for (const prompt of prompts) {
    let state = await run({ messages: [{ role: "user", content: prompt }] });
    while (state.tasks.length > 0) {
      const calls = state.tasks[0].interrupts[0].value.actionRequests;
      state = await run(new Command({ resume: { decisions: calls.map((call) => ({ type: approves(call.args) ? "approve" : "reject" })) } }));
    }
    shop.answer(state.values.messages.at(-1).text);
  }
});
