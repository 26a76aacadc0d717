//! The secret under which API keys are hashed. It never reaches the database.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::Invalid;
use super::secret::Secret;

const MAX_PEPPERS: usize = 8;

/// 32 secret bytes, written as 43 characters of canonical unpadded base64url.
#[derive(Clone)]
pub(super) struct SecretBytes(pub(super) Zeroizing<[u8; 32]>);

impl SecretBytes {
    pub(super) const TEXT_LEN: usize = 43;

    pub(super) fn random() -> Result<Self, getrandom::Error> {
        let mut bytes = Zeroizing::new([0; 32]);
        getrandom::fill(bytes.as_mut())?;
        Ok(Self(bytes))
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        let decoded = BASE64_URL_SAFE_NO_PAD.decode_slice(text, bytes.as_mut()).ok()?;
        (decoded == bytes.len()).then_some(Self(bytes))
    }

    pub(super) fn encode(&self) -> Secret {
        BASE64_URL_SAFE_NO_PAD.encode(self.0.as_ref()).into()
    }
}

#[derive(Clone)]
pub struct Pepper {
    bytes: SecretBytes,
    fingerprint: String,
}

impl Pepper {
    /// A new pepper, as `TOLLBOOK_PEPPER` takes it.
    pub fn generate() -> Result<Secret, getrandom::Error> {
        Ok(SecretBytes::random()?.encode())
    }

    /// Hashes a key for which there is no pepper, so that it takes as long as any other.
    pub fn decoy() -> Self {
        Self::new(SecretBytes(Zeroizing::new([0; 32])))
    }

    fn new(bytes: SecretBytes) -> Self {
        let mut pepper = Self { bytes, fingerprint: String::new() };
        let mut fingerprint = pepper.digest(&[b"tollbook-pepper-fingerprint-v1"]).to_hex();
        fingerprint.truncate(16);
        pepper.fingerprint = fingerprint;
        pepper
    }

    /// 16 hex digits that say which pepper made a digest. Not a secret.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// A secret for another purpose, which tells nothing of this one.
    pub fn derive(&self, purpose: &str) -> Zeroizing<[u8; 32]> {
        self.digest(&[purpose.as_bytes()]).0
    }

    pub(super) fn digest(&self, parts: &[&[u8]]) -> Digest {
        #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
        let mut mac = Hmac::<Sha256>::new_from_slice(self.bytes.0.as_ref()).expect("any length");
        parts.iter().for_each(|part| mac.update(part));
        Digest(Zeroizing::new(mac.finalize().into_bytes().into()))
    }
}

/// The peppers in use. The first signs new keys.
#[derive(Clone, Default)]
pub struct Peppers(Vec<Pepper>);

impl Peppers {
    pub fn current(&self) -> Option<&Pepper> {
        self.0.first()
    }

    pub fn find(&self, fingerprint: &str) -> Option<&Pepper> {
        self.iter().find(|pepper| pepper.fingerprint == fingerprint)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pepper> {
        self.0.iter()
    }
}

impl FromStr for Peppers {
    type Err = Invalid;

    fn from_str(list: &str) -> Result<Self, Invalid> {
        let mut peppers = Self::default();
        for (position, text) in (1..).zip(list.split(',')) {
            let pepper = SecretBytes::decode(text.trim()).map(Pepper::new).ok_or_else(|| {
                Invalid(format!(
                    "entry {position} is not 32 bytes in unpadded base64url (43 characters); \
                     `tollbook pepper generate` makes one, and commas separate several"
                ))
            })?;
            if peppers.find(pepper.fingerprint()).is_some() {
                return Err(Invalid(format!("entry {position} repeats an earlier one; remove it")));
            }
            if position > MAX_PEPPERS {
                return Err(Invalid(format!("more than {MAX_PEPPERS} peppers; retire the old ones")));
            }
            peppers.0.push(pepper);
        }
        Ok(peppers)
    }
}

/// An HMAC-SHA-256 value, stored as 64 lower-case hex digits.
#[derive(Clone)]
pub struct Digest(Zeroizing<[u8; 32]>);

impl Digest {
    pub fn zero() -> Self {
        Self(Zeroizing::new([0; 32]))
    }

    /// Compares in constant time.
    pub fn matches(&self, other: &Self) -> bool {
        self.0.as_ref().ct_eq(other.0.as_ref()).into()
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    pub fn to_bytes(&self) -> [u8; 32] {
        *self.0
    }

    pub fn to_hex(&self) -> String {
        hex::encode(self.0.as_ref())
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut digest = Self::zero();
        match hex::decode_to_slice(text, digest.0.as_mut()) {
            Ok(()) if !text.bytes().any(|b| b.is_ascii_uppercase()) => Ok(digest),
            _ => Err(Invalid::new("a digest is 64 lower-case hex digits")),
        }
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[digest]")
    }
}
