//! Each MCP message is decided by what its body asks for. The official clients are in tests/agents.

use serde_json::json;

use super::*;

pub(super) fn request(id: u32, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

pub(super) fn call(tool: &str) -> String {
    request(1, "tools/call", json!({"name": tool}))
}

/// Whether the backend answered, and what the row says.
pub(super) async fn verdict(stack: &Stack, key: &str, body: String) -> String {
    let reply = post(stack, "/mcp", key, body).await;
    let row = stack.audit_row(reply.event_id()).await;
    assert_eq!(reply.body == BACKEND_BODY, row.outcome == "allowed", "{reply:?}");
    format!("{} {} {}", reply.status, row.operation_id, row.reasons.join(","))
}

#[tokio::test]
async fn a_message_needs_the_permission_of_its_tool_or_method() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    stack.grant("default", "mcp_client:reader", "viewer").await;
    let reader = stack.issue_key("mcp_client:reader").await;
    let cases = [
        (request(1, "initialize", json!({})), "200 db role_grant"),
        (call("list_tables"), "200 db:list_tables role_grant"),
        (call("vacuum"), "200 db:vacuum permission_missing"),
        (call("drop_table"), "200 db:drop_table permission_missing"),
        (call("a secret"), "200 db:tools.call mcp_call_unlisted"),
        (request(1, "prompts/get", json!({"name": "a"})), "200 db:prompts.get role_grant"),
        (request(1, "resources/read", json!({"uri": "a"})), "200 db:resources.read mcp_call_unlisted"),
        (request(1, "admin/reset", json!({})), "200 db:unknown_method mcp_call_unlisted"),
        (format!("[{}]", call("list_tables")), "400 db mcp_message_invalid"),
        (call("list_tables").replace("}}", r#","Name":"vacuum"}}"#), "200 db mcp_message_invalid"),
        (call("list_tables") + &" ".repeat(2_000_000), "200 db mcp_message_invalid"),
    ];
    for (body, expected) in cases {
        assert_eq!(verdict(&stack, &reader, body).await, expected);
    }
    for method in ["GET", "DELETE"] {
        assert_eq!(stack.send(method, "/mcp", &reader).await.body, BACKEND_BODY);
    }
    let socket = stack.request("GET", "/mcp").header("connection", "upgrade").header("upgrade", "websocket");
    socket.bearer_auth(&reader).reply().await.assert_refused(400, "invalid_request");
    let disagreeing = stack.request("POST", "/mcp").bearer_auth(&reader).header("content-type", "application/json");
    let reply = disagreeing.header("mcp-name", "vacuum").body(call("list_tables")).reply().await;
    assert_eq!(reason(&stack, &reply).await, "mcp_message_invalid");
    stack.request("POST", "/mcp").reply().await.assert_refused(401, "authentication_required");
}

#[tokio::test]
async fn an_approval_binds_the_tool_and_its_arguments_and_nothing_else_of_the_message() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let agent = operator(&stack, "agent:bot").await;
    let drop_table = async |id, arguments: Value| {
        let params = json!({"name": "drop_table", "arguments": arguments, "_meta": {"progressToken": id}});
        post(&stack, "/mcp", &agent, request(id, "tools/call", params)).await
    };

    let reply = drop_table(7, json!({"table": "orders", "cascade": true})).await;
    let (id, answer) = (held(&reply), reply.json());
    assert_eq!((reply.status, &answer["id"], &answer["result"]["isError"]), (200, &json!(7), &json!(true)));
    assert!(answer["result"]["content"][0]["text"].as_str().unwrap().contains(&id));
    assert_eq!(shown(&stack, &id).await["tool"], "drop_table");
    stack.admin(&["approval", "grant", &id]).await;

    assert_ne!(held(&drop_table(8, json!({"table": "users", "cascade": true})).await), id);
    assert_eq!(drop_table(9, json!({"cascade": true, "table": "orders"})).await.body, BACKEND_BODY);
    assert_eq!(stack.backend.last_request().header("x-tollbook-operation"), Some("db:drop_table"));
    assert_ne!(held(&drop_table(10, json!({"table": "orders", "cascade": true})).await), id);
}

#[tokio::test]
async fn in_shadow_mode_the_metadata_path_opens_no_way_around_another_route() {
    let routes = ROUTES.replace("prompts: db.read", "resource: https://db.example.com/mcp\n    mode: shadow")
        + "  - {operation: rest, method: GET, path: '/{*rest}', permission: db.read}\n"
        + "issuers: [{name: mcp, url: 'https://127.0.0.1:1', audiences: ['https://db.example.com/mcp']}]";
    let stack = Stack::builder().routes(&routes).start().await;
    let reply = stack.envoy.get_anonymously("/.well-known/oauth-protected-resource/mcp").await;
    reply.assert_refused(401, "authentication_required");
}

#[tokio::test]
async fn a_token_must_be_for_the_resource_and_a_star_covers_no_lookalike() {
    const RESOURCE: &str = "https://db.example.com/mcp";
    let issuer = TestIssuer::start().await;
    let variables = Variables(issuer.variables());
    let (url, ca_file) = (&variables.0["TOLLBOOK_OIDC_ISSUER"], &variables.0["TOLLBOOK_OIDC_CA_FILE"]);
    let routes = ROUTES
        .replace("prompts: db.read", &format!("resource: {RESOURCE}"))
        .replace("db.drop, vacuum: db.write", "db.read, '*': db.read")
        + &format!(
            "issuers: [{{name: mcp, url: '{url}', ca_file: '{ca_file}', tokens: access, audiences: ['{RESOURCE}']}}]"
        );
    let stack = Stack::builder().routes(&routes).variables(&variables).start().await;
    for subject in ["user:sso:ada", "user:mcp:ada"] {
        stack.grant("default", subject, "viewer").await;
    }

    let path = "/.well-known/oauth-protected-resource/mcp";
    let challenge = stack.envoy.get_anonymously("/mcp").await.header("www-authenticate").unwrap().to_owned();
    assert!(challenge.ends_with(&format!(r#", resource_metadata="https://db.example.com{path}""#)), "{challenge}");
    let metadata = stack.envoy.get_anonymously(path).await.json();
    assert_eq!((&metadata["resource"], &metadata["authorization_servers"]), (&json!(RESOURCE), &json!([url])));

    let (for_console, token) =
        (issuer.token_with("ada", json!({})), issuer.token_with("ada", json!({"aud": RESOURCE})));
    assert_eq!(verdict(&stack, &for_console, call("a")).await, "401 db token_audience_mismatch");
    assert_eq!(verdict(&stack, &token, call("a")).await, "200 db:tools.call role_grant");
    for lookalike in ["Drop_Table", "drop_table ", "drop-table", "*"] {
        assert_eq!(verdict(&stack, &token, call(lookalike)).await, "200 db:tools.call mcp_call_unlisted");
    }
}

#[tokio::test]
async fn a_resource_takes_its_own_audience_or_either_slash_and_advertises_only_where_people_sign_in() {
    let (people, ci) = (TestIssuer::start().await, TestIssuer::start().await);
    let issuer = |name: &str, it: &TestIssuer, more: &str| {
        format!("{{name: {name}, url: '{}', ca_file: '{}', tokens: access, {more}}}", it.url, it.ca_file)
    };
    let routes = format!(
        "version: 1
permissions: {{read: {{role: viewer, read_only: true}}}}
defaults: {{permission: read, project: default}}
issuers: [{}, {}]
routes:
  - {{operation: root, path: /, mcp: {{resource: 'https://db.example.com'}}}}
  - {{operation: entra, path: /mcp, mcp: {{resource: 'https://db.example.com/mcp', audience: client-id}}}}",
        issuer("ci", &ci, "subject_type: api_app, audiences: ['https://db.example.com']"),
        issuer("mcp", &people, "audiences: ['https://db.example.com/', client-id]"),
    );
    let stack = Stack::builder().routes(&routes).start().await;
    stack.grant("default", "user:mcp:ada", "viewer").await;
    for (path, audience, status) in [
        ("/", "https://db.example.com", 200),
        ("/", "https://db.example.com/", 200),
        ("/", "client-id", 401),
        ("/mcp", "client-id", 200),
        ("/mcp", "https://db.example.com", 401),
    ] {
        assert_eq!(
            stack.get(path, &people.token_with("ada", json!({"aud": audience}))).await.status,
            status,
            "{path} {audience}"
        );
    }
    for path in ["", "/mcp"] {
        let metadata =
            stack.envoy.get_anonymously(&format!("/.well-known/oauth-protected-resource{path}")).await.json();
        assert_eq!(metadata["authorization_servers"], json!([people.url]));
    }

    let entra = "https://login.microsoftonline.com/tenant/v2.0";
    let listed = routes.replace(&people.url, entra).replace("client-id]", "'https://db.example.com/mcp']");
    for (routes, fix) in [(&routes, "add it to an issuer's `audiences`"), (&listed, "Entra ID puts")] {
        let file = stack.files.write("unserved.yaml", routes.replace(", audience: client-id", ""));
        let refusal = tollbook(&["routes", "check", &file]).await.failure(3);
        assert!(refusal.contains("route entra: no issuer's tokens") && refusal.contains(fix), "{refusal}");
    }
}

#[tokio::test]
async fn a_strangers_message_is_never_read() {
    let stack = Stack::builder().routes(ROUTES).start().await;
    let too_deep = "[".repeat(65) + &"]".repeat(65);

    for body in [call("drop_table"), too_deep.clone()] {
        let reply = post(&stack, "/mcp", "ql3c_nobody", body).await;
        reply.assert_refused(401, "authentication_required");
        assert!(reply.header("www-authenticate").is_some(), "{reply:?}");
        assert_eq!(stack.audit_row(reply.event_id()).await.operation_id, "db");
    }
    assert_eq!(verdict(&stack, &operator(&stack, "agent:bot").await, too_deep).await, "400 db mcp_message_invalid");
}
