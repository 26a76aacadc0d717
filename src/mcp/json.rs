//! JSON that every parser reads the same way.
//!
//! Parsers differ on which of two equal keys counts, so that is refused here. Numbers keep their text, since parsers
//! also round them differently. Go's matches keys without regard to case: whoever reads a key looks for its lookalikes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Malformed;
use crate::domain::work;

const MAX_DEPTH: usize = 64;
/// The memory that one tree may take beside its text. Tiny values take a hundred times their length.
const MAX_TREE_BYTES: usize = 32 * 1024 * 1024;
const VALUE_BYTES: usize = 96;
const OBJECT_BYTES: usize = 640;

pub type Object = BTreeMap<String, Json>;

/// It is written with its keys in order, so that equal values have equal text.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Json {
    Object(Object),
    Array(Vec<Json>),
    Text(String),
    /// A number, `true`, `false` or `null`.
    Literal(Box<RawValue>),
}

impl Json {
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader { rest: str::from_utf8(bytes).map_err(|_| Malformed::NotJson)?, room: MAX_TREE_BYTES };
        let json = reader.value(0)?;
        if reader.peek().is_none() { Ok(json) } else { Err(Malformed::NotJson) }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Literal(literal) if literal.get() == "null")
    }

    /// Whether `test` holds for this value or any inside it. It is given each one's key, if it has one.
    pub fn any<'j>(&'j self, key: Option<&'j str>, test: &mut impl FnMut(Option<&'j str>, &'j Self) -> bool) -> bool {
        work::count(1);
        test(key, self)
            || match self {
                Self::Object(members) => members.iter().any(|(key, value)| value.any(Some(key), test)),
                Self::Array(items) => items.iter().any(|item| item.any(None, test)),
                Self::Text(_) | Self::Literal(_) => false,
            }
    }
}

/// Going through upper case also joins `ſ` with `s`, as Go does.
pub fn fold_case(text: &str) -> String {
    text.to_lowercase().to_uppercase().to_lowercase()
}

/// The same for all keys that a lenient server could take for one another. A proxy that sends a body as text puts `!`
/// for each byte that is not UTF-8.
pub fn loosely(key: &str) -> String {
    fold_case(key).replace(|c: char| c.is_control() || "_-!".contains(c), "")
}

/// serde_json reads each string and number, but cannot both walk the nesting in one pass and keep a number's text.
struct Reader<'a> {
    rest: &'a str,
    /// What is left of [`MAX_TREE_BYTES`].
    room: usize,
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Result<Json, Malformed> {
        let first = self.peek();
        let bytes = VALUE_BYTES + if first == Some(b'{') { OBJECT_BYTES } else { 0 };
        self.room = self.room.checked_sub(bytes).ok_or(Malformed::TooManyValues)?;
        Ok(match first {
            Some(b'{' | b'[') if depth == MAX_DEPTH => return Err(Malformed::TooDeep),
            Some(b'{') => {
                let mut members = Object::new();
                self.items(b'{', b'}', |reader| {
                    let key = reader.text()?;
                    reader.expect(b':')?;
                    members.insert(key, reader.value(depth + 1)?).map_or(Ok(()), |_| Err(Malformed::RepeatedKey))
                })?;
                Json::Object(members)
            }
            Some(b'[') => {
                let mut items = Vec::new();
                self.items(b'[', b']', |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
                Json::Array(items)
            }
            Some(b'"') => Json::Text(self.text()?),
            _ => Json::Literal(self.scalar::<&RawValue>()?.to_owned()),
        })
    }

    fn items(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.expect(open)?;
        if self.peek() != Some(close) {
            item(self)?;
            while self.expect(b',').is_ok() {
                item(self)?;
            }
        }
        self.expect(close)
    }

    fn text(&mut self) -> Result<String, Malformed> {
        if self.peek() == Some(b'"') { self.scalar() } else { Err(Malformed::NotJson) }
    }

    fn scalar<T: Deserialize<'a>>(&mut self) -> Result<T, Malformed> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next().and_then(Result::ok).ok_or(Malformed::NotJson)?;
        self.skip(values.byte_offset());
        Ok(value)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Malformed> {
        (self.peek() == Some(byte)).then(|| self.skip(1)).ok_or(Malformed::NotJson)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.skip(self.rest.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count());
        self.rest.bytes().next()
    }

    fn skip(&mut self, bytes: usize) {
        work::count(bytes);
        self.rest = self.rest.get(bytes..).unwrap_or_default();
    }
}
