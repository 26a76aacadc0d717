//! The console's and the portal's files, and what Envoy tells a browser about them.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{file, overwritten_headers};
use crate::config::SettingError;
use crate::config::oidc::OidcSettings;
use crate::registry::Route;

pub struct Page {
    /// With no final slash.
    path: &'static str,
    /// The markup, script and styles, each with the name under which it is written.
    pub files: [(&'static str, &'static str); 3],
}

pub const CONSOLE: Page = Page {
    path: "/ui",
    files: [
        ("index.html", include_str!("../../../envoy/console/index.html")),
        ("app.js", include_str!(concat!(env!("OUT_DIR"), "/console.js"))),
        ("style.css", include_str!(concat!(env!("OUT_DIR"), "/console.css"))),
    ],
};

pub const PORTAL: Page = Page {
    path: "/tollbook",
    files: [
        ("portal.html", include_str!("../../../envoy/portal/index.html")),
        ("portal.js", include_str!(concat!(env!("OUT_DIR"), "/portal.js"))),
        ("portal.css", include_str!(concat!(env!("OUT_DIR"), "/portal.css"))),
    ],
};

const OWN_ORIGIN_ONLY: &str = "default-src 'self'; frame-ancestors 'none'";

/// Whether this route is the console's, and not that of a user's own page under `/ui/`.
pub fn is_console(route: &Route) -> bool {
    route.operation.as_str() == "console.shell" || route.path.to_string() == "/ui/auth/config"
}

impl Page {
    /// Envoy's routes for the page, whose files it finds in `directory`.
    pub fn routes(&self, directory: &Path, oidc: Option<&OidcSettings>) -> Result<Vec<Value>> {
        let policy = content_security_policy(oidc)?;
        let page = |name: &str, content_type: &str, response: Value| {
            let headers = [
                ("content-type", content_type),
                ("content-security-policy", &policy),
                ("x-content-type-options", "nosniff"),
                ("referrer-policy", "no-referrer"),
                ("cache-control", "no-store"),
            ];
            direct_response(&format!("{}/{name}", self.path), response, &headers)
        };
        let from_file = |name| file(&directory.join(name)).map(|body| json!({ "status": 200, "body": body }));
        let [markup, script, styles] = self.files.map(|(name, _)| from_file(name));
        Ok(vec![
            page("", "text/html; charset=utf-8", markup?),
            page("app.js", "text/javascript; charset=utf-8", script?),
            page("style.css", "text/css; charset=utf-8", styles?),
            page("auth/config", "application/json", sign_in_config(oidc)),
            // Envoy's own redirect is absolute, and would send a browser from https to http where a
            // load balancer ends TLS.
            direct_response(self.path, json!({ "status": 301 }), &[("location", &format!("{}/", self.path))]),
        ])
    }
}

fn direct_response(path: &str, response: Value, headers: &[(&str, &str)]) -> Value {
    json!({ "match": { "path": path }, "direct_response": response, "response_headers_to_add": overwritten_headers(headers) })
}

/// The page may reach the issuer only where browser login is on.
fn content_security_policy(oidc: Option<&OidcSettings>) -> Result<String, SettingError> {
    let Some(oidc) = oidc.filter(|oidc| !oidc.login_origins.is_empty()) else {
        return Ok(OWN_ORIGIN_ONLY.to_owned());
    };
    // A URL's host may hold `;`, `'` or `*`, which mean something in a policy. It never holds `%`,
    // which would mean something to Envoy.
    if oidc.issuer_origin.contains([';', ',', '\'', '*']) {
        return Err(SettingError::new("TOLLBOOK_OIDC_ISSUER", "its host must be a DNS name or an IP address"));
    }
    let mut origins = vec![oidc.issuer_origin.as_str()];
    origins.extend(oidc.login_origins.iter().map(String::as_str).filter(|origin| *origin != oidc.issuer_origin));
    Ok(format!("{OWN_ORIGIN_ONLY}; connect-src 'self' {}", origins.join(" ")))
}

/// The `direct_response` for `auth/config`.
fn sign_in_config(oidc: Option<&OidcSettings>) -> Value {
    let (status, body) = match oidc {
        None => (404, json!({ "error": "oidc_not_configured" })),
        Some(oidc) if oidc.login_origins.is_empty() => (200, json!({ "sso": false })),
        Some(oidc) => {
            let mut client = json!({ "sso": true, "issuer": oidc.issuer.url, "client_id": oidc.client_id });
            if let (Some(fields), false) = (client.as_object_mut(), oidc.extra_scopes.is_empty()) {
                fields.insert("scope".to_owned(), format!("openid {}", oidc.extra_scopes.join(" ")).into());
            }
            (200, client)
        }
    };
    json!({ "status": status, "body": { "inline_string": body.to_string() } })
}
