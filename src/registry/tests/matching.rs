use super::*;

#[track_caller]
pub fn assert_gets(registry: &Registry, cases: &[(&str, &str)]) {
    for (target, expected) in cases {
        assert_eq!(verdict(registry.resolve(&request("GET", target))), *expected, "{target}");
    }
}

#[test]
fn the_more_literal_segment_wins_from_the_left() {
    let registry = registry(&[
        "rest GET /jobs/{*rest}",
        "bare GET /jobs/{id}",
        "cancel GET /jobs/{id}:cancel",
        "json GET /jobs/{id}.json",
        "mine GET /jobs/mine",
        "log GET /jobs/{id}/log",
        "tag GET /jobs/tags/{tag}",
    ]);
    assert_gets(
        &registry,
        &[
            ("/jobs/mine", "mine"),
            ("/jobs/Mine", "bare"),
            ("/jobs/7:cancel", "cancel"),
            ("/jobs/7%3Acancel", "cancel"),
            ("/jobs/7:cancel.json", "json"),
            ("/jobs/:cancel", "bare"),
            ("/jobs/mine/log", "log"),
            ("/jobs/7:cancel/log", "log"),
            ("/jobs/tags/log", "tag"),
            ("/jobs/7/", "rest"),
            ("/jobs/7/log/1", "rest"),
            ("/jobs/", "404"),
            ("/jobs", "404"),
        ],
    );
}

#[test]
fn several_segments_may_stand_in_the_middle_and_the_longest_ending_wins() {
    let registry = registry(&[
        "branch GET /{repo}/b/{*name}",
        "rules GET /{repo}/b/{*name}/rules",
        "rule GET /{repo}/b/{*name}/rules/{id}.json",
        "admins GET /{repo}/b/{*name}/admins/rules",
    ]);
    for (target, expected) in [
        ("/r/b/rules", "branch r rules"),
        ("/r/b/x/y", "branch r x/y"),
        ("/r/b/x/rules", "rules r x"),
        ("/r/b/x/rules/y/rules", "rules r x/rules/y"),
        ("/r/b/x/y/rules/7.json", "rule r x/y 7"),
        ("/r/b/x/admins/rules", "admins r x"),
        ("/r/b/admins/rules", "rules r admins"),
    ] {
        let found = registry.resolve(&request("GET", target)).unwrap();
        let values: Vec<_> = found.route.path.names().map(|name| found.param(name).unwrap()).collect();
        assert_eq!(format!("{} {}", found.route.operation, values.join(" ")), expected);
    }
}

#[test]
fn a_wildcard_host_takes_every_name_below_it_and_the_closest_host_wins() {
    let registry = registry(&[
        "exact GET /a host: api.eu.example.com",
        "eu GET /a host: '*.EU.example.com'",
        "wide GET /{x} host: '*.example.com'",
        "shared GET /a",
    ]);
    for (host, path, expected) in [
        ("api.eu.example.com", "/a", "exact"),
        ("api.eu.example.com", "/b", "wide"),
        ("x.y.EU.example.com.:443", "/a", "eu"),
        ("eu.example.com", "/a", "wide"),
        ("example.com", "/a", "shared"),
        ("notexample.com", "/b", "404"),
        ("*.example.com", "/a", "400"),
    ] {
        assert_eq!(verdict(registry.resolve(&RequestLine { host, ..request("GET", path) })), expected, "{host}");
    }
}

#[test]
fn ambiguous_paths_are_invalid_whatever_the_routes() {
    let registry = registry(&["any GET /{*rest}"]);
    let paths = r"* x //x /a//b /. /a/./b /a/.. /ui/%2e%2e/x /a/.%2E/b /a/..;/b /a/..%3B/b /a/..%20/b /a/..%3f /a;b /a\b
        /a%2fb /a%2Fb /a%5cb /a%252e /a%25u002e /a%00 /a%0a /a%7f /a%C2%85 /a% /a%4 /a%zz /a%+1 /a%c0%ae /a%ff
        /a%ED%A0%80 /é /a#b /a?b#c http://host/a";
    for target in paths.split_whitespace().chain(["", "/a b", "/a\tb", "/a\u{7f}"]) {
        assert_gets(&registry, &[(target, "400")]);
    }
    for target in
        "/%61 /%7E /50%25-off /a%20b /a%40b /a%3Bb /a%3fb /caf%C3%A9 /... /.well-known /a..b /a+b /a?/../%zz;//"
            .split(' ')
    {
        assert_gets(&registry, &[(target, "any")]);
    }
}

#[test]
fn path_and_query_have_limits() {
    let (path, query) = (format!("/{}", "a".repeat(8 * 1024 - 1)), "q".repeat(32 * 1024));
    assert_gets(
        &registry(&["any GET /{*rest}"]),
        &[(&format!("{path}?{query}"), "any"), (&format!("{path}a"), "400"), (&format!("/a?{query}q"), "400")],
    );
}

#[test]
fn literals_match_after_one_decoding_however_the_route_spells_them() {
    assert_gets(
        &registry(&["me GET /@me", "cafe GET /café", "space GET /a%20b", "star GET /%2A"]),
        &[
            ("/%40me", "me"),
            ("/@me", "me"),
            ("/caf%c3%a9", "cafe"),
            ("/a%20b", "space"),
            ("/a+b", "404"),
            ("/*", "star"),
        ],
    );
}

#[test]
fn a_listed_query_admits_only_its_names() {
    let registry = registry(&["some GET /some query: [limit, 'page[size]', y]", "none GET /none query: []"]);
    for query in ["", "limit=1", "limit", "limit=1&limit=2&", "page[size]=1&y", "page%5Bsize%5D=1", "limit=a%26b=%3B"] {
        assert_gets(&registry, &[(&format!("/some?{query}"), "some")]);
    }
    for query in "x=1 Limit=1 limit[]=1 limit=1;x=2 %6Cimit=1 limit%00=1 limit+=1 =1 ?limit=1 page[x]=1".split(' ') {
        assert_gets(&registry, &[(&format!("/some?{query}"), "400")]);
    }
    assert_gets(&registry, &[("/none?", "none"), ("/none?a", "400"), ("/secret?x=/some", "404")]);
}

#[test]
fn head_uses_the_get_route_and_methods_are_exact() {
    let registry = registry(&["read GET /a", "probe HEAD /b", "peek HEAD /c", "fetch GET /c", "any HEAD /{x}"]);
    for (method, path, expected) in [
        ("HEAD", "/a", "read"),
        ("HEAD", "/b", "probe"),
        ("HEAD", "/c", "peek"),
        ("GET", "/c", "fetch"),
        ("GET", "/b", "404"),
        ("get", "/a", "404"),
        ("PUT", "/a", "404"),
    ] {
        assert_eq!(verdict(registry.resolve(&request(method, path))), expected, "{method} {path}");
    }
}

#[test]
fn a_host_is_the_same_in_any_case_with_any_port_and_with_a_final_dot() {
    let limited = registry(&["own GET /{x} host: Api.Example.com", "six GET /a host: '[::1]'", "shared GET /a"]);
    let on = |registry: &Registry, host| verdict(registry.resolve(&RequestLine { host, ..request("GET", "/a") }));
    for host in ["api.example.com", "API.example.COM", "api.example.com:8443", "api.example.com.", "api.example.com.:1"]
    {
        assert_eq!(on(&limited, host), "own", "{host}");
    }
    for host in ["", "example.com", "api.example.com.example.org", "xapi.example.com", "127.0.0.1:80"] {
        assert_eq!(on(&limited, host), "shared", "{host}");
    }
    for host in ["x@api.example.com", "api.example.com:x", "api.example.com..", "api%2Eexample.com", "a,b", "a:1:2"] {
        assert_eq!(on(&limited, host), "400", "{host}");
        assert_eq!(on(&registry(&["shared GET /a"]), host), "shared", "{host}");
    }
    assert_eq!(on(&limited, "[0:0::1]:80"), "six");
    assert_eq!(on(&limited, "[::1]"), "six");
}

#[test]
fn a_preflight_passes_only_for_the_route_that_opts_in() {
    let registry = registry(&[
        "open PUT /a/{x} cors_preflight: true, query: []",
        "shut PUT /a/b",
        "read GET /a/{x}",
        "own OPTIONS /c",
        "beside PUT /c cors_preflight: true",
    ]);
    for (method, target, preflight_for, expected) in [
        ("OPTIONS", "/a/1", Some("PUT"), "preflight for open"),
        ("OPTIONS", "/a/1?x", Some("PUT"), "400"),
        ("OPTIONS", "/a/b", Some("PUT"), "404"),
        ("OPTIONS", "/a/1", Some("GET"), "404"),
        ("OPTIONS", "/a/1", None, "404"),
        ("OPTIONS", "/c", Some("PUT"), "own"),
        ("GET", "/a/1", Some("PUT"), "read"),
    ] {
        let resolved = registry.resolve(&RequestLine { preflight_for, ..request(method, target) });
        assert_eq!(verdict(resolved), expected, "{method} {target} for {preflight_for:?}");
    }
}

#[test]
fn a_route_for_any_method_gives_way_to_a_preflight_only_where_it_would_to_the_request() {
    let routes = [
        "all ANY /{**rest}",
        "read GET /{**rest} cors_preflight: true",
        "socket UPGRADE /{**rest} cors_preflight: true",
        "api ANY /api/{**rest} cors_preflight: true",
        "own OPTIONS /api/own",
        "admin ANY /admin",
    ];
    let registry = Registry::parse(&routes_with_own_rules(&routes)).unwrap();
    for (target, preflight_for, expected) in [
        ("/a", Some("GET"), "preflight for read"),
        ("/A", Some("GET"), "preflight for read"),
        ("/a", Some("PUT"), "all"),
        ("/api", Some("PUT"), "preflight for api"),
        ("/api/a", None, "api"),
        ("/api/own", Some("PUT"), "own"),
        ("/api/OWN", Some("PUT"), "400"),
        ("/admin", Some("GET"), "admin"),
        ("/admin", Some("UPGRADE"), "admin"),
        ("/ADMIN", Some("GET"), "400"),
    ] {
        let resolved = registry.resolve(&RequestLine { preflight_for, ..request("OPTIONS", target) });
        assert_eq!(verdict(resolved), expected, "{target} for {preflight_for:?}");
    }
}

#[test]
fn the_project_is_fixed_or_comes_from_the_path() {
    let registry = Registry::parse(
        "version: 1
permissions: { p: { role: viewer } }
routes:
  - { operation: a, method: GET, path: '/{x}/{id}:archive', permission: p, project_param: id }
  - { operation: b, method: GET, path: /fixed, access: console, permission: p, project: 1.10 }
",
    )
    .unwrap();
    let project =
        |target: &str| registry.resolve(&request("GET", target)).map(|found| found.project.unwrap().to_string());
    assert_eq!(project("/x/team%3Aa:archive").unwrap(), "team:a");
    assert_eq!(project("/fixed").unwrap(), "1.10");
    for id in ["-a", "a%20b", "caf%C3%A9", &"a".repeat(129)] {
        assert!(matches!(project(&format!("/x/{id}:archive")), Err(Unrouted::Invalid(_))), "{id}");
    }
}

#[test]
fn the_built_in_registry_loads() {
    assert_gets(
        &Registry::load(None).unwrap(),
        &[
            ("/ui", "console.redirect"),
            ("/ui/?code=1", "console.shell"),
            ("/api/v3/projects/default/runs?limit=1", "run.list"),
            ("/api/v3/projects/default/runs/", "404"),
            ("/api/v3/projects/default/runs/1?limit=1", "400"),
        ],
    );
}

#[test]
fn each_of_thousands_of_routes_is_found() {
    let paths: Vec<_> =
        (0..5000).map(|n| if n % 2 == 0 { format!("/r{n}/{{id}}") } else { format!("/{{id}}:v{n}") }).collect();
    let lines: Vec<_> = paths.iter().enumerate().map(|(n, path)| format!("op{n} GET {path}")).collect();
    let registry = registry(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    for (n, path) in paths.iter().enumerate() {
        assert_gets(&registry, &[(&path.replace("{id}", "7"), &format!("op{n}"))]);
    }
}
