// An OpenID provider for tests. It prints its address, and takes the dashboard's from its input.
// Anyone can sign in under any name. Those that start with "staff" are in the group "support",
// and those that start with "unverified" have an address that nobody has checked.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const installed = createRequire(`${process.env.TOOLGATE_TEST_OIDC}/`).resolve("oidc-provider");
const { default: Provider } = await import(installed);

const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://localhost:${server.address().port}`; // another site than 127.0.0.1
console.log(`listening on ${issuer}`);

const input = createInterface({ input: process.stdin });
input.on("close", () => process.exit());
const dashboard = await new Promise((resolve) => input.once("line", resolve));

const provider = new Provider(issuer, {
  clients: [{ client_id: "toolgate", client_secret: "a secret for tests", redirect_uris: [`${dashboard}oidc-callback`] }],
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } }, // their pages load a font from the web
  renderError: (context, error) => { context.body = error; },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({
      sub: name,
      email: `${name}@example.com`,
      email_verified: !name.startsWith("unverified"),
      groups: name.startsWith("staff") ? ["support"] : [],
    }),
  }),
});

async function interact(request, response, accountId) {
  if (!accountId) return response.setHeader("Content-Type", "text/html").end(`<form><input name="login" autofocus></form>`);
  const grant = new provider.Grant({ accountId, clientId: "toolgate" });
  grant.addOIDCScope("openid email profile groups");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const answer = provider.callback();
server.on("request", (request, response) => {
  const url = new URL(request.url, issuer);
  if (url.pathname.startsWith("/interaction/")) interact(request, response, url.searchParams.get("login"));
  else answer(request, response);
});
console.log("ready");
