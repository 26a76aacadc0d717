// A provider with a client for Envoy beside the portal's, and a person at a browser.

import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startIssuer } from "../console/support/issuer.js";
import { PATIENCE_MS, scratchDirectory } from "../console/support/resources.js";

export const TOLLBOOK = resolve(process.env.TOLLBOOK_BIN ?? "target/debug/tollbook");
const [CLIENT_ID, SECRET] = ["sites", "a-secret_of.the~client"];

/** It keeps its own defaults. `allow` registers the redirect URIs, once their port is known. */
export async function startProvider(cleanUp, groupsOf) {
  const issuer = await startIssuer(cleanUp, { onlyWhatIsAsked: true });
  const secretFile = join(scratchDirectory(cleanUp), "secret");
  writeFileSync(secretFile, SECRET);
  const allow = (portal, site) =>
    issuer.serve([portal], (options) => {
      options.clients.push({
        client_id: CLIENT_ID,
        client_secret: SECRET,
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: [`${site}/.tollbook/callback`],
      });
      options.findAccount = (_ctx, sub) => ({ accountId: sub, claims: () => ({ sub, groups: groupsOf(sub) }) });
    });
  allow(issuer.url, issuer.url);
  const needed = ["ISSUER", "CLIENT_ID", "LOGIN_ORIGINS", "CA_FILE"].map((name) => `TOLLBOOK_OIDC_${name}`);
  const settings = {
    ...Object.fromEntries(needed.map((name) => [name, issuer.settings[name]])),
    TOLLBOOK_OIDC_SCOPES: "openid,groups,offline_access",
    TOLLBOOK_OIDC_SESSION_CLIENT_ID: CLIENT_ID,
    TOLLBOOK_OIDC_SESSION_CLIENT_SECRET_FILE: secretFile,
    TOLLBOOK_CHECK_TIMEOUT: "60s",
  };
  return { issuer, allow, settings };
}

/** A page in a profile of its own. */
export async function newPage(t, browser) {
  const context = await browser.newContext({ ignoreHTTPSErrors: true, reducedMotion: "reduce" });
  context.setDefaultTimeout(PATIENCE_MS);
  t.after(() => context.close());
  return context.newPage();
}

/** Goes through the provider's pages, from its login if `user` is given, or else from its consent. */
export async function passProvider(page, user) {
  if (user) {
    await page.getByLabel("User").fill(user);
    await page.getByRole("button", { name: "Continue" }).click();
  }
  await page.getByRole("button", { name: "Allow" }).click();
  await page.waitForURL((url) => url.protocol === "http:");
}
