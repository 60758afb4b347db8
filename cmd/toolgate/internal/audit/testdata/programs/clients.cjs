// Logs conversations in the ways that users of the official clients do.
const { OpenAI } = require("openai");
const { Anthropic } = require("@anthropic-ai/sdk");
const shop = require("./shop.cjs");

(async () => {
  for (const [name, loop, client] of [
    ["messages", shop.messagesLoop, new Anthropic()],
    ["chat", shop.chatLoop, new OpenAI()],
    ["responses", shop.responsesLoop, new OpenAI()],
  ]) {
    const conversation = await loop(client, (request, response) => {
      shop.write(`${name}-requests.jsonl`, request);
      shop.write(`${name}-pairs.jsonl`, { timestamp: new Date(), request, response });
      shop.write(`${name}-alternating.jsonl`, request);
      shop.write(`${name}-alternating.jsonl`, response);
    });
    shop.write(`${name}.json`, conversation);
    conversation.forEach((message) => shop.write(`${name}-lines.jsonl`, message));
  }
})();
