const { createSdkMcpServer, query, tool } = require("@anthropic-ai/claude-agent-sdk");
const { main, model, orderInput, refundInput, prompts, approves } = require("./shop.cjs");

main(async ({ url, key, more }, shop) => {
  const asContent = (handler) => async (input) => ({ content: [{ type: "text", text: await handler(input) }] });
  const tools = [
    tool("get_order", "An order.", orderInput.shape, asContent(shop.getOrder)),
    tool("refund", "Refunds.", refundInput.shape, asContent(shop.refund)),
  ];
  // A refund that this does not allow meets Claude Code's own denial.
  const allow = async ({ tool_input }) =>
    approves(tool_input) ? { hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow" } } : {};

  let answered;
  async function* say() {
    for (const content of [...prompts, ...more]) {
      const answer = new Promise((resolve) => (answered = resolve));
      yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
      await answer;
    }
  }
  const options = {
    model,
    cwd: process.env.HOME,
    env: { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key },
    permissionMode: "default",
    mcpServers: { shop: createSdkMcpServer({ name: "shop", tools }) },
    allowedTools: ["mcp__shop__get_order"],
    hooks: { PreToolUse: [{ matcher: "mcp__shop__refund", hooks: [allow] }] },
  };
  for await (const message of query({ prompt: say(), options })) {
    if (message.type === "result") {
      shop.answer(message.result);
      answered();
    }
  }
});
