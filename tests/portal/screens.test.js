// Reading: the audit's filters, following and export, health, and every screen's states and accessibility.

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "../console/support/inspect.js";
import { hold } from "../console/support/resources.js";
import { openAs, PHONE, usePortal } from "./support.js";

const stack = usePortal();
const go = (ui, fragment) => ui.page.evaluate((hash) => void (location.hash = hash), fragment);
const totals = (ui) => ui.page.locator(".totals strong").allTextContents();
/** Each screen, and a button that opens a dialog on it. */
const SCREENS = [
  ["#approvals"],
  ["#activity?project=payments&subject=api_app:checkout", "Filters"],
  ["#keys", "Issue a key"],
  ["#keys?key=checkout-staging"],
  ["#access", "Grant a role"],
  ["#access?tab=limits", "Set a limit"],
  ["#access?tab=history"],
  ["#health"],
  ["#me"],
];

test("a sample program's limit has counted its sample rows", async () => {
  const read = async (path) => (await stack.call(stack.tokenOf("noor"), "GET", `/tollbook/v1/${path}`)).json();
  const used = async () => (await read("limits/api_app:partner-shop")).windows.at(-1).used;
  const [before, { items }, after] = [await used(), await read("usage?subject=api_app:partner-shop"), await used()];
  const rows = items[0]?.requests ?? 0;
  assert.ok(before <= rows && rows <= after, `${before} ${rows} ${after}`);
});

test("filters are in the address, and the chart, the rows and the export agree", async (t) => {
  const { subject, token } = stack.newProgram("api_app", "payments", "viewer");
  for (const path of ["charges", "charges", "cards"]) await stack.call(token, "GET", `/teams/payments/${path}`);
  const ui = await openAs(t, stack, "grace", "#activity?project=payments");
  await ui.press("Next");
  await ui.shows("Page 2");
  await ui.press("Filters");
  await ui.type("Subject", subject);
  await ui.press("Apply");
  await ui.link(`Remove filter: Subject ${subject}`).waitFor();
  await ui.settled();
  assert.deepEqual(await totals(ui), ["2", "0", "1", "0"]);
  assert.equal((await ui.rows("Decisions")).length, 3);
  const { text } = await ui.download("Export CSV");
  assert.equal(text.match(/charge\.list|card\.export/g).length, 3);
  await ui.shows("Exported audit-payments.csv: 3 rows");

  await ui.page.getByRole("list", { name: "Top refusals" }).getByRole("link").click();
  await ui.link("Remove filter: Reason permission_missing").waitFor();
  await ui.row("card.export").click();
  await ui.shows(new RegExp(`${subject} was refused card.export in project payments because`));
  await ui.page.goBack();
  await ui.row("charge.list").first().waitFor();

  await ui.press("Follow live");
  await ui.shows("as they come");
  await ui.settled();
  await stack.call(token, "GET", "/teams/payments/invoices");
  await ui.row("invoice.list").getByText("Shadow").waitFor();

  await go(ui, "#activity?project=payments&until=2020-01-01");
  await ui.shows("No decision matches");
});

test("a count that left rows out says so until the thorough one arrives", async (t) => {
  const ui = await openAs(t, stack, "grace", "#me");
  const slow = hold();
  await ui.page.route("**/activity?*", async (route) => {
    if (route.request().url().includes("thorough=true")) return slow.wait().then(() => route.continue());
    const partial = { is_complete: false, has_uncounted_rows: true, gaps: ["only the newest requests are counted"] };
    return route.fulfill({ json: { ...(await (await route.fetch()).json()), ...partial } });
  });
  await ui.goTo("Activity");
  await ui.shows("These figures are incomplete. Only the newest requests are counted.");
  slow.release();
  await ui.page.getByText("These figures are incomplete").waitFor({ state: "detached" });
});

test("health shows the signed log, and what enforcing would refuse", async (t) => {
  const ui = await openAs(t, stack, "noor", "#health");
  await ui.shows("The audit is being signed");
  await ui.shows("Unsigned window");
  await ui.row("invoice.list").getByText("Would refuse none").waitFor();
  assert.match(
    await ui.page.getByRole("list", { name: "Would be refused" }).innerText(),
    /reconciler\s+payout\.export/,
  );
  await ui.choose("Project", "support");
  await ui.shows("No request was in shadow mode");
});

test("while the API is slow or down, no screen shows a figure or says that there is nothing", async (t) => {
  const ui = await openAs(t, stack, "noor", "#access?tab=projects");
  let slow;
  await ui.page.route("**/tollbook/v1/**", (route) => slow.wait().then(() => route.fulfill({ status: 502 })));
  for (const [fragment] of SCREENS) {
    slow = hold();
    await go(ui, fragment);
    await ui.shows("Loading…");
    slow.release();
    await ui.alerts("HTTP 502");
    await ui.settled();
    assert.equal(await ui.page.locator("table, .totals, .ranking, .state:not(.warning)").count(), 0, fragment);
  }
  await ui.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await ui.link(/Approvals \? ?unknown/).waitFor();
});

for (const [look, options] of Object.entries({ light: {}, "dark, on a phone": { ...PHONE, colorScheme: "dark" } })) {
  test(`every screen passes axe-core and fits its width: ${look}`, async (t) => {
    const ui = await openAs(t, stack, "noor", "", options);
    await ui.link(/execute_sql.*ago/).click();
    await ui.button("Approve").waitFor();
    await inspect(ui, "An approval");
    for (const [fragment, opener] of SCREENS) {
      const left = await ui.page.locator("h1").elementHandle();
      await go(ui, fragment);
      await left.waitForElementState("hidden");
      await inspect(ui, fragment);
      if (!opener) continue;
      await ui.press(opener);
      await inspect(ui, opener);
      await ui.page.keyboard.press("Escape");
    }
  });
}

test("an approval can be decided with the keyboard alone", async (t) => {
  const ui = await openAs(t, stack, "grace", "#approvals");
  await ui.enter(ui.link(/refund\.create.*ago/));
  await ui.shows("agent:refund-helper asks to run refund.create");
  await ui.enter(ui.button("Deny"));
  await ui.enter(ui.page.getByLabel("Reason"), "no proof");
  await ui.shows(/Denied by user:sso:grace .*no proof/);
});
