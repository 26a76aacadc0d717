// The system under test, once for each test file. `tollbook demo` supplies PostgreSQL, the sample
// backend, a gate and an Envoy. Single sign-on gets a gate and Envoys of its own, on that database.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { beforeEach } from "node:test";
import { launchBrowser } from "./browser.js";
import { startIssuer } from "./issuer.js";
import { scratchDirectory, startProgram, useFixture } from "./resources.js";
import { startScriptedBackend } from "./scripted-backend.js";

export const TOLLBOOK = resolve(process.env.TOLLBOOK_BIN ?? "target/debug/tollbook");
// A busy machine, or a test that holds up the issuer, must not turn a slow check into a 503.
const PATIENT = { TOLLBOOK_CHECK_TIMEOUT: "60s" };

export function useStack({ sso = false } = {}) {
  const fixture = useFixture(async (stack, cleanUp) => {
    const demo = await startDemo(cleanUp, "--no-portal");
    Object.assign(stack, { origin: demo.origin, token: demo.token, writeToken: demo.writeToken }, operatorTools(demo));
    stack.backend = await startScriptedBackend(cleanUp);
    if (sso) Object.assign(stack, await startSingleSignOn(cleanUp, demo));
    stack.startScopedSignOn = () => startScopedSignOn(cleanUp, demo);
    stack.scriptedOrigin = await startEnvoy(cleanUp, demo.gate, stack.backend.address, {});
    stack.startGateway = (settings, backend) => startGateway(cleanUp, demo, settings, backend);
    stack.browser = await launchBrowser();
    cleanUp(() => stack.browser.close());
  });
  beforeEach(() => {
    fixture.issuer?.reset();
    fixture.backend.reset();
  });
  return fixture;
}

export async function startDemo(cleanUp, ...flags) {
  if (!process.env.TOLLBOOK_ENVOY || !process.env.TOLLBOOK_POSTGRES_BIN || !existsSync(TOLLBOOK)) {
    throw new Error('First run: cargo build && eval "$(scripts/tools envoy postgres chromium)"');
  }
  const printed = await startProgram(
    cleanUp,
    [TOLLBOOK, "demo", "--port", "0", ...flags],
    process.env,
    (output) => output.includes("Press Ctrl-C") && output,
  );
  const beside = (label) => printed.match(new RegExp(`^ +${label}  +(\\S+)`, "m"))[1];
  const shellFile = readFileSync(printed.match(/^ +\. '?(.+?)'?$/m)[1], "utf8");
  const directory = shellFile.match(/TOLLBOOK_DIR='?(.+?)'?$/m)[1];
  const stored = (name) => readFileSync(join(directory, "state", name), "utf8");
  const { server, passwords } = JSON.parse(stored("logins.json"));
  const url = (login) => `postgres://tollbook_${login}_login:${passwords[login]}@${server[0]}/tollbook`;
  return {
    printed,
    origin: new URL(beside("Console")).origin,
    token: beside("Token"),
    writeToken: beside("Policy-write token"),
    gate: beside("Tollbook"),
    backend: beside("Backend"),
    urlOf: url,
    adminUrl: url("admin"),
    runtimeUrl: url("runtime"),
    pepper: stored("pepper"),
    routes: join(directory, "routes"),
  };
}

export function operatorTools({ origin, token, writeToken, urlOf, adminUrl, pepper }) {
  const env = { TOLLBOOK_DATABASE_URL: adminUrl, TOLLBOOK_PEPPER: pepper };
  return {
    urlOf,
    adminVariables: env,

    api(method, path, body) {
      const bearer = method === "PUT" || method === "DELETE" ? writeToken : token;
      return fetch(`${origin}${path}`, { method, body, headers: { authorization: `Bearer ${bearer}` } });
    },

    tollbook: (...args) => execFileSync(TOLLBOOK, args, { env, stdio: "pipe" }),
    tollbookAs: (login, ...args) =>
      execFileSync(TOLLBOOK, args, { env: { TOLLBOOK_DATABASE_URL: urlOf(login) }, stdio: "pipe" }),

    /** The row that the gate committed before the browser got this response. */
    auditRow(response) {
      const id = response.headers()["x-tollbook-event-id"];
      const input = "SELECT to_json(event) FROM ql3.security_audit_events event WHERE event_id = :'id'";
      const psql = join(process.env.TOLLBOOK_POSTGRES_BIN, "psql");
      return JSON.parse(execFileSync(psql, ["-XAt", "--set", `id=${id}`, adminUrl], { input }));
    },
  };
}

async function startSingleSignOn(cleanUp, demo) {
  const issuer = await startIssuer(cleanUp);
  const gate = await startGate(cleanUp, demo, issuer.settings);
  const origin = await startEnvoy(cleanUp, gate.grpc, demo.backend, issuer.settings);
  const misconfigured = { ...issuer.settings, TOLLBOOK_OIDC_LOGIN_ORIGINS: issuer.url };
  const originWithoutLoginOrigin = await startEnvoy(cleanUp, gate.grpc, demo.backend, misconfigured);
  issuer.serve([origin, originWithoutLoginOrigin]);
  const checksInFlight = async () => {
    const metrics = await (await fetch(`http://${gate.ops}/metrics`)).text();
    return Number(metrics.match(/^tollbook_in_flight (\d+)$/m)[1]);
  };
  return { issuer, origin, originWithoutLoginOrigin, checksInFlight };
}

/** A further gate and Envoy on the demo's database, and a command line, all with these settings. */
export async function startGateway(cleanUp, demo, settings, backend) {
  const gate = await startGate(cleanUp, demo, settings);
  const env = { ...settings, TOLLBOOK_DATABASE_URL: demo.adminUrl };
  return {
    origin: await startEnvoy(cleanUp, gate.grpc, backend, settings),
    tollbook: (...args) => execFileSync(TOLLBOOK, args, { env, stdio: "pipe" }),
  };
}

/** A provider with its own defaults, and a console each with and without the scopes that it needs. */
async function startScopedSignOn(cleanUp, demo) {
  const issuer = await startIssuer(cleanUp, { onlyWhatIsAsked: true });
  const settings = { ...issuer.settings, TOLLBOOK_OIDC_SCOPES: "openid,offline_access,groups" };
  const gate = await startGate(cleanUp, demo, settings);
  const [origin, originWithoutScopes] = await Promise.all(
    [settings, issuer.settings].map((variables) => startEnvoy(cleanUp, gate.grpc, demo.backend, variables)),
  );
  issuer.serve([origin, originWithoutScopes]);
  return { issuer, origin, originWithoutScopes };
}

/** A further portal, gate and Envoy on the demo's database and routes. Returns their origin. */
export async function startPortalSignOn(cleanUp, demo, oidcSettings) {
  const settings = {
    ...oidcSettings,
    TOLLBOOK_PEPPER: demo.pepper,
    TOLLBOOK_ROUTES: demo.routes,
    TOLLBOOK_PORTAL_LISTEN: "127.0.0.1:0",
    TOLLBOOK_PORTAL_ADMIN_GROUPS: "security",
  };
  const env = {
    ...settings,
    TOLLBOOK_DATABASE_URL: demo.adminUrl,
    TOLLBOOK_DRAIN: "0s",
  };
  const [gate, portal] = await Promise.all([
    startGate(cleanUp, demo, settings),
    startProgram(cleanUp, [TOLLBOOK, "portal"], env, (output) => output.match(/ http=(\S+)\s/)?.[1]),
  ]);
  return startEnvoy(cleanUp, gate.grpc, demo.backend, settings, { portal });
}

function startGate(cleanUp, demo, oidcSettings) {
  const env = {
    ...PATIENT,
    TOLLBOOK_POLICY_WRITE_TOKEN: demo.writeToken,
    ...oidcSettings,
    TOLLBOOK_LISTEN: "127.0.0.1:0",
    TOLLBOOK_OPS_LISTEN: "127.0.0.1:0",
    TOLLBOOK_DATABASE_URL: demo.runtimeUrl,
    TOLLBOOK_TOKEN: demo.token,
    TOLLBOOK_DRAIN: "0s",
  };
  return startProgram(cleanUp, [TOLLBOOK, "serve"], env, async (output) => {
    const [, grpc, ops] = output.match(/grpc=(\S+) ops=(\S+) /) ?? [];
    return ops && (await fetch(`http://${ops}/readyz`)).ok && { grpc, ops };
  });
}

/** Envoy picks its own ports, and tells them through its admin port. Returns the console's origin. */
function startEnvoy(cleanUp, gate, backend, oidcSettings, moreFlags) {
  const out = scratchDirectory(cleanUp);
  const addresses = {
    listen: "127.0.0.1:0",
    admin: "127.0.0.1:0",
    authz: gate,
    "usage-backend": backend,
    "api-backend": backend,
  };
  const flags = Object.entries({ ...addresses, ...moreFlags, out }).map(([flag, value]) => `--${flag}=${value}`);
  execFileSync(TOLLBOOK, ["envoy-config", ...flags], { env: { ...PATIENT, ...oidcSettings }, stdio: "pipe" });

  const adminFile = join(out, "admin-address");
  const options = ["--admin-address-path", adminFile, "--disable-hot-restart", "--concurrency", "1"];
  return startProgram(
    cleanUp,
    [process.env.TOLLBOOK_ENVOY, "-c", join(out, "envoy.yaml"), ...options],
    {},
    async (output) => {
      if (!output.includes("starting workers")) return false;
      const listeners = await fetch(`http://${readFileSync(adminFile, "utf8")}/listeners`);
      const front = (await listeners.text()).match(/front::(\S+)/);
      return front && `http://${front[1]}`;
    },
  );
}
