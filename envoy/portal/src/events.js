// Rows of the audit: as a list, as one row explained, and found by a pasted id.

import { addressWith, choice, linkTo } from "../../shared/src/address.js";
import { badge, button } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { form, input, readField, submitButton } from "../../shared/src/forms.js";
import { card, empty, whenLoaded } from "../../shared/src/panels.js";
import { dataTable } from "../../shared/src/table.js";
import { unlessUnknown } from "./api.js";
import { changeText } from "./history.js";
import { copyButton, facts, link } from "./parts.js";
import { proofOffer } from "./proof.js";
import { resultBadge, resultText } from "./results.js";
import { keyOfCredential } from "./tokens.js";
import { clockText, code, dayText, momentText, muted, outcomeBadge, subjectName, visible } from "./words.js";

/** @import { Child } from "../../shared/src/dom.js" */
/** @import { Column } from "../../shared/src/table.js" */
/** @import { Context } from "./main.js" */
/** @import { AuditEvent, Listing } from "./types.js" */

const EVENT_ID = /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/i;
const NOT_FOUND =
  "You can look up your own requests, and those of projects that you administer. A request whose credential was " +
  "refused belongs to nobody: give its id to the project's administrator.";

/**
 * @param {Context} context
 * @param {AuditEvent[]} rows
 * @param {string[]} [without] Labels of the columns that would say the same in every row.
 */
export function eventTable(context, rows, without = []) {
  /** @type {Column<AuditEvent>[]} */
  const columns = [
    { label: "Time (UTC)", cell: (event) => opener(context, event) },
    { label: "Outcome", cell: verdictOf },
    { label: "Subject", cell: (event) => subjectName(subjectOf(event)) },
    { label: "Operation", cell: (event) => code(actionOf(event)) },
    { label: "Project", cell: (event) => event.project_id ?? muted("—") },
    { label: "Reason", cell: (event) => muted(reasonOf(event)) },
  ];
  const kept = columns.filter(({ label }) => !without.includes(label));
  return dataTable({ label: "Decisions", look: "events", rows, columns: kept });
}

/**
 * One subject's last few requests in one project.
 * @param {Context} context
 * @param {Promise<Listing<AuditEvent>>} pending
 * @param {string} except
 * @param {number} most
 */
export function eventList(context, pending, except, most) {
  return whenLoaded(pending, ({ items }) => {
    const rows = items.filter((event) => event.event_id !== except).slice(0, most);
    return rows.length
      ? eventTable(context, rows, ["Subject", "Project"])
      : empty("It made no request here in the day before");
  });
}

/** A box for the id that a refused caller was given. It sets the address's `event`. */
export function eventFinder() {
  const label = "Paste an event id";
  const box = input("", { class: "search", placeholder: label, "aria-label": label });
  const element = form([box], [submitButton("Explain", "")], () => {
    location.hash = addressWith({ event: readField(box, eventIdIn) });
  });
  element.className = "finder";
  box.addEventListener("paste", () => setTimeout(() => EVENT_ID.test(box.value) && element.requestSubmit()));
  return element;
}

/**
 * The row that the address names, explained.
 * @param {Context} context
 */
export function chosenEvent(context) {
  if (!choice("event")) return undefined;
  /** @type {Promise<AuditEvent | undefined>} */
  const found = context.api.get(["events", choice("event")]).catch(unlessUnknown);
  const aside = el("a", { href: addressWith({ event: "" }) }, "Close");
  const content = whenLoaded(found, (event) =>
    event ? el("div", { class: "padded stack" }, explained(context, event)) : empty("No such event", NOT_FOUND),
  );
  return card({ title: "What happened", aside }, content);
}

/** @param {string} text The id, or a line of a log or a header that holds it. */
function eventIdIn(text) {
  const id = text.match(EVENT_ID)?.[0];
  if (!id) throw new Error("An event id is the whole of the x-tollbook-event-id header: 36 characters.");
  return id.toLowerCase();
}

/**
 * @param {Context} context
 * @param {AuditEvent} event
 */
function opener(context, event) {
  const [day, clock] = [dayText(event.occurred_at), clockText(event.occurred_at)];
  const text = day === dayText(Date.now()) ? clock : `${day}, ${clock}`;
  const name = `${text}, event ${event.event_id.slice(-6)}`;
  return button(text, () => showEvent(context, event), { kind: "link opener", name });
}

/**
 * @param {Context} context
 * @param {AuditEvent} event
 */
function showEvent(context, event) {
  const dialog = context.dialogs.create();
  const { scope } = context;
  const choices = { project: choice("project"), event: event.event_id };
  const address = new URL(linkTo(scope.managesAny ? "activity" : "me", choices), location.href);
  const actions = el("div", { class: "actions" }, copyButton("Copy link", address.href), button("Close", dialog.close));
  dialog.show("What happened", el("div", { class: "stack" }, explained(context, event), actions));
}

/**
 * @param {Context} context
 * @param {AuditEvent} event
 */
function explained({ api, scope }, event) {
  const { details = {}, operation_id: operation } = event;
  const subject = subjectOf(event);
  const key = keyOfCredential(event.authentication_id) ?? details.refused?.key;
  const project = event.project_id ?? "";
  const approval = details.approval?.id ?? details.change?.approval_id;
  /** @type {(view: string, choices: Record<string, string>, content: Child) => Child} */
  const linked = (view, choices, content) =>
    scope.manages(project) ? link(view, { project, ...choices }, content) : content;
  /** @type {(values?: Record<string, string>) => Child} */
  const named = (values) =>
    values &&
    code(
      Object.entries(values)
        .map(([name, value]) => `${name}=${value}`)
        .join(", "),
    );

  const list = facts([
    ["Outcome", verdictOf(event)],
    ["Result", event.result && resultText(event.result)],
    [
      "Closed request",
      details.closed && link("activity", { project, event: details.closed.event_id }, code(details.closed.event_id)),
    ],
    ["Reason", code(event.reasons.join(", "))],
    ["Subject", subject ? linked("activity", { subject }, subjectName(subject)) : subjectName(subject)],
    ["Operation", linked("activity", { operation }, code(operation))],
    ["Project", project],
    ["Credential", key ? linked("keys", { key }, code(key)) : event.authentication_id && code(event.authentication_id)],
    ["Time", momentText(event.occurred_at)],
    ["Custom role", details.role],
    ["Through group", details.group && subjectName(details.group)],
    ["Address", details.source_ip && linked("activity", { source_ip: details.source_ip }, code(details.source_ip))],
    ["Parameters", named(details.params)],
    ["MCP method", details.mcp && linked("activity", { mcp_method: details.mcp.method }, code(details.mcp.method))],
    ["MCP session", details.session && code(details.session)],
    ["Arguments", named(details.args)],
    ["Claims", named(details.claims)],
    ["Rule", details.rule && code(details.rule)],
    [
      "Conditions",
      named(
        details.conditions &&
          Object.fromEntries(Object.entries(details.conditions).map(([field, results]) => [field, results.join(", ")])),
      ),
    ],
    ["Approval", approval && linked("approvals", { id: approval }, code(approval))],
    [
      "Approved by",
      details.approval?.approver && event.outcome === "allowed" && subjectName(details.approval.approver),
    ],
    ["Reason given", details.change?.reason && visible(details.change.reason)],
    ["Event id", code(event.event_id)],
    ["Request id", event.request_id !== event.event_id && code(event.request_id)],
  ]);
  list.classList.add("wide");
  const explanation = details.change ? `${changeText(details.change)}.` : visible(event.explanation);
  return [el("p", { class: "explanation" }, explanation), list, proofOffer(api, event.event_id)];
}

/**
 * All of a route's MCP handshakes have one operation.
 * @param {AuditEvent} event
 */
function actionOf({ operation_id: operation, details }) {
  return details?.mcp?.handshake ? `${operation} (${details.mcp.method})` : operation;
}

/** @param {AuditEvent} event */
function verdictOf({ outcome, enforced, details, result }) {
  if (details?.change) return badge("Change", "info");
  const verdict = details?.closed ? resultBadge("closed") : outcomeBadge(outcome);
  const isNews = result && result.outcome !== "succeeded" && result.outcome !== "unknown";
  const notes = [isNews && resultBadge(result.outcome), !enforced && badge("Shadow")].filter(Boolean);
  return notes.length
    ? el(
        "span",
        { class: "verdicts" },
        [verdict, ...notes].flatMap((it) => [it, " "]),
      )
    : verdict;
}

/** @param {AuditEvent} event */
function reasonOf({ reasons, details }) {
  return details?.change ? changeText(details.change) : reasons.join(", ").replaceAll("_", " ");
}

/** @param {AuditEvent} event */
function subjectOf({ subject_type: type, subject_id: id, details }) {
  return type ? `${type}:${id}` : details?.refused?.subject;
}
