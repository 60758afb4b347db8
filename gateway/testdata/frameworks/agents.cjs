const { Agent, OpenAIProvider, Runner, tool } = require("@openai/agents");
const { main, model, orderInput, refundInput, prompts, approves } = require("./shop.cjs");

main(async ({ api, streamed, url, key }, shop) => {
  const modelProvider = new OpenAIProvider({ baseURL: `${url}/v1`, apiKey: key, ...(api === "chat" && { useResponses: false }) });
  const runner = new Runner({ modelProvider });
  const agent = new Agent({
    name: "Shop",
    instructions: "Help the customer.",
    model,
    tools: [
      tool({ name: "get_order", description: "An order.", parameters: orderInput, execute: shop.getOrder }),
      tool({ name: "refund", description: "Refunds.", parameters: refundInput, execute: shop.refund, needsApproval: true }),
    ],
  });
  const run = async (input) => {
    const result = await runner.run(agent, input, { stream: streamed });
    if (streamed) for await (const _ of result);
    return result;
  };
  let history = [];
  for (const prompt of prompts) {
    let result = await run([...history, { role: "user", content: prompt }]);
    while (result.interruptions.length > 0) {
      for (const call of result.interruptions) {
        approves(JSON.parse(call.arguments)) ? result.state.approve(call) : result.state.reject(call);
      }
      result = await run(result.state);
    }
    shop.answer(result.finalOutput);
    history = result.history;
  }
});
