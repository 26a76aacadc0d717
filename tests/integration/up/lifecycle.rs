//! Whatever ends, and whenever, it starts again.

use nix::sys::signal::kill;

use super::*;

#[tokio::test]
async fn each_killed_server_comes_back_and_none_outlives_up() {
    let (user, backend) = (User::new(), Backend::start().await);
    let up = user.protect(backend.address).await;
    let key = up.owners_key().unwrap();
    let second = user.up("").await.failure(3);
    assert!(second.contains(&format!("(process {}) is running", up.process.pid())), "{second}");

    // The gate and the portal must not need the file to be sound.
    fs::write(user.file("routes.yaml"), "routes: [").unwrap();
    for name in ["sealer", "gate", "portal", "envoy", "postgres"] {
        let killed = user.server(name).unwrap();
        kill(killed, Signal::SIGKILL).unwrap();
        eventually("it is started again", async || user.server(name).is_some_and(|pid| pid != killed)).await;
        for path in ["/", "/tollbook/v1/me"] {
            eventually("requests pass again", async || user.status(Method::GET, path, &key).await == 200).await;
        }
    }

    a_new_row_can_be_proved(&user, &up, &key).await;

    let servers = descendants(up.process.pid());
    up.kill().await;
    eventually("every server has ended", async || !servers.iter().any(is_running)).await;
    let error = user.tollbook("key list").await.failure(1);
    assert!(error.contains("is stopped, and its database with it; run `tollbook up"), "{error}");
    assert!(user.up("").await.failure(1).contains("routes.yaml:1"));
}

/// By the verifier key that `up` showed, with nothing run by hand.
async fn a_new_row_can_be_proved(user: &User, up: &Up, key: &str) {
    let get = |path: &str| http_client().build().unwrap().get(user.url(path)).bearer_auth(key);
    let event = get("/").reply().await.event_id();
    let prove = async || Some(user.tollbook(&format!("audit prove {event}")).await).filter(|output| output.code == 0);
    user.home.write("proof", eventually_some("the row is signed", prove).await.stdout);
    user.tollbook(&format!("audit verify --proof proof --key {}", up.verifier_key())).await.success();

    let health = async || get("/tollbook/v1/projects/default/health").reply().await;
    let health = eventually_some("Health answers", async || Some(health().await).filter(|it| it.status == 200)).await;
    let signing = serde_json::from_str::<serde_json::Value>(&health.body).unwrap()["signing"].take();
    assert!(up.verifier_key().starts_with(signing["origin"].as_str().unwrap()), "{signing}");
    assert!(signing["signed_until"].is_string() && signing["unsigned_seconds"].is_u64(), "{signing}");

    let signing_key = fs::read_to_string(user.file("state/signing/key")).unwrap();
    let secret = signing_key.trim().splitn(5, '+').last().unwrap();
    let places = ["state/postgres", "state/logs", "state/signing"].map(|place| user.file(place));
    let found = Command::new("grep").args(["-rlF", secret]).args(places).output().unwrap().stdout;
    assert_eq!(String::from_utf8(found).unwrap().trim_end(), user.file("state/signing/key").to_str().unwrap());
    assert!(!up.process.log().contains(secret));
}

#[tokio::test]
async fn servers_whose_watchdogs_were_killed_do_not_block_the_next_start() {
    let (user, backend) = (User::new(), Backend::start().await);
    let up = user.protect(backend.address).await;
    let key = up.owners_key().unwrap();
    let servers = ["gate", "portal", "sealer", "envoy", "postgres"].map(|name| user.server(name).unwrap());
    for watchdog in children(up.process.pid()).into_iter().filter(|child| !servers.contains(child)) {
        let _ = kill(watchdog, Signal::SIGKILL);
    }
    up.kill().await;
    assert!(servers.iter().all(is_running));

    let _again = Up::start(user.tollbook("up")).await;

    assert!(!servers.iter().any(is_running));
    assert_eq!(user.status(Method::GET, "/", &key).await, 200);
}

#[tokio::test]
async fn a_first_run_that_is_killed_at_each_step_still_hands_over_the_owners_key() {
    let (user, backend) = (User::new(), Backend::start().await);
    let up = || user.up(&format!("--backend http://{}", backend.address));
    for step in ["postgres/unfinished/base", "processes/postgres", "pepper", "processes/gate"] {
        let run = Up::spawn(up().into_command());
        run.process.wait_until(step, || async { user.file("state").join(step).exists() }).await.unwrap();
        run.kill().await;
    }
    // As if the last run had ended between the server's commit and our note of it.
    fs::rename(user.file("state/logins.json"), user.file("state/logins-unconfirmed.json")).unwrap();
    let unread = Up::spawn(up().into_command_appending(1, "/dev/full".as_ref()));
    assert!(!unread.process.exited().await.success());
    assert!(unread.process.log().contains("No space left"), "{}", unread.process.log());

    let last = Up::start(up()).await;

    assert_eq!(user.status(Method::POST, "/", &last.owners_key().unwrap()).await, 200);
}

#[tokio::test]
async fn a_later_run_keeps_the_flags_that_it_does_not_give_but_never_shadow_mode() {
    let (user, first, second) = (User::new(), Backend::start().await, Backend::start().await);
    assert!(user.tollbook("up").await.failure(1).contains("--backend"));
    assert!(!user.file("").exists());
    let taken = tokio::net::TcpListener::bind(user.port.address()).await.unwrap();
    let error = user.up(&format!("--backend http://{}", first.address)).await.failure(1);
    assert!(error.contains("is already in use; choose another with --listen"), "{error}");
    drop(taken);

    let up = Up::start(user.up(&format!("--shadow --backend http://{}", first.address))).await;
    let key = up.owners_key().unwrap();
    assert!(up.process.log().contains("SHADOW MODE IS ON"));
    for (method, path) in [(Method::GET, "/"), (Method::DELETE, "/a;b//c")] {
        assert_eq!(user.status(method, path, "wrong").await, 200);
    }
    up.stop().await;
    let last_seal = fs::read_to_string(user.file("seals.txt")).unwrap().lines().last().unwrap().to_owned();

    let up = Up::start(user.tollbook("up")).await;
    assert_eq!(user.status(Method::GET, "/", "wrong").await, 401);
    assert_eq!(user.status(Method::GET, "/", &key).await, 200);
    assert_eq!(first.request_count(), 3);
    user.tollbook(&format!("audit verify --against {last_seal}")).await.success();
    up.stop().await;

    // A new key would be another log's.
    fs::rename(user.file("state/signing/key"), user.file("key")).unwrap();
    assert!(user.tollbook("up").await.failure(1).contains("restore the signing key"));
    fs::rename(user.file("key"), user.file("state/signing/key")).unwrap();

    let error = user.up(&format!("--mcp http://{}/mcp", second.address)).await.failure(1);
    assert!(error.contains("has no MCP route"), "{error}");
    let _up = user.protect(second.address).await;
    assert_eq!(user.status(Method::GET, "/", &key).await, 200);
    assert_eq!(second.request_count(), 1);
}

#[tokio::test]
async fn a_restored_copy_starts_a_new_log_and_the_original_never_does() {
    let (user, backend) = (User::new(), Backend::start().await);
    let up = user.protect(backend.address).await;
    let (key, old_verifier) = (up.owners_key().unwrap(), up.verifier_key());
    let checkpoint = async || Some(user.tollbook("audit checkpoint").await).filter(|output| output.code == 0);
    user.home.write("earlier", eventually_some("the first log is signed", checkpoint).await.stdout);
    up.stop().await;
    let (state, backup) = (user.file("state"), user.file("backup"));
    assert!(Command::new("cp").arg("-a").args([&state, &backup]).status().unwrap().success());

    let up = Up::start(user.tollbook("up")).await;
    assert_eq!(up.verifier_key(), old_verifier);
    assert_eq!(user.status(Method::GET, "/", &key).await, 200);
    up.stop().await;

    fs::remove_dir_all(&state).unwrap();
    fs::rename(backup, state).unwrap();
    let up = Up::start(user.tollbook("up")).await;
    assert_ne!(up.verifier_key().split('+').next(), old_verifier.split('+').next());
    a_new_row_can_be_proved(&user, &up, &key).await;
    let verify = format!("audit verify --key {} --key {old_verifier} --checkpoint earlier", up.verifier_key());
    user.tollbook(&verify).await.success();
}
