// A key with less than its subject, a rotation's grace, and signing a person out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openAs, usePortal } from "./support.js";

const stack = usePortal();

test("a key is capped and bound as it is issued, and its old token outlives a rotation with a grace", async (t) => {
  const { subject } = stack.newProgram("api_app", "payments");
  const ui = await openAs(t, stack, "ada", "#keys?project=payments");
  const saveToken = async () => {
    const token = await ui.page.locator(".token").textContent();
    await ui.press("I have saved it");
    return token;
  };
  await ui.press("Issue a key");
  await ui.type("Name", subject);
  await ui.type("At most the role", "viewer");
  await ui.type("Only from", "127.0.0.1/8");
  await ui.press("Issue key");
  await ui.alerts(/write 127\.0\.0\.0\/8 for the whole range/);
  await ui.type("Only from", "127.0.0.0/8, ::1");
  await ui.press("Issue key");
  const first = await saveToken();
  const id = first.split("_")[1];
  await ui.row(id).getByText("At most viewer. Only from 127.0.0.0/8 and more.").waitFor();

  await ui.link(id).click();
  await ui.shows("127.0.0.0/8, ::1/128");
  await ui.press(`Rotate ${id}`);
  await ui.choose("The old token stops", "24h");
  await ui.press("Rotate key");
  const second = await saveToken();
  await ui.shows(/The token before the last rotation works until/);
  for (const token of [first, second]) {
    assert.equal((await stack.call(token, "GET", "/teams/payments/charges")).status, 200);
    assert.equal((await stack.call(token, "POST", "/teams/payments/refunds", "{}")).status, 403);
  }
});

test("a portal administrator signs a person out", async (t) => {
  const me = async () => (await stack.call(stack.tokenOf("grace"), "GET", "/tollbook/v1/me")).status;
  const ui = await openAs(t, stack, "noor", "#access");
  await ui.link("Subjects").click();
  assert.equal(await me(), 200);
  await ui.press("Sign a person out");
  await ui.type("Person", "user:sso:grace");
  await ui.confirm("Sign them out", "moved team");
  await ui.shows(/Signed out user:sso:grace/);
  assert.equal(await me(), 401);
});
