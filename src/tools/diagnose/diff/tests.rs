use std::path::Path;

use proptest::prelude::*;
use proptest::sample::subsequence;

use super::{Diff, Side};
use crate::domain::properties::seeded;
use crate::registry::{Registry, RequestLine};

const HEAD: &str = "version: 1
permissions:
  read: { role: viewer, read_only: true }
  write: { role: operator }
  held: { role: viewer, read_only: true, approval: everyone }
  own: { role: owner, read_only: true }
defaults: { method: GET, permission: read, project: shop }
";

/// Routes are parted by ` | `, and each is `OPERATION PATH [further: fields]`. Further lines are YAML.
fn load(routes: &str) -> Registry {
    let (routes, further) = routes.split_once('\n').unwrap_or((routes, ""));
    let entries = routes.split(" | ").map(|route| {
        let words: Vec<_> = route.splitn(3, ' ').chain([""]).collect();
        format!("  - {{ operation: {}, path: '{}', {} }}\n", words[0], words[1], words[2])
    });
    Registry::parse(&format!("{HEAD}routes:\n{}{further}", entries.collect::<String>())).unwrap()
}

fn diff<'r>(old: &'r Registry, new: &'r Registry) -> Diff<'r> {
    let side = |registry| Side { registry, directory: Path::new("") };
    Diff::new(side(old), side(new)).unwrap()
}

#[track_caller]
fn assert_changes(old: &str, new: &str, expected: &[&str]) {
    let (old, new) = (load(old), load(new));
    let changes = diff(&old, &new).changes;
    let found: Vec<_> = changes.iter().map(|it| format!("{} {}: {}", it.effect, it.what, it.change)).collect();
    let fits = found.len() == expected.len() && found.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(fits, "{found:#?}");
}

#[test]
fn each_field_has_its_direction_and_the_reverse_has_the_other() {
    for (narrow, wide) in [
        ("permission: own", ""),
        ("", "access: public"),
        ("permission: held", ""),
        ("access: console", "access: console, permission: read"),
        ("", "mode: shadow"),
        ("query: [a]", "query: [a, b]"),
        ("query: [a]", ""),
        ("", "path_allows: [semicolon]"),
        ("", "credentials: [bearer, peer]"),
        ("", "cors_preflight: true"),
        ("", "approval_ignores: [x-attempt]"),
    ] {
        let (narrow, wide) = (format!("a /a {narrow}"), format!("a /a {wide}"));
        assert_changes(&narrow, &wide, &["widens GET /a"]);
        assert_changes(&wide, &narrow, &["narrows GET /a"]);
    }
    assert_changes("a /a", "a /a project: other", &["both"]);
    assert_changes("a /a access: console", "a /a", &["both"]);
    assert_changes("a /a permission: write", "a /a permission: own", &["both"]);
    assert_changes("a /{x}/{y} project_param: x", "a /{y}/{x} project_param: x", &["both GET /*/*"]);
    assert_changes("a /a", "a /a audit: {source_ip: true}", &["neither GET /a: audit: not set -> {source_ip: true"]);
    assert_changes("a /a", "b /a", &["neither GET /a: only the operation"]);
    assert_changes("a /{x} project_param: x | b /b/{*r}", "b /b/{*s} | a /{y} project_param: y", &[]);
}

#[test]
fn requests_are_followed_from_route_to_route() {
    assert_changes("a /a", "a /a method: [GET, PUT]", &["widens PUT /a: no route -> viewer or higher in shop (read)"]);
    assert_changes("a /a host: '*.x.test'", "a /a host: a.x.test", &["narrows GET *.x.test/a"]);
    // Removing a route is no narrowing where a looser one lies behind it.
    assert_changes("a /a/{x} | b /a/keys permission: own", "a /a/{x}", &["widens GET /a/keys: owner in shop"]);
    assert_changes(
        "a /{x}/keys permission: own",
        "a /{x}/keys permission: own | b /docs/{*page} access: public",
        &["widens GET /docs/*: no route -> anyone", "widens GET /docs/keys: owner in shop (own) -> anyone"],
    );
    assert_changes("a /f/{*r}", "a /f/{x}", &["narrows GET /f/*/*"]);
}

#[test]
fn services_issuers_and_tools_are_compared_too() {
    let (a, b) = ("a /a\nservice: s\ndestinations: [one]", "a /a\nservice: s\ndestinations: [two]");
    assert_changes(a, b, &["widens GET /a (destination two)", "narrows GET /a (destination one)"]);
    assert_changes(
        "a /a | b /b",
        "c /c\nservice: s",
        &[
            "widens GET /c (service s)",
            "narrows GET /a",
            "narrows GET /b",
            "narrows service s: no longer sees 2 routes",
        ],
    );

    let issuer = |fields: &str| format!("a /a\nissuers: [{{ name: ci, url: 'https://ci.test', {fields} }}]");
    assert_changes("a /a", &issuer("audiences: [x]"), &["widens issuer ci"]);
    assert_changes(&issuer("audiences: [x, y]"), &issuer("audiences: [x]"), &["narrows issuer ci: audiences"]);
    assert_changes(&issuer("audiences: [x]"), &issuer("audiences: [x], subject_claim: email"), &["both issuer ci"]);

    assert_changes(
        "a /a mcp: {tools: {drop: own, find: read}}",
        "a /a mcp: {tools: {drop: read, '*': own}}",
        &["widens GET /a: tool *: nobody -> owner", "widens GET /a: tool drop: owner", "narrows GET /a: tool find"],
    );
}

const PATTERNS: [&str; 14] = [
    "/",
    "/a",
    "/a/",
    "/a/b",
    "/a/{x}",
    "/a/{x}.gz",
    "/a/{x}/b",
    "/a/{*r}",
    "/a/{*r}/b",
    "/{x}",
    "/{x}/b",
    "/{x}/{y}/a.gz",
    "/{*r}",
    "/{*r}/a/{x}",
];

fn registries() -> impl Strategy<Value = String> {
    let hosts = ["", "", "", "host: a.test", "host: '*.test'", "method: HEAD"];
    (subsequence(Vec::from_iter(0..PATTERNS.len()), 1..8), any::<[u8; 14]>()).prop_map(move |(chosen, picks)| {
        let route = |n: usize| format!("r{n} {} {}", PATTERNS[n], hosts[usize::from(picks[n]) % hosts.len()]);
        chosen.into_iter().map(route).collect::<Vec<_>>().join(" | ")
    })
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_request_that_changes_its_route_is_found(old in registries(), new in registries()) {
        let (old, new) = (load(&old), load(&new));
        let found: Vec<_> = diff(&old, &new).moves.iter().map(|moved| moved.operations()).collect();
        let mut paths = vec![String::new()];
        for _ in 0..4 {
            paths = paths.iter().flat_map(|path| ["a", "b", "c", "a.gz"].map(|it| format!("{path}/{it}"))).collect();
            for target in paths.iter().map(String::as_str).chain(["/", "/a/"]) {
                for (method, host) in [("GET", "a.test"), ("GET", "b.test"), ("GET", "c"), ("HEAD", "a.test")] {
                    let line = RequestLine { method, host, target, ..RequestLine::default() };
                    let [from, to] = [&old, &new].map(|it| it.resolve(&line).ok().map(|it| it.route.operation.clone()));
                    prop_assert!(from == to || found.contains(&(from, to)), "{method} {host}{target}");
                }
            }
        }
    }
}

#[test]
fn the_work_grows_as_the_number_of_routes_does() {
    for shape in ["/v1/{*name}/VERB", "/VERB/{*name}", "/v1/{*name}/VERB/{id}", "/v1/{*name}/{id}:VERB"] {
        let work = |count: usize| {
            let routes =
                |verb| (0..count).map(move |n| format!("{verb}{n} {}", shape.replace("VERB", &format!("{verb}{n}x"))));
            let [old, new] = ["old", "new"].map(|verb| load(&Vec::from_iter(routes(verb)).join(" | ")));
            allocation_counter::measure(|| assert_eq!(diff(&old, &new).changes.len(), 2 * count)).count_total
        };
        assert!(work(40) < 5 * work(10), "{shape}");
    }
}
