use super::matching::assert_gets;
use super::path_allows::allowing;
use super::*;

const ROUTES: &[&str] = &[
    "order GET /orders/{id}",
    "export GET /orders/export",
    "tasks GET /orders/tasks",
    "list GET /orders/listAll",
    "street GET /orders/straße",
    "cancel GET /orders/{id}:Cancel",
    "json GET /orders/{id}.json",
    "upper GET /twins/A",
    "lower GET /twins/a",
    "user GET /Users/{id}",
    "me GET /users/me",
    "branch GET /b/{*name}/rules",
    "deep GET /b/{*name}/{x}/rules/all",
    "all GET /b/{*name}/all",
];

/// Each request, and its route where letter case counts.
const AMBIGUOUS: &[(&str, &str)] = &[
    ("/orders/EXPORT", "order"),
    ("/orders/%45xport", "order"),
    ("/orders/listall", "order"),
    ("/orders/ta%C5%BFks", "order"),
    ("/orders/tas%E2%84%AAs", "order"),
    ("/orders/l%C4%B1stAll", "order"),
    ("/orders/l%C4%B0stAll", "order"),
    ("/orders/STRASSE", "order"),
    ("/orders/7:cancel", "order"),
    ("/orders/7.JSON", "order"),
    ("/twins/A", "upper"),
    ("/twins/a", "lower"),
    ("/Users/me", "user"),
    ("/b/x/y/RULES/all", "all"),
];

#[test]
fn letter_case_alone_never_decides_the_rule_unless_the_backend_minds_it() {
    let (default, minding) = (allowing("[]", ROUTES), allowing("[letter_case]", ROUTES));
    for &(target, operation) in AMBIGUOUS {
        assert_gets(&default, &[(target, "400")]);
        assert_gets(&minding, &[(target, operation)]);
        assert_gets(&registry(ROUTES), &[(target, operation)]);
    }
    let plain = [
        ("/orders/export", "export"),
        ("/orders/listAll", "list"),
        ("/orders/EXPORTS", "order"),
        ("/orders/.JSON", "order"),
        ("/orders/A:Cancel", "cancel"),
        ("/users/me", "me"),
        ("/Users/7", "user"),
        ("/ORDERS/export", "404"),
    ];
    assert_gets(&default, &plain);
}

#[test]
fn every_other_reading_is_also_read_without_its_case() {
    let routes =
        ["item GET /items/{id}", "mine GET /items/mine", "secrets GET /items/{id}/secrets", "dir GET /items/dir/"];
    let all = "encoded_slash, semicolon, empty_segment, trailing_slash";
    for target in
        ["/items/7%2FSECRETS", "/items/%254Dine", "/items/MINE;x", "/items/MINE%3Bx", "/items/MINE/", "/items/DIR"]
    {
        assert_gets(&allowing(&format!("[{all}]"), &routes), &[(target, "400")]);
        assert_gets(&allowing(&format!("[{all}, letter_case]"), &routes), &[(target, "item")]);
    }
}

#[test]
fn hosts_head_and_preflights_are_no_way_round() {
    let routes = ["any GET /{x} cors_preflight: true", "hosted GET /a host: '*.example.com'", "own OPTIONS /b"];
    for (method, target) in [("GET", "/A"), ("HEAD", "/A"), ("OPTIONS", "/B")] {
        let line = RequestLine { preflight_for: Some("GET"), ..request(method, target) };
        assert_eq!(verdict(allowing("[]", &routes).resolve(&line)), "400", "{method}");
    }
}

#[test]
fn the_portals_prefix_is_its_own_in_any_case() {
    let registry = registry(&["any GET /{*rest}"]).with_portal(&Default::default()).unwrap();
    assert_gets(&registry, &[("/Tollbook/v1/me", "400"), ("/%74ollbook/v1/me", "400"), ("/Tollbooks/v1/me", "any")]);
    assert!(registry.case_clashes().is_empty());
}

#[test]
fn each_pair_that_refuses_requests_is_named() {
    let pairs = |registry: &Registry| {
        let clashes = registry.case_clashes();
        Vec::from_iter(clashes.iter().map(|it| format!("{}>{}", it.route.operation, it.other.operation))).join(" ")
    };
    assert_eq!(
        pairs(&allowing("[]", ROUTES)),
        "order>export order>tasks order>list order>street order>cancel order>json upper>lower lower>upper user>me all>deep"
    );
    assert_eq!(pairs(&allowing("[letter_case]", ROUTES)) + &pairs(&registry(ROUTES)), "");
    assert_eq!(pairs(&Registry::load(None).unwrap()), "");

    let routes = ["item GET /items/{id}", "secrets GET /items/{id}/secrets", "dir GET /items/dir/"];
    assert_eq!(pairs(&allowing("[]", &routes)), "");
    assert_eq!(pairs(&allowing("[trailing_slash]", &routes)), "item>dir");
    let escaped = allowing("[encoded_slash]", &routes[..2]).case_clashes();
    assert_eq!(escaped[0].example, "GET /items/*%2FSECRETS");
}
