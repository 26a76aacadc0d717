//! Who can reach an installation, and how its user's commands find it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use nix::unistd::geteuid;

use super::*;

#[tokio::test]
async fn commands_find_the_installation_and_never_prefer_it_to_a_variable() {
    let (user, backend) = (User::new(), Backend::start().await);
    // Too long for a socket's address, and under a home that PostgreSQL's user cannot enter.
    let dir = user.home.file(&format!("a,%{}", "long".repeat(25)));
    let up = Up::start(user.up(&format!("--backend http://{} --dir {dir}", backend.address))).await;
    let key = user.key("api_app:ci", "viewer").await;
    assert_eq!(user.status(Method::GET, "/", &key).await, 200);

    for (words, expected) in [
        ("doctor", "rights"),
        ("explain POST / --as api_app:ci", "permission_missing"),
        ("routes list", "/tollbook/v1/me"),
        ("routes suggest", ""),
        ("approval list", ""),
        ("audit list", "api_app:ci"),
        ("audit seal", ":"),
        ("audit maintain", ""),
        ("audit verify", ""),
        ("history", "user:owner"),
        ("usage", "api_app:ci"),
        ("pepper status", "current"),
        ("migrate", ""),
    ] {
        let output = user.tollbook(words).await;
        let code = if words.starts_with("explain") { 3 } else { 0 };
        assert!(!output.stderr.contains("is set"), "{output:?}");
        assert!(output.code == code && output.stdout.contains(expected), "{words}: {output:?}");
    }
    tollbook(&["key", "list"]).current_dir(format!("{dir}/state")).await.success();
    tollbook(&["key", "list"]).env("TOLLBOOK_DIR", &dir).await.success();

    let elsewhere = format!("postgres://a@{}/b", free_port().address());
    let error = user.tollbook("key list").env("TOLLBOOK_DATABASE_URL", elsewhere).current_dir(&dir).await.failure(1);
    assert!(error.contains("cannot connect"), "{error}");
    let error = user.tollbook("pepper status").env("TOLLBOOK_PEPPER", PEPPER).await.failure(3);
    assert!(error.contains("note: TOLLBOOK_PEPPER is set"), "{error}");
    user.tollbook("key list").env("PGHOSTADDR", "127.0.0.2").env("PGSSLMODE", "require").await.success();
    assert!(user.tollbook("serve").await.failure(1).contains("TOLLBOOK_DATABASE_URL: is not set"));

    let other = Up::start(user.tollbook(&format!("up --listen 127.0.0.1:0 --backend {}", backend.address))).await;
    assert!(user.tollbook("key list").await.failure(1).contains("several installations run"));
    other.stop().await;
    fs::remove_dir_all(user.file("")).unwrap();

    fs::set_permissions(&dir, Permissions::from_mode(0o777)).unwrap();
    let error = user.tollbook("key list").current_dir(&dir).await.failure(1);
    assert!(error.contains("is open to other users") && error.contains("is not set"), "{error}");
    fs::set_permissions(&dir, Permissions::from_mode(0o700)).unwrap();
    assert_closed(&up, &format!("{dir}/state"));
}

#[tokio::test]
async fn an_ordinary_users_installation_is_closed_and_trusted_by_nobody_else() {
    let (shared, backend, port) = (shared_directory(), Backend::start().await, free_port());
    let (dir, mut command) = (shared.file("mine"), Command::new(binary_in(&shared)));
    let flags = format!("up --listen {} --backend http://{} --dir mine", port.address(), backend.address);
    as_ordinary_user(&mut command).args(flags.split(' ')).current_dir(shared.path()).env_clear().envs(servers().0);

    let up = Up::spawn(command).ready().await;

    assert!(up.process.log().contains("Run other commands in"));
    assert_closed(&up, &format!("{dir}/state"));
    // Only root can be two users.
    if geteuid().is_root() {
        for command in [&["key", "list"][..], &["up"]] {
            let error = tollbook(command).variables(&servers()).env("TOLLBOOK_DIR", &dir).await.failure(1);
            assert!(error.contains("belongs to another user"), "{error}");
        }
    }
}

/// Neither PostgreSQL nor Envoy's admin interface has a port, and their sockets are with the secrets.
fn assert_closed(up: &Up, state: &str) {
    let mode = |name: &str| fs::metadata(format!("{state}/{name}")).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "postgres", "postgres/.s.PGSQL.5432"].map(mode), [0o700; 3]);
    assert_eq!(["pepper", "logins.json", "settings.json", "envoy/admin"].map(mode), [0o600; 4]);
    let read = |name: &str| fs::read_to_string(format!("{state}/{name}")).unwrap();
    assert_eq!(read("postgres/data/postmaster.pid").lines().nth(5), Some(""), "PostgreSQL's TCP address");
    let envoy: serde_json::Value = serde_json::from_str(&read("envoy/envoy.json")).unwrap();
    assert!(envoy["admin"]["address"]["socket_address"].is_null());

    let logins: serde_json::Value = serde_json::from_str(&read("logins.json")).unwrap();
    let arguments =
        descendants(up.process.pid()).into_iter().filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok());
    let visible = String::from_utf8_lossy(&arguments.flatten().collect::<Vec<_>>()).into_owned() + &up.process.log();
    let passwords = logins["passwords"].as_object().unwrap().values().map(|it| it.as_str().unwrap().to_owned());
    assert!(!passwords.chain([read("pepper")]).any(|secret| visible.contains(&secret)));
}
