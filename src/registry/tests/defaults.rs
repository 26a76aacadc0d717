use super::mistakes::assert_one_mistake;
use super::*;
use crate::domain::requirement::Access;
use crate::registry::ProjectSource;

fn file(defaults: &str, routes: &[&str]) -> String {
    let routes: String =
        routes.iter().enumerate().map(|(n, more)| format!("  - {{ operation: r{n}, {more} }}\n")).collect();
    format!(
        "version: 1\npermissions: {{ p: {{ role: viewer }}, q: {{ role: admin }} }}\ndefaults: {{ {defaults} }}\nroutes:\n{routes}"
    )
}

#[test]
fn who_may_call_and_in_which_project_are_each_taken_whole_or_not_at_all() {
    let routes = [
        "path: '/a/{shop}'",
        "path: '/b/{shop}', permission: q",
        "path: /c, project: main",
        "path: /d, access: public",
        "path: /e, access: console",
        "path: '/f/{shop}', access: console, permission: q",
    ];
    let registry = Registry::parse(&file("method: GET, permission: p, project_param: shop", &routes)).unwrap();
    let demands = registry.routes().iter().map(|route| {
        let who = match &route.access {
            Access::Public => "anyone".to_owned(),
            Access::Protected(needs) => {
                let ways = needs.word.into_iter().chain(needs.permission().map(|it| it.name.as_str()));
                ways.collect::<Vec<_>>().join(" or ")
            }
        };
        match &route.project {
            Some(ProjectSource::Fixed(project)) => format!("{who} in {project}"),
            Some(ProjectSource::Parameter(name)) => format!("{who} in {{{name}}}"),
            None => who,
        }
    });
    let expected = ["p in {shop}", "q in {shop}", "p in main", "anyone", "console", "console or q in {shop}"];
    assert_eq!(demands.collect::<Vec<_>>(), expected);

    let registry =
        Registry::parse(&file("method: GET, access: public", &["path: /, permission: p, project: a"])).unwrap();
    assert!(matches!(&registry.routes()[0].access, Access::Protected(needs) if needs.only_permission().is_some()));
}

#[test]
fn a_route_can_lift_each_default() {
    let defaults =
        "method: [GET, POST], access: console, host: a.example, query: [], mode: shadow, audit: { source_ip: true }";
    let own = "path: /b, method: PUT, host: '*', query: any, mode: enforce, audit: {}";
    let registry = Registry::parse(&file(defaults, &["path: /a", own])).unwrap();
    let told = registry.routes().iter().map(|route| {
        format!("{} {:?} {} {} {}", route.method, route.host, route.query.is_some(), route.shadow, route.settings())
    });
    let expected = [r#"GET,POST Some("a.example") true true audit: {source_ip: true}"#, "PUT None false false "];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

#[test]
fn default_params_are_recorded_where_the_path_has_them() {
    let routes = ["path: '/a/{id}:x/{*key}'", "path: '/b/{id}'", "path: /c", "path: '/d/{id}', access: public"];
    let registry =
        Registry::parse(&file("method: GET, access: console, audit: { params: [id, key] }", &routes)).unwrap();
    for (target, expected) in
        [("/a/7%20b:x/k/caf%C3%A9?q", "id=7 b key=k/café"), ("/b/7", "id=7"), ("/c", ""), ("/d/7", "")]
    {
        let found = registry.resolve(&request("GET", target)).unwrap();
        let values = found.route.audit.params.iter().map(|name| format!("{name}={}", found.param(name).unwrap()));
        assert_eq!(values.collect::<Vec<_>>().join(" "), expected);
        assert_eq!(found.param("other"), None);
    }
}

#[test]
fn a_mistake_in_the_defaults_is_reported_once() {
    let routes = ["method: GET, path: '/a/{id}', permission: p", "method: GET, path: '/b/{id}', permission: p"];
    for (defaults, expected) in [
        ("project: a, mode: dry", "`mode` is one of"),
        ("project: a, querry: []", "unknown field `querry`"),
        ("project: a, operation: x", "cannot be a default"),
        ("project: a, project_param: id", "not both"),
        ("project: a, audit: { ip: true }", "unknown field `ip`"),
        ("project: a, audit: { claims: [a, b, c, d, e, f, g, h, i] }", "at most 8"),
        ("project: a, audit: { claims: [a, a] }", "twice"),
        ("project: a, audit: { claims: ['a b'] }", "with no space"),
    ] {
        assert_one_mistake(&file(defaults, &routes), expected);
    }
}

#[test]
fn a_route_is_blamed_for_what_cannot_apply_to_it() {
    for (route, expected) in [
        ("path: /a", "r.yaml:5:5: this path has no `{shop}`"),
        ("path: '/{shop}', audit: { params: [id] }", "names the path's parameters: shop"),
        ("path: /a, access: public, audit: { source_ip: true }", "leaves no audit row"),
        ("path: '/{shop}', method: []", "at least one method"),
        ("path: '/{shop}', method: [GET, get]", "`get`: a method is one of"),
    ] {
        assert_one_mistake(&file("method: GET, permission: p, project_param: shop", &[route]), expected);
    }
}
