// Issuing, rotating and revoking keys, and the one showing of a token.

import { linkTo } from "../../shared/src/address.js";
import { button, notice } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { field, form, input, InputError, readField, select, submitButton } from "../../shared/src/forms.js";
import { isLasting, within } from "./api.js";
import { expiryField, openChange, projectField, required } from "./change.js";
import { copyButton, facts } from "./parts.js";
import { keyIdIn } from "./tokens.js";
import { code, expiry, momentText, subjectName, visible } from "./words.js";

/** @import { Context } from "./main.js" */
/** @import { Key } from "./types.js" */

/** @type {[string, string][]} */
const KINDS = [
  ["api_app", "An application"],
  ["agent", "An AI agent"],
  ["mcp_client", "An MCP client"],
];
/** @type {[string, string][]} */
const GRACES = [
  ["", "At once"],
  ["1h", "In 1 hour"],
  ["24h", "In 24 hours"],
  ["7d", "In 7 days"],
];
const MOST_PROJECTS_SEARCHED = 50;
const LOSE_TOKEN = {
  title: "Close without the token?",
  text: "It cannot be shown again. You would have to rotate the key for another.",
  no: "Go back",
  yes: "Close anyway",
};

/** @param {Context} context */
export function issueKey(context) {
  const [project, ends] = [projectField(context.scope), expiryField("90d")];
  const [kind, name] = [select(KINDS, "api_app"), input("")];
  const [role, from] = [input("", { list: "caps" }), input("")];
  const roleField = field("At most the role", role, "Optional. A built-in role, such as viewer, or a custom one.");
  const caps = ["viewer", "operator", "admin"].map((value) => el("option", { value }));
  roleField.append(el("datalist", { id: "caps" }, caps));

  function subject() {
    const typed = required(name, "Name the program that will hold the key.");
    return KINDS.some(([prefix]) => typed.startsWith(`${prefix}:`)) ? typed : `${kind.value}:${typed}`;
  }

  openChange(context, {
    title: "Issue a key",
    intro: `The key works in ${context.scope.current() || "its project"} only, and does what its holder's role there allows.`,
    fields: [
      ...project.fields,
      el("div", { class: "pair" }, field("For", kind), field("Name", name, "A new program, or one of this project's.")),
      ...ends.fields,
      el(
        "div",
        { class: "pair" },
        roleField,
        field("Only from", from, "Optional. Addresses or ranges, such as 203.0.113.0/24."),
      ),
    ],
    action: "Issue key",
    write: () => ({
      method: "POST",
      path: within(project.read(), "keys"),
      body: {
        subject: subject(),
        expires: ends.read(),
        role: role.value,
        from: from.value.split(/[\s,]+/).filter(Boolean),
      },
    }),
    done: (key) => `Issued key ${key.credential_id} to ${key.subject}.`,
    after: (key) => showToken(context, key),
  });
}

/**
 * @param {Context} context
 * @param {Key} key
 * @param {"small"} [size]
 */
export function keyButtons(context, key, size) {
  const { credential_id: id, status, project_id: project } = key;
  if (status === "revoked" || status === "expired") return [];
  return [
    project && button("Rotate", () => rotateKey(context, key), { kind: size, name: `Rotate ${id}` }),
    button("Revoke", () => revokeKey(context, key), { kind: size ?? "destructive", name: `Revoke ${id}` }),
  ];
}

/**
 * @param {Context} context
 * @param {Key} key
 */
function rotateKey(context, { credential_id: id, subject, project_id: project, version }) {
  const grace = select(GRACES, "");
  openChange(context, {
    title: `Rotate ${id}?`,
    intro: visible(`The key gets a new token. Once the old one stops, ${subject} is refused until it has the new one.`),
    fields: [field("The old token stops", grace, "If it may have leaked, stop it at once.")],
    action: "Rotate key",
    write: () => ({
      method: "POST",
      path: within(project, "keys", id, "rotate"),
      body: { expected_version: version, grace: grace.value },
    }),
    done: ({ grace_until: end }) =>
      `Rotated key ${id}. Its old token ${end ? `works until ${momentText(end)}` : "no longer works"}.`,
    after: (key) => showToken(context, key),
  });
}

/**
 * It names no version: a key that someone has just rotated must be revoked all the same.
 * @param {Context} context
 * @param {Key} key
 */
function revokeKey(context, { credential_id: id, subject, project_id: project }) {
  openChange(context, {
    title: `Revoke ${id}?`,
    intro: visible(`Every gate refuses this key of ${subject} from the next request on. It cannot be undone.`),
    action: "Revoke key",
    isDestructive: true,
    write: () => ({ method: "POST", path: within(project, "keys", id, "revoke") }),
    done: () => `Revoked key ${id}.`,
  });
}

/**
 * @param {Context} context
 * @param {Key & { token: string | null }} key
 */
function showToken({ dialogs }, { token, credential_id: id, subject, project_id: project, expires_at: ends }) {
  const dialog = dialogs.create("narrow");
  let isSaved = !token;
  const keep = () => (isSaved = true);
  const finish = () => keep() && dialog.close();
  dialog.guard(() => !isSaved, LOSE_TOKEN);

  const lost = "The first try did succeed, but its answer was lost, and the token with it. Rotate the key for another.";
  const content = el(
    "div",
    { class: "stack" },
    notice("warning", token ? "Copy the token now. Tollbook does not keep it, and cannot show it again." : lost),
    token && el("pre", { class: "token", oncopy: keep }, token),
    facts([
      ["Subject", subjectName(subject)],
      ["Project", project],
      ["Key", code(id)],
      ["Expires", expiry(ends)],
    ]),
    el(
      "div",
      { class: "actions" },
      token && copyButton("Copy token", token, keep),
      button(token ? "I have saved it" : "Close", finish, { kind: "primary" }),
    ),
  );
  dialog.show(token ? "Your new token" : "The token was lost", content);
}

/**
 * Leads from a token that has turned up somewhere to its key's page.
 * @param {Context} context
 */
export function findLeakedKey({ api, dialogs, scope }) {
  const dialog = dialogs.create("narrow");
  const leaked = input("", { type: "password" });

  async function find() {
    const key = readField(leaked, keyIdIn);
    const others = [...scope.projects].slice(0, MOST_PROJECTS_SEARCHED);
    for (const project of scope.isAdmin ? [""] : new Set([scope.current(), ...others])) {
      const found = await api.get(within(project, "keys", key)).catch((error) => {
        if (!isLasting(error)) throw error;
      });
      if (!leaked.isConnected) return;
      if (found) return void (location.hash = linkTo("keys", { project, key }));
    }
    const advice = scope.isAdmin ? "" : " in your projects. It may be another's: tell an administrator";
    throw new InputError(`There is no such key${advice}.`, leaked);
  }

  const intro = el("p", {}, "Find the key, then revoke it and see what it touched.");
  const hint = "Only the key's id is sent. The secret in a ql3c_ token stays in this page.";
  const actions = [button("Cancel", dialog.close), submitButton("Find the key")];
  dialog.show("Contain a leak", form([intro, field("Leaked token, or its key's id", leaked, hint)], actions, find));
}
