//! The signed JWT by which a backend can verify its caller, and the keys that verify it.

use std::sync::{Arc, PoisonError, RwLock};

use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Admission, Answer};
use crate::config::{SettingError, env};
use crate::domain::pepper::{Pepper, Peppers};
use crate::registry::{Registry, RequestLine, Route};

pub const KEY_VARIABLE: &str = "TOLLBOOK_ASSERTION_KEY";
/// On the operations port, and on every host that a proxy checks.
pub const KEY_SET_PATH: &str = "/.well-known/tollbook/jwks.json";

const ISSUER: &str = "tollbook";
const LIFETIME_SECONDS: i64 = 60;
/// Some libraries refuse a token from even a moment ahead of their own clock.
const BACKDATING_SECONDS: i64 = 5;

/// Every replica is given the same keys. The first signs, and all are published.
pub struct Assertions(Option<RwLock<Arc<Keys>>>);

struct Keys {
    /// Kept parsed, since `jsonwebtoken` would read the key again for each signature.
    signer: EcdsaKeyPair,
    /// The first part of each token, with its dot.
    header: String,
    ids: Vec<String>,
    published: String,
}

#[derive(Serialize)]
struct Claims<'a> {
    iss: &'a str,
    aud: &'a str,
    sub: String,
    iat: i64,
    exp: i64,
    jti: Uuid,
    operation: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
}

impl Assertions {
    pub fn load(registry: &Registry) -> Result<Self, SettingError> {
        match (Keys::read()?, registry.routes().iter().find(|route| route.backend.assertion)) {
            (None, Some(route)) => Err(SettingError::new(
                KEY_VARIABLE,
                format!(
                    "the route `{}` has `assertion`, and there is no key to sign with; \
                     give every gate the same one, from `tollbook pepper generate`",
                    route.operation
                ),
            )),
            (keys, _) => Ok(Self(keys.map(|keys| RwLock::new(Arc::new(keys))))),
        }
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Reads the keys' file again. After an error the last good keys stay in use.
    pub fn refresh(&self) -> Result<(), SettingError> {
        let (Some(current), Some(new)) = (&self.0, Keys::read()?) else { return Ok(()) };
        if new.ids != self.key_ids() {
            tracing::info!(keys = ?new.ids, "read the assertions' keys again; the first signs");
            *current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
        }
        Ok(())
    }

    pub fn key_ids(&self) -> Vec<String> {
        self.keys().map(|keys| keys.ids.clone()).unwrap_or_default()
    }

    /// As a JWK Set.
    pub fn key_set(&self) -> Option<String> {
        Some(self.keys()?.published.clone())
    }

    pub(super) fn answer_to(&self, line: &RequestLine<'_>) -> Option<Answer> {
        (line.target == KEY_SET_PATH && line.method == "GET").then(|| self.key_set())?.map(Answer::ResourceMetadata)
    }

    /// It takes an [`Admission`], so nothing is signed before its row has committed.
    pub(super) fn sign(&self, admission: &Admission, route: &Route) -> Option<String> {
        let (keys, role) = (self.keys()?, admission.role());
        let iat = Timestamp::now().as_second() - BACKDATING_SECONDS;
        let claims = Claims {
            iss: ISSUER,
            aud: route.assertion_audience(),
            sub: admission.principal().identity().actor.subject.to_string(),
            iat,
            exp: admission.expires_at().as_second().min(iat + LIFETIME_SECONDS),
            jti: admission.event_id(),
            operation: admission.operation().as_str(),
            project: role.as_ref().map(|(project, _)| project.as_str()),
            role: role.as_ref().map(|(_, role)| role.as_str()),
        };
        let mut token = String::with_capacity(768);
        token.push_str(&keys.header);
        BASE64_URL_SAFE_NO_PAD.encode_string(serde_json::to_vec(&claims).ok()?, &mut token);
        let signature = keys.signer.sign(&SystemRandom::new(), token.as_bytes()).ok()?;
        token.push('.');
        BASE64_URL_SAFE_NO_PAD.encode_string(signature, &mut token);
        Some(token)
    }

    fn keys(&self) -> Option<Arc<Keys>> {
        Some(self.0.as_ref()?.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

impl Keys {
    /// The secrets are written as peppers are.
    fn read() -> Result<Option<Self>, SettingError> {
        let Some(found) = env::secret(KEY_VARIABLE)? else { return Ok(None) };
        let keys = Self::from_secrets(&found.parse()?);
        keys.map(Some).ok_or_else(|| found.error("an entry makes no P-256 key; generate another"))
    }

    fn from_secrets(secrets: &Peppers) -> Option<Self> {
        let (signers, public): (Vec<_>, Vec<_>) = secrets.iter().map(key_pair).collect::<Option<_>>()?;
        let header = json!({ "alg": "ES256", "typ": "JWT", "kid": secrets.current()?.fingerprint() });
        Some(Self {
            signer: signers.into_iter().next()?,
            header: BASE64_URL_SAFE_NO_PAD.encode(header.to_string()) + ".",
            ids: secrets.iter().map(|secret| secret.fingerprint().to_owned()).collect(),
            published: json!({ "keys": public }).to_string(),
        })
    }
}

/// With its public half as a JWK.
fn key_pair(secret: &Pepper) -> Option<(EcdsaKeyPair, Value)> {
    let scalar = secret.derive("tollbook-assertion-es256-v1");
    let point = PrivateKey::from_private_key(&ECDH_P256, scalar.as_slice()).ok()?.compute_public_key().ok()?;
    let (algorithm, point) = (&ECDSA_P256_SHA256_FIXED_SIGNING, point.as_ref());
    let pair = EcdsaKeyPair::from_private_key_and_public_key(algorithm, scalar.as_slice(), point).ok()?;
    let [x, y] = [point.get(1..33)?, point.get(33..)?].map(|half| BASE64_URL_SAFE_NO_PAD.encode(half));
    let kid = secret.fingerprint();
    Some((pair, json!({ "kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": kid, "x": x, "y": y })))
}
