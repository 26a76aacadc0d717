//! No admitted path reaches another route or project, or has a dot segment, in any model of a proxy
//! in front of any model of a server. The models share no code with the gate.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use url::Url;

use super::*;
use crate::domain::properties::seeded;
use crate::registry::fields::path_allows::Allowance;

const PATTERNS: &str =
    "/ /a /a/b /a/B /a/{x} /a/{x}.gz /a/{x}/b /a/{*r} /b/{p} /b/{p}/a /b/{p}/{*r} /{x}/a/ /{x} /{*r}";
const SEGMENTS: &str = "a a a b b b A B c.GZ %42 c c.gz c%2Egz %61 %2561 %25 c%20 c%3Bd b%3Bd %3Bd c%3Fd c%25ef . .. %2e%2E %252e ..; c;d a;d ;";
const SEPARATORS: &str = r"// %2F %2f %252F \ %5C ; ;d/";

/// The segments that a server's router compares.
type Server = fn(&str) -> Vec<String>;

const SERVERS: &[(&str, Server)] = &[
    ("Express, Rails: match as sent", split),
    ("Go's ServeMux: split, then decode", |path| split(path).iter().map(|segment| decoded(segment)).collect()),
    ("WSGI, ASGI: decode, then split", |path| split(&decoded(path))),
    ("Fastify: stop at a semicolon", |path| split(&decoded(path.split(';').next().unwrap()))),
    ("Tomcat: drop parameters, decode, merge", |path| split(&merged(&decoded(&without_parameters(path))))),
    ("older servlets: decode, then drop parameters", |path| split(&without_parameters(&decoded(path)))),
    ("IIS: decode twice, backslashes", |path| split(&merged(&decoded(&decoded(path)).replace('\\', "/")))),
    ("Node: new URL(path, base)", |path| {
        Url::parse("http://host").unwrap().join(path).map(|url| split(&decoded(url.path()))).unwrap_or_default()
    }),
];

type Proxy = fn(&str) -> String;

const PROXIES: &[(&str, Proxy)] = &[
    ("none", str::to_owned),
    ("Envoy, normalising", |path| Url::parse(&format!("http://host{path}")).unwrap().path().to_owned()),
    ("Envoy, unescaping slashes", |path| merged(&path.replace("%2F", "/").replace("%2f", "/").replace("%5C", "/"))),
    ("nginx, passing $uri", |path| merged(decoded(path).split(['?', '#']).next().unwrap())),
];

fn split(path: &str) -> Vec<String> {
    path.split('/').skip(1).map(str::to_owned).collect()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn merged(path: &str) -> String {
    if path.contains("//") { merged(&path.replace("//", "/")) } else { path.to_owned() }
}

fn without_parameters(path: &str) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap()).collect::<Vec<_>>().join("/")
}

/// The closest pattern, and the project that it finds. A lax router ignores a final slash.
fn route<'p>(
    patterns: &[&'p str],
    segments: &[String],
    is_lax: bool,
    minds_case: bool,
) -> Option<(&'p str, Option<String>)> {
    let trimmed = |mut segments: Vec<String>| {
        segments.pop_if(|last| is_lax && last.is_empty());
        segments
    };
    let cased = |text: &String| if minds_case { text.clone() } else { text.to_lowercase() };
    let segments = trimmed(segments.to_vec());
    let fits = patterns.iter().filter_map(|&pattern| {
        let wanted = trimmed(split(pattern));
        let ranks = wanted.iter().zip(&segments).map(|(wanted, segment)| (cased(wanted), cased(segment)));
        let ranks = ranks.map(|(wanted, segment)| match wanted.split_once('}') {
            Some(("{*r", _)) => (!segment.is_empty()).then_some(3),
            Some((_, "")) => (!segment.is_empty()).then_some(2),
            Some((_, suffix)) => (segment.len() > suffix.len() && segment.ends_with(suffix)).then_some(1),
            None => (wanted == segment).then_some(0),
        });
        let ranks: Vec<u8> = ranks.collect::<Option<_>>()?;
        let is_whole = segments.len() == wanted.len() || (segments.len() > wanted.len() && pattern.ends_with("{*r}"));
        is_whole.then(|| (ranks, pattern, pattern.contains("{p}").then(|| decoded(&segments[1]))))
    });
    fits.min().map(|(_, pattern, project)| (pattern, project))
}

fn words(list: &'static str) -> Vec<&'static str> {
    list.split(' ').collect()
}

fn paths() -> impl Strategy<Value = String> {
    let separator = prop_oneof![3 => Just("/"), 1 => select(words(SEPARATORS))];
    let more = vec((separator, prop_oneof![5 => select(words(SEGMENTS)), 1 => Just("")]), 0..4);
    (select(vec!["/a", "/a", "/b", "/b", "/c", "/", "/%61"]), more)
        .prop_map(|(first, more)| more.iter().fold(first.to_owned(), |path, (a, b)| path + a + b))
}

fn load(patterns: &[&str], allows: &[&str]) -> Registry {
    let mut text = format!("version: 1\ndefaults: {{ path_allows: {allows:?} }}\npermissions:");
    text.extend((0..patterns.len()).map(|n| format!("\n  p{n}: {{ role: viewer }}")));
    text += "\nroutes:\n";
    for (n, path) in patterns.iter().enumerate() {
        let project = if path.contains("{p}") { "project_param: p" } else { "project: fixed" };
        text += &format!("- {{ operation: r{n}, method: GET, path: '{path}', permission: p{n}, {project} }}\n");
    }
    Registry::parse(&text).unwrap()
}

/// The property below says nothing of a path that is refused.
#[test]
fn many_generated_paths_pass_only_by_an_allowance() {
    let (patterns, all) = (["/a/{*r}", "/b/{p}/{*r}"], Vec::from_iter(Allowance::ALL.iter().map(|it| it.as_str())));
    let (lax, strict) = (load(&patterns, &all), load(&patterns, &[]));
    let paths = vec(paths(), 1_000).new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let passes = |registry: &Registry, path: &str| registry.resolve(&request("GET", path)).is_ok();
    let count = paths.iter().filter(|path| passes(&lax, path) && !passes(&strict, path)).count();
    assert!(count >= 30, "{count}");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_server_reads_an_admitted_path_as_another_route_or_project(
        patterns in subsequence(words(PATTERNS), 1..9),
        allows in subsequence(Allowance::ALL.iter().map(|it| it.as_str()).collect::<Vec<_>>(), 0..=5),
        paths in vec(paths(), 100),
    ) {
        let (registry, strict) = (load(&patterns, &allows), load(&patterns, &["letter_case"]));
        for path in &paths {
            let Ok(found) = registry.resolve(&request("GET", path)) else { continue };
            let is_plain = strict.resolve(&request("GET", path)) .err().is_none_or(|why| why == Unrouted::NotFound);
            let (pattern, project) = (found.route.path.to_string(), found.param("p"));
            for ((proxy, rewrite), (server, read)) in PROXIES.iter().flat_map(|it| SERVERS.iter().map(move |s| (it, s))) {
                // The manual rules this proxy out, since a plain path's `%3F` is data.
                if is_plain && path.contains("%3") && proxy.starts_with("nginx") {
                    continue;
                }
                let segments = read(&rewrite(path));
                // The server found no URL in it.
                if segments.is_empty() {
                    continue;
                }
                prop_assert!(!segments.iter().any(|it| it == "." || it == ".."), "{path} by {proxy}, {server}");
                let (lax, minds) = (allows.contains(&"trailing_slash"), allows.contains(&"letter_case"));
                for (is_lax, minds_case) in [(false, true), (lax, true), (false, minds), (lax, minds)] {
                    if let Some(theirs) = route(&patterns, &segments, is_lax, minds_case) {
                        prop_assert_eq!(theirs, (pattern.as_str(), project.clone()), "{} by {}, {}", path, proxy, server);
                    }
                }
            }
        }
    }

    #[test]
    fn what_a_client_escapes_properly_is_admitted(
        plain in "[a-z][^/\\\\%\\pC]{0,8}%?",
        slashed in "[a-z]{1,3}([/\\\\;%][g-t]{1,3}){1,4}",
    ) {
        for (value, allows) in [(plain, &[][..]), (slashed, &["encoded_slash"])] {
            let target = format!("/a/{}", utf8_percent_encode(&value, NON_ALPHANUMERIC));
            let found = load(&["/a/{x}"], allows).resolve(&request("GET", &target));
            prop_assert_eq!(found.map(|found| found.param("x")), Ok(Some(value)));
        }
    }
}
