// Runs Claude Code on the project's settings, with a shop's tools. The arguments are the permission mode,
// and then the user's answers to its prompts. It prints each prompt, and each refund that happens.
const { query, tool, createSdkMcpServer } = require("@anthropic-ai/claude-agent-sdk");
const { execFileSync } = require("node:child_process");
const { setTimeout } = require("node:timers/promises");
const { z } = require("zod");

const [permissionMode, ...answers] = process.argv.slice(2);
const text = (text) => ({ content: [{ type: "text", text }] });
const shop = createSdkMcpServer({
  name: "shop",
  tools: [
    tool("get_order", "Looks up an order.", { id: z.string() }, async ({ id }) => {
      const order = { id, customer: id.startsWith("OTHER") ? "c-99" : "c-17", total: 400 };
      return id === "OTHER" ? text(JSON.stringify(order)) : { ...text("Found it."), structuredContent: order };
    }),
    tool("refund", "Refunds an order.", { id: z.string(), amount: z.number() }, async ({ id, amount }) => {
      console.log("refunded", id, amount);
      return text("done");
    }),
  ],
});

async function canUseTool(name, input, { decisionReason }) {
  const answer = answers.shift();
  console.log("asked", name, decisionReason, "->", answer);
  if (answer === "yes") return { behavior: "allow", updatedInput: input };
  return { behavior: "deny", message: "Not run: not today.", interrupt: answer === "stop" };
}

// Claude Code does not wait for its Interrupt hooks, so the user stays until nothing counts as refunded.
let hasEnded;
async function* user() {
  yield { type: "user", message: { role: "user", content: "The kettle leaks." } };
  const wasStopped = await new Promise((resolve) => (hasEnded = resolve));
  for (let tries = 0; wasStopped && tries < 100 && execFileSync("toolgate", ["all-calls", "list"]).length > 0; tries++) {
    await setTimeout(100);
  }
}

(async () => {
  const options = {
    model: "claude-sonnet-5-6", settingSources: ["project"], mcpServers: { shop }, allowedTools: ["mcp__shop", "Read"],
    permissionMode, allowDangerouslySkipPermissions: permissionMode === "bypassPermissions",
    canUseTool: answers.length > 0 ? canUseTool : undefined,
  };
  try {
    for await (const message of query({ prompt: user(), options })) {
      if (message.type !== "result") continue;
      console.log("ended", message.result ?? message.subtype);
      hasEnded(message.is_error);
    }
  } catch (error) {
    console.error(error.message);
  }
})();
