//! A trie of path patterns. From the left, a literal beats a parameter with a suffix, which beats a
//! bare parameter, which beats `{*rest}`; what that leaves undecided cannot be inserted.

use std::collections::{BTreeSet, HashMap};

use super::pattern::{MAX_SEGMENTS, Segment};
use crate::domain::work;
use crate::support::letter_case::fold;

/// A route's position in the registry.
pub type RouteIndex = usize;

#[derive(Default)]
pub struct Tree {
    route: Option<(Registration, RouteIndex)>,
    /// Boxed, because most tables have one entry and room for four.
    literals: HashMap<Box<str>, Box<Tree>>,
    /// Sorted by the suffix read backwards. None ends another, so at most one fits a segment.
    suffixed: Vec<Suffixed>,
    parameter: Option<Box<Tree>>,
    rest: Option<Box<Tree>>,
    capitals: Option<Box<Capitals>>,
}

/// A node's literals and suffixes that folding changes: the folded text, and how it is written.
#[derive(Default)]
struct Capitals {
    literals: HashMap<String, BTreeSet<String>>,
    suffixes: BTreeSet<(String, String)>,
}

struct Suffixed {
    suffix: String,
    first_route: RouteIndex,
    tree: Tree,
}

/// How a route came to have a method and a path. Of two with the same ones, the lesser is kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Registration {
    /// The path is what comes before a `{**rest}`.
    pub is_prefix: bool,
    pub by_any_method: bool,
    /// A GET route serves HEAD too.
    pub by_get: bool,
}

/// Each variant holds the route that was there first.
#[derive(Debug, Clone, Copy)]
pub enum Conflict {
    SameRequests(RouteIndex),
    /// One suffix ends the other, as `.gz` does `.tar.gz`.
    OverlappingSuffix(RouteIndex),
}

impl Tree {
    /// `path` is decoded, and is what follows a `/`.
    pub fn find(&self, path: &str) -> Option<RouteIndex> {
        let (segment, tail) = first_segment(path);
        let descend = |child: &Self| tail.map_or(child.route(), |tail| child.find(tail));

        let by_literal = self.literals.get(segment).and_then(|child| descend(child));
        if segment.is_empty() {
            return by_literal;
        }
        by_literal
            .or_else(|| self.ending(segment).filter(|end| end.suffix != segment).and_then(|end| descend(&end.tree)))
            .or_else(|| self.parameter.as_deref().and_then(descend))
            .or_else(|| self.rest.as_ref()?.find_after_rest(path))
    }

    fn find_after_rest(&self, path: &str) -> Option<RouteIndex> {
        self.endings(path).find_map(|ending| self.find(ending)).or(self.route())
    }

    /// Shows `visit` the routes that a folded path matches, the closest first, until it returns true. Of literals
    /// that differ only in letter case a router could prefer any, so all of those are searched even then.
    pub fn visit_folded(&self, path: &str, visit: &mut dyn FnMut(RouteIndex) -> bool) -> bool {
        let (segment, tail) = first_segment(path);
        let mut descend = |child: &Self| match tail {
            Some(tail) => child.visit_folded(tail, visit),
            None => child.route().is_some_and(&mut *visit),
        };
        let capitals = self.capitals.as_deref();
        let written = capitals.and_then(|it| it.literals.get(segment)).into_iter().flatten().map(String::as_str);
        let literals = written.chain([segment]).filter_map(|text| self.literals.get(text));
        let is_done = literals.fold(false, |is_done, child| descend(child) | is_done);
        if is_done || segment.is_empty() {
            return is_done;
        }
        let fits = |suffix: &str| segment.len() > suffix.len() && segment.ends_with(suffix);
        let written = capitals.iter().flat_map(|it| &it.suffixes).filter(|(folded, _)| fits(folded));
        let plain = self.ending(segment).filter(|end| fits(&end.suffix));
        let suffixed = written.filter_map(|(_, text)| self.ending(text)).chain(plain);
        suffixed.fold(false, |is_done, end| descend(&end.tree) | is_done)
            || self.parameter.as_deref().is_some_and(descend)
            || self.rest.as_ref().is_some_and(|rest| {
                rest.endings(path).any(|ending| rest.visit_folded(ending, visit)) || rest.route().is_some_and(visit)
            })
    }

    /// What may follow a `{*rest}` in `path`. It takes as few segments as it can, so the longest comes first.
    fn endings<'p>(&self, path: &'p str) -> impl Iterator<Item = &'p str> + use<'p> {
        let is_last = self.literals.is_empty() && self.suffixed.is_empty() && self.parameter.is_none();
        let slashes: Vec<_> = path.rmatch_indices('/').take(if is_last { 0 } else { MAX_SEGMENTS }).collect();
        slashes.into_iter().rev().filter_map(|(slash, _)| path.get(slash + 1..))
    }

    fn route(&self) -> Option<RouteIndex> {
        self.route.map(|(_, route)| route)
    }

    /// A conflict leaves the tree as it was.
    pub fn insert(
        &mut self,
        segments: &[Segment],
        route: RouteIndex,
        registration: Registration,
    ) -> Result<(), Conflict> {
        let Some((segment, tail)) = segments.split_first() else {
            match self.route {
                Some((same, other)) if same == registration => return Err(Conflict::SameRequests(other)),
                Some((closer, _)) if closer < registration => {}
                _ => self.route = Some((registration, route)),
            }
            return Ok(());
        };
        self.note_capitals(segment);
        let child = match segment {
            Segment::Literal(text) => self.literals.entry(text.as_str().into()).or_default(),
            Segment::Parameter { suffix, .. } if suffix.is_empty() => self.parameter.get_or_insert_default(),
            Segment::Parameter { suffix, .. } => return self.insert_suffixed(suffix, tail, route, registration),
            Segment::Rest { .. } => self.rest.get_or_insert_default(),
        };
        child.insert(tail, route, registration)
    }

    fn note_capitals(&mut self, segment: &Segment) {
        let (Segment::Literal(text) | Segment::Parameter { suffix: text, .. }) = segment else { return };
        let folded = fold(text);
        if folded == *text {
            return;
        }
        let capitals = self.capitals.get_or_insert_default();
        match segment {
            Segment::Literal(_) => capitals.literals.entry(folded.into()).or_default().insert(text.clone()),
            _ => capitals.suffixes.insert((folded.into(), text.clone())),
        };
    }

    fn insert_suffixed(
        &mut self,
        suffix: &str,
        tail: &[Segment],
        route: RouteIndex,
        registration: Registration,
    ) -> Result<(), Conflict> {
        let place = self.place_after(suffix);
        if let Some(same) = self.suffixed.iter_mut().take(place).next_back().filter(|other| other.suffix == suffix) {
            return same.tree.insert(tail, route, registration);
        }
        let longer = self.suffixed.get(place).filter(|other| other.suffix.ends_with(suffix));
        if let Some(other) = self.ending(suffix).or(longer) {
            return Err(Conflict::OverlappingSuffix(other.first_route));
        }
        let mut tree = Self::default();
        tree.insert(tail, route, registration)?;
        self.suffixed.insert(place, Suffixed { suffix: suffix.to_owned(), first_route: route, tree });
        Ok(())
    }

    /// The suffix with which `text` ends.
    fn ending(&self, text: &str) -> Option<&Suffixed> {
        self.suffixed.get(self.place_after(text).checked_sub(1)?).filter(|entry| text.ends_with(&entry.suffix))
    }

    fn place_after(&self, text: &str) -> usize {
        self.suffixed.partition_point(|entry| entry.suffix.bytes().rev().le(text.bytes().rev()))
    }
}

fn first_segment(path: &str) -> (&str, Option<&str>) {
    let parts = path.split_once('/').map_or((path, None), |(segment, tail)| (segment, Some(tail)));
    work::count(parts.0.len());
    parts
}
