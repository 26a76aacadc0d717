import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, openView, VIEWS } from "./support/console.js";
import { hold, until } from "./support/resources.js";
import { failure, storedPolicy, usageRow } from "./support/scripted-backend.js";
import { useStack } from "./support/stack.js";

const stack = useStack();
const MARKUP = '<img src="/x" onerror="alert(1)"><b>bold</b>';
const open = (t, view) => openView(t, stack, stack.scriptedOrigin, view);

test("missing APIs are unavailable in every view, never zero or empty", async (t) => {
  stack.backend.replies = {};
  const ui = await open(t, "Overview");
  for (const view of VIEWS) {
    await ui.goTo(view);
    await ui.alerts("does not offer this API (HTTP 404)");
    assert.doesNotMatch(await ui.page.getByRole("main").innerText(), /\$|^0$|^No /m);
  }
});

test("a failing API is unavailable with its cause, while the others go on", async (t) => {
  const ui = await open(t, "Overview");
  const redirect = (response) => response.writeHead(302, { location: "/v1alpha1/policies" }).end();
  for (const [reply, cause] of [
    [failure(503, MARKUP), `HTTP 503: ${MARKUP}`],
    [{ rows: [] }, "not in the expected form"],
    [{ total_micro_usd: 0 }, "not in the expected form"],
    [{ total_micro_usd: 5, rows: null }, "not in the expected form"],
    [redirect, "connection failed"],
    [{ total_micro_usd: 1, rows: [{ key: "no counters" }] }, "not in the expected form"],
  ]) {
    stack.backend.replies["/v1alpha1/usage"] = reply;
    const sent = ui.apiRequests().length;
    await ui.refresh();
    await ui.alerts(cause);
    assert.match(await ui.section("Spend").innerText(), /Unavailable/);
    assert.match(await ui.section("Recent nodes").innerText(), /No nodes/);
    assert.equal(ui.apiRequests().filter((request) => !request.redirectedFrom()).length, sent + 2);
  }
});

test("a backend's own 401 is not blamed on the gate, and opens nothing", async (t) => {
  const ui = await open(t, "Overview");
  for (const path of Object.keys(stack.backend.replies)) stack.backend.replies[path] = failure(401, "no token");
  await ui.press("Refresh");
  await ui.alerts("TOLLBOOK_FORWARD_AUTHORIZATION");
  await ui.connect();
  await ui.page.locator("form").getByText("the control plane itself answered HTTP 401").waitFor();
  assert.equal(await ui.page.getByRole("alert").count(), 1);
  await ui.assertLocked();
});

test("a slow API shows as loading, and holds up neither the sign-in nor the rest", async (t) => {
  const slow = hold();
  stack.backend.replies["/v1alpha1/usage"] = (response) =>
    slow.wait().then(() => response.end('{"total_micro_usd":0,"rows":null}'));
  const ui = await openConsole(t, stack, stack.scriptedOrigin);
  await ui.connect();
  await ui.shows("No nodes");
  assert.match(await ui.section("Top teams").innerText(), /Loading/);
  assert.doesNotMatch(await ui.text(), /\$/);
  slow.release();
  await ui.shows("No usage reported this month");
  await ui.shows("$0.000000");
});

test("a degraded reply is shown as incomplete history", async (t) => {
  const ui = await open(t, "Overview");
  assert.doesNotMatch(await ui.text(), /Incomplete history/);
  stack.backend.replies["/v1alpha1/usage"].degraded = true;
  await ui.refresh();
  await ui.shows("Incomplete history");
  await ui.goTo("Usage & costs");
  await ui.shows("Incomplete history");
  await ui.shows("$7.000000");
});

test("a read-only store offers no way to write", async (t) => {
  stack.backend.replies["/v1alpha1/policies"].writable = false;
  const ui = await open(t, "Budgets");
  for (const view of ["Budgets", "Policies"]) {
    await ui.goTo(view);
    await ui.shows("Read-only");
    await ui.shows("$5.000000");
    assert.equal(await ui.page.getByRole("button", { name: /^(New|Edit|Delete)/ }).count(), 0);
  }
  await ui.press("View JSON of scripted-policy");
  await ui.shows('"limitMilliUSD": 5000');
});

test("the static token is offered no edit where there is no policy-write token", async (t) => {
  const { origin } = await stack.startGateway({ TOLLBOOK_POLICY_WRITE_TOKEN: "" }, stack.backend.address);
  const ui = await openView(t, stack, origin, "Policies");
  await ui.shows("has no TOLLBOOK_POLICY_WRITE_TOKEN");
  assert.equal(await ui.page.getByRole("button", { name: /^(New|Edit|Delete)/ }).count(), 0);
});

test("a fleet reply without its nodes is unavailable, and one with null has none", async (t) => {
  const ui = await open(t, "Data planes");
  for (const dataplanes of [undefined, [], { node: "up" }, { node: { rejections: "many" } }, null]) {
    stack.backend.replies["/v1alpha1/dataplanes"].dataplanes = dataplanes;
    await ui.refresh();
    assert.match(await ui.section("Nodes reporting").innerText(), dataplanes === null ? /^0$/m : /Unavailable/);
  }
});

test("a broken export stream is not a download", async (t) => {
  const ui = await open(t, "Usage & costs");
  const downloads = [];
  ui.page.on("download", (download) => downloads.push(download));
  const start = `[${JSON.stringify(usageRow("team", 1))}`;
  for (const [reply, cause] of [
    [(response) => response.write(start, () => response.destroy()), /Nothing was exported/],
    [(response) => response.end(start), /Nothing was exported.*incomplete/],
  ]) {
    stack.backend.replies["/v1alpha1/usage/export"] = reply;
    await ui.press("Export CSV");
    await ui.alerts(cause);
  }
  stack.backend.replies["/v1alpha1/usage/export"] = [];
  await ui.download("Export CSV");
  assert.equal(downloads.length, 1);
});

test("nodes show their generation and rejections, and the page says what the API leaves out", async (t) => {
  const lastSeen = new Date(Date.now() - 3 * 60_000).toISOString();
  stack.backend.replies["/v1alpha1/dataplanes"].dataplanes = {
    same: { apiVersions: ["v1", "v2"], generation: "g1", lastSeen },
    other: { apiVersions: null, generation: "g9", lastSeen, rejections: [{ policy: "p", reason: "too new" }] },
  };
  const ui = await open(t, "Data planes");
  const nodes = await ui.rows("Nodes");
  assert.match(nodes[0].join("|"), /^other\|\d min\. ago\|None reported\|g9Other generation\|1$/);
  assert.match(nodes[1].join("|"), /^same\|\d min\. ago\|v1, v2\|g1Same generation\|0$/);
  assert.deepEqual(await ui.rows("Rejections"), [["other", "p", "Whole policy", "too new"]]);
  await ui.shows("silent for ten minutes");
  await ui.shows("bounded history");
});

test("markup in a team, a node, a rejection or a policy is text in every view", async (t) => {
  const rejections = [{ policy: MARKUP, rule: MARKUP, reason: MARKUP }];
  const rules = [{ name: MARKUP, failurePolicy: MARKUP, budget: { limitMilliUSD: 1, period: MARKUP } }];
  stack.backend.replies = {
    "/v1alpha1/usage": { total_micro_usd: 1, rows: [usageRow(MARKUP, 1)] },
    "/v1alpha1/dataplanes": { generation: MARKUP, dataplanes: { [MARKUP]: { lastSeen: MARKUP, rejections } } },
    "/v1alpha1/policies": { generation: MARKUP, writable: true, policies: [storedPolicy(MARKUP, rules)] },
  };
  const ui = await open(t, "Overview");
  for (const view of VIEWS) {
    await ui.goTo(view);
    assert.ok((await ui.text()).includes(MARKUP), view);
    assert.doesNotMatch(await ui.text(), /Unavailable/);
    assert.equal(await ui.page.locator("img, b").count(), 0, view);
  }
});

test("without OIDC the page offers only a token", async (t) => {
  const ui = await openConsole(t, stack, stack.scriptedOrigin);
  const settings = await until(() => ui.seen.requests.find((request) => request.url().endsWith("/auth/config")));
  assert.equal((await settings.response()).status(), 404);
  await ui.connect("not-the-token");
  await ui.alerts("did not accept");
  assert.doesNotMatch(await ui.text(), /SSO|sign-on/);
});

test("a browser that cannot keep integers exact is told to update, and offered no sign-in", async (t) => {
  const ui = await openConsole(t, stack, stack.origin);
  await ui.page.addInitScript(() => delete JSON.rawJSON);
  await ui.page.reload();
  await ui.shows("Update your browser");
  assert.equal(await ui.page.locator("form").count(), 0);
});
