const { generateText, streamText, tool, stepCountIs } = require("ai");
const { createOpenAI } = require("@ai-sdk/openai");
const { createAnthropic } = require("@ai-sdk/anthropic");
const { main, model, orderInput, refundInput, prompts, approves } = require("./shop.cjs");

main(async ({ api, streamed, url, key }, shop) => {
  const provider = (api === "messages" ? createAnthropic : createOpenAI)({ baseURL: `${url}/v1`, apiKey: key });
  const messages = [];
  const options = {
    model: api === "chat" ? provider.chat(model) : provider(model),
    tools: {
      get_order: tool({ inputSchema: orderInput, execute: shop.getOrder }),
      refund: tool({ inputSchema: refundInput, execute: shop.refund, needsApproval: true }),
    },
    stopWhen: stepCountIs(10),
    messages,
  };
  for (const prompt of prompts) {
    messages.push({ role: "user", content: prompt });
    for (;;) {
      const result = streamed ? streamText(options) : await generateText(options);
      messages.push(...(await result.responseMessages));
      const asked = (await result.content).filter((part) => part.type === "tool-approval-request");
      if (asked.length === 0) {
        shop.answer(await result.text);
        break;
      }
      const decide = ({ approvalId, toolCall }) => ({ type: "tool-approval-response", approvalId, approved: approves(toolCall.input) });
      messages.push({ role: "tool", content: asked.map(decide) });
    }
  }
});
