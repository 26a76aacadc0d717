mod field_cases;

use serde_json::json;

use super::*;
use crate::domain::requirement::Access;
use crate::registry::Route;

const HEAD: &str = "openapi: 3.1.0\n";

fn options() -> Options {
    Options {
        project: "default".parse().unwrap(),
        project_params: Vec::new(),
        multi_segment: Vec::new(),
        encoded_slashes: false,
        letter_case: false,
        base_path: None,
        strict_query: false,
    }
}

struct Imported {
    registry: Registry,
    notes: String,
}

impl Imported {
    fn each(&self, describe: impl Fn(&Route) -> String) -> Vec<String> {
        self.registry.routes().iter().map(|route| describe(route)).collect()
    }

    fn paths(&self) -> Vec<String> {
        self.each(|route| route.path.to_string())
    }

    fn demands(&self) -> Vec<String> {
        self.each(|route| match &route.access {
            Access::Protected(needs) => {
                let it = needs.only_permission().unwrap();
                format!(
                    "{} {} {}{}",
                    route.method,
                    it.name,
                    it.lowest_role,
                    if it.read_only { " read-only" } else { "" }
                )
            }
            other => format!("{} {other:?}", route.method),
        })
    }

    #[track_caller]
    fn assert_notes(&self, expected: &[&str]) {
        assert!(expected.iter().all(|note| self.notes.contains(note)), "wanted {expected:?} in:\n{}", self.notes);
    }
}

/// The first file is the description.
fn try_files(files: &[(&str, &str)], options: &Options) -> Result<Imported, ImportError> {
    let read = |path: &Path| match files.iter().find(|(name, _)| Path::new(name) == path) {
        Some((_, text)) => Ok(text.to_string()),
        None => Err(std::io::ErrorKind::NotFound.into()),
    };
    let import = import(Path::new(files[0].0), &read, options)?;
    let notes = import.notes.lines().collect::<Vec<_>>().join("\n");
    Ok(Imported { registry: Registry::parse(&import.registry).unwrap(), notes })
}

fn with(options: &Options, body: &str) -> Imported {
    try_files(&[("api.yaml", &format!("{HEAD}{body}"))], options).unwrap()
}

fn imported(body: &str) -> Imported {
    with(&options(), body)
}

#[test]
fn safe_methods_read_and_the_rest_write_and_nothing_is_public() {
    let api = imported("security: []\npaths: { /a: { get: {}, head: {}, options: {}, post: {}, DELETE: {} } }");
    let expected = [
        "GET api.read viewer read-only",
        "HEAD api.read viewer read-only",
        "OPTIONS api.read viewer read-only",
        "POST api.write operator",
        "DELETE api.write operator",
    ];
    assert_eq!(api.demands(), expected);
    api.assert_notes(&["protected until `x-tollbook-access: public` asks otherwise:\n  GET /a"]);
    assert!(!api.notes.contains("left out"), "{}", api.notes);
}

#[test]
fn extensions_say_otherwise() {
    let api = imported(
        "x-tollbook-permissions: { audit.read: { role: admin, read_only: true } }
paths:
  /a: { get: { x-tollbook-permission: audit.read }, delete: { x-tollbook-permission: task.delete } }
  /b: { x-tollbook-permission: pets.use, get: {}, put: {}, options: { x-tollbook-access: public } }
  /c: { x-tollbook-permission: run.read, put: {} }",
    );
    let expected = [
        "GET audit.read admin read-only",
        "DELETE task.delete admin",
        "GET pets.use operator",
        "PUT pets.use operator",
        "OPTIONS Public",
        "PUT run.read viewer read-only",
    ];
    assert_eq!(api.demands(), expected);
    api.assert_notes(&["guessed from the methods:\n  pets.use", "read-only permission from its path:\n  PUT /c"]);
}

#[test]
fn what_cannot_be_meant_stops_the_import() {
    let get = |fields: &str| format!("{HEAD}paths: {{ /a: {{ get: {{ {fields} }} }} }}");
    for (text, expected) in [
        (get("x-tollbook-permission: [a]"), "`GET /a`: in `x-tollbook-permission`, a permission is"),
        (get("x-tollbook-permision: a"), "means nothing here"),
        (get("x-tollbook-access: open"), "is one of: public"),
        (get("x-tollbook-access: public, x-tollbook-permission: a"), "remove one of the two"),
        (get("") + "\nx-tollbook-permissions: { a: { role: root } }", "a role is one of"),
        (format!("{HEAD}paths: {{ /a: {{ $ref: '#/paths/~1a' }} }}"), "round in a circle"),
        (format!("{HEAD}paths: {{ $ref: \"#/\\e[2J\" }}"), r"`#/\u{1b}[2J`, leads nowhere"),
        (HEAD.to_owned(), "no operation"),
        ("swagger: '1.2'".to_owned(), "not an API description"),
        ("{\"openapi\": \"3.0.0\",\n\"paths\": {]".to_owned(), "api.yaml:2:"),
    ] {
        let error = try_files(&[("api.yaml", &text)], &options()).err().unwrap();
        assert!(matches!(&error, ImportError::Mistaken(why) if why.contains(expected)), "{text}: {error}");
    }
}

#[test]
fn the_base_path_comes_from_the_nearest_server() {
    for (server, expected) in [
        ("url: 'https://api.example.com'", "/a"),
        ("url: 'https://api.example.com/v1/'", "/v1/a"),
        ("url: '//api.example.com/v1'", "/v1/a"),
        ("url: 'api.example.com:8443/v1'", "/v1/a"),
        ("url: /v1.0", "/v1.0/a"),
        ("url: ./v1", "/v1/a"),
        ("url: ../v1", "/v1/a"),
        ("url: v1.0/api", "/v1.0/api/a"),
        ("url: v2.beta", "/v2.beta/a"),
        ("url: v2.example.com/api", "/api/a"),
        ("url: 10.0.0.7/api", "/api/a"),
        ("url: /", "/a"),
        ("url: '{scheme}://{region}.example.com/{v}', variables: { v: { default: 2 } }", "/2/a"),
        ("url: '{root}/v1', variables: { root: { default: 'https://example.com/api' } }", "/api/v1/a"),
    ] {
        assert_eq!(
            imported(&format!("servers: [{{ {server} }}]\npaths: {{ /a: {{ get: {{}} }} }}")).paths(),
            [expected]
        );
    }
    let body = "servers: [{ url: /one }, { url: /two }]
paths: { /a: { get: {} }, /b: { servers: [{ url: /item }], get: {}, put: { servers: [{ url: /own }] } } }";
    assert_eq!(imported(body).paths(), ["/one/a", "/item/b", "/own/b"]);
    imported(body).assert_notes(&["`/one` is used, not `/two`"]);
    assert_eq!(with(&Options { base_path: Some("/".into()), ..options() }, body).paths(), ["/a", "/b", "/b"]);
}

#[test]
fn swagger_2_in_json_reads_as_tools_write_it() {
    let text = "{\n\t\"swagger\":\"2.0\",\"basePath\":\"\\/v2\",\n\t\"paths\":{\"\\/pet\":{\"get\":\
                {\"summary\":\"\\ud83d\\udc15\\nx: y\",\"x-big\":123456789012345678901234567890e999}}}}";
    assert_eq!(try_files(&[("api.json", text)], &options()).unwrap().paths(), ["/v2/pet"]);
}

#[test]
fn path_templates_are_carried_over_or_named() {
    for (template, expected, note) in [
        ("/files/{name}.json", "/files/{name}.json", ""),
        ("/jobs/{id}:cancel", "/jobs/{id}:cancel", ""),
        ("/a/{id}/b/{id}/", "/a/{id}/b/{id_2}/", ""),
        ("/{user id}/{$}", "/{user_id}/{parameter}", ""),
        ("/a/{proxy+}", "/a/{*proxy}", ""),
        ("/v1/{name=shelves/*/books/*}:move", "/v1/shelves/{shelves}/books/{books}:move", ""),
        ("/café/a: b", "/café/a: b", ""),
        ("/v{major}/a", "/{major}/a", "widened"),
        ("/tiles/{x}-{y}.png", "/tiles/{x_y}.png", "widened"),
        ("/{id:[0-9]{3}}/a", "/{id}/a", "pattern is not checked"),
        ("/{+name}:cancel", "/{name}:cancel", "narrowed"),
        ("/a?type={t}", "/a", "plays no part"),
    ] {
        let api = imported(&format!("paths: {}", json!({ template: { "get": { "operationId": "a" } } })));
        assert_eq!(api.paths(), [expected]);
        assert!(api.notes.contains(note) && api.notes.is_empty() == note.is_empty(), "{template}: {}", api.notes);
    }
    let api = imported("paths: { /a: { get: {}, connect: {} }, '/b;v=1': { get: {} } }\nwebhooks: { ping: {} }");
    assert_eq!(api.paths(), ["/a"]);
    api.assert_notes(&["see `path_allows`:\n  GET /b;v=1", "`connect` is not a method", "`webhooks` are left out"]);
}

#[test]
fn of_two_operations_for_the_same_requests_the_stricter_decides() {
    let api = imported("paths: { '/{a}': { get: {} }, '/v{b}': { get: { x-tollbook-permission: secret.manage } } }");
    assert_eq!(api.demands(), ["GET secret.manage admin"]);
    api.assert_notes(&["GET /{a} (see GET /v{b})"]);
}

#[test]
fn a_public_operation_is_never_widened() {
    for template in ["/files/public-{name}", "/files/{name:[0-9]+}", "/files?kind=public"] {
        let paths = json!({ "/a": { "get": {} }, template: { "get": { "x-tollbook-access": "public" } } });
        let api = imported(&format!("paths: {paths}"));
        assert_eq!(api.paths(), ["/a"]);
        api.assert_notes(&[&format!("more public than asked:\n  GET {template}")]);
    }
}

#[test]
fn operation_names_are_valid_and_unique_and_keep_the_good_ids() {
    let ids = [json!("repos/list (all)"), json!("repos.list_all"), json!("x"), json!("x"), json!("一覧"), json!(null)];
    let ids = ids.into_iter().chain([json!(7), json!("null"), json!("_private")]);
    let paths: serde_json::Map<_, _> =
        ids.enumerate().map(|(n, id)| (format!("/p{n}/{{id}}"), json!({ "get": { "operationId": id } }))).collect();
    assert_eq!(
        imported(&format!("paths: {}", json!(paths))).each(|route| route.operation.to_string()),
        ["repos.list_all-2", "repos.list_all", "x", "x-2", "get.p4.id", "get.p5.id", "7", "null", "private"]
    );
}

#[test]
fn the_project_parameter_counts_only_where_it_is_the_whole_id() {
    let options = Options { project_params: vec!["org".into()], ..options() };
    let api = with(&options, "paths: { '/a/{org}:x': { get: {} }, '/b/org-{org}': { get: {} }, /c: { get: {} } }");
    let projects = api.each(|route| match route.project.as_ref().unwrap() {
        ProjectSource::Fixed(project) => project.to_string(),
        ProjectSource::Parameter(name) => format!("{{{name}}}"),
    });
    assert_eq!(projects, ["{org}", "default", "default"]);
    api.assert_notes(&["roles in project `default` decide:\n  GET /b/org-{org}\n  GET /c"]);

    let error = try_files(&[("api.yaml", &format!("{HEAD}paths: {{ /c: {{ get: {{}} }} }}"))], &options).err().unwrap();
    assert!(error.to_string().contains("check the spelling of --project-param"), "{error}");
}

#[test]
fn references_are_followed_within_and_between_files() {
    let description = "openapi: 3.1.0
paths:
  /a: { $ref: '#/components/pathItems/a~1%7Bb%7D', put: {} }
  /b: { $ref: parts/b.yaml }
  /c: { $ref: 'https://example.com/c.yaml' }
  /d: { $ref: gone.yaml }
  /e: { get: { parameters: [{ name: filter, in: query, schema: { type: object } }] } }
components:
  pathItems:
    a/{b}: { parameters: [{ name: on, in: query }], get: { parameters: [{ name: key, in: header }] } }";
    let files = [
        ("api/main.yaml", description),
        ("api/parts/b.yaml", "get: { parameters: [{ $ref: 'shared.yaml#/size' }], responses: { 200: {} } }"),
        ("api/parts/shared.yaml", "size: { name: 'page[size]', in: query }"),
    ];
    let api = try_files(&files, &Options { strict_query: true, ..options() }).unwrap();
    assert_eq!(
        api.each(|route| format!("{} {} {:?}", route.method, route.path, route.query)),
        [r#"PUT /a Some({"on"})"#, r#"GET /a Some({"on"})"#, r#"GET /b Some({"page[size]"})"#, "GET /e None"]
    );
    api.assert_notes(&[
        "bundle the description first:\n  /c",
        "cannot read api/gone.yaml",
        "keys become names:\n  GET /e",
    ]);
    assert!(try_files(&files, &options()).unwrap().registry.routes().iter().all(|route| route.query.is_none()));
}

#[test]
fn an_operation_that_streams_is_followed() {
    let imported = imported(
        "paths:
  /events: {get: {responses: {'200': {$ref: '#/components/responses/events'}}}}
  /file: {get: {responses: {'200': {content: {application/octet-stream: {}}}}}}
  /plain: {get: {responses: {'200': {content: {application/json: {}}}}}}
components: {responses: {events: {content: {text/event-stream: {}}}}}",
    );
    assert_eq!(
        imported.each(|it| format!("{} {}", it.path, it.follow.0)),
        ["/events true", "/file true", "/plain false"]
    );
}
