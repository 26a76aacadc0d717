//! `credentials:`, which says where in a request a route looks for the credential.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::{Field, Scope};
use crate::domain::carrier::{Carrier, Carriers};
use crate::domain::headers;
use crate::domain::identifier::is_token;
use crate::registry::mapping::mapping;
use crate::registry::mistake::Mistakes;

const MAX_CARRIERS: usize = 8;
const CHOICES: &str = "bearer, basic, bare, websocket_protocol, session, peer, {header: NAME} or {scheme: NAME}";

mapping!(NamedEntry, "an entry of `credentials`" { header: String, scheme: String, });

#[derive(Clone)]
pub enum CarrierEntry {
    Word(String),
    Named(Box<NamedEntry>),
}

impl Field for Carriers {
    const NAME: &'static str = "credentials";
    type Written = Vec<Spanned<CarrierEntry>>;

    fn check(written: &Spanned<Self::Written>, scope: &mut Scope<'_>) -> Self {
        if !(1..=MAX_CARRIERS).contains(&written.value.len()) {
            scope.mistakes.add(written.referenced, format!("`credentials` lists 1 to {MAX_CARRIERS} of: {CHOICES}"));
        }
        let mut carriers = Vec::new();
        for entry in written.value.iter().take(MAX_CARRIERS) {
            match carrier(entry, scope.mistakes) {
                Some(carrier) if carriers.contains(&carrier) => {
                    scope.mistakes.add(entry.referenced, "this is there twice; remove one");
                }
                carrier => carriers.extend(carrier),
            }
        }
        Self(carriers)
    }
}

fn carrier(entry: &Spanned<CarrierEntry>, mistakes: &mut Mistakes) -> Option<Carrier> {
    let known = match &entry.value {
        CarrierEntry::Word(word) => match word.as_str() {
            "bearer" => Some(Carrier::Bearer),
            "basic" => Some(Carrier::Basic),
            "websocket_protocol" => Some(Carrier::WebsocketProtocol),
            "bare" => Some(Carrier::Bare),
            "session" => Some(Carrier::Session),
            "peer" => Some(Carrier::Peer),
            _ => None,
        },
        CarrierEntry::Named(fields) => {
            fields.report_unknown_fields(mistakes);
            match (&fields.header, &fields.scheme) {
                (Some(name), None) => return mistakes.check(name, header_name).map(Carrier::Header),
                (None, Some(name)) => return mistakes.check(name, scheme_name).map(Carrier::Scheme),
                _ => None,
            }
        }
    };
    known.or_else(|| mistakes.instead(entry.referenced, format!("an entry of `credentials` is {CHOICES}")))
}

fn scheme_name(text: &str) -> Result<String, String> {
    match text.to_ascii_lowercase() {
        word if word == "bearer" || word == "basic" => Err(format!("write just `{word}`")),
        name if is_token(&name, 32) => Ok(name),
        _ => Err("a scheme is the one word before the token, such as Token or ApiKey".to_owned()),
    }
}

fn header_name(text: &str) -> Result<String, String> {
    let name = headers::check_name(text)?;
    if headers::has_another_job(&name) {
        Err("this header has another job; name one such as x-api-key, or for `authorization` use `bearer`, `basic`, `bare` or `scheme`".to_owned())
    } else {
        Ok(name)
    }
}

impl<'de> Deserialize<'de> for CarrierEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CarrierVisitor)
    }
}

struct CarrierVisitor;

impl<'de> Visitor<'de> for CarrierVisitor {
    type Value = CarrierEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(CHOICES)
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<CarrierEntry, E> {
        Ok(CarrierEntry::Word(word.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<CarrierEntry, A::Error> {
        Box::deserialize(MapAccessDeserializer::new(map)).map(CarrierEntry::Named)
    }
}
