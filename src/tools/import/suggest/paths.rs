//! From the shapes of requests to the paths of routes.

use std::collections::{BTreeSet, HashMap};

use super::Seen;
use crate::registry::Route;
use crate::registry::pattern::Segment;
use crate::registry::shape::ID;

/// So many different words in one place, with the same path around them, are names of things.
const NAMES_INSIDE_A_PATH: usize = 4;
/// At the end of a path, an API has many words of its own.
const NAMES_AT_THE_END: usize = 20;

/// How many of the first `segments` fit `route`, and how many of those are its literals.
pub fn likeness(segments: &[String], route: &Route) -> (usize, usize) {
    let fitting = segments.iter().zip(route.path.segments()).take_while(|(seen, known)| match known {
        Segment::Literal(text) => text == *seen,
        Segment::Parameter { suffix, .. } => seen.len() > suffix.len() && seen.ends_with(suffix.as_str()),
        Segment::Rest { .. } => false,
    });
    let (all, literals) = fitting.fold((0, 0), |(all, literals), (_, known)| {
        (all + 1, literals + usize::from(matches!(known, Segment::Literal(_))))
    });
    // A route such as `/{page}` fits everything, and says nothing.
    if literals == 0 { (0, 0) } else { (all, literals) }
}

/// Where the likest route has a parameter, so has this path: beside `/shops/{shop}/orders`, the request
/// `/shops/north/stock` is `/shops/{shop}/stock`.
pub fn adopt_parameters(seen: &mut Seen, routes: &[&Route]) {
    let Some(likest) = routes.iter().max_by_key(|route| likeness(&seen.segments, route)) else { return };
    let (fitting, _) = likeness(&seen.segments, likest);
    let last = seen.segments.len() - 1;
    for (place, (segment, known)) in seen.segments.iter_mut().zip(likest.path.segments()).enumerate().take(fitting) {
        let Segment::Parameter { name, .. } = known else { continue };
        // A last word is as likely an action, as in `/jobs/search`.
        if place < last || segment.starts_with(ID) || segment.contains(':') {
            let verb = segment.find(':').and_then(|colon| segment.get(colon..)).unwrap_or_default();
            *segment = format!("{{{name}}}{verb}");
        }
    }
}

/// Folds what looks like a word but varies like an id, as in `/users/ada/keys` and `/users/grace/keys`.
pub fn fold_names(all: &mut [Seen]) {
    let longest = all.iter().map(|seen| seen.segments.len()).max().unwrap_or_default();
    for place in 1..longest {
        let around = |seen: &Seen| {
            let mut others = seen.segments.clone();
            let word = std::mem::take(others.get_mut(place).filter(|it| !it.is_empty() && !it.contains(['{', ':']))?);
            Some(((seen.service.clone(), seen.host.clone(), others), word))
        };
        let mut words = HashMap::<_, BTreeSet<String>>::new();
        for (context, word) in all.iter().filter_map(around) {
            words.entry(context).or_default().insert(word);
        }
        for seen in all.iter_mut() {
            let enough = if place + 1 == seen.segments.len() { NAMES_AT_THE_END } else { NAMES_INSIDE_A_PATH };
            let Some((context, word)) = around(seen) else { continue };
            if let Some(segment) = seen.segments.get_mut(place)
                && words.get(&context).is_some_and(|found| found.len() >= enough)
            {
                ID.clone_into(segment);
                seen.folded_words.push(word);
            }
        }
    }
}

/// Gives each `{id}` a name that no other parameter of the path has.
pub fn join(segments: &[String]) -> String {
    let mut ids = 0;
    let named = segments.iter().map(|segment| {
        let Some(suffix) = segment.strip_prefix(ID) else { return format!("/{segment}") };
        loop {
            ids += 1;
            let name = if ids == 1 { ID.to_owned() } else { format!("{{id{ids}}}") };
            if ids == 1 || !segments.iter().any(|other| other.starts_with(&name)) {
                return format!("/{name}{suffix}");
            }
        }
    });
    named.collect()
}
