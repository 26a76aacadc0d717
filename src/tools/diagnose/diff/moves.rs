//! Which route each kind of request has in the old registry, and which in the new.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::ensure;

use crate::domain::identifier::{OperationId, ProjectId};
use crate::registry::overlaps::Overlaps;
use crate::registry::pattern::Segment;
use crate::registry::{Method, Registry, RequestLine, Resolved, Route, samples};

const MAX_MOVES: usize = 200_000;

/// What the proxy says of a check, which chooses the routes that it sees.
pub struct Context<'r> {
    /// Empty for a check that names nothing.
    pub label: String,
    line: RequestLine<'r>,
    /// In the old registry and in the new.
    services: [Option<&'r str>; 2],
}

impl Context<'_> {
    pub fn gains_a_service(&self) -> bool {
        matches!(self.services, [None, Some(_)])
    }
}

/// One for each pair of an old service and a new one that a check can have.
pub fn contexts<'r>(old: &'r Registry, new: &'r Registry) -> Vec<Context<'r>> {
    let nothing = RequestLine::default();
    let services = || old.services().iter().chain(new.services());
    let names =
        services().map(|it| (format!("service {}", it.name), RequestLine { service: Some(&it.name), ..nothing }));
    let destinations = services()
        .flat_map(|service| &service.destinations)
        .map(|it| (format!("destination {it}"), RequestLine { destination: Some(it), ..nothing }));
    let mut seen = HashSet::new();
    let all = [(String::new(), nothing)].into_iter().chain(names).chain(destinations);
    all.map(|(label, line)| Context { label, line, services: [old.service_for(&line), new.service_for(&line)] })
        .filter(|context| {
            seen.insert((context.services, [old, new].map(|it| it.unknown_service(&context.line).is_some())))
        })
        .collect()
}

/// The requests that have one route and project in the old registry, and one in the new. `None` is a refusal.
pub struct Move {
    pub old: Option<Resolved>,
    pub new: Option<Resolved>,
    /// The host and path of one such request. `methods` lists those with which it moves this way.
    sample: String,
    methods: BTreeSet<Method>,
}

impl Move {
    pub fn operations(&self) -> (Option<OperationId>, Option<OperationId>) {
        let operation = |side: &Option<Resolved>| side.as_ref().map(|found| found.route.operation.clone());
        (operation(&self.old), operation(&self.new))
    }

    pub fn requests(&self) -> String {
        let has = |method| self.methods.contains(&method);
        let is_implied = |method| matches!(method, Method::Head | Method::Upgrade) && has(method) == has(Method::Get);
        // Beside ANY, it is shorter to name those that are left out.
        let named = Method::ALL.iter().copied().filter(|it| has(*it) != has(Method::Any) && !is_implied(*it));
        let named =
            named.filter(|it| has(*it) || *it != Method::Trace).map(Method::as_str).collect::<Vec<_>>().join(",");
        let any = match has(Method::Any) {
            true if named.is_empty() => "ANY",
            true => "ANY but ",
            false => "",
        };
        format!("{any}{named} {}", samples::shown(&self.sample))
    }
}

pub fn find(old: &Registry, new: &Registry, context: &Context<'_>) -> anyhow::Result<Vec<Move>> {
    let [old_service, new_service] = context.services;
    let olds: Vec<_> = old.routes_of(old_service).collect();
    let news: Vec<_> = new.routes_of(new_service).collect();
    let ((kept, gone), (_, added)) = (split_by_presence(&olds, &news), split_by_presence(&news, &olds));

    let mut search = Search { old, new, line: context.line, moves: Vec::new(), places: HashMap::new() };
    for route in olds.iter().chain(&added) {
        search.try_shared(route, route)?;
    }
    // Two routes that both registries have are in the same order in each, so no request moves between them.
    for (ones, others) in [(&gone, &news), (&kept, &added)] {
        let others = Overlaps::among(others.iter().copied());
        for one in ones {
            let near = others.with(one.host.as_deref(), one.path.segments());
            near.iter().try_for_each(|other| search.try_shared(one, other))?;
        }
    }
    Ok(search.moves)
}

type Routes<'r> = Vec<&'r Arc<Route>>;

/// Those of `routes` that match the same requests as one of `others`, and the rest.
fn split_by_presence<'r>(routes: &[&'r Arc<Route>], others: &[&Arc<Route>]) -> (Routes<'r>, Routes<'r>) {
    let shape = |route: &Route| {
        let segments = route.path.segments().iter().map(|segment| match segment {
            Segment::Literal(text) => format!("/={text}"),
            Segment::Parameter { suffix, .. } => format!("/?{suffix}"),
            Segment::Rest { .. } => "/*".to_owned(),
        });
        (route.method.to_string(), route.host.clone(), segments.collect::<String>())
    };
    let shapes: HashSet<_> = others.iter().map(|route| shape(route)).collect();
    routes.iter().copied().partition(|route| shapes.contains(&shape(route)))
}

type Reached = Option<(OperationId, Option<ProjectId>)>;

struct Search<'a> {
    old: &'a Registry,
    new: &'a Registry,
    line: RequestLine<'a>,
    moves: Vec<Move>,
    places: HashMap<[Reached; 2], usize>,
}

impl Search<'_> {
    fn try_shared(&mut self, one: &Route, other: &Route) -> anyhow::Result<()> {
        for path in samples::shared_paths(one.path.segments(), other.path.segments()) {
            let path: String = path.iter().map(|segment| format!("/{}", samples::escaped(segment))).collect();
            for host in samples::shared_hosts(one, other) {
                for &method in Method::ALL.iter().filter(|&&it| one.serves(it) && other.serves(it)) {
                    self.try_request(method, &host, &path);
                }
            }
            ensure!(self.moves.len() <= MAX_MOVES, "the registries differ in over {MAX_MOVES} ways; compare less");
        }
        Ok(())
    }

    fn try_request(&mut self, method: Method, host: &str, path: &str) {
        let line = RequestLine { method: method.as_str(), host, target: path, ..self.line };
        let [old, new] = [self.old, self.new].map(|registry| registry.resolve(&line).ok());
        if old.is_none() && new.is_none() {
            return;
        }
        let key = [&old, &new].map(|side| side.as_ref().map(|it| (it.route.operation.clone(), it.project.clone())));
        let sample = format!("{host}{path}");
        let place = *self.places.entry(key).or_insert(self.moves.len());
        match self.moves.get_mut(place) {
            Some(known) => known.methods.extend((known.sample == sample).then_some(method)),
            None => self.moves.push(Move { old, new, sample, methods: [method].into() }),
        }
    }
}
