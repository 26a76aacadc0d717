//! Lists, their pages, and each thing's history.

use serde_json::json;

use super::*;
use crate::support::*;

/// Follows `next` to the end, one item at a time.
async fn walk(postgres: &Postgres, list: &str) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), Vec::new());
    loop {
        let options: Vec<&str> = after.iter().map(String::as_str).collect();
        let printed = admin(postgres, list).args(&["--limit", "1", "--json"]).args(&options).await.success();
        let page: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(page["items"].as_array().unwrap().len(), 1, "{list} {after:?}");
        items.push(page["items"][0].clone());
        match page["next"].as_str() {
            Some(next) => after = vec!["--after".to_owned(), next.to_owned()],
            None => return items,
        }
    }
}

#[tokio::test]
async fn every_list_filters_and_pages() {
    let postgres = Postgres::start().await;
    let setup = [
        "project create payments",
        "project create old",
        "project archive old",
        "key issue user:zoë/o'neil --id z",
        "key issue agent:triage --id a",
        "key issue agent:triage --id b",
        "key revoke b",
        "role grant payments user:zoë/o'neil viewer",
        "role grant payments user:zoë/o'neil owner",
        "role grant payments agent:triage viewer",
        "role grant old user:zoë/o'neil admin",
        "role revoke payments agent:triage",
        "subject disable agent:triage",
    ];
    given(&postgres, &setup).await;

    for (list, field, expected) in [
        ("project list", "project_id", &["default", "old", "payments"][..]),
        ("project list --state archived", "project_id", &["old"]),
        ("subject list", "subject", &["agent:triage", "user:zoë/o'neil"]),
        ("subject list --type user", "subject", &["user:zoë/o'neil"]),
        ("subject list --state disabled", "subject", &["agent:triage"]),
        ("key list", "credential_id", &["a", "z"]),
        ("key list --all", "status", &["subject_disabled", "revoked", "active"]),
        ("key list --all --subject agent:triage", "credential_id", &["a", "b"]),
        ("role list", "role", &["admin", "owner"]),
        ("role list --all --project payments", "state", &["revoked", "active"]),
        ("role list --all --subject agent:triage", "project_id", &["payments"]),
        ("history --key b", "action", &["key.revoke", "key.issue"]),
        ("history --project old", "action", &["role.grant", "project.archive", "project.create"]),
    ] {
        let whole = json_of(&postgres, list).await;
        assert_eq!(column(&whole, field), expected, "{list}");
        assert_eq!(json!(walk(&postgres, list).await), whole["items"], "{list}");
    }

    // An item that arrives before the position neither repeats nor displaces one.
    let first = admin(&postgres, "project list --limit 2").await;
    assert_eq!(first.stderr, "There are more projects: add --after old\n");
    given(&postgres, &["project create alpha"]).await;
    assert_eq!(column(&json_of(&postgres, "project list --after old").await, "project_id"), ["payments"]);

    let table = admin(&postgres, "key list --all").await.success();
    let cells: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().take(4).collect()).collect();
    assert_eq!(cells[0], ["KEY", "SUBJECT", "STATUS", "VERSION"]);
    assert_eq!(cells[2], ["b", "agent:triage", "revoked", "2"]);

    let none = admin(&postgres, "key list --subject user:nobody").await;
    assert_eq!((none.success().as_str(), none.stderr.as_str()), ("", "No keys found.\n"));
}

#[tokio::test]
async fn each_thing_is_shown_with_who_changed_it_and_when() {
    let postgres = Postgres::start().await;
    let setup = [
        "project create payments",
        "key issue api_app:billing --id prod",
        "role grant payments api_app:billing viewer",
        "role grant payments api_app:billing admin",
        "key rotate prod",
        "subject add user:bystander",
    ];
    given(&postgres, &setup).await;

    for (show, version, actions) in [
        ("project show payments", 1, &["role.grant", "role.grant", "project.create"][..]),
        ("key show prod", 2, &["key.rotate", "key.issue"]),
        ("role show payments api_app:billing", 2, &["role.grant", "role.grant"]),
        ("subject show api_app:billing", 1, &["key.rotate", "role.grant", "role.grant", "key.issue", "subject.add"]),
    ] {
        let shown = json_of(&postgres, show).await;
        assert_eq!(shown["version"], version, "{show}");
        assert_eq!(column(&shown["history"], "action"), actions, "{show}");
    }

    let change = &json_of(&postgres, "history --project payments").await["items"][0];
    assert_eq!((&change["before"]["role"], &change["after"]["role"]), (&json!("viewer"), &json!("admin")));
    let line = admin(&postgres, "role show payments api_app:billing").await.success();
    let line = line.lines().find(|line| line.ends_with("api_app:billing as admin in payments (was viewer)")).unwrap();
    assert!(line.starts_with(&format!("{:.0}  system:db:admin  role.grant", time(&change["changed_at"]))), "{line}");

    let for_auditor = postgres.tollbook(Role::Auditor, &["history", "--json"]).await.success();
    assert_eq!(for_auditor, admin(&postgres, "history --json").await.success());
}

#[tokio::test]
async fn a_restored_project_has_its_roles_back() {
    let stack = Stack::start().await;
    given(&stack.postgres, &["project create payments", "role grant payments api_app:ci operator"]).await;
    let key = stack.issue_key("api_app:ci").await;
    let start_run = async || stack.send("POST", "/api/v3/projects/payments/tasks/nightly/runs", &key).await;

    given(&stack.postgres, &["project archive payments"]).await;
    start_run().await.assert_refused(403, "forbidden");
    assert!(admin(&stack.postgres, "project create payments").await.failure(3).contains("project restore"));

    given(&stack.postgres, &["project restore payments"]).await;
    let reply = start_run().await;
    assert_eq!((reply.status, stack.audit_row(reply.event_id()).await.project_version), (200, Some(3)));
}
