//! From JSON to CEL values, in one pass that builds only what the rules read.
//!
//! A prompt of 16 MiB beside `args.model` is thus checked and skipped. Every number is a double, as in CEL's own mapping.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use cel::common::types::{CelBool, CelDouble, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::Val;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::names::{Name, loosely};
use super::number;
use super::reads::{Extent, Part};
use super::unreadable::Unreadable;

const MAX_DEPTH: usize = 64;
/// Each takes up to about 150 bytes.
pub const MAX_VALUES: usize = 50_000;

pub type Value<'v> = Box<dyn Val + 'v>;

/// `words` are those of the expressions that read `part`. Where it `came_as_text`, a `!` may stand for any byte.
pub fn read<'v>(json: &'v [u8], part: &Part, words: &[Name], came_as_text: bool) -> Result<Value<'v>, Unreadable> {
    let rest = str::from_utf8(json).map_err(|_| Unreadable::NotJson)?;
    let mut reader = Reader { rest, words, came_as_text, values: 0, hasher: RandomState::new(), names: Vec::new() };
    let value = reader.value(Some(part), 0)?;
    value.filter(|_| reader.peek().is_none()).ok_or(Unreadable::NotJson)
}

pub fn map_of<'v>(members: impl IntoIterator<Item = (Cow<'v, str>, Value<'v>)>) -> Value<'v> {
    let members = members.into_iter().map(|(name, value)| (CelMapKey::String(name.into()), value));
    Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
}

pub fn text<'v>(text: impl Into<Cow<'v, str>>) -> Value<'v> {
    Box::new(CelString::from(text.into()))
}

/// Decides, name by name, what is read of one object's members.
pub struct Members<'p> {
    part: &'p Part,
    words: &'p [Name],
    loosely: fn(&str) -> String,
    /// By their loose form.
    seen: HashMap<String, String>,
}

impl<'p> Members<'p> {
    pub fn of(part: &'p Part, words: &'p [Name]) -> Self {
        Self { part, words, loosely, seen: HashMap::new() }
    }

    /// For names that backends confuse in more ways than those of JSON.
    pub fn compared(self, loosely: fn(&str) -> String) -> Self {
        Self { loosely, ..self }
    }

    /// `None` for a member that no rule can tell from an absent one.
    pub fn part_for(&mut self, name: &str) -> Result<Option<&'p Part>, Unreadable> {
        let Part { extent, members, .. } = self.part;
        let words = if *extent >= Extent::Names { self.words } else { &[] };
        let known = || members.iter().map(|(known, _)| known).chain(words);
        let loose = (self.loosely)(name);
        let is_known = known().any(|known| known.exact == name);
        if !is_known && let Some(known) = known().find(|known| known.loose == loose) {
            return Err(Unreadable::Lookalike(known.exact.clone()));
        }
        if (is_known || *extent >= Extent::Names)
            && let Some(earlier) = self.seen.insert(loosely(name), name.to_owned())
        {
            return Err(if earlier == name { Unreadable::RepeatedName } else { Unreadable::AlikeNames });
        }
        Ok(match members.iter().find(|(known, _)| known.exact == name) {
            _ if *extent == Extent::Whole => Some(Part::WHOLE),
            Some((_, part)) => Some(part),
            None => (*extent >= Extent::Size).then_some(Part::NOTHING),
        })
    }
}

/// serde_json reads each string and number, but cannot both walk the nesting in one pass and keep a number's text.
struct Reader<'v, 'p> {
    rest: &'v str,
    words: &'p [Name],
    came_as_text: bool,
    values: usize,
    hasher: RandomState,
    /// Of the names in the objects that are still open. A set of the names themselves would outgrow the body.
    names: Vec<u64>,
}

#[derive(Deserialize)]
struct Text<'v>(#[serde(borrow)] Cow<'v, str>);

impl<'v, 'p> Reader<'v, 'p> {
    /// With no `part`, the value is only checked.
    fn value(&mut self, part: Option<&'p Part>, depth: usize) -> Result<Option<Value<'v>>, Unreadable> {
        self.values += usize::from(part.is_some());
        if self.values > MAX_VALUES {
            return Err(Unreadable::TooManyValues(MAX_VALUES));
        }
        match (self.peek(), part) {
            (Some(b'{' | b'['), _) if depth == MAX_DEPTH => Err(Unreadable::TooDeep(MAX_DEPTH)),
            (Some(b'{'), _) => self.object(part, depth + 1),
            (Some(b'['), _) => self.list(part, depth + 1),
            (_, None) => self.scalar::<&RawValue>().map(|_| None),
            (Some(b'"'), Some(_)) => Ok(Some(text(self.text(true)?))),
            (_, Some(part)) => Ok(Some(match self.scalar::<&RawValue>()?.get() {
                "null" => Box::new(CelNull),
                word @ ("true" | "false") => Box::new(CelBool::from(word == "true")),
                // Only that it is a number can matter.
                _ if part.extent < Extent::Whole => Box::new(CelDouble::from(0.0)),
                digits => Box::new(CelDouble::from(number::exact(digits).ok_or(Unreadable::InexactNumber)?)),
            })),
        }
    }

    fn object(&mut self, part: Option<&'p Part>, depth: usize) -> Result<Option<Value<'v>>, Unreadable> {
        let (first, mut kept) = (self.names.len(), Vec::new());
        let mut members = part.map(|part| Members::of(part, self.words));
        self.each(b'}', |reader| {
            let name = reader.text(part.is_some())?;
            reader.expect(b':')?;
            reader.names.push(reader.hasher.hash_one(&name));
            let part = members.as_mut().map(|members| members.part_for(&name)).transpose()?.flatten();
            kept.extend(reader.value(part, depth)?.map(|value| (name, value)));
            Ok(())
        })?;
        let names = self.names.get_mut(first..).unwrap_or_default();
        names.sort_unstable();
        if !names.is_sorted_by(|one, next| one < next) {
            return Err(Unreadable::RepeatedName);
        }
        self.names.truncate(first);
        Ok(part.map(|_| map_of(kept)))
    }

    fn list(&mut self, part: Option<&'p Part>, depth: usize) -> Result<Option<Value<'v>>, Unreadable> {
        let item = part.and_then(|part| match part.extent {
            Extent::Whole => Some(Part::WHOLE),
            extent => part.items.as_deref().or((extent >= Extent::Size).then_some(Part::NOTHING)),
        });
        let mut kept = Vec::new();
        self.each(b']', |reader| reader.value(item, depth).map(|value| kept.extend(value)))?;
        Ok(part.map(|_| Box::new(CelList::from(kept)) as Value<'v>))
    }

    /// From the opening bracket to `close`.
    fn each(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<(), Unreadable>) -> Result<(), Unreadable> {
        self.skip(1);
        if self.peek() != Some(close) {
            item(self)?;
            while self.expect(b',').is_ok() {
                item(self)?;
            }
        }
        self.expect(close)
    }

    fn text(&mut self, is_read: bool) -> Result<Cow<'v, str>, Unreadable> {
        let before = self.rest;
        let Text(text) = if self.peek() == Some(b'"') { self.scalar()? } else { return Err(Unreadable::NotJson) };
        let written = before.get(..before.len() - self.rest.len()).unwrap_or(before);
        if is_read && self.came_as_text && written.contains('!') { Err(Unreadable::MaybeAltered) } else { Ok(text) }
    }

    fn scalar<T: Deserialize<'v>>(&mut self) -> Result<T, Unreadable> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next().and_then(Result::ok).ok_or(Unreadable::NotJson)?;
        self.skip(values.byte_offset());
        Ok(value)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Unreadable> {
        (self.peek() == Some(byte)).then(|| self.skip(1)).ok_or(Unreadable::NotJson)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.skip(self.rest.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count());
        self.rest.bytes().next()
    }

    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest.get(bytes..).unwrap_or_default();
    }
}
