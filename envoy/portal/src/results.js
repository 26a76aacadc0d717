// What became of a request that the gate followed.

import { badge } from "../../shared/src/controls.js";
import { el } from "../../shared/src/dom.js";
import { formatCount } from "../../shared/src/numbers.js";

/** @import { Tone } from "../../shared/src/controls.js" */
/** @import { Result } from "./types.js" */

/** @type {Record<string, [label: string, tone?: Tone]>} */
export const RESULTS = {
  succeeded: ["Succeeded", "success"],
  rejected: ["Rejected by the backend", "warning"],
  failed: ["Failed", "danger"],
  closed: ["Closed by the gate", "danger"],
  unknown: ["Unknown"],
};

/** @param {string} outcome */
export function resultBadge(outcome) {
  return badge(...(RESULTS[outcome] ?? [outcome]));
}

/** @param {Result} result */
export function resultText({
  outcome,
  status,
  grpc_status: grpc,
  tool_error: isError,
  duration_ms: ms,
  closed_because: why,
}) {
  const seen = [
    why?.replaceAll("_", " "),
    status !== null && `status ${status}`,
    grpc !== null && `gRPC status ${grpc}`,
    isError && "the tool reported an error",
    ms !== null && `${formatCount(ms)} ms`,
  ].filter(Boolean);
  const words = seen.join(", ") || "still open, or its end was not seen";
  return el("span", {}, resultBadge(outcome), " ", el("span", { class: "muted" }, words));
}
