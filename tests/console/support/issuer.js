// oidc-provider over https. As with Cognito, its token endpoint is on another origin than the issuer.

import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import Provider from "oidc-provider";
import { listen, scratchDirectory } from "./resources.js";

export const CLIENT_ID = "console";
export const TOKEN_LIFETIME_MS = 60 * 60 * 1000;
export const DENIAL = '<img src="/x" onerror="alert(1)"> <b>Ask your manager</b>';
export const UUID_USER = "3f2b8c1e-70a1-4d5e-9b66-0c8d2e4f7a19";
const GROUPS = {
  alice: ["operators", "finance"],
  bob: ["operators"],
  carol: ["operators"],
  mallory: ["visitors"],
  [UUID_USER]: ["operators"],
  noor: ["security"],
  grace: ["on-call"],
  linus: ["engineers"],
};
const LOGIN_PAGE = `<!doctype html><title>Issuer</title><form action="/finish">
  <label>User <input name="user"></label><button>Continue</button><button name="deny" value="1">Deny</button></form>`;
const CONSENT_PAGE = `<!doctype html><title>Issuer</title><form action="/allow"><button>Allow</button></form>`;
const GIVES_UNASKED = {
  claims: { openid: ["sub", "groups"] },
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  loadExistingGrant: ({ oidc }) => grantOf(oidc.provider, oidc.session.accountId, "openid"),
};

/**
 * With `onlyWhatIsAsked`, the provider keeps its own defaults: groups and refresh tokens each need their scope, and the
 * user must consent. Otherwise it gives both unasked, as Cognito does.
 */
export async function startIssuer(cleanUp, { onlyWhatIsAsked = false } = {}) {
  const { caFile, tls } = makeCertificate(scratchDirectory(cleanUp));
  const servers = [https.createServer(tls), https.createServer(tls)];
  const [url, loginOrigin] = await Promise.all(
    servers.map(async (server) => `https://${await listen(cleanUp, server)}`),
  );
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

  const issuer = {
    url,
    loginOrigin,
    settings: {
      TOLLBOOK_OIDC_ISSUER: url,
      TOLLBOOK_OIDC_CLIENT_ID: CLIENT_ID,
      TOLLBOOK_OIDC_ALLOWED_GROUPS: "operators",
      TOLLBOOK_OIDC_WRITE_GROUPS: "finance",
      TOLLBOOK_OIDC_LOGIN_ORIGINS: loginOrigin,
      TOLLBOOK_OIDC_CA_FILE: caFile,
    },

    /** Forgets what was seen, and behaves well again. */
    reset() {
      issuer.seen = { authorizations: [], prompts: 0, grants: [], keyFetches: 0 };
      // `query` replaces parameters of an authorization request. The others may change or delay a reply.
      issuer.faults = { query: {}, discovery() {}, jwks() {}, token() {} };
    },

    /** Starts answering, once the consoles' addresses are known. `adjust` may change the provider's options. */
    serve(consoleOrigins, adjust = () => {}) {
      const options = { ...configuration(consoleOrigins, privateKey), ...(!onlyWhatIsAsked && GIVES_UNASKED) };
      adjust(options);
      const provider = new Provider(url, options);
      provider.use((ctx, next) => intercept(issuer, provider, ctx, next));
      for (const server of servers) server.removeAllListeners("request").on("request", provider.callback());
    },

    /** The token with other claims, and a good signature. */
    reissue(token, changes) {
      const [header, payload] = token.split(".");
      const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...changes };
      const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
      return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
    },
  };
  issuer.reset();
  return issuer;
}

async function intercept({ seen, faults, loginOrigin }, provider, ctx, next) {
  if (ctx.path === "/login") {
    seen.prompts += 1;
    ctx.body = LOGIN_PAGE;
    return;
  }
  if (ctx.path === "/consent") {
    ctx.body = CONSENT_PAGE;
    return;
  }
  if (ctx.path === "/allow") {
    const { session, params } = await provider.interactionDetails(ctx.req, ctx.res);
    const grant = await grantOf(provider, session.accountId, params.scope, params.client_id);
    ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, { consent: { grantId: grant.jti } }));
    return;
  }
  if (ctx.path === "/finish") {
    const result = ctx.query.deny
      ? { error: "access_denied", error_description: DENIAL }
      : { login: { accountId: ctx.query.user } };
    ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
    return;
  }
  if (ctx.path === "/auth") {
    seen.authorizations.push({ ...ctx.query });
    ctx.query = { ...ctx.query, ...faults.query };
  }
  await next();
  if (ctx.path === "/.well-known/openid-configuration") {
    ctx.body.token_endpoint = `${loginOrigin}/token`;
    await faults.discovery(ctx.body);
  } else if (ctx.path === "/jwks") {
    seen.keyFetches += 1;
    await faults.jwks();
  } else if (ctx.path === "/token") {
    seen.grants.push({ request: { ...ctx.oidc.body }, reply: ctx.body });
    await faults.token(ctx.body);
  }
}

function configuration(consoleOrigins, privateKey) {
  const day = 24 * 60 * 60;
  return {
    clients: [
      {
        client_id: CLIENT_ID,
        token_endpoint_auth_method: "none",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: consoleOrigins.flatMap((origin) => [`${origin}/ui/`, `${origin}/tollbook/`]),
      },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: [randomUUID()], short: { path: "/" } },
    claims: { openid: ["sub"], groups: ["groups"] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    interactions: { url: (_ctx, { prompt }) => `/${prompt.name}` },
    ttl: {
      IdToken: TOKEN_LIFETIME_MS / 1000,
      AccessToken: day,
      RefreshToken: day,
      Grant: day,
      Session: day,
      Interaction: day,
    },
    clientBasedCORS: (_ctx, origin) => consoleOrigins.includes(origin),
    findAccount: (_ctx, sub) => ({ accountId: sub, claims: () => ({ sub, groups: GROUPS[sub] }) }),
  };
}

async function grantOf(provider, accountId, scope, clientId = CLIENT_ID) {
  const grant = new provider.Grant({ clientId, accountId });
  grant.addOIDCScope(scope);
  await grant.save();
  return grant;
}

export function makeCertificate(directory) {
  const request = (name, ...options) => {
    const common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");
    const files = ["-subj", `/CN=${name}`, "-keyout", `${name}.key`, "-out", `${name}.pem`];
    execFileSync("openssl", [...common, ...files, ...options], { cwd: directory, stdio: "pipe" });
  };
  request("ca");
  const extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  request("issuer", "-CA", "ca.pem", "-CAkey", "ca.key", ...extensions);
  const [key, cert] = ["issuer.key", "issuer.pem"].map((name) => readFileSync(join(directory, name)));
  return { caFile: join(directory, "ca.pem"), tls: { key, cert } };
}
