//! `tollbook audit`, each command under the role that it is meant for.

mod acknowledge;
mod archives;
mod buckets;
mod clocks;
mod delivery;
mod details;
mod export;
mod export_checkpoints;
mod failover;
mod follow;
mod full_disk;
mod log;
mod maintain;
mod partitions;
mod reasons;
mod seals;
mod search;

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::Value;
use tokio_postgres::Client;
use uuid::Uuid;

use crate::support::*;

const EVENTS: &str = "ql3.security_audit_events";

fn auditor(postgres: &Postgres, args: &[&str]) -> Invocation {
    postgres.tollbook(Role::Auditor, &["audit"]).args(args)
}

fn archivist(postgres: &Postgres, args: &[&str]) -> Invocation {
    postgres.tollbook(Role::Archivist, &["audit"]).args(args)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// Starts a command that the test will stop, with all its output in `files` under this name.
fn start(command: Invocation, files: &Scratch, name: &str) -> Process {
    Process::spawn(name, &mut command.into_command(), &files.path().join(name), Signal::SIGKILL).unwrap()
}

/// Adds allowed requests as only a superuser can, with times of its choosing. `time` is SQL, and can
/// use each row's number `n`, which counts from 0.
async fn add_rows(postgres: &Postgres, count: u32, time: &str) {
    let sql = format!(
        "INSERT INTO {EVENTS} (event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id,
                               authentication_id, outcome, reasons, project_version, binding_version)
         SELECT gen_random_uuid(), {time}, 'request-' || n, 'run.list', 'default', 'api_app', 'ci',
                'api_credential:ci:1', 'allowed', '{{role_grant}}', 1, 1
         FROM generate_series(0, {count} - 1) n"
    );
    postgres.execute(&sql).await;
}

/// Adds a row as the gate does.
async fn record(gate: &Client) -> Uuid {
    let id = Uuid::now_v7();
    let sql = "SELECT ql3.record_events_v2(
        NULL, false, ARRAY[$1::uuid], '{request}', '{run.list}', '{NULL}', '{NULL}', '{NULL}', '{NULL}',
        '{authentication_rejected}', '{key_unknown}', '{NULL}', '{NULL}', '{true}', '{NULL}', '{false}', '{NULL}', '{false}')";
    gate.execute(sql, &[&id]).await.unwrap();
    id
}

async fn stored_ids(postgres: &Postgres) -> Vec<Uuid> {
    postgres.column(&format!("SELECT event_id FROM {EVENTS} ORDER BY occurred_at, event_id"), &[]).await
}

/// The ids of the whole rows among these lines.
fn ids_in(lines: &str) -> Vec<Uuid> {
    let rows = lines.lines().filter(|line| line.starts_with(r#"{"event_id":"#) && line.ends_with('}'));
    rows.map(|row| row.split('"').nth(3).unwrap().parse().unwrap()).collect()
}

/// The ids that a follower has written, once this one is among them.
async fn until_it_has(follower: &Process, id: Uuid) -> Vec<Uuid> {
    eventually_some("the row is exported", async || Some(ids_in(&follower.log())).filter(|ids| ids.contains(&id))).await
}

/// Oldest first.
fn archives_in(directory: &Scratch) -> Vec<String> {
    let paths = fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let mut archives: Vec<_> = paths.filter(|path| path.ends_with(".jsonl.gz")).collect();
    archives.sort();
    archives
}

fn gunzip(path: &str) -> String {
    let mut text = String::new();
    GzDecoder::new(fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

/// A database whose owner lets rows be retired after 7 days.
async fn with_retention() -> Postgres {
    let postgres = Postgres::start().await;
    postgres.tollbook(Role::Owner, &["migrate", "--minimum-retention", "7d"]).await.success();
    postgres
}

fn retire(postgres: &Postgres, retain: &str, directory: &Scratch) -> Invocation {
    archivist(postgres, &["maintain", "--retain", retain, "--archive-dir", &directory.file("")])
}

fn verify_with(postgres: &Postgres, archives: &Scratch) -> Invocation {
    auditor(postgres, &["verify"]).env("TOLLBOOK_ARCHIVE", archives.file(""))
}

/// Each finding of a `verify` that must have some, as its problem and its seal.
async fn findings(verify: Invocation) -> Vec<(String, Option<i64>)> {
    let output = verify.args(&["--json"]).await;
    output.failure(3);
    let describe = |finding: &Value| (finding["problem"].as_str().unwrap().to_owned(), finding["seal"].as_i64());
    json(&output.stdout)["findings"].as_array().unwrap().iter().map(describe).collect()
}

fn finding(problem: &str, seal: i64) -> (String, Option<i64>) {
    (problem.to_owned(), Some(seal))
}

/// Makes the server log each look that a command takes at who is writing to the audit.
async fn log_statements(postgres: &Postgres) {
    postgres.set("log_statement", "all").await;
}

/// Waits until a command has found a writer, and has looked again twice to see whether it has ended.
async fn until_it_waits_for_a_writer(postgres: &Postgres) {
    let looks = || postgres.process().log().matches("FROM pg_catalog.pg_locks").count();
    let before = looks();
    eventually("the command waits for the open transaction", async || looks() >= before + 3).await;
}
