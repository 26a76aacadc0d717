// Express ignores letter case and a final slash unless it is told otherwise.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import express from "express";
import { scratchDirectory, useFixture } from "../console/support/resources.js";
import { operatorTools, startDemo, startGateway } from "../console/support/stack.js";

const ROUTES = `
version: 1
permissions: { read: { role: viewer, read_only: true }, export: { role: operator } }
defaults: { method: GET, project: default }
routes:
  - { operation: order, path: "/orders/{id}", permission: read }
  - { operation: export, path: /orders/export, permission: export }
  - { operation: list, path: /orders/listAll, permission: export }
  - { operation: file, path: "/files/{*rest}", permission: read }
  - { operation: files.export, path: /files/export, permission: export }
  - { operation: files.list, path: /files/listAll/, permission: export }
  - { operation: minding.order, path: "/minding/{id}", permission: read, path_allows: [letter_case] }
  - { operation: minding.export, path: /minding/export, permission: export }
`;

const stack = useFixture(async (fixture, cleanUp) => {
  const app = express();
  const routed = (router) =>
    router
      .get(["/export", "/listAll"], (_, response) => response.send("the operators' data"))
      .get("/:id", (request, response) => response.send(`order ${request.params.id}`));
  app.use("/orders", routed(express.Router()));
  app.use("/files", routed(express.Router()));
  app.use("/minding", routed(express.Router({ caseSensitive: true })));
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanUp(() => server.close().closeAllConnections());
  fixture.backend = `127.0.0.1:${server.address().port}`;

  const demo = await startDemo(cleanUp, "--no-portal");
  const routes = join(scratchDirectory(cleanUp), "routes.yaml");
  writeFileSync(routes, ROUTES);
  const settings = { TOLLBOOK_ROUTES: routes, TOLLBOOK_PEPPER: demo.pepper };
  fixture.origin = (await startGateway(cleanUp, demo, settings, fixture.backend)).origin;
  const { tollbook } = operatorTools(demo);
  fixture.key = String(tollbook("key", "issue", "api_app:viewer")).match(/ql3c_\S+/)[0];
  tollbook("role", "grant", "default", "api_app:viewer", "viewer");
});

async function asViewer(path) {
  const response = await fetch(stack.origin + path, { headers: { authorization: `Bearer ${stack.key}` } });
  return response.ok ? response.text() : response.status;
}

test("a viewer cannot reach the operators' handler by its letter case", async () => {
  for (const path of ["/orders/EXPORT", "/orders/Export", "/orders/listall"]) {
    assert.equal(await (await fetch(`http://${stack.backend}${path}`)).text(), "the operators' data");
    assert.equal(await asViewer(path), 400, path);
  }
  assert.equal(await asViewer("/orders/export"), 403);
  assert.equal(await asViewer("/orders/AB12"), "order AB12");
});

test("a viewer cannot reach the operators' handler by adding or dropping a final slash", async () => {
  for (const path of ["/files/export/", "/files/EXPORT/", "/files/listAll"]) {
    assert.equal(await (await fetch(`http://${stack.backend}${path}`)).text(), "the operators' data");
    assert.equal(await asViewer(path), 400, path);
  }
  assert.equal(await asViewer("/files/AB12/"), "order AB12");
});

test("letter_case admits such a path for a router that minds case", async () => {
  assert.equal(await asViewer("/minding/EXPORT"), "order EXPORT");
  assert.equal(await asViewer("/minding/export"), 403);
});
