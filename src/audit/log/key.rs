//! Ed25519 keys, written as c2sp.org/signed-note and Go's `sumdb/note` write them. A key's name is its log's origin.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::prelude::*;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::config::{SettingError, env};
use crate::domain::Invalid;
use crate::domain::secret::Secret;

pub const VARIABLE: &str = "TOLLBOOK_SIGNING_KEY_FILE";
const PRIVATE: &str = "PRIVATE+KEY+";
const ALGORITHM: u8 = 1;
const MAX_KEYS: usize = 4;

/// A log's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(String);

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Origin {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'+') {
            return Ok(Self(text.to_owned()));
        }
        Err(Invalid::new("an origin is 1 to 128 ASCII characters, with no space or +, such as example.com/audit"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    origin: Origin,
    public: Vec<u8>,
}

impl VerifierKey {
    pub fn origin(&self) -> &str {
        self.origin.as_str()
    }

    pub fn id(&self) -> Vec<u8> {
        let named = Sha256::new().chain_update(self.origin()).chain_update([b'\n', ALGORITHM]);
        named.chain_update(&self.public).finalize().into_iter().take(4).collect()
    }

    /// `ORIGIN+ID`, which is enough for a message.
    pub fn label(&self) -> String {
        format!("{}+{}", self.origin(), hex::encode(self.id()))
    }

    pub fn accepts(&self, text: &str, signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.public).verify(text.as_bytes(), signature).is_ok()
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}", self.label(), *encode(&self.public))
    }
}

impl serde::Serialize for VerifierKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for VerifierKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with(PRIVATE) {
            return Err(Invalid::new("that is the secret key; give the verifier key, which `keygen` printed"));
        }
        let key = decode(text).map(|(origin, public)| Self { origin, public: public.to_vec() });
        key.filter(|key| key.to_string() == text).ok_or_else(|| {
            Invalid::new("a verifier key is ORIGIN+ID+KEY, whole and unchanged, as `tollbook audit keygen` printed it")
        })
    }
}

pub struct SigningKey {
    pair: Ed25519KeyPair,
    pub verifier: VerifierKey,
}

impl SigningKey {
    /// The key, and the line for its file. With no origin it makes one up, which no other log has.
    pub fn generate(origin: Option<Origin>) -> anyhow::Result<(Self, Secret)> {
        let origin = origin.unwrap_or(Origin(format!("tollbook.localhost/{:016x}", getrandom::u64()?)));
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(seed.as_mut_slice())?;
        let key = Self::from_seed(origin, seed.as_slice()).ok_or_else(|| anyhow::anyhow!("could not make a key"))?;
        let line = format!("{PRIVATE}{}+{}\n", key.verifier.label(), *encode(seed.as_slice()));
        Ok((key, line.into()))
    }

    fn from_seed(origin: Origin, seed: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).ok()?;
        Some(Self { verifier: VerifierKey { origin, public: pair.public_key().as_ref().to_vec() }, pair })
    }

    fn parse(line: &str) -> Option<Self> {
        let rest = line.strip_prefix(PRIVATE)?;
        let (origin, seed) = decode(rest)?;
        Self::from_seed(origin, &seed).filter(|key| rest.starts_with(&format!("{}+", key.verifier.label())))
    }

    pub fn sign(&self, text: &str) -> Vec<u8> {
        self.pair.sign(text.as_bytes()).as_ref().to_vec()
    }
}

/// The keys in one file, a line each. All of them sign, which lets verifiers move from one to the next.
pub struct SigningKeys {
    pub origin: String,
    pub keys: Vec<SigningKey>,
}

impl SigningKeys {
    pub fn read(path: &Path) -> Result<Self, SettingError> {
        let text = env::read_secret_file(VARIABLE, path)?;
        let lines = text.expose().lines().map(str::trim).filter(|line| !line.is_empty());
        let mut keys = lines.map(SigningKey::parse).collect::<Option<Vec<_>>>().ok_or_else(|| {
            let fix = "names a file with a line that is no signing key; give one that `tollbook audit keygen` wrote";
            SettingError::new(VARIABLE, fix)
        })?;
        keys.dedup_by(|one, other| one.verifier == other.verifier);
        let origin = keys.first().map(|key| key.verifier.origin().to_owned()).unwrap_or_default();
        if keys.len() > MAX_KEYS || keys.iter().any(|key| key.verifier.origin() != origin) {
            return Err(SettingError::new(VARIABLE, format!("must hold at most {MAX_KEYS} keys, all of one origin")));
        }
        Ok(Self { origin, keys })
    }

    pub fn verifiers(&self) -> Vec<VerifierKey> {
        self.keys.iter().map(|key| key.verifier.clone()).collect()
    }
}

/// The directory that a key's file is in.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn encode(key: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(BASE64_STANDARD.encode(Zeroizing::new([[ALGORITHM].as_slice(), key].concat()).as_slice()))
}

/// Reads `ORIGIN+ID+KEY`, but for the id.
fn decode(text: &str) -> Option<(Origin, Zeroizing<Vec<u8>>)> {
    let (origin, rest) = text.split_once('+')?;
    let bytes = Zeroizing::new(BASE64_STANDARD.decode(rest.split_once('+')?.1).ok()?);
    let key = bytes.strip_prefix(&[ALGORITHM]).filter(|key| key.len() == 32)?;
    Some((origin.parse().ok()?, Zeroizing::new(key.to_vec())))
}
