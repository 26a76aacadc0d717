//! One route for any method and path, and routes for upgrades alone.

use crate::support::*;

const ROUTES: &str = "
version: 1
permissions: {read: {role: viewer, read_only: true}, write: {role: operator}, manage: {role: admin}}
defaults: {project: default, permission: write}
routes:
  - {operation: other, method: ANY, path: '/{**rest}'}
  - {operation: read, method: GET, path: '/{**rest}', permission: read}
  - {operation: admin, method: ANY, path: '/admin/{**rest}', permission: manage}
  - {operation: admin.help, method: GET, path: /admin/, permission: read}
  - {operation: kernel, method: UPGRADE, path: '/kernels/{id}'}
  - {operation: feed, method: UPGRADE, path: /admin/feed, permission: read}
";

#[tokio::test]
async fn a_catch_all_gives_way_to_closer_routes_and_an_upgrade_opens_no_way_round_one() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let key = stack.issue_key("api_app:ci").await;
    stack.grant("default", "api_app:ci", "viewer").await;
    let bearer = format!("authorization: Bearer {key}");
    for (method, path, upgrades, expected) in [
        ("GET", "/", false, "200 read"),
        ("HEAD", "/a/b/", false, "200 read"),
        ("POST", "/", false, "403 other"),
        ("MKCALENDAR", "/a", false, "403 other"),
        ("TRACE", "/a", false, "404"),
        ("GET", "/admin", false, "403 admin"),
        ("GET", "/admin/", false, "200 admin.help"),
        ("PUT", "/admin/", false, "403 admin"),
        ("GET", "/kernels/7", false, "200 read"),
        ("GET", "/kernels/7", true, "403 kernel"),
        ("HEAD", "/kernels/7", true, "400"),
        ("GET", "/KERNELS/7", true, "400"),
        ("GET", "/admin/users", true, "403 admin"),
        ("GET", "/admin/feed", true, "400"),
    ] {
        let upgrade = ["connection: upgrade", "upgrade: websocket"].into_iter().filter(|_| upgrades);
        let reply = stack.envoy.raw(method, path, &upgrade.chain([&*bearer]).collect::<Vec<_>>()).await;
        let operation = match reply.header("x-tollbook-event-id") {
            Some(_) => stack.audit_row(reply.event_id()).await.operation_id,
            None => String::new(),
        };
        assert_eq!(format!("{} {operation}", reply.status).trim(), expected, "{method} {path}");
    }

    let explained =
        tollbook(&["explain", "UPGRADE", "/admin/feed", "--as", "api_app:ci"]).variables(&stack.variables).await;
    assert!(explained.stdout.contains("asks less than its GET route"), "{explained:?}");
    let new = stack.files.write("new.yaml", ROUTES);
    for (line, was, change) in
        [("  - {operation: kernel,", "#", "UPGRADE /kernels/*"), ("/admin/{**", "/admin/{*", "ANY but GET /admin ")]
    {
        let old = stack.files.write("old.yaml", ROUTES.replace(line, was));
        let diff = tollbook(&["routes", "diff", &old, &new]).await;
        assert!(diff.stdout.contains(change), "{diff:?}");
    }
}

#[tokio::test]
async fn a_route_with_prefixes_is_listed_counted_and_faulted_once() {
    let files = scratch();
    let shadowed =
        files.write("shadowed.yaml", ROUTES.replace("permission: manage}", "permission: manage, mode: shadow}"));
    let checked = tollbook(&["routes", "check", &shadowed]).await;
    assert!(checked.stdout.contains("Routes: 6,"), "{checked:?}");
    assert_eq!(checked.stderr.matches("is in shadow mode").count(), 1, "{checked:?}");
    assert_eq!(tollbook(&["routes", "list", &shadowed]).await.success().lines().count(), 1 + 6);

    let twice = files.write("twice.yaml", ROUTES.replace("path: /admin/,", "path: '/{**more}',"));
    let error = tollbook(&["routes", "check", &twice]).await.failure(3);
    assert_eq!(error.matches("matches the same requests").count(), 1, "{error}");
}
