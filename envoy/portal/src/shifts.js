// Access for a shift: who is eligible, asking for a role, and deciding such a request.

import { button, notice, sentence } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { field, input } from "../../shared/src/forms.js";
import { card } from "../../shared/src/panels.js";
import { dataTable } from "../../shared/src/table.js";
import { timeAgo } from "../../shared/src/times.js";
import { within } from "./api.js";
import { openChange, required } from "./change.js";
import { actionsColumn, facts, projectColumn } from "./parts.js";
import { momentText, roleName, stateBadge, subjectName, visible } from "./words.js";

/** @import { Context } from "./main.js" */
/** @import { Approval, Eligibility, Me, Review, RoleRequest } from "./types.js" */

/**
 * @param {Eligibility[]} rows
 * @param {string} project
 * @param {(line: Eligibility) => HTMLElement[]} [buttons]
 */
export function eligibilityTable(rows, project, buttons) {
  return dataTable({
    label: "Eligible for a shift",
    rows,
    columns: [
      ...projectColumn(project),
      { label: "Role", cell: ({ role }) => roleName(role) },
      { label: "For up to", cell: (line) => line.for },
      { label: "Who may ask", cell: ({ subject }) => subjectName(subject) },
      { label: "Approved by", cell: ({ approvers }) => subjectName(approvers) },
      ...(buttons ? [actionsColumn(buttons)] : []),
    ],
  });
}

/**
 * @param {Context} context
 * @param {Me} me
 */
export function ownShifts(context, { eligible, role_requests: requests }) {
  /** @param {Eligibility} line */
  const isAsked = (line) =>
    requests.some(
      (it) => it.state === "pending" && it.project === line.project_id && it.role_request?.role === line.role,
    );
  /** @param {Eligibility} line */
  const buttons = (line) => [
    isAsked(line)
      ? stateBadge("pending")
      : button("Ask", () => ask(context, line), { kind: "small", name: `Ask for ${line.role} in ${line.project_id}` }),
  ];
  const hint = "Another person approves, and the role then ends by itself.";
  const cards = [
    eligible.length > 0 && card({ title: "Access for a shift", hint }, eligibilityTable(eligible, "", buttons)),
    requests.length > 0 && card({ title: "Roles that you asked for" }, requestTable(requests)),
  ];
  return cards.some(Boolean) && el("div", { class: "stack" }, cards);
}

/** @param {Approval[]} rows */
function requestTable(rows) {
  return dataTable({
    label: "Roles that you asked for",
    rows,
    columns: [
      { label: "Project", cell: ({ project }) => project },
      { label: "Role", cell: (approval) => roleName(approval.role_request?.role ?? "") },
      { label: "Asked", cell: (approval) => timeAgo(approval.requested_at) },
      {
        label: "Answer",
        cell: (it) => el("span", {}, approvalBadge(it), " ", it.reason && el("q", {}, visible(it.reason))),
      },
    ],
  });
}

/**
 * A request for a role is used by its approval.
 * @param {Approval} approval
 */
export function approvalBadge({ state, role_request: request }) {
  return stateBadge(request && state === "used" ? "granted" : state);
}

/**
 * @param {Context} context
 * @param {Eligibility} line
 */
function ask(context, { project_id: project, role, for: longest, approvers }) {
  const length = input(longest);
  openChange(context, {
    title: `Ask for ${role} in ${project}`,
    intro: visible(`${approvers} is asked. The shift starts when another person approves it.`),
    fields: [field("For", length, `Up to ${longest}.`)],
    needsReason: true,
    action: "Send request",
    write: () => ({
      method: "POST",
      path: within(project, "role-requests"),
      body: { role, for: required(length, "Say for how long.") },
    }),
    done: () => `Asked for ${role} in ${project}.`,
  });
}

/**
 * @param {Context} context
 * @param {Review} approval
 * @param {RoleRequest} request
 */
export function shiftReview(context, approval, request) {
  const { subject, project, state } = approval;
  const verb = el("span", { class: "muted" }, ` ${state === "pending" ? "asks" : "asked"} for the role `);
  const title = el("h2", {}, subjectName(subject), verb, roleName(request.role));
  const about = facts([
    ["Project", project],
    ["For", request.for],
    ["Eligible as", subjectName(request.eligible_as)],
    ["Asked", timeAgo(approval.requested_at)],
    ["Expires", state === "pending" && timeAgo(approval.expires_at)],
  ]);
  const heading = el("div", { class: "heading" }, title, approvalBadge(approval));
  return [
    el("div", { class: "padded stack" }, heading, about, facts([["Reason", visible(request.reason)]])),
    el("div", { class: "verdict" }, verdict(context, approval, request)),
  ];
}

/**
 * @param {Context} context
 * @param {Review} approval
 * @param {RoleRequest} request
 */
function verdict(context, approval, { role, for: length }) {
  const { id, subject, project, state, decided_at: decidedAt } = approval;
  if (decidedAt) {
    const reason = approval.reason ? `: “${approval.reason}”` : ".";
    const decision = visible(`by ${approval.decided_by} on ${momentText(decidedAt)}${reason}`);
    return state === "denied" ? notice("danger", `Denied ${decision}`) : notice("success", `Approved ${decision}`);
  }
  if (state !== "pending") return notice("info", "It lapsed before anyone decided it, so no role was granted.");
  if (approval.cannot_decide) return notice("warning", visible(sentence(approval.cannot_decide)));

  /** @type {(decision: string, action: string, done: string, intro: string) => () => void} */
  const decide = (decision, action, done, intro) => () =>
    openChange(context, {
      title: `${action} ${role} for ${subject}?`,
      intro: visible(intro),
      action: `${action} request`,
      isDestructive: decision === "deny",
      isDecision: true,
      write: () => ({ method: "POST", path: ["approvals", id, decision] }),
      done: () => `${done} ${role} for ${subject}.`,
    });
  const granted = `${subject} then has the role ${role} in ${project} for ${length}, from now.`;
  const obstacle = approval.cannot_grant && visible(sentence(approval.cannot_grant));
  return el(
    "div",
    { class: "actions" },
    obstacle && notice("info", obstacle),
    button("Deny", decide("deny", "Deny", "Denied", `${subject} can ask again.`), { symbol: "cross" }),
    !obstacle &&
      button("Approve", decide("grant", "Approve", "Approved", granted), { kind: "primary", symbol: "check" }),
  );
}
