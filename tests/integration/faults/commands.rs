//! The commands that use the database, set up as operators set them up.

use super::rig::*;
use crate::support::*;

/// In an order in which each succeeds.
const COMMANDS: [(Role, &[&str]); 17] = [
    (Role::Owner, &["migrate"]),
    (Role::Admin, &["project", "create", "books"]),
    (Role::Admin, &["subject", "add", "api_app:ci"]),
    (Role::Admin, &["role", "grant", "books", "api_app:ci", "viewer"]),
    (Role::Admin, &["key", "issue", "api_app:ci", "--id", "ci"]),
    (Role::Admin, &["key", "rotate", "ci"]),
    (Role::Admin, &["key", "list"]),
    (Role::Admin, &["pepper", "status"]),
    (Role::Admin, &["key", "revoke", "ci"]),
    (Role::Admin, &["role", "revoke", "books", "api_app:ci"]),
    (Role::Admin, &["history"]),
    (Role::Auditor, &["audit", "list"]),
    (Role::Auditor, &["audit", "summary"]),
    (Role::Auditor, &["audit", "export"]),
    (Role::Archivist, &["audit", "seal"]),
    (Role::Archivist, &["audit", "maintain"]),
    (Role::Auditor, &["audit", "verify"]),
];

#[tokio::test]
async fn work_through_pgbouncer() {
    let postgres = Postgres::unmigrated().await;
    let pooler = PgBouncer::start(&postgres).await;
    let run = |role, args| postgres.tollbook(role, args).env("TOLLBOOK_DATABASE_URL", pooler.url(&postgres, role));

    run(Role::Owner, &["migrate"][..]).await.success();
    postgres.cluster.create_logins().await.unwrap();
    for (role, args) in COMMANDS {
        run(role, args).await.success();
    }

    assert_eq!(
        postgres.column::<String>("SELECT state FROM ql3.api_credentials ORDER BY version", &[]).await,
        ["active", "active", "revoked"]
    );
}

#[tokio::test]
async fn read_secret_files_that_end_in_a_newline_and_refuse_empty_ones() {
    let (stack, files) = (Stack::start().await, scratch());
    let (postgres, empty) = (&stack.postgres, files.write("empty", "\n"));
    let password = &postgres.cluster.password;
    let from_files = |role, args: &[&str]| {
        let url = postgres.url(role).replace(&format!(":{password}"), "");
        tollbook(args)
            .env("TOLLBOOK_DATABASE_URL_FILE", files.write("url", url + "\n"))
            .env("TOLLBOOK_DATABASE_PASSWORD_FILE", files.write("password", format!("{password}\r\n")))
            .env("TOLLBOOK_PEPPER_FILE", files.write("pepper", format!("{PEPPER}\n")))
    };
    let issue = ["key", "issue", "api_app:reader"];

    for (role, args) in COMMANDS {
        for variable in ["TOLLBOOK_DATABASE_URL_FILE", "TOLLBOOK_DATABASE_PASSWORD_FILE"] {
            let error = from_files(role, args).env(variable, &empty).await.failure(1);
            assert!(error.contains(&format!("{variable}: names an empty file")), "{args:?}: {error}");
        }
        from_files(role, args).await.success();
    }
    let error = from_files(Role::Admin, &issue).env("TOLLBOOK_PEPPER_FILE", &empty).await.failure(1);
    assert!(error.contains("TOLLBOOK_PEPPER_FILE: names an empty file"), "{error}");

    // The gate has the same pepper from a variable, with no newline.
    let key = from_files(Role::Admin, &issue).await.success();
    stack.grant("default", "api_app:reader", "viewer").await;
    assert_eq!(stack.get(RUNS, &key).await.status, 200);
}
