//! What real descriptions hold, and what their real clients send.

use super::*;
use crate::registry::RequestLine;

impl Imported {
    /// Each case is `METHOD TARGET` and the operation that it reaches, or `-`.
    #[track_caller]
    fn assert_reach(&self, cases: &[(&str, &str)]) {
        for (request, expected) in cases {
            let (method, target) = request.split_once(' ').unwrap();
            let found = self.registry.resolve(&RequestLine { method, target, ..RequestLine::default() });
            let operation = found.as_ref().map_or("-", |found| found.route.operation.as_str());
            assert_eq!(operation, *expected, "{request}: {:?}", found.as_ref().err());
        }
    }
}

fn refusal(text: &str, options: &Options) -> String {
    try_files(&[("api", text)], options).err().unwrap().to_string()
}

#[test]
fn nothing_in_a_schema_fails_an_import() {
    let deep = format!("{}1{}", "[".repeat(500), "]".repeat(500));
    let in_both = [r#"{"minimum": -9223372036854776000, "maximum": 1e999}"#, r#"{"type": "a", "type": "b"}"#];
    let in_json = [r#"{"pattern": "[\ud800-\udfff]"}"#, &deep];
    let in_yaml = ["{ null: 1, [a]: 2, 3: .inf }", "{ example: !!binary /w==, default: !local a }"];
    for schema in in_both.iter().chain(&in_json) {
        let paths = format!(r#"{{"/a": {{"get": {{"responses": {{"200": {schema}}}}}}}}}"#);
        let text = format!(r#"{{"swagger": "2.0", "paths": {paths}, "definitions": {{"a": {schema}}}}}"#);
        assert_eq!(try_files(&[("api.json", &text)], &options()).unwrap().paths(), ["/a"]);
    }
    for schema in in_both.iter().chain(&in_yaml) {
        let text = format!(
            "paths: {{ /a: {{ get: {{ responses: {schema} }} }} }}\ncomponents: {{ schemas: {{ a: {schema} }} }}"
        );
        assert_eq!(imported(&text).paths(), ["/a"]);
    }
}

#[test]
fn a_file_that_cannot_be_read_names_the_cause() {
    for (text, expected) in [
        ("{\n  // ours\n  \"openapi\": \"3.0.0\"}", "api:2:3: JSON has no comments"),
        ("paths:\u{a0}\n  /a:\n    get: {}", "line 1 has a non-breaking space"),
        ("/* ours */ {}", "api:1:1: JSON has no comments"),
        ("{\"openapi\": \"3.0.0\", // ours\n\"paths\": {}}", "JSON has no comments"),
        ("{\"paths\": {\"/a\": {},\n\"/a\": {}}}", "`/a` is there twice"),
        ("paths:\n  /a: {}\n  /a: {}", "api:3:3: `/a` is there twice"),
        ("paths:\n  /a:\n\u{a0}   get: {}", "line 3 has a non-breaking space"),
        ("paths:\n  /a:\n    get: {}\n  \u{a0} put: {}", "line 4 has a non-breaking space"),
        ("paths:\n  /a:\n    get: {}\n   \u{a0}put: {}", "line 4 has a non-breaking space"),
    ] {
        let error = refusal(text, &options());
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_marked_parameter_matches_several_segments_raw_or_escaped() {
    let api = with(&Options { letter_case: true, ..options() },
        "paths:
  /r/{repo}/contents/{path}: { parameters: [{ name: path, in: path, x-multi-segment: true }], get: { operationId: file } }
  /r/{repo}/branches: { get: { operationId: branches, x-tollbook-permission: secret.manage } }
  /r/{repo}/branches/{b}: { get: { operationId: branch, parameters: [$ref: '#/b'] } }
  /r/{repo}/branches/{b}/protection: { get: { operationId: protection, x-tollbook-permission: secret.manage, parameters: [$ref: '#/b'] } }
  /r/{repo}/labels/{name}: { get: { operationId: label } }
  /open/{name}: { get: { operationId: open, x-tollbook-access: public } }
b: { name: b, in: path, x-multi-segment: true }",
    );
    api.assert_reach(&[
        ("GET /r/x/contents/src/main.rs", "file"),
        ("GET /r/x/contents/src%2Fmain.rs", "file"),
        ("GET /r/x/contents/", "file.empty"),
        ("GET /r/x/contents", "file.empty"),
        ("GET /r/x/branches/feature/a", "branch"),
        ("GET /r/x/branches/feature/a/protection", "protection"),
        ("GET /r/x/branches/feature%2Fa/protection", "protection"),
        ("GET /r/x/branches/a%2Fprotection", "-"),
        ("GET /r/x/branches", "branches"),
        ("GET /r/x/branches/", "-"),
        ("GET /r/x/labels/kind%2Fbug", "label"),
        ("GET /open/a%2Fb", "-"),
    ]);
    assert_eq!(api.notes, "");
}

#[test]
fn a_widened_path_gives_way_to_a_marked_one_unless_it_demands_something_else() {
    let body = "paths:
  /compare/{basehead}: { get: { operationId: new, parameters: [{ name: basehead, in: path, x-multi-segment: true }] } }
  /compare/{base}...{head}: { get: { operationId: old } }";
    imported(body).assert_reach(&[("GET /compare/a...b", "new"), ("GET /compare/a...b%2Fc", "new")]);

    let api = imported(&body.replace("old", "old, x-tollbook-permission: secret.manage"));
    api.assert_reach(&[("GET /compare/a...b", "old"), ("GET /compare/a...b%2Fc", "-")]);
    api.assert_notes(&["says why:\n  GET /compare/{basehead}"]);
}

#[test]
fn flags_say_what_the_description_does_not() {
    let body = "paths:
  /images/{name}/json: { get: { operationId: image } }
  /copy/{name}/to/{to}: { get: { operationId: copy } }
  /models/{model}: { get: { operationId: model } }";
    imported(body).assert_reach(&[("GET /images/a/b/json", "-"), ("GET /models/a%2Fb", "-")]);
    with(&Options { encoded_slashes: true, ..options() }, body).assert_reach(&[("GET /models/a%2Fb", "model")]);

    let api = with(&Options { multi_segment: vec!["name".into(), "to".into()], ..options() }, body);
    api.assert_reach(&[("GET /images/a/b/json", "image"), ("GET /copy/a%2Fb/to/c/d", "copy")]);
    api.assert_notes(&["narrowed: only one parameter"]);

    let error = refusal(&format!("{HEAD}{body}"), &Options { multi_segment: vec!["nam".into()], ..options() });
    assert!(error.contains("`nam`; check the spelling of --multi-segment"), "{error}");
}

#[test]
fn a_final_slash_is_optional_and_head_is_its_own_operation() {
    let api = imported(
        "paths:
  /version/: { get: { operationId: version }, head: { operationId: peek } }
  /open/: { get: { operationId: open, x-tollbook-access: public } }",
    );
    api.assert_reach(&[("GET /version", "version"), ("GET /version/", "version"), ("HEAD /version", "peek")]);
    api.assert_reach(&[("GET /open/", "open"), ("GET /open", "-")]);
    api.assert_notes(&["public only with its final slash"]);
}

#[test]
fn the_project_has_several_spellings_and_the_first_given_counts() {
    let body = "paths: { '/a/{team}': { get: {} }, '/b/{team_id}': { get: {} }, '/c/{team_id}/{team}': { get: {} } }";
    let api = with(&Options { project_params: vec!["team".into(), "team_id".into()], ..options() }, body);
    let projects = api.each(|route| format!("{:?}", route.project.as_ref().unwrap()));
    assert_eq!(projects, [r#"Parameter("team")"#, r#"Parameter("team_id")"#, r#"Parameter("team")"#]);

    let misspelt = Options { project_params: vec!["team".into(), "teamid".into()], ..options() };
    assert!(refusal(&format!("{HEAD}{body}"), &misspelt).contains("`teamid`; check the spelling"));
}

#[test]
fn a_strict_query_lists_each_name_that_clients_send_or_says_that_it_cannot() {
    for (parameter, expected) in [
        ("schema: { type: string }", Some("a key")),
        ("schema: { type: [array, 'null'] }", Some("a a[] key")),
        ("type: array", Some("a a[] key")),
        ("style: deepObject", Some("a a[*] key")),
        ("explode: false, schema: { type: object }", Some("a key")),
        ("schema: { allOf: [$ref: '#/page', properties: { to: {} }] }", Some("a a[*] from key to")),
        ("schema: { type: [object, 'null'], properties: { to: {} } }", Some("a a[*] key to")),
        ("schema: { $ref: '#/paths/~1a/get/responses/200' }", Some("a a[] key")),
        ("schema: { type: [object, 'null'] }", None),
        ("schema: { oneOf: [$ref: '#/page', additionalProperties: {}] }", None),
        ("schema: { $ref: '#/circle' }", None),
    ] {
        let body = format!(
            "paths: {{ /a: {{ get: {{ parameters: [{{ name: a, in: query, {parameter} }}], responses: {{ 200: {{ type: array }} }} }} }} }}
components: {{ securitySchemes: {{ own: {{ type: apiKey, in: query, name: key }} }} }}
page: {{ properties: {{ from: {{}} }} }}
circle: {{ allOf: [$ref: '#/circle'] }}"
        );
        let api = with(&Options { strict_query: true, ..options() }, &body);
        let names = api.registry.routes()[0].query.clone().map(|names| Vec::from_iter(names).join(" "));
        assert_eq!(names.as_deref(), expected, "{parameter}");
        assert_eq!(api.notes.contains("any query passes"), expected.is_none(), "{parameter}");
    }
}

#[test]
fn an_operation_that_its_own_requests_would_miss_is_named() {
    let api = imported("paths: { '/a/{x}/{y}': { get: {} }, '/a/{rest+}': { get: {} }, '/{b}/': { get: {} } }");
    api.assert_notes(&["reaches another route, or none; `tollbook explain` says why:\n  GET /a/{rest+}"]);
}

#[test]
fn routes_that_only_letter_case_tells_apart_are_noted() {
    let body = "paths:
  /pages/{page}: { get: { operationId: page, x-tollbook-access: public } }
  /pages/drafts: { get: { operationId: drafts } }";
    let api = imported(body);
    api.assert_reach(&[("GET /pages/DRAFTS", "-")]);
    api.assert_notes(&["add --letter-case:\n  GET /pages/DRAFTS (see /pages/drafts)"]);
    with(&Options { letter_case: true, ..options() }, body).assert_reach(&[("GET /pages/DRAFTS", "page")]);
}

#[test]
fn an_operation_that_opens_a_socket_is_no_read() {
    let text = "openapi: 3.0.0
paths:
  /a: {get: {responses: {101: {}}}}
  /b: {get: {x-kubernetes-action: connect}}
  /c: {get: {responses: {200: {}}}}";
    let demands = try_files(&[("api", text)], &options()).unwrap().demands();
    assert_eq!(demands, ["GET api.write operator", "GET api.write operator", "GET api.read viewer read-only"]);
}
