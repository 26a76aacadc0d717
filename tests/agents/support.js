// Drives a client that takes a line of JSON and answers with one.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

export function startClient(cleanUp, [program, ...args], variables) {
  const env = { PATH: process.env.PATH, ...variables };
  const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
  cleanUp(() => child.kill());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const read = async () => JSON.parse((await lines.next()).value ?? assert.fail("the client stopped"));
  const ask = (request) => {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    return read();
  };
  return { read, ask, call: (name, values) => ask({ name, arguments: values }) };
}

/** The id of the approval that a tool's result waits for. */
export function heldAs({ isError, text }) {
  assert.equal(isError, true, text);
  return text.match(/approval_required, id ([0-9a-f-]{36})/)[1];
}
