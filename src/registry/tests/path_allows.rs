use super::matching::assert_gets;
use super::*;

const ALL: &str = "[encoded_slash, semicolon, empty_segment, trailing_slash]";

pub fn allowing(allows: &str, lines: &[&str]) -> Registry {
    Registry::parse(&format!("{}defaults: {{ path_allows: {allows} }}\n", routes_with_own_rules(lines))).unwrap()
}

#[test]
fn a_needless_escape_passes_only_inside_a_parameter() {
    assert_gets(
        &allowing(
            "[]",
            &["item GET /items/{id}", "mine GET /items/mine", "json GET /f/{name}.json", "me GET /@me/{x}"],
        ),
        &[
            ("/items/my%2Eapp", "item"),
            ("/items/50%25-off.pdf", "item"),
            ("/items/100%25", "item"),
            ("/items/a%3Bb", "item"),
            ("/items/mine%3Bb", "400"),
            ("/%40me/%7Ea", "me"),
            ("/f/a%2Eb.json", "json"),
            ("/f/a%2Ejson", "400"),
            ("/items/%6Dine", "400"),
            ("/%69tems/7", "400"),
            ("/items/%2E%2e", "400"),
            ("/items/%2541", "400"),
            ("/items/%25%34%31", "400"),
            ("/other/my%2Eapp", "404"),
        ],
    );
}

#[test]
fn each_allowance_admits_its_own_kind_and_no_other() {
    let routes = ["item GET /items/{id}", "file GET /files/{*key}", "orders GET /orders", "version GET /version/"];
    let kinds = [
        ("encoded_slash", r"item /items/team%2Fapp /items/@acme%2fwidget /items/a%5Cb /items/a\b /items/a%252Fb"),
        ("encoded_slash", "item /items/100%25effort.pdf /items/100%25accurate"),
        ("semicolon", "orders /orders;jsessionid=AB12 /orders;"),
        ("empty_segment", "file /files/a//b.txt /files//a /files/a//"),
        ("trailing_slash", "orders /orders/"),
        ("trailing_slash", "version /version"),
    ];
    for (allowed, _) in kinds {
        let registry = allowing(&format!("[{allowed}]"), &routes);
        for (kind, targets) in kinds {
            let (operation, targets) = targets.split_once(' ').unwrap();
            let refusal = if kind == "trailing_slash" { "404" } else { "400" };
            for target in targets.split(' ') {
                assert_gets(&registry, &[(target, if kind == allowed { operation } else { refusal })]);
            }
        }
    }
    assert_gets(&allowing(ALL, &routes), &[("//orders/;a", "orders"), (r"/files/a%2Fb//c;d=e\f%252F/", "file")]);
}

#[test]
fn no_allowance_admits_a_dot_segment_or_a_way_to_another_route() {
    let registry = allowing(
        ALL,
        &[
            "list GET /items",
            "item GET /items/{id}",
            "mine GET /items/mine",
            "secrets GET /items/{id}/secrets",
            "files GET /files",
            "file GET /files/{*key}",
        ],
    );
    let targets = r"/items/..%2Fadmin /items/7%2Fsecrets /items/7%252Fsecrets /items/7%25252fsecrets /items/7\secrets
        /items/7%5Csecrets /items/7%2Fsecrets%2F /items/7%2F%2Fsecrets /items/7%2Fsecrets%3Fx /items/7%2Fsecrets;x
        /items/mine;x /items/%256Dine /items/%2F /items/;x /items//secrets /items%2F7 /files/ //files/items /files/a/..;/b
        /files/a/%252e%252e/b /files/a%2F.%2Fb /files/a\..\b /files/%25c0%25ae /files/%2500 /files/%25u002e
        /files/%25e0%2580%25ae /files/%25f0%2580%2580%25af /files/%25c1%259c /items/%25ef%252Fsecrets";
    for target in targets.split_whitespace() {
        assert_gets(&registry, &[(target, "400")]);
    }
    assert_gets(&registry, &[(&format!("/files/%{}41", "25".repeat(200)), "400"), ("/items/a%2Fb/secrets", "secrets")]);
}

#[test]
fn a_final_slash_never_leads_to_a_looser_route() {
    assert_gets(
        &allowing(
            "[]",
            &[
                "orders GET /orders path_allows: [trailing_slash]",
                "bare GET /ui path_allows: [trailing_slash]",
                "slashed GET /ui/ path_allows: [trailing_slash]",
                "user GET /users/{id}/ path_allows: [trailing_slash]",
                "me GET /users/me",
                "strict GET /strict",
                "any GET /{*rest}",
            ],
        ),
        &[
            ("/orders", "orders"),
            ("/orders/", "400"),
            ("/ui", "bare"),
            ("/ui/", "slashed"),
            ("/users/me", "me"),
            ("/users/me/", "400"),
            ("/users/7", "400"),
            ("/strict/", "any"),
        ],
    );
}

#[test]
fn a_prefix_is_no_way_round_a_route_that_ignores_the_final_slash() {
    for (own, other) in [("/a", "/a/"), ("/a/", "/a")] {
        let routes = [&format!("list GET {own} path_allows: [trailing_slash]"), "item GET /a/{**rest}"];
        let registry = Registry::parse(&routes_with_own_rules(&routes)).unwrap();
        assert_gets(&registry, &[(own, "list"), (other, "400"), ("/a/b", "item")]);
    }
}

#[test]
fn every_reading_names_one_project_and_a_parameter_is_decoded_once() {
    let registry = Registry::parse(&format!(
        "version: 1\npermissions: {{ p: {{ role: viewer }} }}
routes: [{{ operation: a, method: GET, path: '/{{id}}/{{*key}}', permission: p, project_param: id, path_allows: {ALL} }}]"
    ))
    .unwrap();
    let found = registry.resolve(&request("GET", "/my%2Eapp/a%2Fb%252Fc")).unwrap();
    assert_eq!(found.param("key").unwrap(), "a/b%2Fc");
    assert_eq!(found.project.unwrap().as_str(), "my.app");
    assert_gets(&registry, &[("/a%2Fb/c", "400"), ("/a;b/c", "400"), ("//a/b/c", "400"), ("/%2561/c", "400")]);
}

#[test]
fn a_query_name_may_cover_its_bracketed_forms() {
    let registry = registry(&["find GET /find query: ['filter[*]', 'page[at][*]', '[*]']"]);
    for query in "filter[name]=x filter[]=1 filter%5Ba%2Eb%5D[c%2Fd]=1 page[at][0]=1&filter[a%20b]".split(' ') {
        assert_gets(&registry, &[(&format!("/find?{query}"), "find")]);
    }
    for query in
        "filter=1 filters[a]=1 filter[a]b=1 filter[a]b]=1 filter[a=1]=2 filter[[a]]=1 page[x]=1 [a]=1".split(' ')
    {
        assert_gets(&registry, &[(&format!("/find?{query}"), "400")]);
    }
}

#[test]
fn a_semicolon_in_the_query_cannot_give_an_unlisted_name_a_value() {
    assert_gets(
        &allowing("[semicolon]", &["find GET /find query: [ids, limit]"]),
        &[
            ("/find?ids=1;2;3", "find"),
            ("/find?ids=1;limit=2", "find"),
            ("/find?ids=1;admin=1", "400"),
            ("/find?ids;limit=1", "400"),
        ],
    );
}

#[test]
fn a_reading_may_reach_another_route_only_with_the_same_rule_project_and_backend() {
    let npm = |version: &str| {
        let text = format!(
            "version: 1
permissions: {{ read: {{ role: viewer }}, other: {{ role: viewer }} }}
defaults: {{ method: GET, permission: read, project: default, path_allows: [encoded_slash] }}
routes: [{{ operation: package, path: '/{{name}}' }}, {{ operation: version, path: '/{{name}}/{{version}}', {version} }}]"
        );
        verdict(Registry::parse(&text).unwrap().resolve(&request("GET", "/@acme%2fwidget")))
    };
    for same in ["", "path_allows: []", "audit: { params: [version] }"] {
        assert_eq!(npm(same), "package", "{same}");
    }
    for other in [
        "permission: other",
        "project: other",
        "project_param: version",
        "backend: { metadata: false }",
        "credentials: [basic]",
        "forward_authorization: true",
        "query: []",
        "mode: shadow",
    ] {
        assert_eq!(npm(other), "400", "{other}");
    }
}
