//! A token taken apart. Nothing in it is believed yet.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::domain::reason::Reason;
use crate::domain::{vocabulary, work};

/// The claims that pick an issuer's settings, which has to be done before the signature can be checked.
const OUTLINE: [&str; 7] = ["iss", "aud", "azp", "client_id", "token_use", "typ", "cnf"];
/// A longer list in an outline counts as no list of strings.
const MAX_LISTED: usize = 1_024;

vocabulary!(
    /// Asymmetric ones only: with `none` or an HMAC, a published key would let anyone sign.
    Algorithm, "an algorithm" {
    Rs256 = "RS256", Rs384 = "RS384", Rs512 = "RS512",
    Ps256 = "PS256", Ps384 = "PS384", Ps512 = "PS512",
    Es256 = "ES256", Es384 = "ES384", Es512 = "ES512", Es256K = "ES256K",
    EdDsa = "EdDSA", Ed25519 = "Ed25519",
    MlDsa44 = "ML-DSA-44", MlDsa65 = "ML-DSA-65", MlDsa87 = "ML-DSA-87",
});

pub struct Jwt<'a> {
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    payload: &'a str,
    pub signed: &'a str,
    pub signature: &'a str,
}

impl<'a> Jwt<'a> {
    /// Of the header only `alg`, `kid` and `crit` are read: `jku`, `jwk`, `x5u` and `x5c` would let
    /// a token bring its own key.
    pub fn parse(token: &'a str) -> Result<Self, Reason> {
        let (signed, signature) = token.rsplit_once('.').ok_or(Reason::TokenMalformed)?;
        let (header, payload) = signed.split_once('.').ok_or(Reason::TokenMalformed)?;
        let header = outline(header, &["alg", "kid", "crit"])?;
        // RFC 7515, 4.1.11: an extension marked critical must be understood, and we know none.
        if header.get("crit").is_some() {
            return Err(Reason::TokenMalformed);
        }
        let algorithm = text(&header, "alg")?.ok_or(Reason::TokenMalformed)?;
        let algorithm = algorithm.parse().map_err(|_| Reason::TokenAlgorithmRefused)?;
        let key_id = text(&header, "kid")?.filter(|id| !id.is_empty()).map(str::to_owned);
        Ok(Self { algorithm, key_id, payload, signed, signature })
    }

    /// An object with only the claims that pick an issuer, at little cost whatever the token holds.
    pub fn outline(&self) -> Result<Value, Reason> {
        outline(self.payload, &OUTLINE)
    }

    /// The claims as the issuer wrote them.
    pub fn json(&self) -> Result<Vec<u8>, Reason> {
        decode(self.payload)
    }

    /// An object with all the claims. It can take a hundred times the token's size, so check the signature first.
    pub fn claims(&self) -> Result<Value, Reason> {
        serde_json::from_slice(&self.json()?).ok().filter(Value::is_object).ok_or(Reason::TokenMalformed)
    }
}

pub fn issuer(claims: &Value) -> Option<&str> {
    claims.get("iss")?.as_str()
}

/// A member that is a string if it is there at all.
pub fn text<'a>(object: &'a Value, name: &str) -> Result<Option<&'a str>, Reason> {
    member(object, name).map(|value| value.as_str().ok_or(Reason::TokenMalformed)).transpose()
}

/// The claim that a setting names: by its literal name or, if that starts with `/`, as a JSON Pointer.
pub fn configured<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }
}

/// Some issuers write `null` for what they leave out.
pub fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.get(name).filter(|value| !value.is_null())
}

/// A string, or an array of nothing but strings.
pub fn strings(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(one) => Some(vec![one]),
        Value::Array(several) => several.iter().map(Value::as_str).collect(),
        _ => None,
    }
}

fn decode(part: &str) -> Result<Vec<u8>, Reason> {
    work::count(part.len());
    BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| Reason::TokenMalformed)
}

/// The members of an encoded object that have these names. Whatever nests deeper than a list of strings becomes `{}`.
fn outline(part: &str, names: &[&str]) -> Result<Value, Reason> {
    let json = decode(part)?;
    let mut reader = serde_json::Deserializer::from_slice(&json);
    let members = reader.deserialize_map(Named(names)).and_then(|members| reader.end().map(|()| members));
    let shallow = |raw: &RawValue| match raw.get().bytes().next() {
        Some(b'{') => None,
        Some(b'[') => raw.deserialize_seq(Strings).ok(),
        _ => serde_json::from_str(raw.get()).ok(),
    };
    let members = names.iter().zip(members.map_err(|_| Reason::TokenMalformed)?);
    Ok(members
        .filter_map(|(name, raw)| Some((*name, shallow(raw?).unwrap_or(Value::Object(Default::default())))))
        .collect())
}

/// Finds the last member with each name, as a full parse would, and skips the others.
struct Named<'n>(&'n [&'n str]);

impl<'de> Visitor<'de> for Named<'_> {
    type Value = Vec<Option<&'de RawValue>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = vec![None; self.0.len()];
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if let Some((_, place)) = self.0.iter().zip(&mut found).find(|(name, _)| **name == key) {
                *place = Some(value);
            }
        }
        Ok(found)
    }
}

struct Strings;

impl<'de> Visitor<'de> for Strings {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of strings")
    }

    /// The reader fails if any items are left.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element::<String>().transpose()).take(MAX_LISTED).collect()
    }
}
