// What became of an approved request, on its approval's page and in Activity.

import assert from "node:assert/strict";
import { test } from "node:test";
import { holdRefund, openAs, usePortal } from "./support.js";

const stack = usePortal();

test("a grant can be withdrawn, and a used one tells its result", async (t) => {
  const first = await holdRefund(stack);
  stack.tollbook("approval", "grant", first.approval);
  const ui = await openAs(t, stack, "grace", `#approvals?id=${first.approval}`);
  await ui.press("Withdraw");
  await ui.confirm("Withdraw approval", "wrong customer");
  await ui.page.getByText(/Withdrawn by .* before it was used: “wrong customer”/).waitFor();

  const second = await holdRefund(stack, undefined, first);
  assert.notEqual(second.approval, first.approval);
  stack.tollbook("approval", "grant", second.approval);
  const { status } = await second.send();
  await ui.page.evaluate((id) => (location.hash = `#approvals?id=${id}`), second.approval);
  await ui.page.getByText(new RegExp(`^status ${status}, \\d+ ms$`)).waitFor();

  await ui.page.evaluate(() => (location.hash = "#activity?project=payments&result=succeeded"));
  await ui.section("Decisions").getByRole("row").filter({ hasText: first.subject }).waitFor();
  await ui.page.evaluate(() => (location.hash = "#health?project=payments"));
  await ui.page.getByRole("region", { name: "Streams" }).getByText("in the last hour").waitFor();
});
