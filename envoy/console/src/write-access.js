// Who a write is sent as. A single sign-on writes as itself; a token login needs the policy-write token.

import { cleanToken } from "../../shared/src/credentials.js";
import { field, input, readField } from "../../shared/src/forms.js";
import { RequestError } from "../../shared/src/gate.js";

/** @import { Credentials, Session } from "../../shared/src/credentials.js" */
/** @import { Gate } from "../../shared/src/gate.js" */
/** @typedef {ReturnType<typeof createWriteAccess>} WriteAccess */

/**
 * @param {Gate} gate
 * @param {Credentials} credentials
 * @param {Session} session
 */
export function createWriteAccess(gate, { subject }, session) {
  let token = "";
  session.signal.addEventListener("abort", () => (token = ""));

  const notAWriter = `You (${subject}) may not change policies. That takes a group in TOLLBOOK_OIDC_WRITE_GROUPS.`;
  const onlyReads = subject ? notAWriter : "This token cannot write, and the gate has no TOLLBOOK_POLICY_WRITE_TOKEN.";

  return {
    obstacle: () => (gate.isReader() ? onlyReads : undefined),
    needsToken: () => !subject && !token,

    /** A field that asks for the token while none is held, and a way to run a write with what was typed in it. */
    prompt() {
      const typed = input("", { type: "password" });
      const hint = "The token you connected with cannot write. This one is kept in memory until you disconnect.";
      const element = field("Policy-write token", typed, hint);
      const askIfNeeded = () => (element.hidden = Boolean(subject || token));
      askIfNeeded();
      return {
        element,
        /** @param {() => Promise<void>} write */
        async use(write) {
          askIfNeeded();
          if (!element.hidden) token = readField(typed, cleanToken);
          typed.value = "";
          askIfNeeded();
          await write().finally(askIfNeeded);
        },
      };
    },

    /**
     * @param {"PUT" | "DELETE"} method
     * @param {string} path
     * @param {string} [body]
     */
    async send(method, path, body) {
      try {
        await gate.write(method, path, { body, token: subject ? undefined : token });
      } catch (error) {
        if (!(error instanceof RequestError)) throw error;
        if (error.refused || error.status === 401) token = "";
        error.message = explain(error);
        throw error;
      }
    },
  };

  /** @param {RequestError} error */
  function explain({ status, refused, message, eventAdvice }) {
    if (status === 405) return "The control plane's policies are read-only (HTTP 405).";
    if (!refused) return message;
    return subject
      ? `${notAWriter}${eventAdvice}`
      : `The gate refused this token for writing (HTTP ${status}). Use the value of TOLLBOOK_POLICY_WRITE_TOKEN.`;
  }
}
