// Runs Claude Code with the shop's tools. Each argument is a prompt in the same session, and one that
// begins with "fork " goes to a fork of it. What Claude Code streams is saved too.
const { query, createSdkMcpServer, tool } = require("@anthropic-ai/claude-agent-sdk");
const { z } = require("zod");
const shop = require("./shop.cjs");

const define = (name, fields) => tool(name, name, fields, async (input) => ({ content: [{ type: "text", text: shop.run(name, input) }] }));

(async () => {
  let resume;
  for (const argument of process.argv.slice(2)) {
    const tools = [define("get_order", { id: z.string() }), define("refund", { id: z.string(), amount: z.number() })];
    const options = {
      model: shop.model,
      mcpServers: { shop: createSdkMcpServer({ name: "shop", tools }) },
      tools: ["Agent"],
      allowedTools: ["mcp__shop", "Agent"],
      resume,
      forkSession: argument.startsWith("fork "),
    };
    for await (const message of query({ prompt: argument.replace(/^fork /, ""), options })) {
      shop.write("stream.jsonl", message);
      resume = message.session_id ?? resume;
    }
  }
})();
