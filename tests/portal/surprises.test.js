// A change shows what it will replace and does no more than was asked, and no refusal is a dead end.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "../console/support/inspect.js";
import { hold, scratchDirectory } from "../console/support/resources.js";
import { TOLLBOOK } from "../console/support/stack.js";
import { holdRefund, openPortal, PHONE, usePortal } from "./support.js";

const IMPORTED = { TOLLBOOK_IMPORTED_KEY_PATTERN: "^sk_live_" };
const stack = usePortal({ sso: true, settings: IMPORTED });
const run = (...args) => String(stack.tollbook(...args)).trim();
const json = (...args) => JSON.parse(run(...args, "--json"));
const roles = (project, subject) =>
  json("role", "list", "--project", project, "--subject", subject).items.map((it) => [it.role, it.expires_at]);
const rates = (subject) => json("limit", "show", subject).windows.map((it) => `${it.requests}/${it.unit}`);
const buttons = (ui, name) => ui.page.getByRole("button", { name }).count();
const go = (ui, fragment) => ui.page.evaluate((hash) => void (location.hash = hash), fragment);

/** Takes over the page's next request of that method. */
function atNext(ui, method, handle) {
  let isDone = false;
  return ui.page.route("**/tollbook/v1/**", (route) => {
    if (isDone || route.request().method() !== method) return route.fallback();
    isDone = true;
    return handle(route);
  });
}

/** A project with one owner. */
function newProject() {
  const project = `p${randomUUID().slice(0, 8)}`;
  const owner = `user:sso:${project}-owner`;
  run("project", "create", project);
  run("role", "grant", project, owner, "owner");
  return { project, owner };
}

/** With a token, or else as the portal's administrator. */
async function open(t, fragment, token, options) {
  const ui = await openPortal(t, stack, fragment, options);
  await (token ? ui.connect(token) : ui.signInAs("noor"));
  await ui.page.getByRole("navigation").waitFor();
  await ui.settled();
  return ui;
}

test("an owner for a shift shortens nothing, and is warned before demoting the lasting owner or themselves", async (t) => {
  const { project, owner } = newProject();
  run("role", "grant", project, "user:sso:tim", "owner", "--expires", "8h");
  const ui = await open(t, "#access", run("key", "issue", "user:sso:tim"), PHONE);
  await ui.press(`Change ${owner} in ${project}`);
  await ui.shows(/Any new access ends by .* when your own does/);
  await ui.press("Save role");
  await ui.shows(`Nothing changed: it was so already. In ${project}, ${owner} is now owner with no end.`);

  await ui.press("Grant a role");
  await ui.type("To", owner);
  await ui.button("Grant role").dblclick();
  await ui.alerts(`This replaces what ${owner} has now: owner with no end.`);
  await ui.alerts(/outlasts every other owner .* nobody in the project can grant a role/);
  await inspect(ui, "A warning");
  await ui.type("To", "user:sso:tim");
  await ui.press("Grant role");
  await ui.alerts("That is you, and you will not be able to undo this.");
  assert.equal(ui.writes().length, 1);
  assert.deepEqual(roles(project, owner), [["owner", null]]);

  await ui.press("Grant role anyway");
  await ui.onView("My access");
  assert.deepEqual(await ui.views(), ["My access"]);
  run("role", "grant", project, "user:sso:tim", "admin");
  await ui.press("Refresh");
  await ui.onView("Access");
});

test("a grant is for the version that was reviewed, and its notice and history name the new end", async (t) => {
  const { project, owner } = newProject();
  const ui = await open(t, "#access", run("key", "issue", owner));
  await ui.press(`Revoke ${owner} in ${project}`);
  await ui.press("Revoke role");
  await ui.alerts(`${owner} is the only owner of ${project}.`);
  await ui.press("Cancel");

  await atNext(ui, "PUT", (route) => {
    run("role", "grant", project, "user:sso:eve", "admin", "--expires", "2099-01-01");
    return route.continue();
  });
  await ui.press("Grant a role");
  await ui.type("To", "eve");
  await ui.press("Grant role");
  await ui.alerts("Write it as KIND:NAME");
  await ui.type("To", "user:sso:eve");
  await ui.choose("Expires", "date");
  await ui.type("Date", "2098-06-01");
  await ui.press("Grant role");
  await ui.alerts("Nothing was changed: someone else changed this");
  await ui.press("Grant role");
  await ui.alerts("has now: admin until Jan 1, 2099");
  await ui.press("Grant role anyway");
  await ui.shows("user:sso:eve is now viewer until Jun 1, 2098");

  run("role", "revoke", project, "user:sso:eve");
  await ui.page.getByLabel("Ended too").check();
  await ui.row("user:sso:eve").getByText("Revoked").waitFor();
  assert.doesNotMatch(await ui.row("user:sso:eve").innerText(), /2098/);
  await ui.link("History").click();
  await ui.shows(/Made user:sso:eve viewer until Jun 1, 2098.* \(was admin until Jan 1, 2099/);
});

test("a limit's form starts from the limit, it may come before the key, and the menus follow a new project", async (t) => {
  const ui = await open(t, "#access?tab=projects");
  await ui.press("New project");
  await ui.type("Id", "my shop");
  await ui.press("Create project");
  await ui.alerts("with no space, such as my-shop");
  await ui.type("Id", "my-shop");
  await ui.press("Create project");
  await ui.page.getByRole("option", { name: "my-shop" }).waitFor({ state: "attached" });
  await ui.settled();
  assert.ok(await ui.isFocused(ui.button("New project")));
  await ui.choose("Project", "my-shop");
  await ui.link("Limits").click();

  const fill = async (subject, window, number) => {
    await ui.press("Set a limit");
    await ui.type("Subject", subject);
    await ui.type(window, number);
  };
  await fill("api_app:till", "Per minute", "10");
  await ui.press("Save limit");
  await ui.shows("api_app:till is new, so no project lists it until it has a key or a role.");
  await ui.goTo("Keys");
  await ui.press("Issue a key");
  await ui.type("Name", "till");
  await ui.press("Issue key");
  await ui.press("I have saved it");

  await go(ui, "#access?project=my-shop&tab=limits");
  await ui.row("api_app:till").waitFor();
  await fill("api_app:till", "Per day", "500");
  await ui.shows("Now: 10 per minute.");
  run("limit", "set", "api_app:till", "20/min", "9/s");
  await ui.press("Save limit");
  await ui.alerts("api_app:till now has the limit 9 per second, 20 per minute.");
  await ui.press("Save limit anyway");
  await ui.shows("Saved the limit");
  assert.deepEqual(rates("api_app:till"), ["9/s", "20/min", "500/d"]);

  await fill("user:sso:noor", "Per day", "1");
  await ui.press("Save limit");
  await ui.alerts("That is you.");
  await ui.press("Save limit anyway");
  await ui.link("History").click();
  await ui.shows("to 9 per second, 20 per minute, 500 per day (was 9 per second, 20 per minute)");

  const { subject } = stack.newProgram("api_app", "payments");
  run("key", "issue", subject, "--id", "everywhere");
  for (const guest of [subject, "user:sso:noor"]) run("role", "grant", "my-shop", guest, "admin");
  await ui.link("Limits").click();
  await ui.section("Limits of others with a role here").getByText("user:sso:noor").waitFor();
  await ui.goTo("Keys");
  await ui.section("Keys that work here and in other projects").getByText("everywhere").waitFor();
  const member = await open(t, "#keys?project=my-shop", run("key", "issue", subject));
  await member.shows(new RegExp(`Not shown: keys that work in every project.*${subject}`));
});

test("the token of the key that one signed in with stays in sight, and the page goes on with it", async (t) => {
  const { project } = newProject();
  const token = run("key", "issue", "api_app:self", "--id", "self", "--project", project, "--expires", "never");
  run("role", "grant", project, "api_app:self", "admin");
  const ui = await open(t, "#keys", token);
  const [answer, rotation] = [hold(), hold()];
  await ui.page.route("**/rotate", async (route) => {
    const response = await route.fetch();
    rotation.release();
    await answer.wait();
    await route.fulfill({ response });
  });
  await ui.press("Rotate self");
  await ui.shows("You signed in with this key.");
  await ui.press("Rotate key");
  await rotation.wait();
  // This makes the inbox read, while only the old token is known.
  await ui.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  answer.release();
  const shown = await ui.page.locator(".token").textContent();
  await ui.settled();
  await ui.press("I have saved it");
  await ui.link("self").click();
  await ui.shows("Attempts with a rotated-out token are not counted here");
  assert.equal((await ui.seen.requests.at(-1).allHeaders()).authorization, `Bearer ${shown}`);

  // A lost answer leaves the old token working, for long enough to ask for another.
  await ui.page.unroute("**/rotate");
  await ui.press("Rotate self");
  await ui.choose("The old token stops", "10m");
  await atNext(ui, "POST", (route) => route.fetch().then(() => route.abort()));
  await ui.press("Rotate key");
  await ui.alerts("may have been made");
  await ui.press("Rotate key");
  await ui.shows("its answer was lost");
  await ui.page.getByRole("dialog").locator(".actions").getByRole("button", { name: "Close" }).click();
  await ui.settled();
  await ui.press("Rotate self");
  await ui.press("Rotate key");
  const last = await ui.page.locator(".token").textContent();
  assert.equal((await stack.call(last, "GET", "/tollbook/v1/me")).status, 200);
});

test("a key that cannot be rotated says why, and a malformed id in a link is no outage", async (t) => {
  const { project } = newProject();
  const [admin, boss] = ["admin", "owner"].map((role) => stack.newProgram("api_app", project, role));
  const ui = await open(t, `#keys?project=${project}&key=${boss.id}`, admin.token);
  await ui.shows("has the role owner, which is above your own");
  assert.equal(await ui.button(`Rotate ${boss.id}`).count(), 0);
  for (const id of ["no such", "..", "a/b"]) {
    for (const [place, words] of [
      ["keys?key", "No such key here"],
      ["activity?event", "No such event"],
      ["approvals?id", "No such approval"],
    ]) {
      await ui.page.evaluate((hash) => (location.hash = hash), `#${place}=${encodeURIComponent(id)}`);
      await ui.shows(words);
    }
  }
});

test("an imported token leads to its key, even once rotated out, and no secret is ever in a URL", async (t) => {
  const secret = `sk_live_${randomUUID().replaceAll("-", "")}`;
  const file = join(
    scratchDirectory((cleanUp) => t.after(cleanUp)),
    "keys.csv",
  );
  writeFileSync(
    file,
    `credential_id,subject,token,expires_at,project\nlegacy,api_app:legacy,${secret},never,payments\n`,
  );
  execFileSync(TOLLBOOK, ["key", "import", file], { env: { ...stack.adminVariables, ...IMPORTED }, stdio: "pipe" });
  const own = run("key", "issue", "user:sso:ada");
  const ui = await open(t, "#keys", own);
  const find = async (text) => {
    await ui.type("Leaked token, or its key's id", text);
    await ui.press("Find the key");
  };
  await ui.type("Search by id or subject", secret);
  await ui.shows("To find a token's key, use Contain a leak.");
  await ui.press("Contain a leak");
  await find("helpdesk");
  await ui.alerts("That is no key of your projects");
  await find(`Authorization: Bearer ${secret}`);
  await ui.press("Rotate legacy");
  await ui.confirm("Rotate key", `found ${secret} in a gist`);
  await ui.alerts("That holds a token");
  await ui.confirm("Rotate key", "found in a gist");
  await ui.press("I have saved it");
  await ui.link("All keys").click();
  await ui.press("Contain a leak");
  await find(secret);
  await ui.shows("it was rotated out");
  const attempt = await fetch(`${stack.origin}/teams/payments/charges`, {
    headers: { authorization: `Bearer ${secret}` },
  });
  assert.equal(attempt.status, 401);
  await ui.link("See the refusals of that kind.").click();
  await ui.row("key secret mismatch").waitFor();

  await ui.goTo("Access");
  await ui.press("Grant a role");
  for (const token of [secret, own]) {
    await ui.type("To", `api_app:${token}`);
    await ui.press("Grant role");
    await ui.alerts("That holds a token");
  }
  const visited = await ui.page.evaluate(() => window.navigation.entries().map((entry) => entry.url));
  const urls = [...ui.seen.requests.map((request) => request.url()), ...visited];
  assert.deepEqual(
    urls.filter((url) => url.includes(secret.slice(-20)) || url.includes(own.slice(-20))),
    [],
  );
});

test("an archived project and another's link give the real cause, and offer no button that cannot work", async (t) => {
  const { project, owner } = newProject();
  const { id } = stack.newProgram("api_app", project);
  const ui = await open(t, "#keys", run("key", "issue", owner));
  await ui.press("Issue a key");
  await ui.type("Name", "late");
  run("project", "archive", project);
  await ui.press("Issue key");
  await ui.alerts(`${project} is archived, so access can only be taken away.`);
  await ui.press("Cancel");
  await ui.press("Discard");
  await ui.shows("Until a portal administrator restores it");
  await ui.button(`Revoke ${id}`).waitFor();
  assert.equal(await buttons(ui, /^(Issue|Rotate)/), 0);
  await go(ui, "#keys?key=checkout-prod");
  await ui.shows("No such key here");
  await ui.goTo("Access");
  assert.deepEqual([await buttons(ui, /^(Grant|Change)/), await buttons(ui, /^Revoke/)], [0, 2]);

  for (const [link, cause] of [
    ["#keys?project=payments", "Only the admins and owners of payments can see or change this."],
    ["#activity?project=my+shop", "with no space"],
  ]) {
    await go(ui, link);
    await ui.shows(cause);
    assert.deepEqual(await ui.page.locator("main button").allTextContents(), ["Refresh"]);
  }
});

test("a request in an archived project can only be denied", async (t) => {
  const { approval } = await holdRefund(stack);
  run("project", "archive", "payments");
  t.after(() => run("project", "restore", "payments"));
  const ui = await open(t, `#approvals?id=${approval}`, run("key", "issue", "user:sso:ada"));
  await ui.shows("Project payments is archived, so this can only be denied.");
  assert.deepEqual([await buttons(ui, /^Approve$/), await buttons(ui, /^Deny$/)], [0, 1]);
});

test("after a lost answer and an edit, the page says what became of the first try", async (t) => {
  const { project, owner } = newProject();
  const ui = await open(t, "#access", run("key", "issue", owner));
  await ui.press("Grant a role");
  await ui.type("To", "group:sso:sre");
  await atNext(ui, "PUT", (route) => route.fetch().then(() => route.abort()));
  await ui.confirm("Grant role", "first");
  await ui.alerts("may have been made");
  await ui.choose("Role", "admin");
  await ui.confirm("Grant role", "second");
  await ui.shows(/earlier try did succeed, so what you edited after it was not kept.* group:sso:sre is now viewer/);
  assert.deepEqual(roles(project, "group:sso:sre"), [["viewer", null]]);

  await ui.press("Grant a role");
  await ui.type("To", "group:sso:dba");
  await atNext(ui, "PUT", (route) => route.abort());
  await ui.press("Grant role");
  await ui.alerts("may have been made");
  await ui.choose("Role", "operator");
  await ui.press("Grant role");
  await ui.shows("group:sso:dba is now operator");
});

test("a key's custom cap is no role, and a group is named once", async (t) => {
  const { project, owner } = newProject();
  run("role", "create", "auditing");
  const capped = await open(t, "#keys", run("key", "issue", owner, "--role", "auditing"));
  assert.deepEqual(await capped.views(), ["My access"]);
  assert.deepEqual(await capped.rows("Your roles"), [[`${project} `, "owner", "You", "Never"]]);
  await capped.shows("your key has only those that auditing has too");

  const byGroup = await stack.call(stack.tokenOf("linus"), "GET", "/teams/payments/charges");
  const event = byGroup.headers.get("x-tollbook-event-id");
  const ui = await open(t, `#activity?project=payments&event=${event}`, run("key", "issue", "user:sso:ada"));
  await ui.section("What happened").getByText("group:sso:engineers", { exact: true }).waitFor();
});
