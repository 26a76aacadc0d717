//! TLS to a real PostgreSQL. Each URL is given to `psql` too, since it must work as in libpq.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::rig::*;
use crate::support::*;

const SERVER_NAME: &str = "db.test";

/// `hostaddr` keeps the name from being looked up.
fn url(postgres: &Postgres, role: Role, host: &str, parameters: &str) -> String {
    format!("{}?hostaddr=127.0.0.1&{parameters}", postgres.url(role).replace("127.0.0.1", host))
}

/// From here on only TLS connections get in, and the owner's needs a client certificate.
async fn demand_tls(postgres: &Postgres, authority: &Certificates) {
    let leaf = authority.leaf(&[SERVER_NAME]);
    let rules = format!(
        "local all all trust\nhostssl all {} 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
        Role::Owner.login()
    );
    postgres
        .restart_with(&[
            ("ssl", "on"),
            ("ssl_cert_file", &postgres.write_file("server.crt", leaf.certificate_pem)),
            ("ssl_key_file", &postgres.write_file("server.key", leaf.key_pem)),
            ("ssl_ca_file", &postgres.write_file("ca.crt", &authority.ca_pem)),
            ("hba_file", &postgres.write_file("hba.conf", rules)),
        ])
        .await;
}

/// `refusal` is a part of the error, or `None` for a URL that works.
async fn assert_connects(postgres: &Postgres, url: &str, refusal: Option<&str>) {
    let output = tollbook(&["project", "list"]).env("TOLLBOOK_DATABASE_URL", url).await;
    match refusal {
        None => assert!(output.success().contains("default"), "{url}"),
        Some(cause) => assert!(output.failure(1).contains(cause), "{url}: {output:?}"),
    }

    let mut psql = tokio::process::Command::new(postgres.cluster.programs.directory.join("psql"));
    psql.args([url, "--no-password", "--command=SELECT"]).env_clear().env("HOME", postgres.cluster.home());
    let output = psql.output().await.unwrap();
    assert_eq!(output.status.success(), refusal.is_none(), "libpq differs on {url}: {output:?}");
}

#[tokio::test]
async fn each_sslmode_checks_what_it_does_in_libpq() {
    let (postgres, authority, stranger) = (Postgres::start().await, Certificates::new(), Certificates::new());
    let ca = format!("sslrootcert={}", authority.ca_file);
    let wrong_ca = format!("sslrootcert={}", stranger.ca_file);

    for mode in ["require", "verify-full"] {
        let url = url(&postgres, Role::Admin, SERVER_NAME, &format!("sslmode={mode}&{ca}"));
        assert_connects(&postgres, &url, Some("server does not support TLS")).await;
    }

    // Here alone libpq differs: it would go on in plain text.
    let by_default =
        tollbook(&["project", "list"]).env("TOLLBOOK_DATABASE_URL", url(&postgres, Role::Admin, SERVER_NAME, ""));
    assert!(by_default.await.failure(1).contains("server does not support TLS"));

    demand_tls(&postgres, &authority).await;
    for (host, parameters, refusal) in [
        (SERVER_NAME, format!("sslmode=verify-full&{ca}"), None),
        (SERVER_NAME, format!("sslmode=verify-full&{ca}&channel_binding=require"), None),
        (SERVER_NAME, format!("sslmode=verify-full&{wrong_ca}"), Some("UnknownIssuer")),
        ("other.test", format!("sslmode=verify-full&{ca}"), Some("not valid for name")),
        ("127.0.0.1", format!("sslmode=verify-full&{ca}"), Some("not valid for name")),
        (SERVER_NAME, "sslmode=verify-full".to_owned(), Some("UnknownIssuer")),
        ("other.test", format!("sslmode=verify-ca&{ca}"), None),
        (SERVER_NAME, format!("sslmode=verify-ca&{wrong_ca}"), Some("UnknownIssuer")),
        (SERVER_NAME, "sslmode=verify-ca".to_owned(), Some("needs sslrootcert")),
        ("other.test", "sslmode=require".to_owned(), None),
        (SERVER_NAME, format!("sslmode=require&{wrong_ca}"), Some("UnknownIssuer")),
        ("localhost", "application_name=default".to_owned(), None),
        (SERVER_NAME, "sslmode=disable".to_owned(), Some("no encryption")),
    ] {
        assert_connects(&postgres, &url(&postgres, Role::Admin, host, &parameters), refusal).await;
    }

    let client = authority.leaf(&[Role::Owner.login()]);
    fs::set_permissions(&client.key_file, Permissions::from_mode(0o600)).unwrap();
    let anonymous = url(&postgres, Role::Owner, SERVER_NAME, &format!("sslmode=verify-full&{ca}"));
    assert_connects(&postgres, &anonymous, Some("requires a valid client certificate")).await;
    let certified = format!("{anonymous}&sslcert={}&sslkey={}", client.certificate_file, client.key_file);
    assert_connects(&postgres, &certified, None).await;
}

#[tokio::test]
async fn a_gate_serves_only_from_a_server_that_it_has_verified() {
    let (postgres, authority, stranger) = (Postgres::start().await, Certificates::new(), Certificates::new());
    demand_tls(&postgres, &authority).await;
    let variables = |host, authority: &Certificates| {
        let parameters = format!("sslmode=verify-full&sslrootcert={}", authority.ca_file);
        postgres.gate_variables().with("TOLLBOOK_DATABASE_URL", url(&postgres, Role::Runtime, host, &parameters))
    };
    let status = async |gate: &Gate| http_status(&gate.check(check_with(USAGE, STATIC_TOKEN)).await);

    for (host, authority, cause) in
        [(SERVER_NAME, &stranger, "UnknownIssuer"), ("other.test", &authority, "not valid for name")]
    {
        let gate = Gate::start_unready(&variables(host, authority)).await;
        assert!(gate.log_line(cause).await.contains("the database is unavailable"));
        assert_eq!((gate.is_ready().await, status(&gate).await), (false, 503));
    }

    assert_eq!(status(&Gate::start(&variables(SERVER_NAME, &authority)).await).await, 200);
    assert_eq!(postgres.audit_count().await, 1);
}

#[tokio::test]
async fn a_self_signed_certificate_is_its_own_root_until_it_expires() {
    let postgres = Postgres::start().await;

    for (last_year, refusal) in [(2999, None), (2001, Some("invalid peer certificate"))] {
        let mut params = rcgen::CertificateParams::new([SERVER_NAME.to_owned()]).unwrap();
        // As `openssl req -x509` does.
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = postgres.write_file("server.crt", params.self_signed(&key).unwrap().pem());
        let key = postgres.write_file("server.key", key.serialize_pem());
        postgres.restart_with(&[("ssl", "on"), ("ssl_cert_file", &certificate), ("ssl_key_file", &key)]).await;
        let url = |host| url(&postgres, Role::Admin, host, &format!("sslmode=verify-full&sslrootcert={certificate}"));

        assert_connects(&postgres, &url(SERVER_NAME), refusal).await;
        assert_connects(&postgres, &url("other.test"), Some("invalid peer certificate")).await;
    }
}

#[tokio::test]
async fn libpqs_variables_verify_the_server_and_doctor_states_the_mode() {
    let (postgres, authority, stranger) = (Postgres::start().await, Certificates::new(), Certificates::new());
    demand_tls(&postgres, &authority).await;
    let url = url(&postgres, Role::Runtime, SERVER_NAME, "");
    let doctor = || tollbook(&["doctor"]).variables(&postgres.gate_variables()).env("TOLLBOOK_DATABASE_URL", &url);
    let verifying = |roots: &str| doctor().env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", roots);

    let unverified = doctor().await;
    assert!(unverified.code == 3 && unverified.stdout.contains("verified by default"), "{unverified:?}");
    assert!(doctor().env("PGSSLROOTCERT", &authority.ca_file).await.success().contains("sslmode=verify-full ("));
    assert!(doctor().env("PGSSLMODE", "prefer").await.success().contains("add sslmode=verify-full"));
    let report = verifying(&authority.ca_file).await.success();
    assert!(report.contains("sslmode=verify-full (") && !report.contains("pooler") && !report.contains("add sslmode"));
    for (roots, cause) in [(stranger.ca_file.as_str(), "UnknownIssuer"), ("/no/such/file", "PGSSLROOTCERT")] {
        let output = verifying(roots).await;
        assert!(output.code == 3 && output.stdout.contains(cause), "{output:?}");
    }
}
