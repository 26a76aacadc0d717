//! From a request to its route. A path is admitted only if no reading of it reaches a route with
//! another rule, or another project. A plain path costs one lookup.

use std::borrow::Cow;
use std::sync::Arc;

use super::fields::path_allows::{Allowance, PathAllows};
use super::pattern::{REST_RANK, Segment};
use super::table::Site;
use super::target::{self, OPAQUE, Target};
use super::tree::RouteIndex;
use super::{Method, RequestLine, Route, Unrouted, readings};

const AMBIGUOUS: Unrouted =
    Unrouted::Invalid("a backend could read the path as that of a route with another rule, or of another project");
const NEEDLESS_ESCAPE: Unrouted =
    Unrouted::Invalid("the path has an escaped letter, digit, `-`, `.`, `_` or `~` outside a parameter");

pub struct Matcher<'a> {
    pub routes: &'a [Arc<Route>],
    pub site: Site<'a>,
    /// The portal's routes, when the request is not for them as it is written.
    pub portal: Option<Site<'a>>,
    pub request: &'a RequestLine<'a>,
    /// Taken as allowed on every route. It is empty except when `explain` asks what would help.
    pub supposed: PathAllows,
}

pub struct Match<'a, 'p> {
    pub route: &'a Arc<Route>,
    pub is_preflight: bool,
    /// The reading that matches the route's pattern.
    pub path: Cow<'p, str>,
    index: RouteIndex,
}

pub struct Refused<'a> {
    pub why: Unrouted,
    /// The route that the request matches, and one that a reading of it reaches.
    pub clash: Option<[&'a Arc<Route>; 2]>,
}

impl From<Unrouted> for Refused<'_> {
    fn from(why: Unrouted) -> Self {
        Self { why, clash: None }
    }
}

impl<'a> Matcher<'a> {
    pub fn choose(&self, target: &'a Target<'a>) -> Result<Match<'a, 'a>, Refused<'a>> {
        if target.needs.is_empty() {
            let found = self.match_decoded(target.raw, Cow::Borrowed(&*target.path))?.ok_or(Unrouted::NotFound)?;
            // Older servlet containers decode first, and so take `%3B` for the start of a parameter.
            if target.path.contains(';') {
                self.compare(&readings::without_parameters(&target.path), &found)?;
            }
            self.compare_folded(&found.path, Some(&found), &found, |_| true)?;
            return Ok(found);
        }
        let found = self.match_tidied(target)?;
        let allowed = found.as_ref().map(|found| self.allows(found.route)).unwrap_or_default();
        if let Some(missing) = target.needs.iter().find(|need| !allowed.contains(*need)) {
            return Err(Unrouted::Invalid(missing.refusal()).into());
        }
        let found = found.ok_or(Unrouted::NotFound)?;
        for reading in readings::of(target.raw).map_err(Unrouted::Invalid)? {
            self.compare(&reading, &found)?;
        }
        Ok(found)
    }

    pub fn allows(&self, route: &Route) -> PathAllows {
        route.path_allows.union(self.supposed)
    }

    /// The path as it is, or else without its `;` parameters, or else without its empty segments too.
    /// An escaped slash is never tidied: it stays part of its segment.
    fn match_tidied(&self, target: &Target<'_>) -> Result<Option<Match<'a, 'a>>, Refused<'a>> {
        let bare = readings::without_parameters(target.raw);
        let merged = target.needs.contains(Allowance::EmptySegment).then(|| readings::with_slashes_merged(&bare));
        for raw in [target.raw, &bare].into_iter().chain(merged.as_deref()) {
            let path = target::decode(raw).map_err(Unrouted::Invalid)?.into_owned();
            if let Some(found) = self.match_decoded(raw, path.into())? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn match_decoded(&self, raw: &str, path: Cow<'a, str>) -> Result<Option<Match<'a, 'a>>, Refused<'a>> {
        // Each escape makes the path shorter.
        let has_escapes = path.len() != raw.len();
        let Some(found) = self.match_either_ending(path)? else { return Ok(None) };
        if has_escapes {
            let undecoded = target::decode_needed(raw).map_err(Unrouted::Invalid)?.into_owned();
            if !self.match_either_ending(undecoded.into())?.is_some_and(|other| Arc::ptr_eq(other.route, found.route)) {
                return Err(NEEDLESS_ESCAPE.into());
            }
        }
        Ok(Some(found))
    }

    fn match_either_ending(&self, path: Cow<'a, str>) -> Result<Option<Match<'a, 'a>>, Refused<'a>> {
        let ignores_slash = |found: &Match<'_, '_>| self.allows(found.route).contains(Allowance::TrailingSlash);
        if !self.site.final_slash_may_matter(&path) {
            return Ok(self.lookup(path));
        }
        let other_path = with_other_ending(&path);
        let (exact, other) = (self.lookup(path.clone()), self.lookup(other_path.clone().into()));
        match (exact, other) {
            (Some(exact), other) => {
                // Express ignores the slash whatever the registry says, so the slash never leads to a weaker rule.
                let matters = |it: &Match<'_, '_>| {
                    is_closer(it, &exact) && (ignores_slash(&exact) || ignores_slash(it) || !exact.is_as_strict_as(it))
                };
                other.iter().filter(|it| matters(it)).try_for_each(|it| it.agrees_with(&exact))?;
                self.compare_folded(&other_path, other.as_ref(), &exact, matters)?;
                Ok(Some(exact))
            }
            (None, Some(other)) if ignores_slash(&other) => {
                self.compare(&path, &other)?;
                Ok(Some(other))
            }
            (None, _) => Ok(None),
        }
    }

    /// Whatever a strict router finds for `reading`, or one that is lax about the final slash, must agree with `chosen`.
    fn compare(&self, reading: &str, chosen: &Match<'a, '_>) -> Result<(), Refused<'a>> {
        let exact = self.compare_path(reading, chosen, |_| true)?;
        let is_preferred = |other: &Match<'_, '_>| exact.as_ref().is_none_or(|exact| is_closer(other, exact));
        self.compare_path(&with_other_ending(reading), chosen, is_preferred)?;
        // In most routers, `/files/{*rest}` also takes `/files/`.
        if exact.is_none() && reading.ends_with('/') {
            let ends_in_rest = |it: &Match<'_, '_>| it.route.path.segments().last().is_some_and(Segment::is_rest);
            self.compare_path(&format!("{reading}{}", char::from(OPAQUE)), chosen, ends_in_rest)?;
        }
        Ok(())
    }

    /// With its letter case and without. Gives the route that `path` matches as it is written.
    fn compare_path<'p>(
        &self,
        path: &'p str,
        chosen: &Match<'a, '_>,
        matters: impl Fn(&Match<'_, '_>) -> bool,
    ) -> Result<Option<Match<'a, 'p>>, Refused<'a>> {
        let exact = self.lookup(path.into());
        exact.iter().filter(|it| matters(it)).try_for_each(|it| it.agrees_with(chosen))?;
        self.compare_folded(path, exact.as_ref(), chosen, matters)?;
        Ok(exact)
    }

    /// The reading of a router that ignores letter case. `exact` is what one that minds it finds for `path`.
    fn compare_folded(
        &self,
        path: &str,
        exact: Option<&Match<'_, '_>>,
        chosen: &Match<'a, '_>,
        matters: impl Fn(&Match<'_, '_>) -> bool,
    ) -> Result<(), Refused<'a>> {
        if self.allows(chosen.route).contains(Allowance::LetterCase) {
            return Ok(());
        }
        for (method, is_preflight) in self.methods() {
            let known = exact.filter(|it| {
                it.is_preflight == is_preflight && (method != Method::Upgrade || it.route.method.contains(method))
            });
            let at = |index| self.match_at(index, is_preflight, path.into());
            // An `ANY` route that gave way to the preflight has no say, but a closer one has.
            let gave_way = || exact.filter(|it| it.is_preflight).and_then(|_| self.site.find(method, path));
            let last = known.map(|it| it.index).or_else(gave_way);
            let ours = self.site.find_folded(method, path, last).into_iter().filter_map(at);
            let ours = ours.filter(|it| known.is_none_or(|known| !is_plainly_closer(known, it)));
            let portal = self.portal.iter().flat_map(|site| site.find_folded(method, path, None)).filter_map(at);
            for other in ours.chain(portal).filter(&matters) {
                let why = Unrouted::Invalid(Allowance::LetterCase.refusal());
                other.agrees_with(chosen).map_err(|refused| Refused { why, ..refused })?;
            }
            if known.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn lookup<'p>(&self, path: Cow<'p, str>) -> Option<Match<'a, 'p>> {
        let mut found = self.methods().filter_map(|(method, it)| Some((self.site.find(method, &path)?, method, it)));
        let (index, method, is_preflight) = found.next()?;
        let methods = &self.routes.get(index)?.method;
        // `ANY` gives way to a preflight where it gives way to the request that will follow.
        if method == Method::Options
            && !methods.states(method)
            && let Some((named, ..)) = found.find(|(_, named, _)| methods.contains(*named))
            && let Some(preflight) = self.match_at(named, true, path.clone())
        {
            return Some(preflight);
        }
        self.match_at(index, is_preflight, path)
    }

    /// The methods to search under, each with whether the request is then a preflight. A route for OPTIONS
    /// comes first, or two headers would be enough to get past its permission.
    fn methods(&self) -> impl Iterator<Item = (Method, bool)> {
        let preflight_for = self.request.preflight_for.filter(|_| self.request.method == Method::Options.as_str());
        let parse = |name: &str| name.parse().unwrap_or(Method::Any);
        let (own, preflight) = (parse(self.request.method), preflight_for.map(|name| (parse(name), true)));
        [(own, false)].into_iter().chain((own == Method::Upgrade).then_some((Method::Get, false))).chain(preflight)
    }

    fn match_at<'p>(&self, index: RouteIndex, is_preflight: bool, path: Cow<'p, str>) -> Option<Match<'a, 'p>> {
        let route = self.routes.get(index).filter(|route| !is_preflight || route.cors_preflight)?;
        Some(Match { route, is_preflight, path, index })
    }
}

impl<'a> Match<'a, '_> {
    /// Even a router that matches the path as it was sent decodes the values that it hands on.
    fn project(&self) -> Option<Result<Cow<'_, str>, &'static str>> {
        self.route.project_text(&self.path).map(target::decode)
    }

    fn is_as_strict_as(&self, other: &Match<'_, '_>) -> bool {
        self.route.is_as_strict_as(other.route) && other.project().is_none_or(|it| Some(it) == self.project())
    }

    fn agrees_with(&self, chosen: &Match<'a, '_>) -> Result<(), Refused<'a>> {
        let is_same_project = self.project() == chosen.project();
        let is_same_rule = self.index == chosen.index || self.route.has_rule_of(chosen.route);
        if is_same_rule && is_same_project && self.is_preflight == chosen.is_preflight {
            return Ok(());
        }
        Err(Refused { why: AMBIGUOUS, clash: Some([chosen.route, self.route]) })
    }
}

fn with_other_ending(path: &str) -> String {
    path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned)
}

/// Whether any router would prefer `one`. After a rest, that depends on the path.
fn is_plainly_closer(one: &Match<'_, '_>, other: &Match<'_, '_>) -> bool {
    let [one, other] = [one.route, other.route].map(|route| {
        let (host, mut ranks) = route.looseness();
        ranks.truncate(ranks.iter().position(|rank| *rank == REST_RANK).map_or(ranks.len(), |rest| rest + 1));
        (host, ranks)
    });
    one < other
}

/// Whether a router that ignores the final slash would prefer `one`.
fn is_closer(one: &Match<'_, '_>, other: &Match<'_, '_>) -> bool {
    one.route.looseness() < other.route.looseness()
}
