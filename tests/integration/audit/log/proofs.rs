//! Both kinds of proof, before our verifier and before Go's.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::*;

use super::*;

struct Go(Scratch);

impl Go {
    async fn build() -> Self {
        let files = scratch();
        let mut go = tokio::process::Command::new(tool("go"));
        go.args(["build", "-o", &files.file("check"), &files.write("check.go", include_str!("check.go"))]);
        let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go");
        go.envs([("GO111MODULE", "off"), ("GOPATH", "/usr/share/gocode"), ("GOCACHE", cache), ("CGO_ENABLED", "0")]);
        let built = go.output().await.unwrap();
        assert!(built.status.success(), "run `scripts/tools go`: {built:?}");
        Self(files)
    }

    fn check(&self, key: &Key, proof: &str, earlier: &str) -> Invocation {
        tollbook(&[&key.verifier, &self.0.write("proof", proof), earlier]).with_binary(&self.0.file("check"))
    }
}

/// A copy for each line that has something in it, with one character of that line changed.
fn damaged(proof: &str) -> Vec<String> {
    let mut end = 0;
    let damage = |line: &str| {
        end += line.len();
        let at = end - if line.len() > 40 { 12 } else { 2 };
        let other = if &proof[at..=at] == "1" { "2" } else { "1" };
        (line != "\n").then(|| format!("{}{other}{}", &proof[..at], &proof[at + 1..]))
    };
    proof.split_inclusive('\n').filter_map(damage).collect()
}

#[tokio::test]
async fn go_accepts_both_kinds_of_proof_and_a_damaged_one_is_refused() {
    let (postgres, key, go) = tokio::join!(Postgres::start(), Key::new(ORIGIN), Go::build());
    // Enough for stored nodes, with many rows at one time and seals that end in the middle of runs.
    add_rows(&postgres, 2_500, "timestamptz '2025-01-01Z' + n / 400 * interval '11 hours'").await;
    key.seal(&postgres).await.success();
    let earlier = key.keep(&postgres, "earlier").await;
    add_rows(&postgres, 700, "ql3.audit_time()").await;
    key.seal(&postgres).await.success();
    let export = printed(auditor(&postgres, &["export"])).await;
    let rows: Vec<_> = export.lines().collect();
    assert_one_history(&postgres, &key.checkpoints()).await;

    let mut proof = String::new();
    for index in [0, 399, 1_023, 1_024, 2_500, 3_200, 2_047] {
        let id = ids_in(rows[index])[0].to_string();
        proof = printed(auditor(&postgres, &["prove", &id])).await;
        let start = format!("c2sp.org/tlog-proof@v1\nextra {}\nindex {index}\n", BASE64_STANDARD.encode(rows[index]));
        let (hashes, checkpoint) = proof.strip_prefix(&start).unwrap().split_once("\n\n").unwrap();
        assert!(hashes.lines().all(|hash| hash.len() == 44) && checkpoint.lines().count() == 5, "{proof}");
        assert_eq!(go.check(&key, &proof, "").await.success(), rows[index]);
        let said = key.check(&proof).await.success();
        assert!(said.starts_with(&format!("Proved: event {id} (")) && said.ends_with(rows[index]), "{said}");
    }
    for damaged in damaged(&proof) {
        go.check(&key, &damaged, &earlier).await.failure(3);
        assert!(key.check(&damaged).await.failure(3).contains("proves nothing"));
    }
    let as_printed = key.check(&proof).await.success();
    for saved in [proof.trim_end(), &proof.replace('\n', " \r\n"), &format!("\u{feff}{proof}\n")] {
        assert_eq!(key.check(saved).await.success(), as_printed);
    }
    for other in [&proof[..proof.len() - 9], "", rows[0]] {
        key.check(other).await.failure(3);
    }
    assert!(Key::new(ORIGIN).await.check(&proof).await.failure(3).contains("no key that was given signed it"));

    let mailed = fs::read_to_string(&earlier).unwrap().replace('\n', " \r\n");
    let from_mailed = printed(auditor(&postgres, &["prove", "--checkpoint", &key.files.write("mailed", mailed)])).await;
    let extension = printed(auditor(&postgres, &["prove", "--checkpoint", &earlier])).await;
    assert_eq!(from_mailed, extension);
    assert_eq!(go.check(&key, &extension, &earlier).await.success(), "2501 3201");
    let said = key.check(&extension).args(&["--checkpoint", &earlier]).await.success();
    assert!(said.ends_with("begins with the 2501 rows under your checkpoint, with none changed or gone."), "{said}");
    for damaged in damaged(&extension) {
        go.check(&key, &damaged, &earlier).await.failure(3);
        key.check(&damaged).args(&["--checkpoint", &earlier]).await.failure(3);
    }
    assert!(key.check(&extension).await.failure(2).contains("--checkpoint"));
}

#[tokio::test]
async fn a_secret_key_stays_in_its_file() {
    let (postgres, key) = tokio::join!(Postgres::start(), Key::new(ORIGIN));
    let path = key.files.file("key");
    let secret = fs::read_to_string(&path).unwrap();
    let seed = secret.trim().splitn(5, '+').last().unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(tollbook(&["audit", "keygen", ORIGIN, "--out", &path]).await.failure(3).contains("never overwritten"));
    assert!(tollbook(&["audit", "keygen", "a b", "--out", &path]).await.failure(2).contains("no space"));
    assert!(auditor(&postgres, &["checkpoint"]).await.failure(3).contains("audit keygen"));

    log_statements(&postgres).await;
    key.seal(&postgres).await.success();
    let server_log = postgres.process().log();
    assert!(server_log.contains(&key.verifier) && !server_log.contains(seed));

    let mistaken = auditor(&postgres, &["verify", "--key", &secret]).await.failure(2);
    assert!(mistaken.contains("that is the secret key") && !mistaken.contains(seed), "{mistaken}");
    let public = key.files.write("public", &key.verifier);
    let sealed = archivist(&postgres, &["seal"]).env("TOLLBOOK_SIGNING_KEY_FILE", public).await;
    assert!(sealed.failure(1).contains("no signing key"));
}

#[tokio::test]
async fn an_archived_row_is_proved_and_its_archive_is_held_to_the_log() {
    let (postgres, key, archive) = (with_retention().await, Key::new(ORIGIN).await, scratch());
    add_rows(&postgres, 42, "timestamptz '2025-01-06Z' + n * interval '12 hours'").await;
    let (before_the_log, id) = (id_of(&postgres, "request-3").await, id_of(&postgres, "request-20").await);
    retire(&postgres, "2025-01-14", &archive).await.success();
    key.seal(&postgres).await.success();
    retire(&postgres, "30d", &archive).await.success();
    let prove = |id| auditor(&postgres, &["prove", id, "--archive", &archive.file("")]);

    assert!(key.check(printed(prove(&id)).await).await.success().contains(r#""request_id":"request-20""#));
    assert!(prove(&before_the_log).await.failure(3).contains("older than the log"));
    assert!(key.verify(&postgres).args(&["--skip-archives"]).await.success().contains("Signed: 1 row, of the 29"));
    let archives = || key.verify(&postgres).args(&["--archive", &archive.file("")]);
    let intact = archives().await.success();
    assert!(intact.starts_with("Intact: 42 rows") && intact.contains("Signed: 28 rows, of the 29"), "{intact}");

    let second = &archives_in(&archive)[1];
    let mut changed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut changed, gunzip(second).replace("request-20", "request-xx").as_bytes()).unwrap();
    fs::write(second, changed.finish().unwrap()).unwrap();
    let output = archives().await;
    output.failure(3);
    assert!(output.stdout.contains(&format!("event {id}: this row, the log's entry 6, was changed")), "{output:?}");
}

#[tokio::test]
async fn the_guide_takes_an_auditor_from_a_verifier_key_to_a_checked_record() {
    let (postgres, key) = tokio::join!(Postgres::start(), Key::new(ORIGIN));
    add_rows(&postgres, 5, "now()").await;
    key.seal(&postgres).await.success();
    let own_values = Variables::new()
        .with("VKEY", &key.verifier)
        .with("EVENT", id_of(&postgres, "request-2").await)
        .with("TOLLBOOK_DATABASE_URL", postgres.url(Role::Auditor));

    follow_guide(include_str!("../../../../docs/guides/auditor.md"), &own_values).await;
}
