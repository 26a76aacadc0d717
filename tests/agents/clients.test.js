// The official MCP clients call the official Python server through Envoy. None of them knows of Tollbook.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openPage } from "../console/support/browser.js";
import { PATIENCE_MS, scratchDirectory, startProgram, until } from "../console/support/resources.js";
import { useStack } from "../console/support/stack.js";
import { SCOPE, startIssuer } from "./issuer.js";
import { heldAs, startClient } from "./support.js";

const stack = useStack();
const CLIENTS = [
  { name: "Python", command: ["mcp-python", "tests/agents/client.py"], version: "2026-07-28" },
  { name: "TypeScript", command: [process.execPath, "tests/agents/client.js"], version: "2025-11-25" },
];

for (const { name, command, version } of CLIENTS) {
  const title = `the ${name} client discovers, signs in, reads, is held, is approved and runs once`;
  test(title, { timeout: 3 * PATIENCE_MS }, async (t) => {
    const cleanUps = [];
    const cleanUp = (step) => cleanUps.unshift(step);
    t.after(async () => {
      for (const step of cleanUps) await step();
    });
    const issuer = await startIssuer(cleanUp);
    const { resource, tollbook } = await protectServer(cleanUp, issuer);
    tollbook("role", "grant", "default", `agent:mcp:${name}`, "operator");
    const roots = { SSL_CERT_FILE: issuer.caFile, NODE_EXTRA_CA_CERTS: issuer.caFile };
    const client = startClient(cleanUp, [...command, resource], roots);

    const { page } = await openPage(t, stack.browser);
    await page.goto((await client.read()).open);
    await page.getByLabel("User").fill(name);
    await page.getByRole("button").click();
    assert.deepEqual(await client.read(), { version, tools: ["drop_table", "list_tables"] });
    assert.deepEqual(await client.call("list_tables", {}), { isError: false, text: "orders, orders_old, users" });

    const drop = (table) => client.call("drop_table", { name: table });
    const id = heldAs(await drop("orders_old"));
    assert.equal(heldAs(await drop("orders_old")), id);
    tollbook("approval", "grant", id);
    const otherId = heldAs(await drop("users"));
    assert.deepEqual(await drop("orders_old"), { isError: false, text: "Dropped orders_old." });
    assert.notEqual(heldAs(await drop("orders_old")), id);

    tollbook("approval", "deny", otherId);
    assert.match((await drop("users")).text, /a person reviewed it and denied it/);
    assert.match((await client.call("unlisted", {})).text, /you do not have permission/);
    assert.deepEqual(await client.call("list_tables", {}), { isError: false, text: "orders, users" });
  });
}

async function protectServer(cleanUp, issuer) {
  const serve = ["mcp-python", "docs/guides/agent/server.py", "127.0.0.1:0"];
  const server = await startProgram(cleanUp, serve, process.env, (log) => log.match(/running on http:\/\/(\S+) /)?.[1]);
  const file = join(scratchDirectory(cleanUp), "routes.yaml");
  const mcp = { tools: { list_tables: "db.read", drop_table: "db.drop" } };
  const registry = {
    version: 1,
    permissions: {
      "db.read": { role: "viewer", read_only: true },
      "db.drop": { role: "operator", approval: "agents" },
    },
    routes: [{ operation: "db", path: "/mcp", project: "default", permission: "db.read", mcp }],
  };
  writeFileSync(file, JSON.stringify(registry));
  const { origin, tollbook } = await stack.startGateway(
    { TOLLBOOK_ROUTES: file, TOLLBOOK_ROUTES_WATCH: "true" },
    server,
  );

  // The resource has Envoy's port in it, which is known only now.
  const resource = `${origin}/mcp`;
  Object.assign(mcp, { resource, scopes: [SCOPE] });
  const { url, caFile } = issuer;
  registry.issuers = [
    { name: "mcp", url, ca_file: caFile, tokens: "access", subject_type: "agent", audiences: [resource] },
  ];
  writeFileSync(file, JSON.stringify(registry));
  await until(async () => (await fetch(`${origin}/.well-known/oauth-protected-resource/mcp`)).ok);
  return { resource, tollbook };
}
