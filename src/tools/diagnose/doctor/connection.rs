//! How the database is reached: which host, through what, and how well it is verified.

use tokio_postgres::config::Host;

use super::Finding;
use crate::config::database::{DURABLE_STORAGE, DatabaseSettings, SslMode, URL};
use crate::store::pg::connect::{Connection, describe_several_writable};
use crate::tools::diagnose::Fix;

/// Completes "PostgreSQL 18, …".
pub fn describe(connection: &Connection, settings: &DatabaseSettings) -> String {
    let way = if connection.is_direct() { "" } else { ", through a pooler or proxy" };
    format!("a primary at {}{way}, with {}", connection.server().host, describe_tls(settings))
}

pub fn check(connection: &Connection, settings: &DatabaseSettings, writable_hosts: &[String]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if writable_hosts.len() > 1 {
        let error = describe_several_writable(writable_hosts, Some(&connection.server().host));
        findings.push(Finding::from_error("failover", &error));
    }
    if settings.tls.is_remote && settings.tls.mode() != SslMode::VerifyFull {
        let fix = Fix::new(format!("add sslmode=verify-full to {URL}, unless a mesh protects this connection"));
        findings.push(Finding::warning("tls", describe_tls(settings), fix));
    }
    if connection.has_durable_storage() {
        let found = format!("{DURABLE_STORAGE} is on, so fsync is not checked");
        let fix = Fix::new("unset it, unless the service keeps every commit by its own storage, as Neon does");
        findings.push(Finding::warning("durability", found, fix));
    }
    findings
}

fn describe_tls(settings: &DatabaseSettings) -> String {
    if settings.hosts.iter().all(|host| matches!(host.get_hosts(), [Host::Unix(_)])) {
        return "no TLS (a Unix socket)".to_owned();
    }
    let mode = settings.tls.mode();
    let meaning = match (mode, settings.tls.root_cert.is_some()) {
        (SslMode::Disable, _) => "not encrypted",
        (SslMode::Allow | SslMode::Prefer, _) => "encrypted only if the server offers it",
        (SslMode::Require, false) => "encrypted, but the server is not verified",
        (SslMode::Require | SslMode::VerifyCa, _) => "the server's certificate is verified, but not its name",
        (SslMode::VerifyFull, _) => "the server's certificate and name are verified",
    };
    format!("sslmode={mode} ({meaning})")
}
