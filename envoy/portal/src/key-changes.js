// Issuing, rotating and revoking keys, and the one showing of a token.

import { button, notice, sentence } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { field, input, select } from "../../shared/src/forms.js";
import { within } from "./api.js";
import { expiryField, openChange, projectField, required } from "./change.js";
import { kindOf, PROGRAM_KINDS } from "./names.js";
import { copyButton, facts } from "./parts.js";
import { hasEnded } from "./terms.js";
import { code, expiry, momentText, subjectName, visible, withPlainTimes } from "./words.js";

/** @import { Context } from "./main.js" */
/** @import { Key, Listing } from "./types.js" */

/** @type {[string, string][]} */
const KINDS = [
  ["api_app", "An application"],
  ["agent", "An AI agent"],
  ["mcp_client", "An MCP client"],
];
/** @type {[string, string][]} */
const GRACES = [
  ["", "At once"],
  ["10m", "In 10 minutes"],
  ["1h", "In 1 hour"],
  ["24h", "In 24 hours"],
  ["7d", "In 7 days"],
];
const LOSE_TOKEN = {
  title: "Close without the token?",
  text: "It cannot be shown again. You would have to rotate the key for another.",
  no: "Go back",
  yes: "Close anyway",
};

/** @param {Context} context */
export function issueKey(context) {
  const [project, ends] = [
    projectField(context.scope),
    expiryField("90d", context.scope.ownEnd(context.scope.current())),
  ];
  const [kind, name] = [select(KINDS, "api_app"), input("")];
  const [role, from] = [input("", { list: "caps" }), input("")];
  const roleField = field("At most the role", role, "Optional. A built-in role, such as viewer, or a custom one.");
  const caps = el("datalist", { id: "caps" });
  /** @param {string[]} names */
  const suggest = (names) => caps.append(...names.map((value) => el("option", { value })));
  suggest(["viewer", "operator", "admin"]);
  context.api.get(["custom-roles"]).then(
    (/** @type {Listing<{ role: string }>} */ { items }) => suggest(items.map((item) => item.role)),
    () => undefined,
  );
  roleField.append(caps);

  function subject() {
    const typed = required(name, "Name the program that will hold the key.");
    return typed.includes(":") && PROGRAM_KINDS.includes(kindOf(typed)) ? typed : `${kind.value}:${typed}`;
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
  const { credential_id: id, project_id: project } = key;
  if (hasEnded(key) || context.scope.obstacle(project, "revokeKey")) return [];
  return [
    !whyNoRotation(context, key) &&
      button("Rotate", () => rotateKey(context, key), { kind: size, name: `Rotate ${id}` }),
    button("Revoke", () => revokeKey(context, key), { kind: size ?? "destructive", name: `Revoke ${id}` }),
  ];
}

/**
 * @param {Context} context
 * @param {Key} key
 */
export function whyNoRotation({ scope }, { subject, project_id: project, cannot_rotate: rule }) {
  if (!project || kindOf(subject) === "user") {
    return "A person's key, or one that works in every project, is rotated by an operator, on the command line.";
  }
  return scope.obstacle(project, "issue") ?? (rule && visible(sentence(withPlainTimes(rule))));
}

/**
 * @param {Context} context
 * @param {Key} key
 */
function rotateKey(context, { credential_id: id, subject, project_id: project, version, grace_until: graceEnd }) {
  const isOwn = id === context.scope.me.key?.id;
  const warnings = [
    isOwn && "You signed in with this key. This page goes on with the new token, and your next sign-in needs it.",
    isOwn && "Should the answer be lost, only a token that still works can ask again.",
    graceEnd && `The token before this one, which was to work until ${momentText(graceEnd)}, stops at once.`,
  ];
  const grace = select(GRACES, "");
  openChange(context, {
    title: `Rotate ${id}?`,
    intro: visible(`The key gets a new token. Once the old one stops, ${subject} is refused until it has the new one.`),
    fields: [field("The old token stops", grace, "If it may have leaked, stop it at once.")],
    warning: warnings.filter(Boolean).join(" "),
    action: "Rotate key",
    replacesOwnToken: isOwn,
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
    warning: id === context.scope.me.key?.id && "You signed in with this key, so this page will lock.",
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

  const lost =
    "Your earlier try did succeed, but its answer was lost, and the token with it. Rotate the key for another.";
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
