//! Whether this database, under this login, can keep the gate's promises.
//!
//! Every statement here is unnamed, so that it works through a transaction-mode pooler.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::migrate::{self, describe_drift};
use super::version;
use crate::config::database::DURABLE_STORAGE;
use crate::store::describe;
use crate::store::pg::connection::Connection;

const RIGHTS_SHOWN: usize = 4;
const RUNTIME_LOGIN: &str = "log in as a user that is IN ROLE tollbook_runtime and has no other right in ql3";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// `durability`, `schema`, `checksums`, `capabilities`, `catalog` or `rights`.
    pub check: &'static str,
    /// The cause and the fix.
    pub problem: String,
}

pub struct Report {
    pub server_version: i32,
    pub faults: Vec<Fault>,
}

/// An error means that nothing could be found out, which is an outage and not a fault.
/// `on_progress` is called as each check ends.
pub async fn check(connection: &Connection, on_progress: impl Fn() + Send + Sync) -> Result<Report, Error> {
    let client: &Client = connection;
    let server = client.query_typed_one(include_str!("sql/server_settings.sql"), &[]).await?;
    let mut faults = Vec::new();
    let mut note = |check, found: Result<Option<String>, Error>| {
        on_progress();
        let problem = match found {
            Ok(problem) => problem,
            Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                let problem = format!("{}; {RUNTIME_LOGIN}", describe(&error));
                if !faults.iter().any(|fault: &Fault| fault.check == "rights") {
                    faults.push(Fault { check: "rights", problem });
                }
                return Ok(());
            }
            // Class 42: something that the statement names is not there.
            Err(error) if error.code().is_some_and(|code| code.code().starts_with("42")) => {
                Some(format!("{}; restore what the migrations made", describe(&error)))
            }
            Err(error) => return Err(error),
        };
        faults.extend(problem.map(|problem| Fault { check, problem }));
        Ok(())
    };

    for setting in ["synchronous_commit", "fsync"] {
        let is_off = server.try_get::<_, &str>(setting)? == "off";
        let fix = match setting {
            "fsync" if connection.has_durable_storage() => continue,
            "fsync" => format!("turn it on, or set {DURABLE_STORAGE}=true if the storage itself keeps every commit"),
            _ => "turn it on".to_owned(),
        };
        note("durability", Ok(is_off.then(|| format!("{setting} is off, so a crash could lose audit rows; {fix}"))))?;
    }
    if server.try_get("is_migrated")? {
        note("checksums", checksums(client).await)?;
        note("capabilities", version::mismatch(client).await)?;
        note("catalog", catalog(client).await)?;
        note("rights", rights(client).await)?;
    } else {
        note("schema", Ok(Some("this database has no Tollbook schema; run `tollbook migrate`".to_owned())))?;
    }
    Ok(Report { server_version: server.try_get("server_version")?, faults })
}

async fn checksums(client: &Client) -> Result<Option<String>, Error> {
    Ok(migrate::pending(&migrate::history(client).await?).err())
}

async fn catalog(client: &Client) -> Result<Option<String>, Error> {
    let drift = migrate::drift(client).await?;
    Ok((!drift.is_empty()).then(|| describe_drift(&drift)))
}

async fn rights(client: &Client) -> Result<Option<String>, Error> {
    // No overload in another schema may run as the gate. LOCAL, since a pooler shares sessions.
    client.batch_execute("BEGIN; SET LOCAL search_path = pg_catalog, pg_temp").await?;
    let wrong = wrong_rights(client, None).await;
    client.batch_execute("ROLLBACK").await?;
    Ok(wrong?.map(|wrong| format!("{wrong}; {RUNTIME_LOGIN}")))
}

/// How the rights of a role, or else of this session's login, differ from those that a gate must have.
pub async fn wrong_rights(client: &Client, role: Option<&str>) -> Result<Option<String>, Error> {
    let row = client.query_typed_one(include_str!("sql/compare_rights.sql"), &[(&role, Type::TEXT)]).await?;
    let login: &str = row.try_get("login")?;
    let differences = [("has too many rights", row.try_get("extra")?), ("lacks rights", row.try_get("missing")?)];
    Ok(differences.into_iter().find(|(_, rights): &(_, Vec<&str>)| !rights.is_empty()).map(|(how, mut rights)| {
        let more = if rights.len() > RIGHTS_SHOWN { ", and more" } else { "" };
        rights.truncate(RIGHTS_SHOWN);
        format!("{login} {how} ({}{more})", rights.join(", "))
    }))
}
