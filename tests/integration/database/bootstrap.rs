//! `tollbook bootstrap`, as a managed server's administrator, who is no superuser.

use std::collections::BTreeMap;
use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Invocation, Output, Postgres, Role, local, tollbook};

/// The value of each Secret, by its name.
type Secrets = BTreeMap<String, String>;

async fn server() -> Postgres {
    let postgres = Postgres::unmigrated().await;
    postgres.execute(&format!("ALTER ROLE {} CREATEDB", Role::Owner.login())).await;
    postgres
}

fn bootstrap(postgres: &Postgres, name: &str) -> Invocation {
    let address = postgres.cluster.port.address().to_string();
    postgres.tollbook(Role::Owner, &["bootstrap", "--name", name, "--address", &address])
}

fn secrets(output: &Output) -> Secrets {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&output.success()).unwrap();
    let entry = |secret: &Value| {
        let value = secret["data"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
        let value = String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap();
        (secret["metadata"]["name"].as_str().unwrap().to_owned(), value)
    };
    objects.iter().filter(|object| object["kind"] == "Secret").map(entry).collect()
}

async fn run(url: &str, pepper: &str, line: &str) -> Output {
    tollbook(&line.split(' ').collect::<Vec<_>>())
        .env("TOLLBOOK_DATABASE_URL", url)
        .env("TOLLBOOK_PEPPER", pepper)
        .await
}

async fn logs_in(url: &str) -> bool {
    local::postgres::connect(&url.parse().unwrap()).await.is_ok()
}

#[tokio::test]
async fn one_of_several_runs_prints_secrets_that_work_and_that_the_server_never_sees() {
    let postgres = server().await;
    postgres.set("log_statement", "all").await;
    let start = || bootstrap(&postgres, "prod").into_future();
    let (first, second, third, other) =
        tokio::join!(start(), start(), start(), bootstrap(&postgres, "my-test").into_future());
    let mut printed: Vec<_> = [first, second, third].iter().map(secrets).filter(|it| !it.is_empty()).collect();
    assert_eq!(printed.len(), 1);
    let (prod, other) = (printed.remove(0), secrets(&other));
    assert_eq!(prod.len(), 6);

    let again = start().await;
    assert!(again.success().is_empty() && again.stderr.contains("--new-passwords"), "{again:?}");
    let pepper = &prod["prod-pepper"];
    for (login, line) in [
        ("runtime", "doctor"),
        ("admin", "subject add api_app:ci"),
        ("archivist", "audit maintain"),
        ("auditor", "audit list"),
        ("owner", "migrate --minimum-retention 400d"),
    ] {
        run(&prod[&format!("prod-{login}")], pepper, line).await.success();
    }
    run(&prod["prod-runtime"], pepper, "key issue api_app:ci").await.failure(1);
    let database = postgres.cluster.superuser("prod").await.unwrap();
    let owners = "SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE relnamespace = 'ql3'::regnamespace";
    assert_eq!(database.query_one(owners, &[]).await.unwrap().get::<_, &str>(0), "prod_owner_login");

    assert!(logs_in(&other["my-test-admin"]).await);
    assert!(!logs_in(&format!("{}?dbname=prod", other["my-test-admin"])).await);

    let log = postgres.process().log();
    assert!(log.contains("PASSWORD 'SCRAM-SHA-256$"));
    for value in prod.values() {
        let secret = url::Url::parse(value).map_or(value.clone(), |url| url.password().unwrap().to_owned());
        assert!(!log.contains(&secret));
    }
}

#[tokio::test]
async fn a_run_that_stops_or_whose_output_is_lost_strands_nothing() {
    let postgres = server().await;
    postgres.execute(&format!("ALTER ROLE {} NOCREATEDB", Role::Owner.login())).await;
    assert!(bootstrap(&postgres, "prod").await.failure(1).contains("CREATEDB and CREATEROLE"));
    postgres.execute(&format!("ALTER ROLE {} CREATEDB", Role::Owner.login())).await;
    let mut on_a_full_disk = tokio::process::Command::from(bootstrap(&postgres, "prod").into_command());
    let on_a_full_disk = on_a_full_disk.stdout(File::create("/dev/full").unwrap()).stderr(std::process::Stdio::null());
    assert_eq!(on_a_full_disk.status().await.unwrap().code(), Some(1));

    let lost = secrets(&bootstrap(&postgres, "prod").await);
    assert!(logs_in(&lost["prod-admin"]).await);
    let renew = async || secrets(&bootstrap(&postgres, "prod").args(&["--new-passwords"]).await);
    let kept = renew().await;
    assert!(!logs_in(&lost["prod-admin"]).await);
    for line in ["subject add api_app:ci", "key issue api_app:ci"] {
        run(&kept["prod-admin"], &kept["prod-pepper"], line).await.success();
    }

    let renewed = renew().await;
    assert!(!renewed.contains_key("prod-pepper"), "a new pepper would end every key");
    run(&renewed["prod-admin"], &kept["prod-pepper"], "pepper status").await.success();
}

#[tokio::test]
async fn pods_get_their_own_address_and_a_database_of_another_owner_is_left_alone() {
    let postgres = server().await;
    let as_superuser = |args: &[&str]| {
        let url = format!("{}?sslmode=disable&application_name=mine", postgres.url(Role::Superuser));
        tollbook(&["bootstrap"]).args(args).env("TOLLBOOK_DATABASE_URL", url)
    };
    assert!(as_superuser(&["--name", "prod"]).await.failure(2).contains("--address"));
    for wrong in ["me@db", "db/other", "db?password=x", "db?sslmod=require", "db:port"] {
        as_superuser(&["--name", "prod", "--address", wrong]).await.failure(2);
    }
    assert!(as_superuser(&["--address", "db"]).await.failure(3).contains("--name"));
    assert_eq!(postgres.value::<i64>("SELECT count(*) FROM pg_roles WHERE rolname LIKE '%login'", &[]).await, 0);

    for (address, ending) in [
        ("pg-rw.data:5432", "@pg-rw.data:5432/prod?sslmode=disable"),
        ("a,b?sslmode=verify-full", "@a,b/prod?sslmode=verify-full"),
    ] {
        let printed = secrets(&as_superuser(&["--name", "prod", "--new-passwords", "--address", address]).await);
        assert!(printed["prod-runtime"].ends_with(ending), "{printed:?}");
    }
}
