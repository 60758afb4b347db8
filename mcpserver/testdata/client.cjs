// Lists and calls the tools at a URL with the official TypeScript client, and prints what it got.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

async function main([url, token]) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    console.log("asked:", params.message);
    return { action: "accept", content: { approve: true } };
  });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } }));
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
  for (const [name, args] of [["refund", { id: 500 }], ["get_order", { id: 500 }], ["refund", { id: 500 }], ["photo", {}]]) {
    const result = await client.callTool({ name, arguments: args });
    console.log(name, result.isError ? "error:" : "ok:", result.content[0].text ?? result.content[0].mimeType);
  }
  await client.close();
}

main(process.argv.slice(2));
