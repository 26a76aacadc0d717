// `tollbook login`, in Chromium, against oidc-provider at its own defaults.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import http from "node:http";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { launchBrowser, openPage } from "../console/support/browser.js";
import { startIssuer } from "../console/support/issuer.js";
import { listen, scratchDirectory, until, useFixture } from "../console/support/resources.js";
import { operatorTools, startDemo, startPortalSignOn } from "../console/support/stack.js";

const TOLLBOOK = resolve(process.env.TOLLBOOK_BIN ?? "target/debug/tollbook");

const stack = useFixture(async (made, cleanUp) => {
  const [demo, issuer] = await Promise.all([startDemo(cleanUp), startIssuer(cleanUp, { onlyWhatIsAsked: true })]);
  const settings = { ...issuer.settings, TOLLBOOK_OIDC_SCOPES: "openid,offline_access,groups" };
  const origin = await startPortalSignOn(cleanUp, demo, settings);
  issuer.serve([origin], ({ features }) => (features.revocation = { enabled: true }));
  Object.assign(made, operatorTools(demo), { issuer, origin, browser: await launchBrowser() });
  cleanUp(() => made.browser.close());
});

/** Somebody with a home, a browser and no variables. */
async function newUser(t) {
  const home = scratchDirectory((step) => t.after(step));
  const [opened, browser] = [join(home, "opened"), join(home, "browser")];
  writeFileSync(browser, `#!/bin/sh\nprintf %s "$1" >${opened}.new && /bin/mv ${opened}.new ${opened}\n`, {
    mode: 0o700,
  });
  const { page } = await openPage(t, stack.browser);
  const file = join(home, ".local/share/tollbook/login/sign-in.json");
  const run = (words, variables) =>
    new Promise((done) => {
      const options = { env: { HOME: home, BROWSER: browser, ...variables }, signal: t.signal };
      execFile(TOLLBOOK, words.split(" "), options, (error, stdout, stderr) =>
        done({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  return {
    page,
    file,
    run,

    /** Starts the command, registers its port with the provider, and goes where it sent the browser. */
    async begin() {
      const variables = { TOLLBOOK_CA_FILE: stack.issuer.settings.TOLLBOOK_OIDC_CA_FILE };
      const ended = run(`login ${stack.origin}/tollbook/ --port 0`, variables);
      const address = await until(() => existsSync(opened) && readFileSync(opened, "utf8"));
      const callback = new URL(address).searchParams.get("redirect_uri");
      stack.issuer.serve([stack.origin], ({ clients, features }) => {
        clients[0].redirect_uris.push(callback);
        features.revocation = { enabled: true };
      });
      await page.goto(address);
      return { ended, callback };
    },

    async signInAs(name) {
      await page.getByLabel("User").fill(name);
      await page.getByRole("button", { name: "Continue" }).click();
      await page.getByRole("button", { name: "Allow" }).click();
    },

    /** Makes the stored ID token one that has expired, and returns all that is stored. */
    age(changes) {
      const stored = JSON.parse(readFileSync(file, "utf8"));
      const id_token = stack.issuer.reissue(stored.tokens.id_token, { exp: 1_700_000_000 });
      writeFileSync(file, JSON.stringify({ ...stored, tokens: { ...stored.tokens, id_token, ...changes } }));
      return stored;
    },
  };
}

test("a person signs in, works with their own rights, is renewed, and signs out", async (t) => {
  const { issuer, origin } = stack;
  stack.tollbook("role", "grant", "payments", "group:sso:engineers", "admin");
  const user = await newUser(t);
  const { ended, callback } = await user.begin();
  const stray = await fetch(`${callback}?code=x&state=wrong`);
  assert.equal(stray.status, 400);
  await user.signInAs("linus");
  await user.page.getByText("You are signed in to Tollbook").waitFor();
  assert.match((await ended).stderr, /Signed in to \S+ as user:sso:linus\./);
  assert.equal(issuer.seen.authorizations[0].code_challenge_method, "S256");
  assert.deepEqual(
    [user.file, dirname(user.file)].map((path) => statSync(path).mode & 0o777),
    [0o600, 0o700],
  );

  const token = (await user.run("key issue api_app:laptop --project payments --id laptop")).stdout;
  assert.match(token, /^ql3c_laptop_\S+\n$/);
  assert.match(String(stack.tollbook("key", "show", "laptop")), /Issued by: +user:sso:linus/);
  assert.match((await user.run("role grant payments user:sso:linus owner")).stderr, /takes an owner of project/);

  // The provider replaces a refresh token at each use, so commands that run at once must share one renewal.
  user.age();
  for (const { stdout } of await Promise.all([1, 2, 3].map(() => user.run("key list")))) assert.match(stdout, /laptop/);
  assert.equal(issuer.seen.grants.filter(({ request }) => request.grant_type === "refresh_token").length, 1);

  // A sign-out refuses the stored token, and a renewal brings one with the groups of now.
  stack.tollbook("subject", "sign-out", "user:sso:linus");
  await until(async () => (await user.run("key list")).code === 0);
  assert.ok(issuer.seen.grants.filter(({ request }) => request.grant_type === "refresh_token").length > 1);

  const heard = [];
  const elsewhere = http.createServer((request, response) => response.end(String(heard.push(request.url))));
  const TOLLBOOK_URL = `http://${await listen((step) => t.after(step), elsewhere)}`;
  assert.match((await user.run("key list", { TOLLBOOK_URL })).stderr, /where you are not signed in/);
  assert.deepEqual(heard, []);
  assert.equal((await user.run("key list", { TOLLBOOK_URL: origin })).code, 0);
  chmodSync(user.file, 0o644);
  assert.match((await user.run("key list")).stderr, /open to other users; close it with `chmod 600/);
  chmodSync(user.file, 0o600);

  const { tokens } = user.age({ refresh_token: null });
  assert.match((await user.run("key list")).stderr, /sign-in expired at 2023-\S+; run `tollbook login http/);
  user.age({ refresh_token: tokens.refresh_token });
  const copy = readFileSync(user.file);
  assert.equal((await user.run("logout")).stderr, `Signed out of ${origin}.\n`);
  assert.ok(!existsSync(user.file));
  assert.match((await user.run("key list")).stderr, /TOLLBOOK_DATABASE_URL/);
  writeFileSync(user.file, copy, { mode: 0o600 });
  assert.match((await user.run("key list")).stderr, /your sign-in has ended .*invalid_grant/);
});

test("nothing is stored for a sign-in that the provider or the gate refuses", async (t) => {
  const denied = await newUser(t);
  const first = await denied.begin();
  await denied.page.getByRole("button", { name: "Deny" }).click();
  await denied.page.getByText("The sign-in failed").waitFor();
  assert.match((await first.ended).stderr, /the identity provider refused: "access_denied"/);

  stack.tollbook("subject", "disable", "user:sso:mallory");
  const disabled = await newUser(t);
  const second = await disabled.begin();
  await disabled.signInAs("mallory");
  assert.match((await second.ended).stderr, /does not accept that account \(event /);
  assert.ok(!existsSync(denied.file) && !existsSync(disabled.file));
});
