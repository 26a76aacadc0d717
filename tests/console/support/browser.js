// Chromium, kept on loopback, and a page that notes everything a test must never see.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { PATIENCE_MS } from "./resources.js";

export function launchBrowser() {
  const find = "command -v chromium-headless-shell || command -v chromium";
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", find], { encoding: "utf8" }).trim(),
    args: [
      "--disable-quic",
      "--no-proxy-server",
      "--host-resolver-rules=MAP *localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}

/** A page in a profile of its own. The test fails if it throws, leaves loopback, or breaks the CSP unexpectedly. */
export async function openPage(t, browser, options = {}) {
  const context = await browser.newContext({ ignoreHTTPSErrors: true, reducedMotion: "reduce", ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const seen = { requests: [], violations: [], errors: [] };
  page.on("request", (request) => seen.requests.push(request));
  page.on("pageerror", (error) => seen.errors.push(error.message));
  await page.exposeFunction("reportViolation", (blocked) => seen.violations.push(blocked));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => window.reportViolation(event.blockedURI));
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(seen.errors, []);
    assert.deepEqual(seen.violations, []);
    const elsewhere = seen.requests
      .map((request) => request.url())
      .filter((url) => new URL(url).hostname !== "127.0.0.1");
    assert.deepEqual(elsewhere, []);
  });
  return { page, seen };
}
