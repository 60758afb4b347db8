// Gives up on a refund with the official TypeScript client, connects again, and prints the answer to
// the same call. It speaks to the URL if it is given one, and otherwise starts "toolgate mcp".
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function connect(url) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: "Bearer dummy" } } })
    : new StdioClientTransport({ command: "toolgate", args: ["mcp"] }));
  return client;
}

async function main([url]) {
  const refund = { name: "refund", arguments: { order: "A1" } };
  const first = await connect(url);
  const giveUp = new AbortController();
  first.callTool(refund, undefined, { signal: giveUp.signal }).catch(() => {});
  while (!fs.existsSync("refunds")) await sleep(10);
  giveUp.abort();
  const closed = first.close();
  await sleep(200);
  fs.writeFileSync("proceed", "");

  const second = await connect(url);
  for (const part of (await second.callTool(refund)).content) console.log(part.text);
  await Promise.all([closed, second.close()]);
}

main(process.argv.slice(2));
