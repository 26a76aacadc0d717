//! Which requests Envoy holds for their body, and which it checks at once.

use crate::support::*;

const ROUTES: &str = "
version: 1
permissions:
  plain: {role: operator}
  held: {role: operator, approval: agents}
defaults: {project: default}
routes:
  - {operation: any, method: POST, path: '/files/{*rest}', permission: held}
  - {operation: upload, method: POST, path: '/files/upload/{name}', permission: plain}
  - {operation: purge, method: POST, path: '/files/upload/all', permission: held}
  - {operation: cased, method: POST, path: '/cased/{id}', permission: held, path_allows: [letter_case]}
  - {operation: uncased, method: POST, path: /cased/free, permission: plain}
  - {operation: every, method: ANY, path: '/every/{**rest}', permission: held}
  - {operation: but, method: PUT, path: '/every/{*rest}', permission: plain}
  - {operation: write, method: PUT, path: '/files/{*rest}', permission: plain}
  - {operation: cancel, method: POST, path: '/v1alpha1/café/{id}:cancel', permission: held}
  - {operation: lax, method: POST, path: /lax/one/, permission: held, path_allows: [semicolon, empty_segment, trailing_slash]}
  - {operation: hosted, method: POST, host: '*.held.test', path: /hosted, permission: held}
  - {operation: other, method: POST, path: /hosted, permission: plain}
";

#[tokio::test]
async fn only_routes_that_read_a_body_wait_for_it_however_their_path_is_spelt() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = stack.issue_key("agent:bot").await;
    stack.grant("default", "agent:bot", "operator").await;
    let request = |line: &str, host: &str, rest: &str| {
        send_raw(
            stack.envoy.address,
            format!("{line} HTTP/1.1\r\nhost: {host}\r\ntransfer-encoding: chunked\r\n{rest}"),
        )
    };

    // Only a request whose body the gate was shown gets an approval's id.
    let whole = format!("authorization: Bearer {agent}\r\n\r\n1\r\na\r\n0\r\n\r\n");
    for (path, host) in [
        ("/files/a/b?x=/y", "a"),
        ("/files/upload/all", "a"),
        ("/v1alpha1/caf%C3%a9/7:cancel", "a"),
        ("/v1alpha1/caf%c3%A9/7%3acancel", "a"),
        ("/cased/FREE", "a"),
        ("/every", "a"),
        ("/every/a", "a"),
        ("/lax/one", "a"),
        ("/lax;v=1//one/", "a"),
        ("/hosted", "EU.held.test:8443"),
    ] {
        let reply = request(&format!("POST {path}"), host, &whole).await;
        assert!(reply.header("x-tollbook-approval-id").is_some(), "{path}: {reply:?}");
    }
    // These never send their body.
    for line in ["POST /files/upload/a", "PUT /files/a", "POST /hosted", "POST /cased/free", "PUT /every/a"] {
        request(line, "a", "\r\n").await.assert_refused(401, "authentication_required");
    }
}

#[tokio::test]
async fn envoy_has_no_more_routes_to_try_for_two_thousand_that_read_a_body() {
    let route =
        |n| format!("  - {{operation: r{n}, method: POST, path: '/v1/{{shop}}/r{n}/{{id}}', permission: held}}\n");
    let routes = ROUTES.to_owned() + &(0..2_000).map(route).collect::<String>();
    let builder = Stack::builder().routes(&routes).patch_envoy(|config| {
        let routes =
            config.connection_manager()["route_config"]["virtual_hosts"][0]["routes"].as_array().unwrap().len();
        assert!(routes < 40, "{routes}");
    });
    let stack = builder.start().await;
    let agent = stack.issue_key("agent:bot").await;
    stack.grant("default", "agent:bot", "operator").await;

    for path in ["/v1/a/r0/7", "/v1/a/r1999/7?b", "/files/upload/all"] {
        let reply = stack.request("POST", path).bearer_auth(&agent).body("a").reply().await;
        assert!(reply.header("x-tollbook-approval-id").is_some(), "{path}: {reply:?}");
    }
    let unsent = "POST /v1/a/r2000/7 HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";
    send_raw(stack.envoy.address, unsent).await.assert_refused(404, "route_not_found");
}
