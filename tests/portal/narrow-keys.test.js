// A key with less than its subject, a rotation's grace, and signing a person out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../console/support/resources.js";
import { openPortal, usePortal } from "./support.js";

const stack = usePortal({ sso: true });

async function signIn(t, user, fragment) {
  const ui = await openPortal(t, stack, fragment);
  await ui.signInAs(user);
  await ui.page.getByRole("navigation").waitFor();
  await ui.settled();
  return ui;
}

test("a key is capped and bound as it is issued, and its old token outlives a rotation with a grace", async (t) => {
  const { subject } = stack.newProgram("api_app", "payments");
  const ui = await signIn(t, "ada", "#keys?project=payments");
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

test("a person who is signed out is locked out of the page, and can sign in again", async (t) => {
  const [grace, noor] = [await signIn(t, "grace", "#keys?project=payments"), await signIn(t, "noor", "#access")];
  await noor.link("Subjects").click();
  await noor.press("Sign a person out");
  await noor.type("Person", "user:sso:grace");
  await noor.confirm("Sign them out", "moved team");
  await noor.shows(/Signed out user:sso:grace/);

  await grace.page.evaluate(() => (location.hash = "#activity"));
  await grace.alerts(/no longer accepts your credential.*signed out/);
  // A token is dated to the second.
  const { signed_out_at: moment } = JSON.parse(stack.tollbook("subject", "show", "user:sso:grace", "--json"));
  await until(() => Date.now() > Date.parse(moment) + 1000);
  await grace.press("Sign in with SSO");
  await grace.page.getByRole("navigation").waitFor();
});
