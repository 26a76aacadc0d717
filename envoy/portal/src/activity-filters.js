// The audit's filters. They live in the address, under the names that the API and `tollbook audit list` give them.

import { addressWith, choice } from "../../shared/src/address.js";
import { button } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { checkbox, field, form, input, select, submitButton } from "../../shared/src/forms.js";
import { icon } from "../../shared/src/icons.js";
import { segments } from "./parts.js";
import { RESULTS } from "./results.js";
import { withoutSecrets } from "./tokens.js";
import { momentText, OUTCOMES, visible } from "./words.js";

/** @import { Query } from "./api.js" */
/** @import { Context } from "./main.js" */

const USUAL_PERIOD = "24h";
const PERIODS = { "15m": "15 min", "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
/** @type {Record<string, [label: string, example?: string]>} */
const FILTERS = {
  since: ["Since", "2h or 2027-01-31"],
  until: ["Until", "yesterday"],
  subject: ["Subject", "agent:assistant"],
  operation: ["Operation", "run.list"],
  outcome: ["Outcome"],
  result: ["Result"],
  reason: ["Reason", "key_revoked"],
  key: ["Key", "billing-prod"],
  source_ip: ["Address", "203.0.113.9"],
  param: ["Path parameters", "id=42, name=report"],
  mcp_method: ["MCP method", "tools/call"],
  handshakes: ["MCP handshakes"],
  portal: ["The portal's own reads"],
};
/** These add rows that are otherwise left out. */
const SWITCHES = ["handshakes", "portal"];

/** @type {Record<string, typeof OUTCOMES>} */
const CHOICES = { outcome: OUTCOMES, result: RESULTS };

/** @returns {Query} */
export function filtersInAddress() {
  const { handshakes, ...values } = Object.fromEntries(
    Object.keys(FILTERS).map((name) => [name, withoutSecrets(choice(name))]),
  );
  // A comma divides parameters only where another name follows it.
  return {
    ...values,
    no_handshakes: handshakes || values.mcp_method || values.operation || values.key ? "" : "true",
    since: values.since || (values.until ? "" : USUAL_PERIOD),
    param: values.param.split(/,\s*(?=[\w.-]+=)/),
  };
}

export function periodLinks() {
  const chosen = choice("until") ? "" : choice("since") || USUAL_PERIOD;
  return segments("Period", PERIODS, chosen, (since) => ({ since, until: "" }));
}

/** Each filter that is set, as a link that removes it. */
export function filterChips() {
  const isPreset = !choice("until") && Object.hasOwn(PERIODS, choice("since"));
  const names = Object.keys(FILTERS).filter((name) => choice(name) && !(name === "since" && isPreset));
  const chips = names.map((name) => {
    const [[label], value] = [FILTERS[name], valueText(name, withoutSecrets(choice(name)))];
    const attributes = { href: addressWith({ [name]: "" }), "aria-label": `Remove filter: ${label} ${value}` };
    return el("li", {}, el("a", attributes, el("span", { class: "muted" }, label), " ", value, icon("cross")));
  });
  return chips.length > 0 && el("ul", { class: "chips", "aria-label": "Filters" }, chips);
}

/** @param {Context} context */
export function editFilters({ dialogs }) {
  const dialog = dialogs.create();
  const controls = Object.entries(FILTERS).map(([name, [label, example]]) => {
    const control = controlFor(name, example);
    return { name, control, element: field(label, control) };
  });

  async function apply() {
    const entries = controls.map(({ name, control }) => {
      const isOff = control instanceof HTMLInputElement && control.type === "checkbox" && !control.checked;
      return [name, isOff ? "" : withoutSecrets(control.value).trim()];
    });
    await dialog.close();
    location.hash = addressWith(Object.fromEntries(entries));
  }

  const fields = el(
    "div",
    { class: "filter-fields" },
    controls.map(({ element }) => element),
  );
  const hint = el("p", { class: "hint" }, "A row must match every field that is filled in. Times are UTC.");
  dialog.show("Filters", form([fields, hint], [button("Cancel", dialog.close), submitButton("Apply")], apply));
}

/**
 * @param {string} name
 * @param {string} [example]
 */
function controlFor(name, example) {
  if (SWITCHES.includes(name)) return Object.assign(checkbox(choice(name) === "true"), { value: "true" });
  if (!Object.hasOwn(CHOICES, name)) return input(choice(name), { placeholder: `e.g. ${example}` });
  /** @type {[string, string][]} */
  const outcomes = Object.entries(CHOICES[name]).map(([value, [label]]) => [value, label]);
  return select([["", "Any"], ...outcomes], choice(name));
}

/**
 * @param {string} name
 * @param {string} value
 */
function valueText(name, value) {
  if (SWITCHES.includes(name)) return "shown";
  if (Object.hasOwn(CHOICES[name] ?? {}, value)) return CHOICES[name][value][0];
  const isMoment = (name === "since" || name === "until") && value.endsWith("Z") && Date.parse(value);
  return isMoment ? momentText(value) : visible(value);
}
