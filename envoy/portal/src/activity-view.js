// The audit: a chart, who calls and who is refused, and the rows themselves.

import { addressWith, choice } from "../../shared/src/address.js";
import { button, messageOf } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { csvFileOf, download } from "../../shared/src/download.js";
import { counted } from "../../shared/src/numbers.js";
import { card, empty } from "../../shared/src/panels.js";
import { editFilters, filterChips, filtersInAddress, periodLinks } from "./activity-filters.js";
import { within } from "./api.js";
import { activityChart } from "./chart.js";
import { callerRanking, countInSteps, refusalRanking } from "./counts.js";
import { chosenEvent, eventFinder, eventTable } from "./events.js";
import { createFeed, LIVE_SECONDS, livePanel, SLOW_SECONDS } from "./feed.js";
import { PAGE_SIZE, pagedList } from "./paged.js";
import { momentText } from "./words.js";

/** @import { Child } from "../../shared/src/dom.js" */
/** @import { Query } from "./api.js" */
/** @import { Context, View } from "./main.js" */
/** @import { Activity, AuditEvent, Listing } from "./types.js" */

const [MOST_CALLERS, MOST_REFUSALS] = [5, 5];

/** @type {View} */
export function activityView(context) {
  const { api, scope, signal } = context;
  const [project, filters] = [scope.current(), filtersInAddress()];
  const isLive = choice("live") === "true" && !choice("until");

  /**
   * @param {AuditEvent[]} events
   * @param {Listing<AuditEvent>} listing
   */
  const table = (events, { next, archived_until: archivedUntil }) => [
    events.length
      ? eventTable(context, events, project ? ["Project"] : [])
      : empty("No decision matches", "Try a longer period, or remove a filter."),
    !next && archivedUntil && el("p", { class: "hint padded" }, archived(archivedUntil)),
  ];
  const pages = pagedList(api, within(project, "events"), table);
  const newest = createFeed(signal, () => api.get(within(project, "events"), { ...filters, limit: PAGE_SIZE }));
  const follow = button("Follow live", () => (location.hash = addressWith({ live: isLive ? "" : "true", until: "" })), {
    kind: "live",
  });
  follow.ariaPressed = String(isLive);
  const toolbar = el(
    "div",
    { class: "toolbar" },
    periodLinks(),
    button("Filters", () => editFilters(context), { symbol: "funnel" }),
    follow,
    eventFinder(),
  );

  return () => {
    const rows = isLive ? livePanel(newest, LIVE_SECONDS, (page) => table(page.items, page)) : pages(filters);
    const hint = isLive ? `The newest ${PAGE_SIZE}, as they come.` : "Newest first. Select one for its explanation.";
    const list = card({ title: "Decisions", hint, aside: exportButtons(context, project, filters) }, rows);
    const { chart, rankings } = summary(context, project, filters, isLive);
    return [toolbar, filterChips(), chosenEvent(context), chart, ...(isLive ? [list, rankings] : [rankings, list])];
  };
}

/**
 * @param {Context} context
 * @param {string} project
 * @param {Query} filters
 * @param {boolean} isLive
 */
function summary({ api, signal }, project, filters, isLive) {
  /** @type {(thorough?: boolean) => Promise<Activity>} */
  const read = (thorough) => api.get(within(project, "activity"), { ...filters, thorough });
  const feed = createFeed(signal, read);
  /** @type {(render: (activity: Activity) => Child) => HTMLElement} */
  const panel = isLive ? (render) => livePanel(feed, SLOW_SECONDS, render) : countInSteps(read, (data) => data);

  const chart = el(
    "section",
    { class: "card", "aria-label": "Decisions over time" },
    panel((activity) => activityChart(activity, addressWith)),
  );
  const callers = panel((activity) => callerRanking(activity.callers.slice(0, MOST_CALLERS), addressWith));
  const refusals = panel((activity) =>
    activity.refusals.length
      ? refusalRanking("Top refusals", activity.refusals.slice(0, MOST_REFUSALS), addressWith)
      : empty(activity.is_complete ? "No refusals" : "No refusal was counted"),
  );
  const cards = [card({ title: "Top callers" }, callers), card({ title: "Top refusals" }, refusals)];
  return { chart, rankings: el("div", { class: "halves" }, cards) };
}

/**
 * @param {Context} context
 * @param {string} project
 * @param {Query} filters
 */
function exportButtons({ api, notices, signal }, project, filters) {
  /** @param {"csv" | "jsonl"} format */
  async function save(format) {
    const name = `audit-${project || "all"}.${format}`;
    if (notices.isPending(name)) return;
    notices.post(name, { tone: "info", text: `Preparing ${name}…`, pending: true });
    try {
      const text = await api.file(within(project, "export"), { ...filters, format });
      // Asked afterwards, since rows may be archived at any time.
      /** @type {Listing<AuditEvent>} */
      const { archived_until: archivedUntil } = await api.get(within(project, "events"), { ...filters, limit: 1 });
      signal.throwIfAborted();
      download(name, format === "csv" ? csvFileOf(text) : new Blob([text], { type: "application/jsonl" }));
      const lines = text.split("\n").length - 1;
      const rows = counted(Math.max(0, format === "csv" ? lines - 1 : lines), "row");
      notices.post(
        name,
        archivedUntil
          ? { tone: "warning", text: `Exported ${name}: ${rows}. ${archived(archivedUntil)}` }
          : { tone: "success", text: `Exported ${name}: ${rows}, which is every row that the filters match.` },
      );
    } catch (error) {
      notices.post(name, { tone: "danger", text: `Nothing was exported to ${name}. ${messageOf(error)}` });
    }
  }

  return el(
    "div",
    { class: "actions" },
    button("CSV", () => save("csv"), { kind: "small", symbol: "download", name: "Export CSV" }),
    button("JSON lines", () => save("jsonl"), { kind: "small", symbol: "download", name: "Export JSON lines" }),
  );
}

/** @param {string} until */
function archived(until) {
  return `Rows before ${momentText(until)} have been moved to archives, and are not included.`;
}
