//! A route's path, such as `/projects/{project}/jobs/{id}:cancel`.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::target::{self, MAX_PATH_BYTES, Target};
use crate::domain::Invalid;
use crate::domain::identifier::is_token;

/// This also bounds how deep matching recurses.
pub const MAX_SEGMENTS: usize = 64;
const MAX_NAME_BYTES: usize = 128;
/// See [`Pattern::looseness`].
pub(super) const REST_RANK: u8 = 3;

/// What a route may spell out although a client has to escape it. Non-ASCII text is implied.
const ESCAPED_BY_CLIENTS: &AsciiSet = &CONTROLS.add(b' ');

#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    segments: Vec<Segment>,
    is_prefix: bool,
}

/// Literals and suffixes are decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Segment {
    /// Empty after a trailing slash.
    Literal(String),
    Parameter {
        name: String,
        suffix: String,
    },
    Rest {
        name: String,
    },
}

impl Segment {
    pub fn is_rest(&self) -> bool {
        matches!(self, Self::Rest { .. })
    }
}

impl Pattern {
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The names of the parameters that stand for one segment.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Parameter { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The names of all parameters.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Parameter { name, .. } | Segment::Rest { name } => Some(name.as_str()),
            Segment::Literal(_) => None,
        })
    }

    /// What `parameter` stands for in a decoded path that matches.
    pub fn value_of<'p>(&self, parameter: &str, path: &'p str) -> Option<&'p str> {
        let path = path.strip_prefix('/')?;
        self.segments.iter().enumerate().find_map(|(before, segment)| {
            let after = self.segments.len() - before - 1;
            match segment {
                Segment::Rest { name } if name == parameter => {
                    path.splitn(before + 1, '/').last()?.rsplitn(after + 1, '/').last()
                }
                Segment::Parameter { name, suffix } if name == parameter => {
                    let follows_rest = self.segments.iter().take(before).any(Segment::is_rest);
                    let text = if follows_rest { path.rsplit('/').nth(after) } else { path.split('/').nth(before) };
                    text?.strip_suffix(suffix.as_str())
                }
                _ => None,
            }
        })
    }

    /// A final `{**rest}` may stand for nothing, so its route also has the path before it, with and without a slash.
    pub(super) fn prefixes(&self) -> Vec<Self> {
        let Some((before, _)) = self.text.rsplit_once("/{**") else { return Vec::new() };
        let parsed = [before, &format!("{before}/")].map(|text| text.parse().ok());
        parsed.into_iter().flatten().map(|prefix| Self { is_prefix: true, ..prefix }).collect()
    }

    pub fn is_prefix(&self) -> bool {
        self.is_prefix
    }

    pub fn has_final_slash(&self) -> bool {
        self.segments.len() > 1 && self.text.ends_with('/')
    }

    /// Each segment's place in the order of matching, without a final slash. A pattern's end comes last, and a
    /// prefix's after that, since it gives way to a route that spells the path out.
    pub(super) fn looseness(&self) -> Vec<u8> {
        let ranks = self.segments.iter().filter_map(|segment| match segment {
            Segment::Literal(text) => (!text.is_empty()).then_some(0),
            Segment::Parameter { suffix, .. } => Some(if suffix.is_empty() { 2 } else { 1 }),
            Segment::Rest { .. } => Some(REST_RANK),
        });
        ranks.chain([if self.is_prefix { 5 } else { 4 }]).collect()
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_PATH_BYTES || text.matches('/').count() > MAX_SEGMENTS {
            return Err(Invalid(format!("a path has at most {MAX_SEGMENTS} segments and {MAX_PATH_BYTES} bytes")));
        }
        if text.contains('?') {
            return Err(Invalid::new("a path has no `?`; list the query's names under `query`"));
        }
        let relative = text.strip_prefix('/').ok_or_else(|| Invalid::new("a path starts with `/`"))?;
        check_plain(&as_sent(text))?;
        let segments = relative.split('/').map(segment).collect::<Result<Vec<_>, _>>()?;

        if segments.iter().filter(|segment| segment.is_rest()).count() > 1 {
            return Err(Invalid::new("a path has at most one `{*name}`, or nothing would say where the first ends"));
        }
        let mut names = Vec::new();
        for segment in &segments {
            let (Segment::Parameter { name, .. } | Segment::Rest { name }) = segment else { continue };
            if names.contains(&name) {
                return Err(Invalid(format!("the parameter `{name}` is there twice; rename one")));
            }
            names.push(name);
        }
        if text.rsplit_once('/').is_some_and(|(before, _)| before.contains("/{**")) {
            return Err(Invalid::new("`{**rest}` can only end a path; before that, write `{*name}`"));
        }
        Ok(Self { text: text.to_owned(), segments, is_prefix: false })
    }
}

fn segment(text: &str) -> Result<Segment, Invalid> {
    let Some((name, suffix)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
        // Other routers' spellings would be taken literally, and the route would silently never match.
        return match text.as_bytes() {
            [b'*', ..] => Err(Invalid::new("write `{name}` for one segment, `{*rest}` for all the rest, or `%2A`")),
            [b':' | b'<', ..] => Err(Invalid::new("write a parameter as `{name}`, or escape the `:` or `<`")),
            _ => literal(text).map(Segment::Literal),
        };
    };
    match name.strip_prefix("**").or(name.strip_prefix('*')) {
        Some(name) if suffix.is_empty() => Ok(Segment::Rest { name: parameter_name(name)? }),
        Some(_) => Err(Invalid::new("nothing can follow `{*rest}` in its segment")),
        None => Ok(Segment::Parameter { name: parameter_name(name)?, suffix: literal(suffix)? }),
    }
}

fn parameter_name(name: &str) -> Result<String, Invalid> {
    // `{id:int}` is a constraint elsewhere, and would be none here.
    if is_token(name, MAX_NAME_BYTES) && !name.contains(':') {
        Ok(name.to_owned())
    } else {
        Err(Invalid(format!("a parameter's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, '.', '_' or '-'")))
    }
}

fn literal(text: &str) -> Result<String, Invalid> {
    if text.contains(['{', '}']) {
        return Err(Invalid::new("a segment holds at most one parameter, at its start, as in `{id}` or `{id}:cancel`"));
    }
    target::decode(&as_sent(text)).map(String::from).map_err(unreachable_path)
}

/// What only `path_allows` or a parameter admits has no place in a route's own text.
fn check_plain(sent: &str) -> Result<(), Invalid> {
    let target = Target::parse(sent).map_err(unreachable_path)?;
    if !target.needs.is_empty() || target.path.contains('%') {
        return Err(Invalid::new(
            "a route's path has no `//`, `;`, backslash, `%2F` or `%25`; to admit such requests, see `path_allows`",
        ));
    }
    if target::decode_needed(sent) != Ok(target.path) {
        return Err(Invalid::new("write a letter, a digit, `-`, `.`, `_` or `~` as itself, not as an escape"));
    }
    Ok(())
}

fn as_sent(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_BY_CLIENTS).collect()
}

fn unreachable_path(why: &str) -> Invalid {
    Invalid(format!("every request for it would be refused, because {why}"))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
