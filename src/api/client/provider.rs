//! The company's identity provider, to which the command line is the same public client as the portal's page.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::origin::{Trust, body_of, cause};
use crate::authn::oidc::excerpt;
use crate::authn::oidc::jwt::Jwt;
use crate::domain::issuer::parse_https_url;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_DOCUMENT_BYTES: usize = 512 * 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Provider {
    pub issuer: String,
    #[serde(default)]
    pub client_id: String,
    pub authorization_endpoint: String,
    token_endpoint: String,
    revocation_endpoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Tokens {
    pub id_token: String,
    pub refresh_token: Option<String>,
}

/// The provider has answered, and will not.
#[derive(Debug, thiserror::Error)]
#[error("the identity provider answered {0}")]
pub struct Refused(String);

impl Provider {
    pub async fn discover(trust: &Trust, issuer: &str, client_id: String) -> anyhow::Result<Self> {
        parse_https_url(issuer).context("the issuer that the portal names")?;
        let url = https(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))?;
        let found: Self = document(trust, &url).await?.with_context(|| format!("{url} is no discovery document"))?;
        ensure!(found.issuer == issuer, "the issuer {issuer} calls itself {:?}", excerpt(&found.issuer));
        Ok(Self { client_id, ..found })
    }

    /// Trades a code or a refresh token for tokens.
    pub async fn grant(&self, trust: &Trust, form: &[(&str, &str)]) -> anyhow::Result<Tokens> {
        let answer = self.post(trust, &self.token_endpoint, form).await?;
        Ok(serde_json::from_slice(&answer).map_err(|_| Refused("with no ID token".into()))?)
    }

    /// False if the provider offers no way to.
    pub async fn revoke(&self, trust: &Trust, refresh_token: &str) -> anyhow::Result<bool> {
        let Some(endpoint) = &self.revocation_endpoint else { return Ok(false) };
        self.post(trust, endpoint, &[("token", refresh_token), ("token_type_hint", "refresh_token")]).await?;
        Ok(true)
    }

    async fn post(&self, trust: &Trust, endpoint: &str, form: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        let url = https(endpoint)?;
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .append_pair("client_id", &self.client_id)
            .finish();
        let request = trust.client(&url, TIMEOUT)?.post(url.clone());
        let request = request.header(http::header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(body);
        let response = request.send().await.map_err(|error| anyhow!("cannot reach {url}: {}", cause(error)))?;
        let (status, answer) = (response.status(), body_of(response, MAX_DOCUMENT_BYTES).await?);
        let refusal: Value = serde_json::from_slice(&answer).unwrap_or_default();
        match (status.as_u16(), refusal.get("error").and_then(Value::as_str)) {
            (200, _) => Ok(answer),
            (400 | 401 | 403, Some(code)) => Err(Refused(excerpt(code)).into()),
            _ => bail!("{url} answered {status}"),
        }
    }
}

impl Tokens {
    /// Unverified: the token came straight from its issuer, and it is the gate that has to believe it.
    pub fn claim(&self, name: &str) -> Option<Value> {
        Jwt::parse(&self.id_token).ok()?.claims().ok()?.get(name).cloned()
    }

    pub fn expires_at(&self) -> Timestamp {
        let seconds = self.claim("exp").and_then(|seconds| seconds.as_f64());
        seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok()).unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

/// `None` if the server answers with anything else.
pub async fn document<T: DeserializeOwned>(trust: &Trust, url: &Url) -> anyhow::Result<Option<T>> {
    let response = trust.client(url, TIMEOUT)?.get(url.clone()).send().await;
    let response = response.map_err(|error| anyhow!("cannot reach {url}: {}", cause(error)))?;
    ensure!(!response.status().is_server_error(), "{url} answered {}", response.status());
    Ok(serde_json::from_slice(&body_of(response, MAX_DOCUMENT_BYTES).await?).ok())
}

pub fn https(endpoint: &str) -> anyhow::Result<Url> {
    let url = Url::parse(endpoint).ok().filter(|url| url.scheme() == "https");
    url.with_context(|| format!("the identity provider's endpoint {:?} is no https URL", excerpt(endpoint)))
}
