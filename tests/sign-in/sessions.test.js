// `credentials: [bearer, session]` under `tollbook up`, in front of a backend that shows what it is sent.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { beforeEach, test } from "node:test";
import { createRemoteJWKSet, jwtVerify } from "jose";
import { launchBrowser } from "../console/support/browser.js";
import { listen, scratchDirectory, startProgram, until, useFixture } from "../console/support/resources.js";
import { TOLLBOOK, newPage, passProvider, startProvider } from "./support.js";

const routes = (credentials) => `version: 1
permissions: { use: { role: viewer } }
defaults: { credentials: ${credentials}, backend: { assertion: true } }
routes:
  - { operation: app, method: [ANY, UPGRADE], path: "/{**rest}", permission: use, project: default }
  - { operation: open, method: GET, path: /open, access: public }
  - { operation: trial, method: GET, path: /trial, permission: use, project: default, mode: shadow }
`;
const OWN_COOKIE = 'theme="dark blue"';
const GROUPS = { stranger: [], joiner: Array.from({ length: 100 }, (_, n) => `a-group-with-a-long-name-${n}`) };

const stack = useFixture(async (it, cleanUp) => {
  const provider = await startProvider(cleanUp, (user) => GROUPS[user] ?? ["staff"]);
  it.seen = [];
  const backend = http.createServer((request, response) => {
    if (request.url !== "/favicon.ico") it.seen.push(request);
    response
      .writeHead(200, { "content-type": "text/html", "set-cookie": `${OWN_COOKIE}; Path=/` })
      .end("<h1>The backend</h1>");
  });
  backend.on("upgrade", (request, socket) => it.seen.push(request) && socket.destroy());
  const home = scratchDirectory(cleanUp);
  const file = join(home, "routes.yaml");
  writeFileSync(file, routes("[bearer]"));
  const env = { ...process.env, ...provider.settings, HOME: home, TOLLBOOK_DIR: join(home, "up") };
  const up = [
    TOLLBOOK,
    "up",
    "--listen=127.0.0.1:0",
    `--routes=${file}`,
    `--backend=http://${await listen(cleanUp, backend)}`,
  ];
  const port = await startProgram(cleanUp, up, env, (output) => output.match(/Portal +\S+:(\d+)[^]*Ctrl-C/)?.[1]);
  [it.site, it.portal] = ["localhost", "tollbook.localhost"].map((host) => `http://${host}:${port}`);
  provider.allow(it.portal, it.site);

  it.tollbook = (...args) => execFileSync(TOLLBOOK, args, { env, stdio: "pipe", encoding: "utf8" }).trim();
  it.tollbook("role", "grant", "default", "group:sso:staff", "viewer");
  // The first `session` route comes by an edit, which takes the portal off this host.
  assert.equal((await fetch(`${it.site}/tollbook/`)).status, 200);
  writeFileSync(file, routes("[bearer, session]"));
  const asBrowser = { headers: { accept: "text/html" }, redirect: "manual" };
  await until(async () => (await fetch(it.site, asBrowser)).status === 302);
  it.issuer = provider.issuer;
  it.browser = await launchBrowser();
  cleanUp(() => it.browser.close());
});
beforeEach(() => stack.issuer?.reset());

async function signIn(t, user, path = "/") {
  const page = await newPage(t, stack.browser);
  await page.goto(stack.site + path);
  await passProvider(page, user);
  return page;
}

const heading = (page) => page.getByRole("heading").innerText();
const fetched = (page, path, options) =>
  page.evaluate(([p, o]) => fetch(p, o).then(async (reply) => [reply.status, await reply.text()]), [path, options]);
const expire = (page, names) => page.context().clearCookies({ name: new RegExp(`^__Host-tollbook-(${names})$`) });
const row = (id) => stack.tollbook("audit", "show", id);

test("a person comes back to the page that they asked for, and the backend gets no cookie of ours", async (t) => {
  const path = "/lab/tree/a%20b.ipynb?x=1&y=%2F";
  const page = await signIn(t, "ada", path);
  assert.deepEqual([page.url(), await heading(page)], [stack.site + path, "The backend"]);
  const { headers } = stack.seen.at(-1);
  assert.equal(headers["x-tollbook-subject-id"], "sso:ada");
  const keys = createRemoteJWKSet(new URL("/.well-known/tollbook/jwks.json", stack.site));
  const expected = { issuer: "tollbook", audience: "tollbook/default" };
  assert.equal((await jwtVerify(headers["x-tollbook-assertion"], keys, expected)).payload.sub, "user:sso:ada");

  assert.equal((await fetched(page, "/save", { method: "PUT", body: "x" }))[0], 200);
  assert.equal((await fetched(page, "/open"))[0], 200);
  for (const request of stack.seen.slice(-2)) assert.equal(request.headers.cookie, OWN_COOKIE);
  const cookies = (await page.context().cookies()).filter(({ name }) => name.startsWith("__Host-tollbook-"));
  assert.ok(cookies.length >= 4 && cookies.every((it) => it.httpOnly && it.secure && it.sameSite === "Lax"));

  assert.equal((await page.goto(`${stack.site}/tollbook/`)).status(), 404);
  assert.equal((await fetched(page, "/tollbook/v1/me"))[0], 401);
  assert.ok(stack.seen.every(({ url }) => !url.startsWith("/tollbook")));
  const token = stack.issuer.seen.grants[0].reply.id_token;
  const me = (sent) =>
    new Promise((resolve) => {
      const options = { headers: { host: new URL(stack.portal).host, ...sent } };
      http.get(`${stack.site}/tollbook/v1/me`, options, (reply) => resolve(reply.resume().statusCode));
    });
  assert.equal(await me({ cookie: `__Host-tollbook-id=${token}` }), 401);

  await page.goto(`${stack.portal}/tollbook/`);
  await page.getByRole("button", { name: "Sign in with SSO" }).click();
  await passProvider(page);
  await page.getByText("user:sso:ada").first().waitFor();

  await page.goto(`${stack.site}/.tollbook/sign-out`);
  assert.equal(await heading(page), "You are signed out of this site");
  assert.ok((await page.context().cookies()).every(({ name }) => !/^__Host-tollbook-(id|refresh)$/.test(name)));
});

test("scripts, public routes and shadow mode are as on any other host", async () => {
  stack.tollbook("role", "grant", "default", "api_app:ci", "viewer");
  const authorization = `Bearer ${stack.tollbook("key", "issue", "api_app:ci")}`;
  const call = (path, headers, method) => fetch(stack.site + path, { method, headers, redirect: "manual" });
  const stale = "__Host-tollbook-refresh=stale";
  assert.equal((await call("/run", { authorization, accept: "text/html", cookie: stale }, "POST")).status, 200);
  assert.equal(stack.seen.at(-1).headers.cookie, undefined);
  for (const path of ["/open", "/trial"]) assert.equal((await call(path, { accept: "text/html" })).status, 200);
  assert.deepEqual(
    Object.keys(stack.seen.at(-1).headers).filter((name) => name.includes("tollbook")),
    [],
  );
  for (const headers of [{}, { cookie: stale }]) {
    const refused = await call("/run", headers);
    assert.deepEqual([refused.status, await refused.json()], [401, { error: "authentication_required" }]);
    assert.equal(refused.headers.get("www-authenticate"), 'Bearer realm="tollbook"');
  }
});

test("another origin can link to the site, but cannot write or open a socket", async (t) => {
  const page = await signIn(t, "ada");
  const open = (url) => new Promise((resolve) => (new WebSocket(url).onclose = () => resolve()));
  const socket = `${stack.site.replace("http", "ws")}/socket`;
  await page.evaluate(open, socket);
  assert.equal(stack.seen.at(-1).url, "/socket");

  // Another port of the same host, so that the browser does send the cookies.
  const html = `<form method=post action="${stack.site}/pay"><button>Pay</button></form><a href="${stack.site}/a">Go</a>`;
  const server = http.createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
  const other = `http://localhost:${(await listen((step) => t.after(step), server)).split(":")[1]}`;
  await page.goto(other);
  const reached = stack.seen.length;
  await page.evaluate(open, socket);
  await page.getByRole("button").click();
  assert.equal(await heading(page), "You may not do this");
  assert.match(row(await page.locator("code").innerText()), /(?=[^]*cross_site_request)(?=[^]*sso:ada)/);
  assert.equal(stack.seen.length, reached);
  assert.equal(stack.tollbook("audit", "list", "--json").match(/cross_site_request/g).length, 2);

  await page.goto(other);
  await page.getByRole("link").click();
  assert.equal(await heading(page), "The backend");
});

test("whichever token expires, the person goes on", async (t) => {
  // The provider's access tokens outlive its ID tokens, and each cookie ends with its own token.
  const page = await signIn(t, "ada", "/work");
  const ends = Object.fromEntries((await page.context().cookies()).map(({ name, expires }) => [name, expires]));
  assert.ok(ends["__Host-tollbook-id"] < ends["__Host-tollbook-hmac"] - 3600);
  for (const names of ["id", "hmac|expires", "id|hmac|expires"]) {
    await expire(page, names);
    const replies = await Promise.all([1, 2, 3].map(() => fetched(page, "/save", { method: "POST", body: "x" })));
    assert.deepEqual(
      replies.map(([status]) => status),
      [200, 200, 200],
      names,
    );
  }
  assert.equal(stack.issuer.seen.authorizations.length, 1);

  // With no refresh token, one that the provider refuses, or a renewal that brings no ID token.
  const refresh = (await page.context().cookies()).find(({ name }) => name === "__Host-tollbook-refresh");
  for (const spoil of [
    () => expire(page, "refresh"),
    () => page.context().addCookies([{ ...refresh, value: "dead" }]),
    () => (stack.issuer.faults.token = (reply) => delete reply.id_token),
  ]) {
    await spoil();
    await expire(page, "id");
    assert.equal((await fetched(page, "/poll"))[0], 401);
    await page.reload();
    stack.issuer.reset();
    await passProvider(page);
    assert.deepEqual([page.url(), await heading(page)], [`${stack.site}/work`, "The backend"]);
  }
});

test("a refused person reads why to ask, and is not sent round", async (t) => {
  const stranger = await signIn(t, "stranger");
  assert.equal(await heading(stranger), "You may not do this");
  assert.match(row(await stranger.locator("code").innerText()), /subject_unbound/);

  const page = await signIn(t, "bob", "/work");
  stack.tollbook("subject", "add", "user:sso:bob");
  stack.tollbook("subject", "disable", "user:sso:bob");
  assert.equal((await page.reload()).status(), 401);
  assert.match(row(await page.locator("code").innerText()), /subject_disabled/);
  await page.getByRole("link", { name: "Sign in again" }).click();
  await passProvider(page);
  assert.equal(await heading(page), "Your sign-in is not accepted");

  stack.tollbook("subject", "enable", "user:sso:bob");
  stack.tollbook("subject", "sign-out", "user:sso:bob");
  const signedOut = Date.now();
  assert.equal((await page.reload()).status(), 401);
  // A token is dated in whole seconds.
  await until(() => Date.now() > signedOut + 1000);
  await page.getByRole("link", { name: "Sign in again" }).click();
  await passProvider(page);
  assert.deepEqual([page.url(), await heading(page)], [`${stack.site}/work`, "The backend"]);
});

test("a sign-in that cannot finish ends in a message", async (t) => {
  const page = await signIn(t, "joiner");
  assert.equal(await heading(page), "Your token is too large for a cookie");
  assert.equal(stack.issuer.seen.authorizations.length, 1);

  stack.issuer.faults.token = (reply) => delete reply.id_token;
  assert.equal(await heading(await signIn(t, "ada")), "The provider sent no usable ID token");

  const denied = await newPage(t, stack.browser);
  await denied.goto(stack.site);
  await denied.getByRole("button", { name: "Deny" }).click();
  assert.equal(await heading(denied), "The sign-in did not finish");
});
