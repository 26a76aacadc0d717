//! From a path template, as descriptions really write them, to a route's path.

use std::collections::{BTreeSet, HashSet};

const MAX_NAME_CHARS: usize = 64;
const SPANNING_CONSTRAINTS: [&str; 4] = [".*", ".+", "**", "path"];

const QUERY_DROPPED: &str = "what follows `?` or `#` in the path plays no part in matching";
const WIDENED: &str = "widened: a segment with text before or between its parameters now matches any text there";
const CONSTRAINT_DROPPED: &str = "widened: a parameter's pattern is not checked";
const SLASHES_DROPPED: &str =
    "narrowed: only one parameter of a path matches several segments, and only if nothing follows it in its segment";

#[derive(Default)]
pub struct Translated {
    pub text: String,
    /// Whether a parameter matches several segments because it is one of `multi_segment`.
    pub is_marked: bool,
    pub losses: BTreeSet<&'static str>,
    /// The old and new names of the parameters that stand for one whole value.
    renamed: Vec<(String, String)>,
    names: HashSet<String>,
}

/// A segment that is one parameter, perhaps with text after it.
struct Parameter<'t> {
    name: &'t str,
    constraint: &'t str,
    suffix: &'t str,
}

pub fn translate(template: &str, multi_segment: &[String]) -> Translated {
    let mut path = Translated::default();
    let template = split_outside_braces(template, &['?', '#']);
    if template.len() > 1 {
        path.losses.insert(QUERY_DROPPED);
    }
    let segments = split_outside_braces(template.first().unwrap_or(&""), &['/']);
    let expanded: Vec<_> = segments.iter().skip(1).flat_map(|segment| expand_resource_name(segment)).collect();
    let can_be_rest = |it: Parameter<'_>| it.suffix.is_empty() && it.spans_segments(multi_segment);
    let rest = expanded.iter().rposition(|segment| Parameter::of(segment).is_some_and(can_be_rest));
    for (position, segment) in expanded.iter().enumerate() {
        let segment = path.segment(segment, rest == Some(position), multi_segment);
        path.text.extend(["/", &segment]);
    }
    path
}

impl<'t> Parameter<'t> {
    fn of(segment: &'t str) -> Option<Self> {
        let (prefix, inside, suffix) = around_braces(segment)?;
        // `{a}.{b}` closes its first brace before it opens another, which `{id:[0-9]{3}}` does not.
        let is_compound = inside.split_once('}').is_some_and(|(first, _)| !first.contains('{'));
        let (name, constraint) = inside.split_once([':', '=']).unwrap_or((inside, ""));
        (prefix.is_empty() && !is_compound).then_some(Self { name, constraint, suffix })
    }

    /// `{proxy+}`, `{+path}`, `{path*}`, `{*path}`, `{path:.*}`, `{path:path}` and `{path=**}` do.
    fn spans_segments(&self, multi_segment: &[String]) -> bool {
        self.name.starts_with(['+', '*'])
            || self.name.ends_with(['+', '*'])
            || SPANNING_CONSTRAINTS.contains(&self.constraint)
            || multi_segment.iter().any(|marked| marked == self.name)
    }
}

impl Translated {
    /// What the first of `wanted` that stands for a project id, and nothing more, is now called.
    pub fn project_param(&self, wanted: &[String]) -> Option<String> {
        wanted.iter().find_map(|name| self.renamed.iter().find(|(old, _)| old == name)).map(|(_, new)| new.clone())
    }

    fn segment(&mut self, segment: &str, is_rest: bool, multi_segment: &[String]) -> String {
        let Some((_, inside, suffix)) = around_braces(segment) else { return segment.to_owned() };
        let Some(parameter) = Parameter::of(segment) else {
            self.losses.insert(WIDENED);
            return format!("{{{}}}{suffix}", self.fresh_name(inside));
        };
        let fresh = self.fresh_name(parameter.name);
        if !["", "*"].contains(&parameter.constraint) && !SPANNING_CONSTRAINTS.contains(&parameter.constraint) {
            self.losses.insert(CONSTRAINT_DROPPED);
        }
        if is_rest {
            self.is_marked = multi_segment.iter().any(|marked| marked == parameter.name);
            return format!("{{*{fresh}}}");
        }
        if parameter.spans_segments(multi_segment) {
            self.losses.insert(SLASHES_DROPPED);
        }
        self.renamed.push((parameter.name.to_owned(), fresh.clone()));
        format!("{{{fresh}}}{suffix}")
    }

    fn fresh_name(&mut self, text: &str) -> String {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
        let mut stem =
            words.filter(|word| word.contains(|c: char| c.is_ascii_alphanumeric())).collect::<Vec<_>>().join("_");
        stem.truncate(MAX_NAME_CHARS);
        let stem = if stem.is_empty() { "parameter" } else { &stem };
        let (mut name, mut number) = (stem.to_owned(), self.names.len());
        while !self.names.insert(name.clone()) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        name
    }
}

/// gRPC gateways write `{name=shelves/*/books/*}`, which is four segments.
fn expand_resource_name(segment: &str) -> Vec<String> {
    let resource = around_braces(segment).filter(|(prefix, inside, _)| prefix.is_empty() && !inside.contains('{'));
    let Some((name, template, suffix)) = resource.and_then(|(_, inside, suffix)| {
        inside
            .split_once('=')
            .filter(|(_, template)| template.contains('/'))
            .map(|(name, template)| (name, template, suffix))
    }) else {
        return vec![segment.to_owned()];
    };
    let mut collection = name;
    let mut segments = Vec::new();
    for part in template.split('/') {
        segments.push(match part {
            "*" | "**" => format!("{{{collection}={part}}}"),
            _ => {
                collection = part;
                part.to_owned()
            }
        });
    }
    if let Some(last) = segments.last_mut() {
        last.push_str(suffix);
    }
    segments
}

/// What is before the first `{`, from there to the last `}`, and after it.
fn around_braces(segment: &str) -> Option<(&str, &str, &str)> {
    let (prefix, rest) = segment.split_once('{')?;
    rest.rsplit_once('}').map(|(inside, suffix)| (prefix, inside, suffix))
}

fn split_outside_braces<'t>(text: &'t str, separators: &[char]) -> Vec<&'t str> {
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && separators.contains(&c)
    };
    text.split(is_separator).collect()
}
