//! A database that `up` is given, and one that another release left.

use super::*;

#[tokio::test]
async fn a_given_server_gets_a_database_which_later_runs_migrate() {
    let (user, backend, postgres) = (User::new(), Backend::start().await, Postgres::unmigrated().await);
    let administrator = postgres.url(Role::Superuser);
    let flags = format!("--backend http://{} --name shop", backend.address);
    let up = Up::start(user.up(&flags).env("TOLLBOOK_DATABASE_URL", &administrator)).await;
    let key = up.owners_key().unwrap();
    assert!(!user.file("state/postgres").exists());
    up.stop().await;
    for file in ["logins.json", "settings.json"] {
        assert!(!fs::read_to_string(user.file("state").join(file)).unwrap().contains(&postgres.cluster.password));
    }
    let error = user.up(&format!("{flags} --dir other --database {administrator}")).await.failure(1);
    assert!(error.contains("belongs to another installation"), "{error}");
    // No gate is ready until `migrate` has run.
    let shop = postgres.cluster.superuser("shop").await.unwrap();
    shop.batch_execute("REVOKE USAGE ON SCHEMA ql3 FROM tollbook_runtime").await.unwrap();

    let _up = Up::start(user.tollbook("up")).await;

    assert_eq!(user.status(Method::GET, "/", &key).await, 200);
    let admitted = "SELECT FROM ql3.security_audit_events WHERE operation_id LIKE 'read%' AND outcome = 'allowed'";
    let rows = shop.query(admitted, &[]).await.unwrap();
    assert_eq!(rows.len(), 1);
}

#[tokio::test]
async fn a_database_of_the_previous_schema_is_migrated_and_keeps_its_key() {
    const DUMP: &[u8] = include_bytes!("../database/schema-2/dump.sql.gz");
    const KEY: &str = include_str!("../database/schema-2/key.txt");
    let (user, backend, postgres) = (User::new(), Backend::start().await, Postgres::unmigrated().await);
    let flags =
        format!("--backend http://{} --name shop --database {}", backend.address, postgres.url(Role::Superuser));
    Up::start(user.up(&flags).env("TOLLBOOK_PEPPER", PEPPER)).await.stop().await;
    let dump = std::io::read_to_string(flate2::read::GzDecoder::new(DUMP)).unwrap();
    let shop = postgres.cluster.superuser("shop").await.unwrap();
    shop.batch_execute("DROP SCHEMA ql3 CASCADE; SET ROLE shop_owner_login").await.unwrap();
    shop.batch_execute(&dump).await.unwrap();

    let _up = Up::start(user.tollbook("up")).await;

    assert_eq!(user.status(Method::GET, "/", KEY.trim()).await, 200);
    assert!(user.tollbook("audit verify --skip-archives").await.success().starts_with("Intact"));
}

#[tokio::test]
async fn what_would_lose_the_keys_is_refused_with_the_way_out() {
    let (user, backend) = (User::new(), Backend::start().await);
    user.protect(backend.address).await.stop().await;

    let error = user.up("--database postgres://a:hunter2@127.0.0.1:1/b").await.failure(1);
    assert!(error.contains("has a private database") && !error.contains("hunter2"), "{error}");
    let error = user.up("").env("TOLLBOOK_PEPPER", PEPPER).await.failure(1);
    assert!(error.contains("differs from this installation's"), "{error}");

    fs::write(user.file("state/postgres/data/PG_VERSION"), "14\n").unwrap();
    let error = user.up("").await.failure(1);
    assert!(error.contains("is PostgreSQL 14's") && error.contains("pg_upgrade"), "{error}");
    fs::remove_dir_all(user.file("state/postgres")).unwrap();
    assert!(user.up("").await.failure(1).contains("the database is gone"));
}
