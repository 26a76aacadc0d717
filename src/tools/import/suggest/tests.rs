use super::*;
use crate::registry::shape;

const REGISTRY: &str = r#"version: 1
permissions:
  read: { role: viewer, read_only: true }
  write: { role: operator }
  refund: { role: admin }
routes:
  - { operation: health, method: GET, path: /health, access: public }
  - { operation: search, method: [GET, POST], path: /search, permission: read, project: default }
  - { operation: list, method: GET, path: "/shops/{shop}/orders", permission: read, project_param: shop }
  - { operation: add, method: POST, path: "/shops/{shop}/orders", permission: write, project_param: shop }
  - { operation: refund, method: POST, path: "/shops/{shop}/refunds", permission: refund, project_param: shop }
"#;

fn suggested(requests: &[&str]) -> Suggestions {
    let kind = |request: &&str| {
        let (method, path) = request.split_once(' ').unwrap();
        Unrecorded {
            why: Unrecorded::NO_ROUTE.into(),
            method: method.into(),
            path: shape::of(path),
            ..Unrecorded::default()
        }
    };
    let kinds: Vec<_> = requests.iter().map(kind).collect();
    suggest(&Registry::parse(REGISTRY).unwrap(), kinds.iter().map(|kind| (kind, 1)))
}

#[test]
fn the_suggested_routes_can_be_appended_and_then_admit_the_requests() {
    let requests = [
        "GET /shops/north/stock/17/moves/18",
        "HEAD /shops/south/stock/19/moves/20",
        "PUT /shops/north/orders/7",
        "DELETE /shops/7/orders/8",
        "POST /shops/north/orders/7:cancel",
        "POST /shops/north/close",
        "GET /search/ada/saved",
        "GET /search/bob/saved",
        "GET /search/cyd/saved",
        "GET /search/dee/saved",
        "GET /search/help",
        "GET /health",
    ];
    let lines = suggested(&requests).lines;
    let routes: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("  - { operation: ")).collect();
    assert_eq!(
        routes,
        [
            r#"get.search.help, method: GET, path: "/search/help", permission: read, project: default }"#,
            r#"get.search.saved, method: GET, path: "/search/{id}/saved", permission: read, project: default }"#,
            r#"post.shops.close, method: POST, path: "/shops/{shop}/close", permission: refund, project_param: shop }"#,
            r#"put.shops.orders, method: [PUT, DELETE], path: "/shops/{shop}/orders/{id}", permission: write, project_param: shop }"#,
            r#"post.shops.orders.cancel, method: POST, path: "/shops/{shop}/orders/{id}:cancel", permission: write, project_param: shop }"#,
            r#"get.shops.stock.moves, method: GET, path: "/shops/{shop}/stock/{id}/moves/{id2}", permission: read, project_param: shop }"#,
        ]
    );
    let registry = Registry::parse(&format!("{REGISTRY}{}\n", lines.join("\n"))).unwrap();
    for (method, target) in requests.map(|request| request.split_once(' ').unwrap()) {
        assert!(registry.resolve(&RequestLine { method, target, ..RequestLine::default() }).is_ok(), "{target}");
    }
}

#[test]
fn a_neighbour_never_makes_a_route_public_or_lets_a_reader_write() {
    let lines = suggested(&["DELETE /search/index", "GET /health/secrets"]).lines.join("\n");
    assert!(lines.contains(r#"path: "/search/index", permission: refund, project: "?""#), "{lines}");
    assert!(!lines.contains("public") && Registry::parse(&format!("{REGISTRY}{lines}\n")).is_err(), "{lines}");
}

#[test]
fn a_final_slash_needs_no_route_of_its_own() {
    let suggestions = suggested(&["GET /search/"]);
    assert_eq!(suggestions.routes, 0);
    assert_eq!(Vec::from_iter(suggestions.notes), ["GET /search/ needs `path_allows: [trailing_slash]` on search"]);
}

#[test]
fn a_route_is_for_the_service_and_the_host_that_were_asked() {
    let (why, method) = (Unrecorded::NO_ROUTE.into(), "GET".into());
    let (service, host, path) = ("billing".into(), "pay.example".into(), "/".into());
    let kind = Unrecorded { why, service, host, method, path, ..Unrecorded::default() };
    assert_eq!(
        suggest(&Registry::parse(REGISTRY).unwrap(), [(&kind, 3)]).lines,
        [
            "# For the file with `service: billing`:",
            "  # Requests: 3. Choose its permission.",
            r#"  - { operation: get.root, method: GET, host: "pay.example", path: "/", permission: "?", project: "?" }"#,
        ]
    );
}

#[test]
fn a_path_that_is_refused_for_its_letter_case_needs_the_allowance() {
    let route = "  - { operation: page, method: GET, path: '/{page}', access: public }\n";
    let (why, method, path) = (Allowance::LetterCase.refusal().into(), "GET".into(), "/Search".into());
    let kind = Unrecorded { why, method, path, ..Unrecorded::default() };
    let suggestions = suggest(&Registry::parse(&format!("{REGISTRY}{route}")).unwrap(), [(&kind, 1)]);
    let note = "GET /Search needs `path_allows: [letter_case]` on page, if the backend minds case";
    assert_eq!((suggestions.routes, Vec::from_iter(suggestions.notes)), (0, vec![note.to_owned()]));
}

#[test]
fn a_session_in_a_web_tool_makes_few_routes_and_its_socket_is_no_read() {
    let lines = suggested(&[
        "GET /favicon.ico",
        "GET /static/lab/main.js",
        "GET /static/lab/8c1f2a9b.js",
        "GET /static/favicons/favicon.ico",
        "GET /api/contents/Untitled.ipynb",
        "GET /api/contents/work/notes.md",
        "PUT /api/contents/Untitled.ipynb",
        "GET /api/contents/Untitled.ipynb/checkpoints",
        "GET /api/users.list",
        "UPGRADE /api/kernels/17/channels",
    ]);
    let routes = lines.lines.iter().filter_map(|line| line.split_once("method: ")?.1.split(", project").next());
    assert_eq!(
        routes.collect::<Vec<_>>(),
        [
            r#"GET, path: "/api/contents/{*rest}", permission: read"#,
            r#"PUT, path: "/api/contents/{*rest}", permission: refund"#,
            r#"GET, path: "/api/contents/{id}/checkpoints", permission: read"#,
            r#"UPGRADE, path: "/api/kernels/{id}/channels", permission: refund"#,
            r#"GET, path: "/api/users.list", permission: read"#,
            r#"GET, path: "/favicon.ico", permission: read"#,
            r#"GET, path: "/static/{*rest}", permission: read"#,
        ]
    );
}
