// What an approver allows is what a real server runs, whatever a real client adds or answers.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { PATIENCE_MS, scratchDirectory, startProgram, until, useFixture } from "../console/support/resources.js";
import { operatorTools, startDemo, startGateway } from "../console/support/stack.js";
import { heldAs, startClient } from "./support.js";

const SLOW = { timeout: 3 * PATIENCE_MS };
const ROUTES = `
version: 1
permissions:
  connect: { role: viewer, read_only: true }
  held: { role: viewer, approval: agents }
  awaited: { role: operator, approval: agents, approval_wait: 2m }
defaults: { path: /mcp, permission: connect, project: default }
routes:
  - { operation: late, host: 127.0.0.1, mcp: { tools: { purge: held, purge_in_rounds: held, delete: held } } }
  - { operation: waits, host: localhost, mcp: { tools: { purge: awaited, purge_in_rounds: awaited } } }
`;

const stack = useFixture(async (fixture, cleanUp) => {
  const env = { ...process.env, FASTMCP_CHECK_FOR_UPDATES: "off" };
  const command = ["fastmcp-python", "tests/agents/asking_server.py"];
  const [demo, server] = await Promise.all([
    startDemo(cleanUp, "--no-portal"),
    startProgram(cleanUp, command, env, (log) => log.match(/running on http:\/\/(\S+) /)?.[1]),
  ]);
  const file = join(scratchDirectory(cleanUp), "routes.yaml");
  writeFileSync(file, ROUTES);
  const { origin } = await startGateway(cleanUp, demo, { TOLLBOOK_ROUTES: file, TOLLBOOK_PEPPER: demo.pepper }, server);
  const [late, waits] = ["127.0.0.1", "localhost"].map((host) => `http://${host}:${new URL(origin).port}/mcp`);
  const python = startClient(cleanUp, ["mcp-python", "tests/agents/answering_client.py"]);
  Object.assign(fixture, operatorTools(demo), { late, waits, python });
});

test("an approval for one version of a tool does not run another", SLOW, async () => {
  const call = { url: stack.late, key: newAgent().key, name: "delete" };
  stack.tollbook("approval", "grant", heldAs(await stack.python.ask(call)));
  const hard = await stack.python.ask({ ...call, meta: { fastmcp: { version: "1" } } });
  assert.match(hard.text, /differed: _meta:fastmcp/);
  assert.equal((await stack.python.ask(call)).text, "Moved to the bin.");

  stack.tollbook("approval", "grant", heldAs(hard));
  assert.equal((await stack.python.ask({ ...call, meta: { fastmcp: { version: "1" } } })).text, "Gone for good.");
});

test("under either revision, a waiting call runs once it and its answer are approved", SLOW, async () => {
  for (const [mode, name] of [
    ["legacy", "purge"],
    ["auto", "purge_in_rounds"],
  ]) {
    const { subject, key } = newAgent();
    const result = stack.python.ask({ url: stack.waits, key, mode, name, answer: "all tenants" });
    assert.doesNotMatch(await grantNext(subject), /all tenants/);
    assert.match(await grantNext(subject), /all tenants/);
    assert.equal((await result).text, "Purged all tenants.");
  }
});

test("with late approvals, a client that starts over needs one for the call and one for its answer", SLOW, async () => {
  const { subject, key } = newAgent();
  const call = { url: stack.late, key, answer: "one tenant" };
  const inRounds = () => stack.python.ask({ ...call, name: "purge_in_rounds" });
  stack.tollbook("approval", "grant", heldAs(await inRounds()));
  stack.tollbook("approval", "grant", heldAs(await inRounds()));
  assert.equal((await inRounds()).text, "Purged one tenant.");

  const inSession = () => stack.python.ask({ ...call, name: "purge", mode: "legacy" });
  stack.tollbook("approval", "grant", heldAs(await inSession()));
  const result = inSession();
  assert.match(await grantNext(subject), /one tenant/);
  assert.equal((await result).text, "Purged one tenant.");
});

test("a call that the TypeScript client cancels does not run, and its session is nobody else's", SLOW, async (t) => {
  const { subject, key } = newAgent();
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "decline" }));
  const headers = { authorization: `Bearer ${key}` };
  const transport = new StreamableHTTPClientTransport(new URL(stack.waits), { requestInit: { headers } });
  await client.connect(transport);
  t.after(() => client.close());

  const patience = new AbortController();
  const cancelled = assert.rejects(client.callTool({ name: "purge" }, undefined, { signal: patience.signal }));
  const { id } = await until(() => pending(subject));
  patience.abort();
  await cancelled;
  await until(() => String(stack.tollbook("audit", "list", "--subject", subject, "--json")).includes("cancelled"));
  stack.tollbook("approval", "grant", id);

  const theirs = { authorization: `Bearer ${newAgent().key}`, "mcp-session-id": transport.sessionId };
  assert.equal((await fetch(stack.waits, { method: "DELETE", headers: theirs })).status, 404);
  // The grant is still there for a repeat, and a refusal to answer needs no approval.
  assert.equal((await client.callTool({ name: "purge" })).content[0].text, "Purged nothing.");
});

function pending(subject) {
  return JSON.parse(stack.tollbook("approval", "list", "--subject", subject, "--json")).items[0];
}

/** Returns what its approver saw. */
async function grantNext(subject) {
  const { id } = await until(() => pending(subject));
  const shown = String(stack.tollbook("approval", "show", id));
  stack.tollbook("approval", "grant", id);
  return shown;
}

let agents = 0;
function newAgent() {
  const subject = `agent:asked${++agents}`;
  stack.tollbook("role", "grant", "default", subject, "operator");
  return { subject, key: String(stack.tollbook("key", "issue", subject)).trim() };
}
