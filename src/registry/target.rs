//! A request's path, and what in it a proxy or a backend could read in another way.

use std::borrow::Cow;

use super::fields::path_allows::{Allowance, PathAllows};

pub const MAX_PATH_BYTES: usize = 8 * 1024;
const MAX_QUERY_BYTES: usize = 32 * 1024;

/// Stands for `%2F` in a decoded path, so that it stays inside its segment. No request can hold it.
pub const ESCAPED_SLASH: u8 = 1;
/// Matches a parameter and never a literal. No request can hold it either.
pub const OPAQUE: u8 = 2;

type Decoded<'a> = Result<Cow<'a, str>, &'static str>;

#[derive(Debug)]
pub struct Target<'a> {
    /// As it was sent.
    pub raw: &'a str,
    /// Decoded once.
    pub path: Cow<'a, str>,
    pub query: &'a str,
    /// What a route must allow to take this path.
    pub needs: PathAllows,
}

impl<'a> Target<'a> {
    /// Refuses what no route can allow.
    pub fn parse(target: &'a str) -> Result<Self, &'static str> {
        let (raw, query) = target.split_once('?').unwrap_or((target, ""));
        if raw.len() > MAX_PATH_BYTES {
            return Err("the path is longer than 8 KiB");
        }
        if query.len() > MAX_QUERY_BYTES {
            return Err("the query is longer than 32 KiB");
        }
        // Some backends stop reading there, and some do not.
        if target.contains('#') {
            return Err("the path or query has a `#`");
        }
        if !raw.starts_with('/') {
            return Err("the path does not start with `/`");
        }
        let (mut needs, mut previous) = (PathAllows::default(), 0);
        for (position, byte) in raw.bytes().enumerate() {
            match byte {
                b'/' if previous == b'/' => needs.add(Allowance::EmptySegment),
                b';' => needs.add(Allowance::Semicolon),
                b'\\' => needs.add(Allowance::EncodedSlash),
                b'%' if escape_at(raw, position).is_none() => {
                    return Err("the path has a `%` that two hex digits do not follow");
                }
                _ if byte.is_ascii_graphic() => {}
                _ => return Err("the path has a space, a control byte or a non-ASCII byte"),
            }
            previous = byte;
        }
        let path = decode(raw)?;
        if let Cow::Owned(decoded) = &path {
            let is_encoded_twice = !decode(decoded).is_ok_and(|again| again == *decoded);
            if is_encoded_twice || decoded.contains([char::from(ESCAPED_SLASH), '\\']) {
                needs.add(Allowance::EncodedSlash);
            }
        }
        check_dots(&path)?;
        Ok(Self { raw, path, query, needs })
    }
}

/// Undoes one layer of escapes. A `%` that starts none is kept.
pub fn decode(raw: &str) -> Decoded<'_> {
    decode_with(raw, |byte| byte, strict_text)
}

/// As [`decode`], for text that may already be decoded. The `%ef` of `100%effort` then gives a harmless stray byte.
pub fn decode_again(text: &str) -> Decoded<'_> {
    decode_with(text, |byte| byte, lossy_text)
}

/// As [`decode`], but each needless escape becomes [`OPAQUE`]. Routers that compare before they
/// decode see no letter in `%61`, so it may stand only where any text would do.
pub fn decode_needed(raw: &str) -> Decoded<'_> {
    let hide_needless = |byte: u8| if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) { OPAQUE } else { byte };
    decode_with(raw, hide_needless, strict_text)
}

fn decode_with(raw: &str, replace: impl Fn(u8) -> u8, to_text: fn(Vec<u8>) -> Option<String>) -> Decoded<'_> {
    const CONTROL: &str = "the path has an escaped control character";
    if !raw.contains('%') {
        return Ok(raw.into());
    }
    let (mut decoded, mut position) = (Vec::with_capacity(raw.len()), 0);
    while let Some(&byte) = raw.as_bytes().get(position) {
        let escaped = escape_at(raw, position);
        decoded.push(match escaped {
            Some(b'/') => ESCAPED_SLASH,
            Some(byte) if byte.is_ascii_control() => return Err(CONTROL),
            Some(byte) => replace(byte),
            None if is_utf16_escape_at(raw, position) => return Err("the path has a `%u` escape"),
            None => byte,
        });
        position += if escaped.is_some() { 3 } else { 1 };
    }
    let text = to_text(decoded).ok_or("the path's escapes are not UTF-8")?;
    if text.contains(|c: char| c.is_control() && !c.is_ascii()) { Err(CONTROL) } else { Ok(text.into()) }
}

fn strict_text(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8(bytes).ok()
}

/// A lenient decoder reads the overlong `%c0%ae` as a dot. Every overlong form of ASCII has one of these bytes.
fn lossy_text(bytes: Vec<u8>) -> Option<String> {
    let is_overlong = bytes.utf8_chunks().any(|chunk| matches!(chunk.invalid(), [0x80 | 0x81 | 0xc0 | 0xc1, ..]));
    (!is_overlong).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

fn escape_at(text: &str, position: usize) -> Option<u8> {
    let digits = text.as_bytes().get(position..position + 3)?.strip_prefix(b"%")?;
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok()?;
    Some(u8::from_be_bytes(byte))
}

/// IIS and JavaScript's `unescape` read `%u002e` as a dot.
fn is_utf16_escape_at(text: &str, position: usize) -> bool {
    matches!(text.as_bytes().get(position..position + 6),
        Some([b'%', b'u' | b'U', digits @ ..]) if digits.iter().all(u8::is_ascii_hexdigit))
}

/// `..%3Bx` and `..%20` count too: a backend that decodes first may then cut or trim them to `..`.
pub fn check_dots(path: &str) -> Result<(), &'static str> {
    let is_dots = |segment: &str| matches!(segment.split([';', '?', '#']).next().map(str::trim), Some("." | ".."));
    if path.contains('.') && path.split('/').any(is_dots) { Err("the path has a `.` or `..` segment") } else { Ok(()) }
}

/// The host and the rest. A URL parser would tidy the very paths that the gate refuses.
pub fn split_url(text: &str) -> Option<(&str, &str)> {
    match text.strip_prefix("https://").or_else(|| text.strip_prefix("http://")) {
        Some(rest) => rest.split_at_checked(rest.find('/')?),
        None => text.starts_with('/').then_some(("", text)),
    }
}
