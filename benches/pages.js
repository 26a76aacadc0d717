// Times each screen in Chromium, from the navigation to the frame in which nothing is loading any more. That includes
// fetching the page with an empty cache, and signing in with a pasted token.
//
//   node benches/pages.js ORIGIN PROJECT KEY ADMINISTRATORS_TOKEN OWNERS_TOKEN [CONSOLE_TOKEN]
//
// It prints a screen's name and its times in milliseconds, with tabs between, on each line.

import { launchBrowser } from "../tests/console/support/browser.js";

const RUNS = 3;
const [origin, project, key, administrator, owner, reader] = process.argv.slice(2);

const IN_ANY_SCOPE = ["activity?", "keys?", "access?", "access?tab=limits&", "access?tab=history&", "health?"];
const FOR_ANYONE = ["me", "approvals", "approvals?list=earlier"];
const SCREENS = [
  ...[
    ...FOR_ANYONE,
    ...IN_ANY_SCOPE.map((view) => `${view}project=${project}`),
    `keys?project=${project}&key=${key}`,
  ].map((place) => [`tollbook/#${place}`, owner]),
  ...[...IN_ANY_SCOPE, "access?tab=projects&", "access?tab=subjects&"].map((view) => [
    `tollbook/#${view}project=*`,
    administrator,
  ]),
  ...(reader ? ["overview", "usage", "budgets", "dataplanes", "policies"] : []).map((view) => [`ui/#${view}`, reader]),
];

/** Runs in the page. */
function signInAndWait(token) {
  window.shown = new Promise((resolve) => {
    const isShown = () => document.querySelector("nav") && !document.querySelector("[aria-busy]");
    new MutationObserver(() => {
      const field = document.querySelector(".locked input");
      if (field && !field.value) Object.assign(field, { value: token }).form.requestSubmit();
      if (isShown()) requestAnimationFrame(() => setTimeout(() => isShown() && resolve(performance.now())));
    }).observe(document, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
  });
}

const browser = await launchBrowser();
for (const [place, token] of SCREENS) {
  const [context, times] = [await browser.newContext(), []];
  await context.addInitScript(signInAndWait, token);
  const page = await context.newPage();
  const session = await context.newCDPSession(page);
  for (let run = 0; run < RUNS; run += 1) {
    await page.goto("about:blank");
    await session.send("Network.clearBrowserCache");
    await page.goto(`${origin}/${place}`);
    await page.getByRole("navigation").waitFor();
    times.push(Math.round(await page.evaluate(() => window.shown)));
    const failures = await page.locator(".state.warning").allInnerTexts();
    if (failures.length) throw new Error(`${place} says: ${failures[0]}`);
  }
  console.log([place, ...times].join("\t"));
  await context.close();
}
await browser.close();
