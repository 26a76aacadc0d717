// The official TypeScript client. It takes a call on each line of its input, and prints a line of JSON for each.
// It signs its user in, unless it has a KEY. As an EDITOR, it also answers with roots and samples.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ListRootsRequestSchema, McpError } from "@modelcontextprotocol/sdk/types.js";

const print = (value) => console.log(JSON.stringify(value));
const callback = createServer((_request, response) => response.end("Signed in."));
await once(callback.listen(0, "127.0.0.1"), "listening");
const redirected = once(callback, "request");

const kept = {};
const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "test", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  redirectToAuthorization: (url) => print({ open: url }),
};
const { KEY, EDITOR } = process.env;
const options = KEY ? { requestInit: { headers: { authorization: `Bearer ${KEY}` } } } : { authProvider };
const newTransport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), options);
const client = new Client({ name: "test", version: "1" }, { capabilities: EDITOR ? { roots: {}, sampling: {} } : {} });
if (EDITOR) {
  const content = { type: "text", text: "a".repeat(300_000) };
  client.setRequestHandler(CreateMessageRequestSchema, () => ({ role: "assistant", model: "m", content }));
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///elsewhere" }] }));
}

async function signIn() {
  const anonymous = newTransport();
  await assert.rejects(client.connect(anonymous), UnauthorizedError);
  const [{ url }] = await redirected;
  await anonymous.finishAuth(new URL(url, redirectUrl).searchParams.get("code"));
}

async function runAsTask(call, task) {
  for await (const { result, error } of client.experimental.tasks.callToolStream(call, undefined, { task })) {
    if (error) throw error;
    if (result) return result;
  }
}

async function answer({ uri, task, ...call }) {
  if (uri) return { isError: false, text: (await client.readResource({ uri })).contents[0].text };
  const result = await (task ? runAsTask(call, task) : client.callTool(call));
  return { isError: result.isError ?? false, text: result.content[0].text };
}

if (!KEY) await signIn();
const transport = newTransport();
await client.connect(transport);
const tools = (await client.listTools()).tools.map((tool) => tool.name).sort();
print({ version: transport.protocolVersion, tools });
for await (const line of createInterface({ input: process.stdin })) {
  try {
    print(await answer(JSON.parse(line)));
  } catch (error) {
    if (!(error instanceof McpError)) throw error;
    print({ isError: true, text: error.message });
  }
}
