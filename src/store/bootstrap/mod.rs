//! Making an installation on a server: its database, logins and schema, and the secrets to use them.
//!
//! Each step can be repeated and needs no secret, except the last. That one gives the logins their passwords, and
//! commits only once the caller has kept them. So a run that stops anywhere is finished by the next.

mod address;
mod installation;

use std::io;
use std::time::Duration;

use postgres_protocol::escape::escape_identifier as quoted;
use postgres_protocol::password::scram_sha_256;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

pub use self::address::Address;
pub use self::installation::{Installation, Login};
use super::describe;
use super::pg::connect::{ConnectError, Connector, Target};
use super::pg::connection::{GivenUp, LOCAL_SETTINGS};
use super::schema::migrate::{self, MigrateError};
use crate::config::SettingError;
use crate::config::database::DatabaseSettings;
use crate::domain::pepper::Pepper;
use crate::domain::secret::Secret;

/// For each of the two connections.
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// What to do if the logins have passwords already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Passwords {
    Keep,
    Replace,
}

/// The server keeps none of these, so they cannot be asked for again.
pub struct Secrets {
    pub passwords: Vec<(Login, Secret)>,
    /// `None` if the database has keys, which need the pepper that they were issued under.
    pub pepper: Option<Secret>,
}

#[derive(Debug, thiserror::Error)]
pub enum BootstrapError {
    #[error("the database {database} exists and belongs to {owner}, so it was left alone; choose another name")]
    Taken { database: String, owner: String },
    #[error(
        "{0}; log in as an administrator with CREATEDB and CREATEROLE, who holds the ADMIN option on any \
         tollbook_* roles that exist"
    )]
    NotAdministrator(String),
    #[error("{0}; run this again to finish")]
    Database(String),
    #[error("the secrets could not be written ({0}), so no password was set; run this again")]
    NotKept(io::Error),
    #[error(transparent)]
    Migrate(#[from] MigrateError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    GivenUp(#[from] GivenUp),
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("the system has no randomness to give: {0}")]
    Random(#[from] getrandom::Error),
}

impl From<tokio_postgres::Error> for BootstrapError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Self::NotAdministrator(describe(&error)),
            _ => Self::Database(describe(&error)),
        }
    }
}

/// Makes what is missing, and returns the secrets if it made any. They take effect only if `keep`, which is given
/// them first, succeeds. A schema that exists is not upgraded.
pub async fn bootstrap(
    mut administrator: DatabaseSettings,
    installation: &Installation,
    passwords: Passwords,
    keep: impl FnOnce(&Secrets) -> io::Result<()>,
) -> Result<Option<Secrets>, BootstrapError> {
    let connector = Connector::new(administrator.clone(), Target::Primary)?;
    let server = connector.connect_to_change().await?;
    server.watch(TIME_LIMIT, make_database(&server, installation)).await??;

    for host in &mut administrator.hosts {
        // A password file may list the password under the first database only.
        *host = connector.settings().with_password(host)?;
        host.dbname(installation.database());
    }
    let database = Connector::new(administrator, Target::Primary)?.connect_to_change().await?;
    let steps = async {
        if !ask(&database, "SELECT to_regnamespace($1) IS NOT NULL", "ql3").await? {
            migrate::migrate_as(&database, Some(&installation.login(Login::Owner)), None).await?;
        }
        set_passwords(&database, installation, passwords, keep).await
    };
    database.watch(TIME_LIMIT, steps).await?
}

async fn make_database(server: &Client, installation: &Installation) -> Result<(), BootstrapError> {
    let (database, owner) = (installation.database(), installation.login(Login::Owner));
    take_turn(server).await?;
    let sql = "SELECT pg_get_userbyid(datdba)::text FROM pg_database WHERE datname = $1";
    let found = server.query_typed_opt(sql, &[(&database, Type::TEXT)]).await?;
    let found: Option<String> = found.map(|row| row.try_get(0)).transpose()?;
    if let Some(owner) = found.clone().filter(|found| *found != owner) {
        return Err(BootstrapError::Taken { database, owner });
    }
    make_roles(server, installation).await?;
    server.batch_execute("COMMIT").await?;

    // Other installations' logins are in the same groups, so it stays closed until only ours may connect.
    let (name, owner) = (quoted(&database), quoted(&owner));
    let create =
        format!("CREATE DATABASE {name} OWNER {owner} ENCODING 'UTF8' TEMPLATE template0 ALLOW_CONNECTIONS false");
    // This cannot be in a transaction, so another run may get there first.
    if found.is_none()
        && let Err(error) = server.batch_execute(&create).await
        && !matches!(error.code(), Some(&SqlState::DUPLICATE_DATABASE | &SqlState::UNIQUE_VIOLATION))
    {
        return Err(error.into());
    }
    take_turn(server).await?;
    if !ask(server, "SELECT datallowconn FROM pg_database WHERE datname = $1", &database).await? {
        let logins = Vec::from_iter(Login::ALL.iter().map(|&login| quoted(&installation.login(login)))).join(", ");
        let open = format!(
            "REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO {logins}; \
             ALTER DATABASE {name} ALLOW_CONNECTIONS true"
        );
        server.batch_execute(&open).await?;
    }
    Ok(server.batch_execute("COMMIT").await?)
}

async fn make_roles(server: &Client, installation: &Installation) -> Result<(), tokio_postgres::Error> {
    let make = async |role: &str, options: &str| {
        if ask(server, "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)", role).await? {
            return Ok(());
        }
        server.batch_execute(&format!("CREATE ROLE {} NOLOGIN {options}", quoted(role))).await
    };
    for &login in Login::ALL {
        if let Some(group) = login.group() {
            make(&group, "").await?;
        }
        make(&installation.login(login), &login.group().map(|group| format!("IN ROLE {group}")).unwrap_or_default())
            .await?;
    }
    // An administrator who is no superuser may give a database only to a role that it can act as.
    let owner = installation.login(Login::Owner);
    let can_act = "SELECT current_setting('is_superuser')::bool OR pg_has_role($1, 'USAGE') AND pg_has_role($1, 'SET')";
    if !ask(server, can_act, &owner).await? {
        // By name, since CURRENT_USER here is reported to crash Supabase.
        let us = quoted(server.query_typed_one("SELECT current_user::text", &[]).await?.try_get(0)?);
        server.batch_execute(&format!("GRANT {} TO {us} WITH INHERIT TRUE, SET TRUE", quoted(&owner))).await?;
    }
    Ok(())
}

async fn set_passwords(
    database: &Client,
    installation: &Installation,
    passwords: Passwords,
    keep: impl FnOnce(&Secrets) -> io::Result<()>,
) -> Result<Option<Secrets>, BootstrapError> {
    take_turn(database).await?;
    let mut is_in_use = false;
    for &login in Login::ALL {
        let role = installation.login(login);
        is_in_use |= ask(database, "SELECT rolcanlogin FROM pg_roles WHERE rolname = $1", &role).await?;
    }
    let mut made = None;
    if !is_in_use || passwords == Passwords::Replace {
        let has_keys = database.query_typed_one("SELECT EXISTS (SELECT FROM ql3.api_credentials)", &[]).await?;
        let secrets = Secrets::generate(has_keys.try_get(0)?)?;
        for (login, password) in &secrets.passwords {
            // The server may log the statement, so it gets only a verifier.
            let (role, verifier) = (quoted(&installation.login(*login)), scram_sha_256(password.expose().as_bytes()));
            database.batch_execute(&format!("ALTER ROLE {role} LOGIN PASSWORD '{verifier}'")).await?;
        }
        keep(&secrets).map_err(BootstrapError::NotKept)?;
        made = Some(secrets);
    }
    database.batch_execute("COMMIT").await?;
    Ok(made)
}

impl Secrets {
    fn generate(has_keys: bool) -> Result<Self, getrandom::Error> {
        // A pepper's 256 bits, in characters that a URL takes as they are, make a good password too.
        let passwords = Login::ALL.iter().map(|&login| Ok((login, Pepper::generate()?)));
        let passwords = passwords.collect::<Result<_, getrandom::Error>>()?;
        Ok(Self { passwords, pepper: (!has_keys).then(Pepper::generate).transpose()? })
    }
}

/// Begins a transaction that waits for any other run's in the same database, and sees what that did.
async fn take_turn(client: &Client) -> Result<(), tokio_postgres::Error> {
    let lock = "SELECT pg_advisory_xact_lock(hashtextextended('tollbook bootstrap', 0))";
    client.batch_execute(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCAL_SETTINGS} {lock}")).await
}

async fn ask(client: &Client, question: &str, name: &str) -> Result<bool, tokio_postgres::Error> {
    client.query_typed_one(question, &[(&name, Type::TEXT)]).await?.try_get(0)
}
