//! The pairs of routes between which letter case alone can decide, so that some requests get 400.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::fields::path_allows::Allowance;
use super::overlaps::Overlaps;
use super::pattern::Segment;
use super::samples::{self, ANY};
use super::{Method, ProjectSource, Registry, RequestLine, Route, portal};
use crate::support::letter_case::fold;

pub struct CaseClash {
    /// The route that the request matches as it is written.
    pub route: Arc<Route>,
    /// The one that it reaches without its letter case.
    pub other: Arc<Route>,
    /// One such request.
    pub example: String,
}

impl CaseClash {
    pub fn mend(&self) -> String {
        format!("if the backend minds letter case, add `path_allows: [letter_case]` to {}", self.route.operation)
    }
}

impl fmt::Display for CaseClash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (example, route, other) = (&self.example, &self.route.operation, &self.other.operation);
        write!(f, "{example} gets 400: it is for {route}, but without its letter case for {other}, under another rule")
    }
}

impl Registry {
    /// Not those with the portal: every catch-all has them, and no backend's own path is among them.
    pub fn case_clashes(&self) -> Vec<CaseClash> {
        let (mut clashes, mut seen) = (Vec::new(), HashSet::new());
        for service in self.services().iter().map(|it| Some(it.name.as_str())).chain([None]) {
            let overlaps = Overlaps::among(self.routes_of(service));
            for route in self.routes_of(service).filter(|it| !it.path_allows.contains(Allowance::LetterCase)) {
                for path in paths_taken_by(route) {
                    let others = overlaps.with(route.host.as_deref(), &path.segments);
                    let found = others.into_iter().filter_map(|other| self.clash_of(route, &path, other));
                    // An escaped slash can lead to most of an API, and the mend is the same for all of it.
                    let found = found.take(if path.is_escaped { 1 } else { usize::MAX });
                    clashes.extend(
                        found.filter(|it| seen.insert((it.route.operation.clone(), it.other.operation.clone()))),
                    );
                }
            }
        }
        clashes
    }

    /// Sends the likeliest requests, so that the answer is the matcher's own.
    fn clash_of(&self, route: &Arc<Route>, path: &Taken, other: &Arc<Route>) -> Option<CaseClash> {
        let method = Method::ALL.iter().find(|it| route.serves(**it) && other.serves(**it))?.as_str();
        let project = project_place(route, &path.segments);
        let is_same_project = project.is_some() && project == project_place(other, other.path.segments());
        if Arc::ptr_eq(route, other) || (is_same_project && route.has_rule_of(other)) {
            return None;
        }
        let shared = samples::shared_paths(&folded(&path.segments), &folded(other.path.segments()));
        let mut targets =
            shared.iter().flat_map(|it| [str::to_uppercase, str::to_owned].map(|case| path.spell(it, case)));
        targets.find_map(|target| {
            let target = target?;
            samples::shared_hosts(route, other).iter().find_map(|host| {
                let service = route.service.as_deref();
                let line = RequestLine { method, host, target: &target, service, ..RequestLine::default() };
                let [route, other] =
                    self.clash(&line).filter(|[_, other]| !portal::is_under_root(&other.path.to_string()))?;
                self.resolve_supposing(&line, [Allowance::LetterCase].into_iter().collect()).ok()?;
                Some(CaseClash {
                    route,
                    other,
                    example: format!("{method} {}", samples::shown(&format!("{host}{target}"))),
                })
            })
        })
    }
}

/// A fixed project, or how far into the path the project is. `None` where that depends on the request.
fn project_place<'r>(route: &'r Route, path: &'r [Segment]) -> Option<(usize, &'r str)> {
    match &route.project {
        None => Some((usize::MAX, "")),
        Some(ProjectSource::Fixed(project)) => Some((usize::MAX, project.as_str())),
        Some(ProjectSource::Parameter(wanted)) => {
            path.iter().take_while(|it| !it.is_rest()).enumerate().find_map(|(position, segment)| match segment {
                Segment::Parameter { name, suffix } if name == wanted => Some((position, suffix.as_str())),
                _ => None,
            })
        }
    }
}

/// Paths as a backend may read them.
struct Taken {
    segments: Vec<Segment>,
    /// Its rest stands for one parameter, whose slashes are sent as `%2F`.
    is_escaped: bool,
}

/// The route's own path, and those that its allowances add.
fn paths_taken_by(route: &Route) -> Vec<Taken> {
    let own = route.path.segments();
    let mut all = vec![Taken { segments: own.to_vec(), is_escaped: false }];
    if route.path_allows.contains(Allowance::TrailingSlash) {
        let mut segments = own.to_vec();
        if segments.pop_if(|_| route.path.has_final_slash()).is_none() {
            segments.push(Segment::Literal(String::new()));
        }
        all.push(Taken { segments, is_escaped: false });
    }
    if route.path_allows.contains(Allowance::EncodedSlash) && !own.iter().any(Segment::is_rest) {
        let is_project = |name: &str| matches!(&route.project, Some(ProjectSource::Parameter(it)) if it == name);
        all.extend(route.path.parameters().filter(|name| !is_project(name)).map(|widened| {
            let segments = own.iter().map(|segment| match segment {
                Segment::Parameter { name, .. } if name == widened => Segment::Rest { name: name.clone() },
                other => other.clone(),
            });
            Taken { segments: segments.collect(), is_escaped: true }
        }));
    }
    all
}

impl Taken {
    /// A folded path, with this pattern's own text as it is written and the rest in `case`.
    fn spell(&self, path: &[String], case: fn(&str) -> String) -> Option<String> {
        let open = |text: &str| samples::escaped(&case(text).replace(&case(ANY), ANY));
        let (mut target, mut is_in_rest) = (String::new(), false);
        for (segment, text) in samples::stretched(&self.segments, path.len())?.into_iter().zip(path) {
            target += if self.is_escaped && is_in_rest && segment.is_rest() { "%2F" } else { "/" };
            is_in_rest = segment.is_rest();
            target += &match segment {
                Segment::Literal(own) => samples::escaped(own),
                Segment::Parameter { suffix, .. } => {
                    open(text.strip_suffix(&*fold(suffix))?) + &samples::escaped(suffix)
                }
                Segment::Rest { .. } => open(text),
            };
        }
        Some(target)
    }
}

fn folded(segments: &[Segment]) -> Vec<Segment> {
    let one = |segment: &Segment| match segment {
        Segment::Literal(text) => Segment::Literal(fold(text).into()),
        Segment::Parameter { name, suffix } => Segment::Parameter { name: name.clone(), suffix: fold(suffix).into() },
        Segment::Rest { .. } => segment.clone(),
    };
    segments.iter().map(one).collect()
}
