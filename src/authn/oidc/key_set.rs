//! The signing keys that an issuer publishes (RFC 7517).

use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::jwt::Jwt;
use crate::domain::reason::Reason;

const MAX_KEYS: usize = 256;
const RSA_BITS: RangeInclusive<usize> = 2048..=8192;

pub struct KeySet {
    keys: Vec<SigningKey>,
    /// Why each of the other published keys cannot be used.
    pub skipped: Vec<&'static str>,
}

struct SigningKey {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
    fingerprint: KeyFingerprint,
}

/// Covers the key itself, so a key that is replaced under the same `kid` counts as withdrawn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyFingerprint([u8; 32]);

impl KeySet {
    /// Keys are read one by one: an encryption key or an odd one must not cost us the rest.
    pub fn parse(json: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Document<'a> {
            #[serde(borrow)]
            keys: Vec<&'a RawValue>,
        }
        let published = serde_json::from_slice::<Document>(json).ok().context("it is not a JSON key set")?.keys;
        ensure!(published.len() <= MAX_KEYS, "it has more than {MAX_KEYS} keys");
        let mut set = Self { keys: Vec::new(), skipped: Vec::new() };
        for jwk in published {
            match serde_json::from_str(jwk.get()).map_err(|_| MALFORMED).and_then(Jwk::into_signing_key) {
                Ok(key) => set.keys.push(key),
                Err(why) => set.skipped.push(why),
            }
        }
        Ok(set)
    }

    pub fn usable_keys(&self) -> usize {
        self.keys.len()
    }

    pub fn holds(&self, fingerprint: KeyFingerprint) -> bool {
        self.keys.iter().any(|key| key.fingerprint == fingerprint)
    }

    pub fn find_signer(&self, jwt: &Jwt) -> Result<KeyFingerprint, Reason> {
        let named = || self.keys.iter().filter(|key| jwt.key_id.is_none() || key.id == jwt.key_id);
        let fitting = || named().filter(|key| key.algorithms.contains(&jwt.algorithm));
        match (&jwt.key_id, fitting().count()) {
            (Some(_), 0) if named().next().is_some() => Err(Reason::TokenAlgorithmRefused),
            // With no `kid` there must be no choice, or one forged token would cost a check for each key.
            (_, 0) | (None, 2..) => Err(Reason::TokenKeyUnknown),
            _ => fitting()
                .find(|key| jwt.is_signed_by(&key.public))
                .map(|key| key.fingerprint)
                .ok_or(Reason::TokenSignatureInvalid),
        }
    }
}

const MALFORMED: &str = "malformed";

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

impl Jwk {
    fn into_signing_key(self) -> Result<SigningKey, &'static str> {
        let may_verify = self.key_ops.as_ref().is_none_or(|operations| operations.iter().any(|op| op == "verify"));
        if !may_verify || self.purpose.as_ref().is_some_and(|purpose| purpose != "sig") {
            return Err("not meant for signatures");
        }
        let (fitting, public): (&[Algorithm], _) = match (self.kty.as_str(), self.crv.as_deref()) {
            ("RSA", _) => (AlgorithmFamily::Rsa.algorithms(), self.rsa()?),
            ("EC", Some("P-256")) => (&[Algorithm::ES256], self.curve_point(32)?),
            ("EC", Some("P-384")) => (&[Algorithm::ES384], self.curve_point(48)?),
            ("OKP", Some("Ed25519")) => (&[Algorithm::EdDSA], DecodingKey::from_ed_der(&coordinate(&self.x, 32)?)),
            _ => return Err("not an RSA, P-256, P-384 or Ed25519 key"),
        };
        let algorithms = match &self.alg {
            None => fitting.to_vec(),
            Some(only) => vec![
                only.parse()
                    .ok()
                    .filter(|only| fitting.contains(only))
                    .ok_or("its alg is no signature algorithm for such a key")?,
            ],
        };
        let identity = serde_json::json!([self.kid, self.alg, self.n, self.e, self.x, self.y]).to_string();
        let fingerprint = KeyFingerprint(Sha256::digest(identity).into());
        Ok(SigningKey { id: self.kid, algorithms, public, fingerprint })
    }

    fn rsa(&self) -> Result<DecodingKey, &'static str> {
        let (modulus, exponent) = (integer(&self.n)?, integer(&self.e)?);
        let bits = modulus.first().map_or(0, |top| modulus.len() * 8 - top.leading_zeros() as usize);
        if !RSA_BITS.contains(&bits) {
            return Err("an RSA key must have 2048 to 8192 bits");
        }
        Ok(DecodingKey::from_rsa_raw_components(&modulus, &exponent))
    }

    fn curve_point(&self, width: usize) -> Result<DecodingKey, &'static str> {
        const UNCOMPRESSED: u8 = 4;
        let point = [vec![UNCOMPRESSED], coordinate(&self.x, width)?, coordinate(&self.y, width)?].concat();
        Ok(DecodingKey::from_ec_der(&point))
    }
}

/// Big-endian, without the leading zero that Java's issuers write (RFC 7518, 6.3.1.1).
fn integer(encoded: &Option<String>) -> Result<Vec<u8>, &'static str> {
    let encoded = encoded.as_deref().ok_or(MALFORMED)?.trim_end_matches('=');
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MALFORMED)?;
    Ok(bytes.into_iter().skip_while(|&byte| byte == 0).collect())
}

fn coordinate(encoded: &Option<String>, width: usize) -> Result<Vec<u8>, &'static str> {
    let significant = integer(encoded)?;
    Ok([vec![0; width.checked_sub(significant.len()).ok_or(MALFORMED)?], significant].concat())
}
