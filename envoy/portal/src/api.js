// Requests to the portal's API. A path is a list of segments, so that no name can change which resource is meant.

import { RequestError } from "../../shared/src/gate.js";
import { isObject } from "../../shared/src/json.js";
import { mistakeInProjectId } from "./names.js";
import { holdsSecret, TOKEN_NOT_SENT, withoutPlainTokens } from "./tokens.js";

/** @import { Gate } from "../../shared/src/gate.js" */
/** @typedef {ReturnType<typeof createApi>} Api */
/** @typedef {Record<string, string | string[] | number | boolean | null | undefined>} Query Empty values are left out. */
/** @typedef {{ method: "POST" | "PUT" | "DELETE", path: string[], body?: object }} Write */

const EXPORT_TIMEOUT_SECONDS = 300;
/** The portal's errors for a change that it never began, or rolled back. */
const NOT_MADE = new Set(["busy", "failed", "too_slow", "unavailable"]);
const UNSENDABLE =
  "The gate refuses a name in this request, for a part such as /../ that an address cannot hold. Check what you typed.";

/** A write that may have been made. */
export class LostAnswer extends Error {}
class BadName extends Error {}

/**
 * @param {Gate} gate
 * @param {(path: string[], isChange: boolean) => Promise<string | undefined>} [causeOfRefusal] The gate gives none.
 */
export function createApi(gate, causeOfRefusal) {
  /**
   * @param {Promise<string>} reply
   * @param {string[]} path
   */
  function explained(reply, path, isChange = false) {
    return reply.catch(async (error) => {
      if (!(error instanceof RequestError)) throw error;
      if (error.refused && error.status === 403) {
        error.message = (await causeOfRefusal?.(path, isChange)) ?? error.message;
      }
      if (error.code === "invalid_request" && /as ambiguous\.$/.test(error.message)) error.message = UNSENDABLE;
      throw error;
    });
  }

  return {
    /**
     * @param {string[]} path
     * @param {Query} [query]
     * @returns {Promise<any>}
     */
    get: async (path, query) => decode(await explained(gate.read(urlOf(path, query)), path)),

    /**
     * @param {string[]} path
     * @param {Query} query
     */
    file: (path, query) => explained(gate.read(urlOf(path, query), EXPORT_TIMEOUT_SECONDS), path),

    /**
     * A read whose question may hold a secret, and so goes in the body.
     * @param {string[]} path
     * @param {object} body
     * @returns {Promise<any>}
     */
    ask: async (path, body) => decode(await gate.write("POST", urlOf(path), { body: JSON.stringify(body) })),

    /**
     * @param {Write} write
     * @param {string} idempotencyKey Makes a repeat of this write change nothing.
     * @returns {Promise<any>}
     */
    async write({ method, path, body }, idempotencyKey) {
      const url = urlOf(path);
      try {
        const reply = gate.write(method, url, { body: JSON.stringify(body), idempotencyKey });
        return decode(await explained(reply, path, true));
      } catch (error) {
        const isCertain = error instanceof RequestError && (!error.uncertain || NOT_MADE.has(String(error.code)));
        if (isCertain || !(error instanceof Error)) throw error;
        const advice = "The change may have been made. It is safe to try again: it will not be made twice.";
        // The portal's own advice on this is written for programs.
        const isUnconfirmed = error instanceof RequestError && error.code === "unconfirmed";
        throw new LostAnswer(`${isUnconfirmed ? "The database did not confirm it." : error.message} ${advice}`, {
          cause: error,
        });
      }
    },
  };
}

/**
 * @param {string[]} path
 * @param {Query} [query]
 */
export function urlOf(path, query = {}) {
  // A browser would resolve a dot segment, even an encoded one.
  if (path.some((segment) => /^\.{0,2}$/.test(segment))) throw new BadName("A name in this address is not valid.");
  const mistake = path[0] === "projects" && path.length > 1 && mistakeInProjectId(path[1]);
  if (mistake) throw new Error(mistake);
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, String(value)]] : [])),
  );
  // Every proxy on the way may log an address.
  if ([...path, ...pairs.map(([, value]) => value)].some((text) => holdsSecret(text, withoutPlainTokens))) {
    throw new Error(TOKEN_NOT_SENT);
  }
  return `/tollbook/v1/${path.map(encodeURIComponent).join("/")}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

/**
 * For `catch`, where it is no failure that the thing does not exist.
 * @param {unknown} error
 */
export function unlessMissing(error) {
  if (!(error instanceof RequestError && error.code === "not_found")) throw error;
  return undefined;
}

/**
 * The same for an id from a link. One that is malformed or cut short names nothing either.
 * @param {unknown} error
 */
export function unlessUnknown(error) {
  return isMalformed(error) ? undefined : unlessMissing(error);
}

/** @param {unknown} error */
function isMalformed(error) {
  return error instanceof BadName || (error instanceof RequestError && error.code === "invalid_request");
}

/**
 * Where a project's lists are. With no project, those of the whole installation.
 * @param {string | null} project
 * @param {...string} path
 */
export function within(project, ...path) {
  return project ? ["projects", project, ...path] : path;
}

/**
 * Whether the same request would be refused again.
 * @param {unknown} error
 */
export function isLasting(error) {
  return (
    isMalformed(error) ||
    (error instanceof RequestError && error.admitted && [400, 403, 404].includes(error.status ?? 0))
  );
}

/** @param {string} text */
function decode(text) {
  try {
    const body = JSON.parse(text);
    if (isObject(body)) return body;
  } catch {
    // Told below, like any other answer that is not the portal's.
  }
  throw new Error("The answer is not the portal's JSON. Check that Envoy sends /tollbook/v1/ to `tollbook portal`.");
}
