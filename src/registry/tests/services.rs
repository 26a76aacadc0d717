use std::fs;

use tempfile::TempDir;

use super::*;
use crate::domain::requirement::Access;

const ORDERS: &str = "spiffe://cluster.local/ns/shop/sa/orders";

fn directory(files: &[(&str, String)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    directory
}

fn file(head: &str, lines: &[&str]) -> String {
    format!("{}{head}\n", public_routes(lines))
}

fn report(files: &[(&str, String)]) -> String {
    let directory = directory(files);
    let error = Registry::load(Some(directory.path())).err().unwrap();
    error.to_string().replace(&format!("{}/", directory.path().display()), "")
}

#[test]
fn a_check_sees_its_services_file_or_else_those_with_none() {
    let files = directory(&[
        ("orders.yaml", file(&format!("service: orders\ndestinations: [{ORDERS}]"), &["orders GET /metrics"])),
        ("stock.yml", file("service: stock", &["stock GET /metrics", "count GET /count"])),
        ("new.yaml", "version: 1\nservice: new".to_owned()),
        ("a.yaml", file("", &["a GET /a"])),
        ("b.yaml", file("", &["b GET /metrics"])),
        (".b.yaml", "an editor's".to_owned()),
        ("keys.json", "{}".to_owned()),
    ]);
    let registry = Registry::load(Some(files.path())).unwrap();
    for (service, destination, expected) in [
        (Some("orders"), None, "orders 404 404"),
        (None, Some(ORDERS), "orders 404 404"),
        (Some("other"), Some(ORDERS), "404 404 404"),
        (Some("stock"), Some(ORDERS), "stock count 404"),
        (Some("new"), None, "404 404 404"),
        (Some("Orders"), None, "404 404 404"),
        (Some(""), None, "404 404 404"),
        (None, Some("orders"), "b 404 a"),
        (None, None, "b 404 a"),
    ] {
        let found = ["/metrics", "/count", "/a"]
            .map(|path| verdict(registry.resolve(&RequestLine { service, destination, ..request("GET", path) })));
        assert_eq!(found.join(" "), expected, "{service:?} {destination:?}");
    }
    assert_eq!((registry.services().len(), registry.routes_of(Some("stock")).count()), (3, 2));
}

#[test]
fn permissions_and_defaults_belong_to_their_file() {
    let team = |name: &str, head: &str| {
        let route = format!("{{ operation: {name}, method: GET, path: /{name}, permission: read, project: x }}");
        format!("version: 1\n{head}\nroutes: [{route}]")
    };
    let first = ("a.yaml", team("a", "permissions: { read: { role: viewer } }\ndefaults: { mode: shadow }"));
    let files = directory(&[first.clone(), ("b.yaml", team("b", "permissions: { read: { role: admin } }"))]);
    let registry = Registry::load(Some(files.path())).unwrap();
    let told = registry.routes().iter().map(|route| match &route.access {
        Access::Protected(needs) => format!("{} {}", needs.only_permission().unwrap().lowest_role, route.shadow),
        _ => panic!(),
    });
    assert_eq!(told.collect::<Vec<_>>(), ["viewer true", "admin false"]);
    assert!(report(&[first, ("b.yaml", team("b", ""))]).contains("`read` is not declared"));
}

#[test]
fn what_two_files_cannot_share_is_reported() {
    let issuer = "issuers: [{ name: ci, url: 'https://ci.example', audiences: [x] }]";
    let (one, other) =
        (format!("service: a\ndestinations: [{ORDERS}]"), format!("service: b\ndestinations: [{ORDERS}]"));
    for (first, second, route, expected) in [
        ("", "", "b GET /x", "matches the same requests as the route on line 3 of a.yaml"),
        ("service: a", "service: b", "a GET /x", "the operation `a` is also on line 3 of a.yaml"),
        ("service: a", "service: a", "b GET /y", "another file has this service"),
        (&one, &other, "b GET /x", "already a destination of the service `a`"),
        (issuer, issuer, "b GET /y", "the other is in a.yaml"),
        ("", "destinations: [x]", "b GET /y", "needs a `service`"),
        ("", "service: b\ndestinations: [cluster.local/ns/a/sa/b]", "b GET /y", "such as spiffe://"),
        ("", "service: 'a b'", "b GET /y", "a service's name is"),
    ] {
        let report = report(&[("a.yaml", file(first, &["a GET /x"])), ("b.yaml", file(second, &[route]))]);
        assert!(report.starts_with("b.yaml:") && report.contains(expected) && !report.contains('\n'), "{report}");
    }
    let broken = report(&[("a.yaml", file("x: 1", &["a GET /x"])), ("b.yaml", "[".to_owned())]);
    assert_eq!(broken.lines().map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>(), ["a.yaml", "b.yaml"]);
    assert!(report(&[("a.txt", String::new())]).contains("no file whose name ends in .yaml"));
    assert!(report(&[("a.yaml", "version: 1".to_owned())]).contains("there are no `routes`"));
}
