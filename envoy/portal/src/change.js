// The dialog of every change: what will happen, a reason for the ledger, and one write however often it is sent.

import { button, sentence } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { RequestError } from "../../shared/src/gate.js";
import { confirmButton, field, form, input, InputError, select, watchEdits } from "../../shared/src/forms.js";
import { compare } from "../../shared/src/table.js";
import { randomText } from "../../shared/src/sso.js";
import { momentText, visible } from "./words.js";

/** @import { Child } from "../../shared/src/dom.js" */
/** @import { Write } from "./api.js" */
/** @import { Context } from "./main.js" */
/** @import { Scope } from "./scope.js" */

/**
 * @typedef {object} ChangeDialog
 * @property {string} title
 * @property {Child} [intro] What the change will do.
 * @property {Child[]} [fields]
 * @property {string} action The button's label.
 * @property {boolean} [isDestructive]
 * @property {boolean} [needsReason]
 * @property {() => Write} write May throw an `InputError`.
 * @property {(result: any) => string} done
 * @property {(result: any) => void} [after]
 */

const STALE = "Nothing was changed: someone else changed this since the page read it. Close this, and look again.";

/**
 * @param {Context} context
 * @param {ChangeDialog} change
 */
export function openChange(
  { api, dialogs },
  { title, intro, fields = [], action, isDestructive, needsReason, write, done, after },
) {
  const dialog = dialogs.create("narrow");
  const idempotencyKey = randomText();
  const reason = input("", { maxlength: 500, spellcheck: "true" });

  async function submit() {
    const { body, ...target } = write();
    if (needsReason) required(reason, "Say why, for whoever decides.");
    let result;
    await dialog.write(visible(title), async () => {
      const request = { ...target, body: { ...body, reason: reason.value.trim() || undefined } };
      result = await api.write(request, idempotencyKey).catch((error) => {
        throw error instanceof RequestError && error.code === "stale" ? new Error(STALE) : error;
      });
      const notes = [result.effect === "unchanged" && "It was so already.", ...(result.notes ?? []).map(sentence)];
      const text = visible([done(result), ...notes].filter(Boolean).join(" "));
      // A note on a revocation may mean that it missed, so that one stays until it is dismissed.
      return { tone: isDestructive && result.notes?.length ? "warning" : "success", text };
    });
    after?.(result);
  }

  const element = form(
    [
      intro && el("p", {}, intro),
      ...fields,
      field("Reason", reason, `${needsReason ? "" : "Optional. "}It is kept in the audit, with your name.`),
    ],
    [button("Cancel", dialog.close), confirmButton(action, isDestructive ? "destructive" : "primary")],
    submit,
  );
  dialog.guard(watchEdits(element));
  dialog.show(visible(title), element);
}

/**
 * @param {HTMLInputElement} control
 * @param {string} advice
 */
export function required(control, advice) {
  if (!control.value.trim()) throw new InputError(advice, control);
  return control.value.trim();
}

/**
 * The view's project, or a field for one where the view is of all projects.
 * @param {Scope} scope
 */
export function projectField(scope) {
  const project = scope.current();
  if (project) return { fields: [], read: () => project };
  const control = input("", { list: "projects" });
  const options = [...scope.projects].sort(compare).map((value) => el("option", { value }));
  const element = field("Project", control);
  element.append(el("datalist", { id: "projects" }, options));
  return { fields: [element], read: () => required(control, "Choose a project.") };
}

/**
 * @param {string} first `90d`, `never`, or the time at which it ends now.
 * @param {string} [hint]
 */
export function expiryField(first, hint) {
  /** @type {Record<string, string>} */
  const spans = { "8h": "In 8 hours", "7d": "In 7 days", "30d": "In 30 days", "90d": "In 90 days", never: "Never" };
  const options = { ...(!spans[first] && { [first]: `As now: ${momentText(first)}` }), ...spans, date: "On a date…" };
  const [menu, date] = [select(Object.entries(options), first), input("", { type: "date" })];
  const dateField = field("Date", date, "It ends as that day begins, in UTC.");
  dateField.hidden = true;
  menu.addEventListener("change", () => (dateField.hidden = menu.value !== "date"));
  return {
    fields: [field("Expires", menu, hint), dateField],
    read: () => (menu.value === "date" ? required(date, "Enter the date in full.") : menu.value),
  };
}
