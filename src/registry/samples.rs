//! The most general paths that two patterns share.
//!
//! If a request goes to one route in the old registry and to another in the new, so does the most general
//! path that both match: any third route that took this path would take that request too.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::Route;
use super::pattern::{MAX_SEGMENTS, Segment};

/// Stands for any text. It is valid in a host and in a project id, and no real route spells it.
pub const ANY: &str = "any-7f3q";

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'?').add(b'#').add(b';');

/// The narrower of two hosts is the one that they share, if they share any.
pub fn shared_hosts(one: &Route, other: &Route) -> BTreeSet<String> {
    let hosts =
        [one, other].into_iter().filter_map(|route| Some(route.host.as_ref()?.replace('*', &format!("{ANY}_"))));
    Some(hosts.collect::<BTreeSet<_>>()).filter(|hosts| !hosts.is_empty()).unwrap_or_else(|| [String::new()].into())
}

/// One for each number of segments that can matter. The segments are decoded.
pub fn shared_paths(one: &[Segment], other: &[Segment]) -> Vec<Vec<String>> {
    let (longer, together) = (one.len().max(other.len()), one.len() + other.len());
    let lengths: Vec<_> = match [one, other].iter().find(|segments| !segments.iter().any(Segment::is_rest)) {
        Some(fixed) => vec![fixed.len()],
        // The last is longer than any route without a rest.
        None => (longer..=together).chain([together + MAX_SEGMENTS]).collect(),
    };
    let path = |length| {
        let pairs = stretched(one, length)?.into_iter().zip(stretched(other, length)?);
        pairs.enumerate().map(|(position, (a, b))| shared_segment(a, b, position)).collect()
    };
    lengths.into_iter().filter_map(path).collect()
}

/// With `*` for each part that stands for any text.
pub fn shown(sample: &str) -> String {
    let mut parts = sample.split(ANY);
    let first = parts.next().unwrap_or_default().to_owned();
    let mut text = parts.fold(first, |text, part| text + "*" + part.split_once('_').map_or(part, |(_, suffix)| suffix));
    while text.contains("/*/*/*/*/*") {
        text = text.replace("/*/*/*/*/*", "/*/*/*/*");
    }
    text
}

/// A segment as it is sent.
pub fn escaped(segment: &str) -> String {
    utf8_percent_encode(segment, ESCAPED).to_string()
}

/// With its rest repeated until it has `length` segments.
pub(super) fn stretched(segments: &[Segment], length: usize) -> Option<Vec<&Segment>> {
    let extra = length.checked_sub(segments.len())?;
    let repeated = segments.iter().flat_map(|it| std::iter::repeat_n(it, if it.is_rest() { extra + 1 } else { 1 }));
    Some(repeated.collect::<Vec<_>>()).filter(|all| all.len() == length)
}

/// Each position has its own text, so that a project which is read from another segment shows as another project.
fn shared_segment(one: &Segment, other: &Segment, position: usize) -> Option<String> {
    Some(match (one, other) {
        (Segment::Literal(a), Segment::Literal(b)) => (a == b).then(|| a.clone())?,
        // A rest takes a final slash too.
        (Segment::Literal(text), Segment::Rest { .. }) | (Segment::Rest { .. }, Segment::Literal(text)) => text.clone(),
        (Segment::Literal(text), open) | (open, Segment::Literal(text)) => {
            text.strip_suffix(suffix(open)).filter(|value| !value.is_empty()).map(|_| text.clone())?
        }
        _ => {
            let (a, b) = (suffix(one), suffix(other));
            let longer = if a.ends_with(b) { a } else { b.ends_with(a).then_some(b)? };
            format!("{ANY}{position}_{longer}")
        }
    })
}

fn suffix(segment: &Segment) -> &str {
    if let Segment::Parameter { suffix, .. } = segment { suffix } else { "" }
}
