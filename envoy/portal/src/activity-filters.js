// The audit's filters. Most have the names in the address that the API and `tollbook audit list` give them.

import { choice } from "../../shared/src/address.js";
import { within } from "./api.js";
import { filterChips, valuesInAddress } from "./filters.js";
import { segments } from "./parts.js";
import { RESULTS } from "./results.js";
import { dateText, DAY_MS, momentText, OUTCOMES, visible } from "./words.js";

/** @import { Api, Query } from "./api.js" */
/** @import { Filters, Values } from "./filters.js" */

const USUAL_PERIOD = "24h";
const PERIODS = { "15m": "15 min", "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
const ANY_REFUSAL = "refused";
/** The reasons of the rows that are no request. */
const OF_CHANGES = ["admin_change", "change_refused", "stream_closed"];

/** @type {Filters["all"]} */
const FILTERS = {
  since: { label: "Since", example: "2h or 2027-01-31", text: timeText },
  until: { label: "Until", example: "yesterday", text: timeText },
  day: { label: "Or one day", chip: "Day", kind: "date", text: (day) => (isDay(day) ? dateText(day) : visible(day)) },
  subject: { label: "Subject", example: "agent:assistant" },
  operation: { label: "Operation", example: "run.list" },
  outcome: { label: "Outcome", options: { [ANY_REFUSAL]: ["Any refusal"], ...OUTCOMES } },
  result: { label: "Result", options: RESULTS },
  reason: { label: "Reason", example: "key_revoked" },
  key: { label: "Key", example: "billing-prod" },
  source_ip: { label: "Address", example: "203.0.113.9" },
  param: { label: "Path parameters", example: "id=42, name=report" },
  mcp_method: { label: "MCP method", example: "tools/call" },
  changes: { label: "Changes and closed streams", kind: "switch" },
  handshakes: { label: "MCP handshakes", kind: "switch" },
  portal: { label: "The portal's own reads", kind: "switch" },
};

/**
 * @param {Api} api
 * @param {string} project
 * @returns {Filters}
 */
export function activityFilters(api, project) {
  /** @param {Query} query */
  const ask = (query) => api.get(within(project, "events"), { ...query, limit: 1 });
  return {
    all: FILTERS,
    hint: "A row must match every field that is filled in. A day replaces Since and Until. Times are UTC.",
    // The period apart from the rest, so that neither is a long search.
    async check(values) {
      const { since, until, ...rest } = queryOf(values);
      await ask({ since, until: until || "now" });
      await ask({ ...rest, since: "1s" });
    },
  };
}

export function filtersInAddress() {
  return queryOf(valuesInAddress(FILTERS));
}

/**
 * @param {Values} values
 * @returns {Query}
 */
function queryOf({ day, since, until, outcome, changes, handshakes, ...rest }) {
  // From a day until the same day can only mean that day.
  const oneDay = day || (since === until && isDay(since) && since);
  const period = oneDay
    ? { since: oneDay, until: isDay(oneDay) ? new Date(Date.parse(oneDay) + DAY_MS).toISOString() : "" }
    : { since: since || (until ? "" : USUAL_PERIOD), until };
  return {
    ...rest,
    ...period,
    ...(outcome === ANY_REFUSAL ? { refused: true } : { outcome }),
    only_requests: !changes && !OF_CHANGES.includes(rest.reason),
    no_handshakes: !(handshakes || rest.mcp_method || rest.operation || rest.key),
    // A comma divides parameters only where another name follows it.
    param: rest.param.split(/,\s*(?=[\w.-]+=)/),
  };
}

export function periodLinks() {
  return segments("Period", PERIODS, preset(), (since) => ({ since, until: "", day: "" }));
}

export function activityChips() {
  return filterChips(FILTERS, choice("day") ? ["since", "until"] : preset() ? ["since"] : []);
}

/** Which of the usual periods is chosen, if any. */
function preset() {
  const since = choice("since") || USUAL_PERIOD;
  return !choice("until") && !choice("day") && Object.hasOwn(PERIODS, since) ? since : "";
}

/** @param {string} text */
function isDay(text) {
  // A browser takes 31 February for a day in March.
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);
}

/** @param {string} value */
function timeText(value) {
  return value.endsWith("Z") && Date.parse(value) ? momentText(value) : visible(value);
}
