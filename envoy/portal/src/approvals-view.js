// The inbox, beside the approval that is open. A phone shows one or the other.

import { choice, linkTo, replaceChoices } from "../../shared/src/address.js";
import { el, fill } from "../../shared/src/dom.js";
import { card, empty } from "../../shared/src/panels.js";
import { timeAgo } from "../../shared/src/times.js";
import { review } from "./approval-review.js";
import { createFeed, LIVE_SECONDS, livePanel, SLOW_SECONDS } from "./feed.js";
import { backLink } from "./parts.js";
import { approvalBadge } from "./shifts.js";
import { code, roleName, subjectName } from "./words.js";

/** @import { Context, View } from "./main.js" */
/** @import { Approval, Listing } from "./types.js" */

const SIDE_BY_SIDE = "(width >= 1100px)";
const MOST_PAST = 10;

/** @type {View} */
export function approvalsView(context) {
  return () => {
    const pane = el("div", { class: "stack pane" });
    const split = el("div", { class: "split" });

    function showChosen() {
      const back = backLink("All approvals", "approvals", { project: choice("project") });
      fill(pane, back, ...review(context, choice("id")));
      split.classList.add("chosen");
    }

    /** @param {Listing<Approval>} listing */
    function waiting({ items, next }) {
      if (!items.length) return empty("Nothing is waiting", "A request that needs you will appear here by itself.");
      // Once open, an approval is never swapped for another: the user may be about to decide it.
      if (!choice("id") && matchMedia(SIDE_BY_SIDE).matches) {
        replaceChoices({ id: items[0].id });
        showChosen();
      }
      const more = next && el("p", { class: "hint padded" }, "Older ones will appear as these are decided.");
      return [entries("Waiting", items), more];
    }

    if (choice("id")) showChosen();
    const live = el("span", { class: "live hint" }, "Live");
    const lists = [
      card({ title: "Waiting", aside: live }, livePanel(context.inbox, LIVE_SECONDS, waiting)),
      past(context),
    ];
    fill(split, el("div", { class: "stack lists" }, lists), pane);
    return [split];
  };
}

/** @param {Context} context */
function past({ api, signal }) {
  const feed = createFeed(signal, async () => {
    /** @type {Listing<Approval>} */
    const { items } = await api.get(["approvals"], { limit: 200 });
    return items.filter(({ state }) => state !== "pending").slice(0, MOST_PAST);
  });
  const list = livePanel(feed, SLOW_SECONDS, (items) =>
    items.length ? entries("Earlier", items) : empty("None lately", "Approvals are kept for 7 days."),
  );
  return card({ title: "Earlier" }, list);
}

/**
 * @param {string} label
 * @param {Approval[]} approvals
 */
function entries(label, approvals) {
  const items = approvals.map((approval) => {
    const { id, state, tool, operation, subject, project, requested_at: requestedAt, role_request: shift } = approval;
    const href = linkTo("approvals", { project: choice("project"), id });
    const anchor = el(
      "a",
      { href, "aria-current": id === choice("id") && "true" },
      el("strong", {}, shift ? ["The role ", roleName(shift.role)] : code(tool ?? operation)),
      state === "pending" ? el("span", { class: "hint" }, timeAgo(requestedAt)) : approvalBadge(approval),
      subjectName(subject),
      el("span", { class: "hint" }, project),
    );
    return el("li", {}, anchor);
  });
  return el("ul", { class: "entries", "aria-label": label }, items);
}
