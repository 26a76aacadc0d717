//! `explain` and `doctor` on routes whose bodies are read, and the guide.

use super::*;

#[tokio::test]
async fn explain_follows_a_tool_call_and_says_why_a_request_cannot_be_approved() {
    let (postgres, files) = (Postgres::start().await, scratch());
    let routes = files.write("routes.yaml", ROUTES);
    let run = async |words: &str| {
        let command = tollbook(&words.split(' ').collect::<Vec<_>>())
            .env("TOLLBOOK_DATABASE_URL", postgres.url(Role::Admin))
            .env("TOLLBOOK_PEPPER", "A".repeat(43))
            .env("TOLLBOOK_ROUTES", &routes);
        command.await.stdout
    };
    run("role grant default agent:bot operator").await;
    let (large, batch) = (files.write("large", "a".repeat(1_100_000)), files.write("batch", "[]"));

    for (request, expected) in [
        ("POST /mcp".to_owned(), "one that connects or lists"),
        ("POST /mcp --tool list_tables".to_owned(), "db:list_tables, which needs db.read"),
        ("POST /mcp --tool drop_table".to_owned(), "can be asked for"),
        ("POST /mcp --tool other".to_owned(), "mcp_call_unlisted"),
        (format!("POST /mcp --body {batch}"), "invalid: the body is a batch"),
        (
            format!("POST /tables/a --body {large}"),
            "cannot be asked for: the body is longer than the route's `max_body`",
        ),
        ("POST /tables/a --header Content-Encoding:gzip".to_owned(), "cannot be asked for: the body has a content-enc"),
    ] {
        let told = run(&format!("explain {request} --as agent:bot")).await;
        assert!(told.contains(expected), "{request}\n{told}");
    }
    files.write("routes.yaml", ROUTES.replace("approval: agents", "approval: agents, approval_wait: 45s"));
    assert!(run("explain DELETE /tables/a --as agent:bot").await.contains("then waits 45s"));
    assert!(run("routes list").await.contains("with an approval, waiting 45s"));
    assert!(run("doctor").await.contains("may wait for an approval on"));
    files.write("routes.yaml", ROUTES.replace("prompts: db.read", "resource: https://db.example.com/mcp"));
    let report = run("doctor").await;
    assert!(report.contains("no issuer's tokens can be for https://db.example.com/mcp"), "{report}");
}

#[tokio::test]
async fn the_guide_protects_an_mcp_server() {
    let (server, proxy) = (free_port(), free_port());
    let own_values = Variables::new()
        .with("PYTHON", tool("mcp-python").display())
        .with("SERVER", server.address())
        .with("PROXY", proxy.address());

    follow_guide(include_str!("../../../docs/guides/agent.md"), &own_values).await;
}
