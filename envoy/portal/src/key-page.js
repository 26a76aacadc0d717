// One key: everything that is needed to contain a leak, and to see what the key touched.

import { choice, linkTo } from "../../shared/src/address.js";
import { button, notice } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { card, empty, remark, whenLoaded } from "../../shared/src/panels.js";
import { formatCount } from "../../shared/src/numbers.js";
import { timeAgo } from "../../shared/src/times.js";
import { unlessUnknown, within } from "./api.js";
import { activityChart } from "./chart.js";
import { countInSteps, firstOf, ranked } from "./counts.js";
import { disableSubject } from "./directory.js";
import { historyTable } from "./history.js";
import { keyButtons, whyNoRotation } from "./key-changes.js";
import { pagedList } from "./paged.js";
import { backLink, facts, link, oneOf, segments } from "./parts.js";
import { expiryOf, hasEnded } from "./terms.js";
import { code, lastUse, momentText, stateBadge, subjectName } from "./words.js";

/** @import { Narrow } from "./chart.js" */
/** @import { Context } from "./main.js" */
/** @import { Activity, Key, Listing } from "./types.js" */

const PERIODS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
const MOST_SIBLINGS = 10;

/**
 * @param {Context} context
 * @param {string} id
 */
export function keyPage(context, id) {
  const { api, scope } = context;
  const [project, since] = [scope.current(), oneOf("since", PERIODS)];
  const history = pagedList(api, within(project, "history"), historyTable(project));
  /** @type {Narrow} */
  const narrow = (choices) => linkTo("activity", { project, key: id, since, ...choices });

  return () => {
    /** @type {Promise<Key>} */
    const found = api.get(within(project, "keys", id));
    const head = whenLoaded(found.catch(unlessUnknown), (key) =>
      key
        ? summary(context, key, project)
        : empty("No such key here", "Under All keys, Contain a leak looks in each of your projects."),
    );
    const rest = remark(found, (key) =>
      el(
        "div",
        { class: "stack" },
        touched(context, project, key, since, narrow),
        card({ title: "History" }, history({ key: id })),
      ),
    );
    return [
      backLink("All keys", "keys", { project }),
      el("section", { class: "card", "aria-label": "Key" }, head),
      rest,
    ];
  };
}

/**
 * @param {Context} context
 * @param {Key} key
 * @param {string} project
 */
function summary(context, key, project) {
  const { credential_id: id, subject, status } = key;
  const mayDisable = context.scope.isAdmin && status !== "subject_disabled" && subject !== context.scope.me.subject;
  const noRotation = !hasEnded(key) && whyNoRotation(context, key);
  const actions = [
    mayDisable && button("Disable its subject", () => disableSubject(context, subject)),
    ...keyButtons(context, key),
  ];
  /** @type {Promise<Listing<Key>>} */
  const siblings = context.api.get(within(project, "keys"), { subject, limit: MOST_SIBLINGS });
  return el(
    "div",
    { class: "padded stack" },
    el(
      "div",
      { class: "heading" },
      el("h2", { class: "key-title" }, code(id), " ", stateBadge(status)),
      el("div", { class: "actions" }, actions),
    ),
    facts([
      ["Subject", link("access", { project, search: subject }, subjectName(subject))],
      ["Works in", key.project_id ?? "Any project"],
      ["Role", key.role ? `At most ${key.role}` : "Its subject's"],
      ["Works from", key.from.join(", ") || "Any address"],
      ["Issued by", key.issued_by ? subjectName(key.issued_by) : "Not recorded"],
      ["Last used", lastUse(key.last_used_at)],
      ["Expires", status !== "revoked" && expiryOf(key)],
      ["Version", String(key.version)],
    ]),
    noRotation && el("p", { class: "hint" }, noRotation),
    choice("token") === "old" &&
      notice("info", "The token that you pasted is not this key's latest: it was rotated out."),
    key.grace_until &&
      notice("warning", `The token before the last rotation works until ${momentText(key.grace_until)}.`),
    remark(siblings, ({ items, next }) => {
      const others = items.map((other) => other.credential_id).filter((other) => other !== id);
      const links = others.flatMap((other, index) => [
        index > 0 && ", ",
        link("keys", { project, key: other }, code(other)),
      ]);
      return others.length > 0 && notice("info", "Its subject also holds ", ...links, next ? " and more." : ".");
    }),
  );
}

/**
 * Refused attempts that the key's figures leave out, and where to find them.
 * @param {Key} key
 * @param {string} project
 * @param {string} since
 */
function uncounted({ status, version }, project, since) {
  /** @param {string} reason */
  const refusals = (reason) => link("activity", { project, reason, since }, "See the refusals of that kind.");
  const wasRotated = version > (status === "revoked" ? 2 : 1);
  const rotated =
    "Attempts with a rotated-out token are not counted here: a wrong secret proves no key, so the audit names none. ";
  const ended = `Attempts since the key ${status === "revoked" ? "was revoked" : "expired"} are counted only on routes that record refused_identity. `;
  return [
    wasRotated && el("p", { class: "hint inset" }, rotated, refusals("key_secret_mismatch")),
    hasEnded({ status }) && el("p", { class: "hint inset" }, ended, refusals(`key_${status}`)),
  ];
}

/**
 * @param {Context} context
 * @param {string} project
 * @param {Key} key
 * @param {string} since
 * @param {Narrow} narrow
 */
function touched({ api }, project, key, since, narrow) {
  /** @type {(thorough: boolean) => Promise<Activity>} */
  const read = (thorough) => api.get(within(project, "activity"), { key: key.credential_id, since, thorough });
  const panel = countInSteps(read, (activity) => activity);
  const chart = panel((activity) => activityChart(activity, narrow));

  const operations = panel((activity) => {
    const items = activity.operations.map(
      ({ operation_id: operation, project_id: place, requests, refused, last_at: last }) => {
        const notes = [!project && place && `In ${place}. `, refused > 0 && `${formatCount(refused)} refused. `];
        return ranked(
          narrow({ operation }),
          code(operation),
          requests,
          el("span", { class: "hint" }, notes, "Last ", timeAgo(last)),
        );
      },
    );
    return items.length
      ? [el("ol", { class: "ranking", "aria-label": "Operations" }, items), firstOf(items, activity.operation_count)]
      : empty("None in this period");
  });
  const addresses = panel((activity) => {
    const items = activity.addresses.map(({ source_ip: address, requests, last_at: last }) =>
      ranked(
        narrow({ source_ip: address }),
        code(address),
        requests,
        el("span", { class: "hint" }, "Last ", timeAgo(last)),
      ),
    );
    const none = empty("None recorded", "A route records addresses only if its audit settings ask for source_ip.");
    return items.length ? el("ol", { class: "ranking", "aria-label": "Addresses" }, items) : none;
  });

  const aside = el(
    "div",
    { class: "actions" },
    el("a", { href: narrow({}) }, "Every request"),
    segments("Period", PERIODS, since, (period) => ({ since: period })),
  );
  return [
    card({ title: "What it touched", aside }, ...uncounted(key, project, since), chart),
    el("div", { class: "halves" }, card({ title: "Operations" }, operations), card({ title: "Addresses" }, addresses)),
  ];
}
