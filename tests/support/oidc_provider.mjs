// A real OpenID provider on loopback: node oidc_provider.mjs NODE_MODULES PORT
// It registers any client, and logs a browser in as the user that its cookie `as` names. Each start has a new key.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [modules, port] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${modules}/oidc-provider/lib/index.js`));

const GROUPS = { ivan: ["interns"] };
// Node can deadlock when it exports a key object that it has just generated.
const encoding = { format: "jwk" };
const key = generateKeyPairSync("rsa", { modulusLength: 2048, publicKeyEncoding: encoding, privateKeyEncoding: encoding }).privateKey;
const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => ({ scope: "mcp", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
  scopes: ["openid", "offline_access", "mcp"],
  extraTokenClaims: (_, token) => ({ groups: GROUPS[token.accountId] ?? [] }),
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
});

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = request.headers.cookie.match(/\bas=(\w+)/)[1];
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope("openid offline_access mcp");
  grant.addResourceScope(params.resource, "mcp");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const answer = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? logIn : answer)(request, response))
  .listen(port, "127.0.0.1", () => console.log("ready"));
