//! Just enough of an OIDC issuer for the gate to verify a token: discovery and one key, over https.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::routing::get;
use axum::serve::Listener;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::KeyPair;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::Serialize;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub const CLIENT_ID: &str = "tollbook-demo";
/// This group opens the console.
pub const GROUP: &str = "operations";
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(12);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Its keys are new each time, and trusted by the demo's own gate alone.
pub struct Issuer {
    pub url: String,
    pub certificate_pem: String,
    signing_key: EncodingKey,
}

impl Issuer {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("https://{}", listener.local_addr()?);
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let public_key = BASE64_URL_SAFE_NO_PAD.encode(key.public_key_raw());
        let discovery = json!({ "issuer": url, "jwks_uri": format!("{url}/keys") });
        let keys = json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": public_key }] });
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(Json(discovery)))
            .route("/keys", get(Json(keys)));

        let tls = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![tls.cert.der().clone()],
                PrivatePkcs8KeyDer::from(tls.signing_key.serialize_der()).into(),
            )?;
        tokio::spawn(axum::serve(TlsListener(listener, Arc::new(config).into()), router).into_future());
        Ok(Self { url, certificate_pem: tls.cert.pem(), signing_key: EncodingKey::from_ed_der(&key.serialize_der()) })
    }

    pub fn id_token(&self, user: &str, groups: &[impl Serialize]) -> Result<String> {
        let expires = Timestamp::now().checked_add(TOKEN_LIFETIME)?.as_second();
        let claims = json!({ "iss": self.url, "aud": CLIENT_ID, "sub": user, "groups": groups, "exp": expires });
        Ok(jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &self.signing_key)?)
    }
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, self.1.accept(stream)).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
