//! Each issuer's documents, fetched as the gate fetches them.

use jiff::Timestamp;
use serde_json::Value;
use url::Url;

use super::{Finding, clock};
use crate::authn::oidc::discovery::{Discovery, IssuerClient, IssuerMismatch};
use crate::authn::oidc::key_set::KeySet;
use crate::config::oidc::OidcSettings;
use crate::domain::issuer::{CONSOLE_ISSUER_NAME, Issuer, KeySource};
use crate::support::plural::counted;
use crate::support::shell::quoted;
use crate::tools::diagnose::{Fix, setting_of};

pub async fn check(issuer: &Issuer, console: Option<&OidcSettings>) -> Vec<Finding> {
    let name = &issuer.name;
    let Ok(client) = IssuerClient::new(issuer) else {
        return vec![Finding::skipped("issuer", &format!("{name}: it needs the files that its settings name"))];
    };
    let source = match &issuer.keys {
        KeySource::Discovery => None,
        KeySource::Url(url) => Some(url.clone()),
        KeySource::File(path) => Some(path.display().to_string()),
    };
    if let Some(source) = source {
        let found = format!("{name}: no discovery is needed, as the keys come from {source}");
        return vec![Finding::ok("issuer", found), describe_keys(issuer, client.key_set().await)];
    }
    let asked = Timestamp::now();
    let discovery = match client.discover().await {
        Ok(discovery) => discovery,
        Err(error) => {
            return vec![Finding::fault("issuer", format!("{name}: {error:#}"), discovery_fix(issuer, &error))];
        }
    };
    let mut findings = vec![Finding::ok("issuer", format!("{name}: discovery works at {}", issuer.url))];
    findings.extend(discovery.served_at.map(|theirs| clock::of_issuer(name, clock::skew(asked, theirs))));
    findings.push(describe_keys(issuer, client.discovered_key_set(&discovery).await));
    findings
        .extend(console.filter(|console| console.issuer == *issuer).map(|console| check_login(console, &discovery)));
    findings
}

fn discovery_fix(issuer: &Issuer, error: &anyhow::Error) -> Fix {
    let url = setting_of(issuer, "url");
    let advice = match error.downcast_ref::<IssuerMismatch>() {
        Some(mismatch) => format!("set {url} to {}, if that is the iss of your tokens", quoted(&mismatch.discovered)),
        None => format!(
            "check {url}, and that this machine can reach it; a private CA goes in {}",
            setting_of(issuer, "ca_file")
        ),
    };
    Fix::new(advice + unless_console(issuer, "; or set `jwks_url`, which needs no discovery"))
}

/// Advice about a field that only the registry's issuers have.
fn unless_console(issuer: &Issuer, advice: &'static str) -> &'static str {
    if issuer.name == CONSOLE_ISSUER_NAME { "" } else { advice }
}

fn describe_keys(issuer: &Issuer, fetched: anyhow::Result<KeySet>) -> Finding {
    let name = &issuer.name;
    let keys = match fetched {
        Ok(keys) => keys,
        Err(error) => {
            let fix = Fix::new(format!(
                "have the issuer serve its key set over https, where this machine can reach it{}",
                unless_console(issuer, "; if it asks for a token, set `jwks_url` and `bearer_file`")
            ));
            return Finding::fault("keys", format!("{name}: {error:#}"), fix);
        }
    };
    let mut found = format!("{name}: {}", counted(keys.usable_keys(), "signing key"));
    if !keys.skipped.is_empty() {
        let mut reasons = keys.skipped.clone();
        reasons.sort_unstable();
        reasons.dedup();
        found += &format!(", and {} skipped ({})", keys.skipped.len(), reasons.join("; "));
    }
    if keys.usable_keys() > 0 {
        Finding::ok("keys", found)
    } else {
        Finding::fault("keys", found, Fix::new("have the issuer publish an RSA, elliptic-curve or Ed25519 signing key"))
    }
}

/// The console's security policy lets a browser reach the issuer's origin and the login origins alone.
fn check_login(console: &OidcSettings, discovery: &Discovery) -> Finding {
    if console.login_origins.is_empty() {
        return Finding::ok("login", "browser login is off, as TOLLBOOK_OIDC_LOGIN_ORIGINS is empty");
    }
    let origin_of = |endpoint: &Value| {
        let url = Url::parse(endpoint.as_str()?).ok().filter(|url| url.scheme() == "https")?;
        Some(url.origin().ascii_serialization())
    };
    let (Some(origin), Some(_)) = (origin_of(&discovery.token_endpoint), origin_of(&discovery.authorization_endpoint))
    else {
        return Finding::fault(
            "login",
            "the discovery document lacks an https authorization_endpoint or token_endpoint",
            Fix::new("have the issuer publish both, or unset TOLLBOOK_OIDC_LOGIN_ORIGINS to turn browser login off"),
        );
    };
    if origin == console.issuer_origin || console.login_origins.contains(&origin) {
        return Finding::ok("login", format!("a browser may reach the token endpoint at {origin}"));
    }
    let wanted = quoted(&format!("{},{origin}", console.login_origins.join(",")));
    Finding::fault(
        "login",
        format!("the token endpoint is at {origin}, which is no login origin, so browsers cannot sign in"),
        Fix::new(format!("set TOLLBOOK_OIDC_LOGIN_ORIGINS to {wanted}, and write Envoy's configuration again")),
    )
}
