//! Signing in: the code flow with PKCE, on a loopback redirect (RFC 8252).

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::browser::{self, Loopback, Redirected};
use super::provider::{self, Provider};
use super::stored::{SignIn, Store};
use super::{Client, Credential, Origin, Trust};
use crate::admin::api_request::ApiRequest;
use crate::authn::oidc::excerpt;
use crate::config::client::{API_TOKEN, URL};
use crate::registry::portal::{ROOT, Read};

/// What Envoy tells the portal's page.
#[derive(Deserialize)]
struct Offer {
    issuer: String,
    client_id: String,
    scope: Option<String>,
}

pub struct Pending {
    origin: Origin,
    trust: Trust,
    provider: Provider,
    loopback: Loopback,
    state: String,
    nonce: String,
    verifier: String,
    /// Where the person has to go.
    pub address: Url,
}

impl Pending {
    pub async fn begin(origin: Origin, trust: Trust, port: u16) -> anyhow::Result<Self> {
        let offer = provider::document(&trust, &origin.url().join(&format!("{ROOT}/auth/config"))?).await?;
        let Some(Offer { issuer, client_id, scope }) = offer else {
            bail!(
                "{origin} has no portal with single sign-on; check the URL, and that Envoy's configuration was made \
                 with TOLLBOOK_OIDC_LOGIN_ORIGINS. To use an API key instead, set {URL} and {API_TOKEN}"
            );
        };
        let provider = Provider::discover(&trust, &issuer, client_id).await?;
        let (loopback, scope) = (Loopback::bind(port).await?, scope.unwrap_or_else(|| "openid".to_owned()));
        let (state, nonce, verifier) = (random()?, random()?, random()?);
        let mut address = provider::https(&provider.authorization_endpoint)?;
        address.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &provider.client_id),
            ("redirect_uri", &loopback.redirect_uri),
            ("scope", &scope),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
            ("code_challenge_method", "S256"),
        ]);
        // OpenID Connect gives a refresh token only with consent.
        if scope.split(' ').any(|scope| scope == "offline_access") {
            address.query_pairs_mut().append_pair("prompt", "consent");
        }
        Ok(Self { origin, trust, provider, loopback, state, nonce, verifier, address })
    }

    pub fn redirect_uri(&self) -> &str {
        &self.loopback.redirect_uri
    }

    pub fn open_browser(&self) {
        browser::open(&self.address);
    }

    /// Stores the sign-in only once the portal has accepted it.
    pub async fn finish(self, store: &Store) -> anyhow::Result<SignIn> {
        #[derive(Deserialize)]
        struct Me {
            subject: String,
        }
        let Self { origin, trust, provider, loopback, state, nonce, verifier, .. } = self;
        let redirect_uri = loopback.redirect_uri.clone();
        let finish = async |query: Redirected| {
            let is_theirs = query.get("iss").is_none_or(|issuer| *issuer == provider.issuer);
            ensure!(is_theirs, "the answer came from another issuer than {}", provider.issuer);
            let said = |name| query.get(name).map(|text| excerpt(text)).unwrap_or_default();
            let refusal =
                || format!("the identity provider refused: {:?} {:?}", said("error"), said("error_description"));
            let code = query.get("code").with_context(refusal)?;
            let form = [
                ("grant_type", "authorization_code"),
                ("code", code.as_str()),
                ("redirect_uri", &redirect_uri),
                ("code_verifier", &verifier),
            ];
            let tokens = provider.grant(&trust, &form).await.context("the code was not taken")?;
            ensure!(tokens.claim("nonce") == Some(json!(nonce)), "the ID token is not for this sign-in; try again");
            let client =
                Client::new(origin.clone(), &trust, Credential::Given(tokens.id_token.as_str().into()), |_| ())?;
            let me = client.ask(ApiRequest::to(Read::Me, &json!({}))).await.map_err(|error| {
                anyhow::Error::msg(error.to_string().replace(&format!("the token in {API_TOKEN}"), "that account"))
            });
            let Me { subject } = me?;
            let sign_in = SignIn { origin, trust, subject, provider, tokens };
            store.keep(&sign_in).await?;
            Ok(sign_in)
        };
        loopback.receive(state, finish).await
    }
}

fn random() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
