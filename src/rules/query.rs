//! From a query to a CEL map of strings, with the same refusals as for JSON.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use super::json::{Members, Value, map_of, text};
use super::names::{Name, loosely_in_query};
use super::reads::{Extent, Part};
use super::unreadable::Unreadable;

pub fn read(query: &str, part: &Part, words: &[Name]) -> Result<Value<'static>, Unreadable> {
    // Some backends start another parameter there.
    if query.contains([';', '#']) {
        return Err(Unreadable::OddQuery);
    }
    let mut members = Members::of(part, words).compared(loosely_in_query);
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let name = decode(name)?;
        if !seen.insert(name.clone()) {
            return Err(Unreadable::RepeatedName);
        }
        // The rule may read `filter[state]` itself.
        Members::of(part, words).part_for(&name)?;
        if members.part_for(&name)?.is_some() {
            kept.push((name.into(), text(decode(value)?)));
        }
    }
    Ok(map_of(kept))
}

/// Rails and Laravel merge the query into the body's fields, and may let the query win.
pub fn check_apart_from_body(query: &str, body: &Part, words: &[Name]) -> Result<(), Unreadable> {
    let words = if body.extent >= Extent::Names { words } else { &[] };
    for pair in query.split(['&', ';']) {
        let name = pair.split('=').next().unwrap_or_default().replace('+', " ");
        let loose = loosely_in_query(&percent_decode_str(&name).decode_utf8_lossy());
        let mut known = body.members.iter().map(|(known, _)| known).chain(words);
        if let Some(known) = known.find(|known| !loose.is_empty() && known.loose == loose) {
            return Err(Unreadable::AlsoInQuery(known.exact.clone()));
        }
    }
    Ok(())
}

fn decode(raw: &str) -> Result<String, Unreadable> {
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    // The replacement character stands for a byte that was not UTF-8.
    if !raw.split('%').skip(1).all(is_escape) || raw.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Unreadable::OddQuery);
    }
    percent_decode_str(&raw.replace('+', " ")).decode_utf8().map(String::from).map_err(|_| Unreadable::OddQuery)
}
