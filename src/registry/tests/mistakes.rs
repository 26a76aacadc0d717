use std::path::Path;

use super::*;
use crate::domain::issuer::{Issuer, KeySource, TokenKind};
use crate::domain::subject::SubjectType;

#[track_caller]
fn report(text: &str) -> String {
    Registry::parse(text).err().unwrap_or_else(|| panic!("accepted:\n{text}")).report(Path::new("r.yaml"))
}

#[track_caller]
pub fn assert_one_mistake(text: &str, expected: &str) {
    let report = report(text);
    assert!(report.contains(expected) && report.lines().count() == 1, "wanted {expected:?}, got:\n{report}");
}

#[test]
fn every_mistake_is_reported_with_its_place() {
    let text = "\
version: 1
permissions:
  run.read: { role: reader }
routes:
  - operation: a
    method: get
    path: /a
    permission: run.read
    project: default
    querry: [x]
  - { operation: a, method: GET, path: /b, permission: run.stop, project: default }
";
    let report = report(text);
    let places: Vec<_> = report.lines().map(|line| line.split(": ").next().unwrap()).collect();
    assert_eq!(
        places,
        ["r.yaml has 5 mistakes:", "r.yaml:3:21", "r.yaml:6:13", "r.yaml:10:5", "r.yaml:11:18", "r.yaml:11:56"],
        "{report}"
    );
}

#[test]
fn a_route_says_who_may_call_it_in_one_way() {
    for (fields, expected) in [
        ("", "needs a `permission`, or `access: public`"),
        ("access: open", "`access` is one of: public, console, console_write"),
        ("access: public, permission: p, project: a", "cannot have a `permission`"),
        ("access: console, project: a", "nothing without a `permission`"),
        ("access: console, permission: p", "add `project: default`"),
        ("access: console, permission: q, project: a", "`q` is not declared"),
        ("permission: p, project: a, project_param: id", "not both"),
        ("permission: p, project_param: rest", "one of the path's parameters: id"),
        ("permission: p, project: 'a b'", "a project id is"),
        ("access: public, mode: dry", "`mode` is one of: enforce, shadow"),
        ("access: public, host: 'a.example:80'", "no scheme or port"),
        ("access: public, host: 'a.*.example'", "or *.example.com"),
        ("access: public, path_allows: [dots]", "is one of: encoded_slash, semicolon"),
        ("access: public, host: ", "has no value"),
        ("access: public, query: ", "should be a list"),
        ("access: [public]", "should be one value"),
        ("access: public, query: ['a%5B%5D']", "a query name is"),
        ("access: public, access: console", "duplicate"),
    ] {
        let route = format!("{{ operation: a, method: GET, path: '/{{id}}/{{*rest}}', {fields} }}");
        assert_one_mistake(
            &format!("version: 1\npermissions: {{ p: {{ role: admin }} }}\nroutes: [{route}]"),
            expected,
        );
    }
}

#[test]
fn a_path_that_could_not_match_as_meant_is_a_mistake() {
    for (path, expected) in [
        ("a", "starts with `/`"),
        ("/a?b=1", "under `query`"),
        ("/a//b", "see `path_allows`"),
        ("/a/../b", "would be refused"),
        ("/a%2Fb", "see `path_allows`"),
        ("/%61", "as itself"),
        ("/a/:id", "as `{name}`"),
        ("/a/*", "`{*rest}`"),
        ("/{*rest}/a/{*more}", "at most one `{*name}`"),
        ("/{*rest}.json", "nothing can follow"),
        ("/v{n}", "at its start"),
        ("/{a}.{b}", "at most one"),
        ("/{a", "at most one"),
        ("/{}", "a parameter's name"),
        ("/{id:int}", "a parameter's name"),
        ("/{a}/{a}", "twice"),
        (&"/a".repeat(65), "at most 64 segments"),
    ] {
        assert_one_mistake(&public_routes(&[&format!("a GET {path}")]), expected);
    }
}

#[test]
fn routes_that_nothing_tells_apart_conflict_in_either_order() {
    for (one, other, expected) in [
        ("a GET /x/{a}", "b GET /x/{b}", "same requests as the route on line 3"),
        ("a GET /{*a}", "b GET /{*b}", "same requests"),
        ("a GET /@me", "b GET /%40me", "same requests"),
        ("a GET /x host: a.example", "b GET /x host: A.example.", "same requests"),
        ("a HEAD /x", "b HEAD /x", "same requests"),
        ("a GET /{a}.gz", "b GET /{b}.tar.gz", "suffix that overlaps"),
    ] {
        assert_one_mistake(&public_routes(&[one, other]), expected);
        assert_one_mistake(&public_routes(&[other, one]), expected);
    }
}

#[test]
fn a_file_that_is_no_registry_is_named_as_such() {
    assert!(report("").contains("starts with `version: 1`"), "{}", report(""));
    assert_one_mistake("version: 1\nroutes: []", "there are no `routes`");
    assert_one_mistake(&public_routes(&["a GET /"]).replace("version: 1", "version: 2"), "only `version: 1`");
    assert_one_mistake("version: 1\nroutes: [\n", "r.yaml:");
}

#[test]
fn messages_carry_nothing_that_a_terminal_would_obey() {
    assert_one_mistake(&public_routes(&[r#"a GET / "\e[2J\n": 1"#]), r"unknown field `\u{1b}[2J\n`");
    assert_one_mistake(&public_routes(&[r#"a GET / 'สั่งซื้อ \ "a"': 1"#]), r#"unknown field `สั่งซื้อ \ "a"`"#);
}

#[test]
fn aliases_may_be_used_but_not_to_blow_the_file_up() {
    let mut text = "version: 1\nroutes:\n  - &base { operation: a, method: GET, path: /, access: public }\n".to_owned();
    text.extend((0..200).map(|n| format!("  - {{ <<: *base, operation: a{n}, path: /{n} }}\n")));
    assert_eq!(Registry::parse(&text).unwrap().routes().len(), 201);

    let mut nested = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    nested.extend((1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))));
    assert_one_mistake(&nested, "too large");
    let wide = format!("routes:\n  - query: [&a {}, {}]", "x".repeat(100_000), "*a, ".repeat(1000));
    assert_one_mistake(&wide, "too large");
}

fn with_issuers(issuers: &str) -> String {
    format!("{}issuers: [{issuers}]\n", public_routes(&["a GET /"]))
}

#[test]
fn a_further_issuer_takes_id_tokens_of_users_and_opens_no_console_unless_told() {
    let text = with_issuers(
        "{ name: partner, url: 'https://a.example', audiences: [x] },
         { name: ci, url: 'https://b.example/', audiences: [y, z], tokens: access, subject_type: agent,
           groups_claim: /a/b, allowed_groups: [ops], write_groups: [leads], ca_file: ca.pem,
           jwks_file: keys.json }",
    );
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("routes.yaml");
    std::fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let partner = Issuer::new("partner", "https://a.example", vec!["x".into()]);
    assert_eq!((partner.tokens, partner.subject_type), (TokenKind::Id, SubjectType::User));
    let ci = Issuer {
        name: "ci".into(),
        url: "https://b.example/".into(),
        audiences: vec!["y".into(), "z".into()],
        tokens: TokenKind::Access,
        subject_type: SubjectType::Agent,
        typing: crate::domain::identity::Typing::Stated,
        groups_claim: "/a/b".into(),
        person_claim: None,
        acts_for: None,
        allowed_groups: vec!["ops".into()],
        write_groups: vec!["leads".into()],
        ca_file: Some(directory.path().join("ca.pem")),
        keys: KeySource::File(directory.path().join("keys.json")),
        ..partner.clone()
    };
    assert_eq!(Registry::load(Some(&path)).unwrap().issuers(), [partner, ci]);
}

#[test]
fn issuers_cannot_be_confused_with_each_other() {
    let good = "name: a, url: 'https://a.example', audiences: [x]";
    for (issuers, expected) in [
        (good.replace("name: a", "name: sso"), "belongs to the issuer in TOLLBOOK_OIDC_ISSUER"),
        (good.replace("name: a", "name: 'sso:x'"), "an issuer's name is"),
        (good.replace("name: a", "name: SSO"), "an issuer's name is"),
        (good.replace("name: a", &format!("name: {}", "a".repeat(33))), "an issuer's name is"),
        (good.replace("https", "http"), "absolute https URL"),
        (good.replace("[x]", "[]"), "needs `audiences`"),
        (good.replace("[x]", "['']"), "cannot be empty"),
        (format!("{good}, subject_type: system"), "one of: user, api_app, mcp_client, agent"),
        (format!("{good}, write_groups: [w]"), "narrows `allowed_groups`"),
        (format!("{good}, allowed_groups: [g], write_groups: []"), "name a group"),
        (format!("{good} }}, {{ {}", good.replace("name: a", "name: b")), "give each its own audiences"),
        (format!("{good} }}, {{ {}", good.replace("a.example", "b.example")), "two issuers are named a"),
        (format!("{good}, jwks_url: 'http://a.example/keys'"), "`jwks_url` must be an absolute https URL"),
        (format!("{good}, jwks_url: 'https://a.example/keys?p=1', jwks_file: k"), "keep one of"),
        (format!("{good}, jwks_file: k, bearer_file: t"), "remove `bearer_file`"),
    ] {
        assert_one_mistake(&with_issuers(&format!("{{ {issuers} }}")), expected);
    }
}
