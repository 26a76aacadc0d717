//! Envoy's `oauth2` filter, for the hosts that have `session` routes.
//!
//! Envoy knows none of those routes. The gate sends a browser to sign in, and `sign_in.lua` keeps the filter out of
//! every request that has no session, so public routes, shadow mode and scripts' 401s are as on any other host.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use url::{Position, Url};

use super::{Backend, file, mount};
use crate::authn::oidc::discovery::IssuerClient;
use crate::config::oidc::OidcSettings;
use crate::config::session::{self, AUTHORIZATION_ENDPOINT, SECRET_FILE, TOKEN_ENDPOINT};
use crate::domain::session::{COOKIE_PREFIX, ID_TOKEN_COOKIE, ROOT};

const SCRIPT: &str = "sign_in";
const OAUTH2: &str = "envoy.filters.http.oauth2";
/// The name of both the secret and the cluster of the token endpoint.
const PROVIDER: &str = "sign_in";

#[derive(Clone)]
pub struct SignIn {
    client_id: String,
    secret_file: PathBuf,
    scopes: Vec<String>,
    authorization_endpoint: Url,
    token_endpoint: Url,
    ca_file: Option<PathBuf>,
}

impl SignIn {
    /// `None` if it is not set up. Asks the issuer for any endpoint that is not given.
    pub async fn from_env() -> Result<Option<Self>> {
        let Some((oidc, secret_file)) = OidcSettings::from_env()?.zip(session::secret_file()?) else { return Ok(None) };
        let given = [session::endpoint(AUTHORIZATION_ENDPOINT)?, session::endpoint(TOKEN_ENDPOINT)?];
        let [mut authorization_endpoint, token_endpoint] = match given {
            [Some(authorization), Some(token)] => [authorization, token],
            [authorization, token] => {
                let fix = || {
                    format!(
                        "the issuer did not say where browsers sign in; \
                         mend that, or set {AUTHORIZATION_ENDPOINT} and {TOKEN_ENDPOINT}"
                    )
                };
                let found = IssuerClient::new(&oidc.issuer)?.discover().await.with_context(fix)?;
                let either = |given: Option<Url>, found: &Value| {
                    given.or_else(|| session::parse_endpoint(found.as_str()?)).with_context(fix)
                };
                [either(authorization, &found.authorization_endpoint)?, either(token, &found.token_endpoint)?]
            }
        };
        // OpenID Connect requires it, and some providers give no refresh token without it.
        let has_prompt = authorization_endpoint.query_pairs().any(|(name, _)| name == "prompt");
        if !has_prompt && oidc.extra_scopes.iter().any(|scope| scope == "offline_access") {
            authorization_endpoint.query_pairs_mut().append_pair("prompt", "consent");
        }
        Ok(Some(Self {
            client_id: session::client_id()?.unwrap_or(oidc.client_id),
            secret_file,
            scopes: ["openid".to_owned()].into_iter().chain(oidc.extra_scopes).collect(),
            authorization_endpoint,
            token_endpoint,
            ca_file: oidc.issuer.ca_file,
        }))
    }

    pub fn secret_file(&self) -> &Path {
        &self.secret_file
    }

    /// They run only on the hosts that turn them on.
    pub(super) fn filters(&self) -> [Value; 2] {
        let script = json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
            "default_source_code": { "inline_string": include_str!("sign_in.lua") },
        });
        let oauth2 = json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.http.oauth2.v3.OAuth2",
            "config": self.oauth2_config(),
        });
        [(SCRIPT, script), (OAUTH2, oauth2)]
            .map(|(name, config)| json!({ "name": name, "disabled": true, "typed_config": config }))
    }

    pub(super) fn secret(&self) -> Result<Value> {
        Ok(json!({ "name": PROVIDER, "generic_secret": { "secret": file(&self.secret_file)? } }))
    }

    pub(super) fn cluster(&self) -> Result<Value> {
        let mut provider: Backend = self.token_endpoint[..Position::AfterPort].parse().context("the token endpoint")?;
        provider.ca = self.ca_file.clone();
        provider.cluster(PROVIDER)
    }

    fn oauth2_config(&self) -> Value {
        let name = |suffix| format!("{COOKIE_PREFIX}{suffix}");
        let path = |step| json!({ "path": { "exact": format!("{ROOT}{step}") } });
        // Strict ones would be left out on the way back from the provider.
        let lax = |cookie| (format!("{cookie}_cookie_config"), json!({ "same_site": "LAX" }));
        let cookies = ["oauth_hmac", "oauth_expires", "id_token", "refresh_token", "oauth_nonce", "code_verifier"];
        json!({
            "authorization_endpoint": self.authorization_endpoint.as_str(),
            "token_endpoint": { "uri": self.token_endpoint.as_str(), "cluster": PROVIDER, "timeout": "10s" },
            "auth_scopes": self.scopes,
            // The one way that every provider must take.
            "auth_type": "BASIC_AUTH",
            "credentials": {
                "client_id": self.client_id,
                "token_secret": { "name": PROVIDER },
                // It only seals the cookies: the gate believes the issuer's signature, not Envoy's.
                "hmac_secret": { "name": PROVIDER },
                "cookie_names": {
                    "id_token": ID_TOKEN_COOKIE,
                    "bearer_token": name("access"),
                    "refresh_token": name("refresh"),
                    "oauth_hmac": name("hmac"),
                    "oauth_expires": name("expires"),
                    "oauth_nonce": name("nonce"),
                    "code_verifier": name("verifier"),
                },
            },
            "cookie_configs": Map::from_iter(cookies.map(lax)),
            "disable_access_token_set_cookie": true,
            // For a provider that does not say. The ID token's cookie ends with that token in any case.
            "default_expires_in": "3600s",
            "redirect_uri": format!("%REQ(x-forwarded-proto)%://%REQ(:authority)%{ROOT}callback"),
            "redirect_path_matcher": path("callback"),
            "signout_path": path("sign-out"),
            "pass_through_matcher": [{ "name": "x-tollbook-no-session", "present_match": true }],
            "deny_redirect_matcher": [{
                "name": "accept",
                "string_match": { "contains": "text/html" },
                "invert_match": true,
                "treat_missing_header_as_empty": true,
            }],
        })
    }
}

pub(super) fn not_set_up() -> String {
    format!(
        "a route has `session` in its `credentials`, but Envoy has no client to sign browsers in with; \
         set TOLLBOOK_OIDC_ISSUER, TOLLBOOK_OIDC_CLIENT_ID and {SECRET_FILE}, and start again"
    )
}

pub(super) fn turned_on(host: Value) -> Value {
    [SCRIPT, OAUTH2].into_iter().fold(host, mount::with_filter_on)
}

/// Gives the filter's own 401 the form of the gate's.
pub(super) fn local_reply() -> Value {
    let cel = json!({
        "@type": "type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter",
        "expression": "response.code == 401 && response.code_details != 'ext_authz_denied'",
    });
    let headers = [("cache-control", "no-store"), ("www-authenticate", r#"Bearer realm="tollbook""#)];
    json!({
        "filter": { "extension_filter": { "name": "envoy.access_loggers.extension_filters.cel", "typed_config": cel } },
        "body": { "inline_string": r#"{"error":"authentication_required"}"# },
        "body_format_override": {
            "content_type": "application/json",
            "text_format_source": { "inline_string": "%LOCAL_REPLY_BODY%" },
        },
        "headers_to_add": super::overwritten_headers(&headers),
    })
}
