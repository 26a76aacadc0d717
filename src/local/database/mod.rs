//! An installation's database, private or given, brought to this release's schema.

mod logins;
mod private;

use std::{fs, io, path};

use anyhow::{Context, Result, bail, ensure};

pub use self::logins::Logins;
use self::logins::{FILE, PEPPER_FILE, Stored};
pub use self::private::PrivateServer;
use super::commands;
use super::directory::Directory;
use super::servers::port::Port;
use crate::config::credentials::PEPPER;
use crate::config::database::{DatabaseSettings, URL};
use crate::config::env::Variables;
use crate::domain::secret::Secret;
use crate::store::bootstrap::{Address, Installation, Login, Passwords, Secrets, bootstrap};

/// The logins, from just before the server commits them until we know that it has.
const UNCONFIRMED: &str = "logins-unconfirmed.json";

pub struct Wanted {
    /// A server's administrator. Without one, the server is the private one, or the one given before.
    pub given: Option<DatabaseSettings>,
    /// Of the database and its logins, on the first run.
    pub name: Installation,
    pub pepper: Option<Secret>,
    /// Has the private server take passwords over TCP too.
    pub port: Option<Port>,
}

pub struct Database {
    pub private: Option<PrivateServer>,
    pub logins: Logins,
    _port: Option<Port>,
}

impl Database {
    pub async fn start(directory: &Directory, wanted: Wanted, variables: &Variables) -> Result<Self> {
        let stored: Option<Stored> = directory.read_json(FILE)?;
        let is_private = stored.as_ref().map_or(wanted.given.is_none(), |stored| stored.server.is_none());
        if stored.is_some() {
            check_unchanged(directory, &wanted, is_private)?;
        }
        let private = match is_private {
            true => Some(PrivateServer::start(directory, wanted.port.as_ref()).await?),
            false => None,
        };
        let server = match (&wanted.given, &wanted.port) {
            (Some(given), _) => {
                let roots = given.tls.root_cert.clone();
                let file = roots.as_ref().filter(|_| !given.tls.uses_system_roots()).map(path::absolute).transpose()?;
                let Address { hosts, query } = Address::of(given, file.or(roots).as_deref());
                Some((hosts, query))
            }
            (None, port) => port.as_ref().map(|port| (port.address().to_string(), None)),
        };
        let logins = match stored {
            Some(stored) => reopen(directory, stored, server, variables).await?,
            None => {
                let administrator = private.as_ref().map(|it| &it.administrator).or(wanted.given.as_ref());
                create(directory, &wanted, administrator.context("no database")?.clone(), server).await?
            }
        };
        Ok(Self { private, logins, _port: wanted.port })
    }
}

/// Going on with another database or pepper would look like the loss of every key.
fn check_unchanged(directory: &Directory, wanted: &Wanted, is_private: bool) -> Result<()> {
    let path = directory.path().display();
    ensure!(
        !is_private || wanted.given.is_none(),
        "{path} has a private database; leave out --database and unset {URL}, or choose another --dir"
    );
    ensure!(
        !is_private || private::exists(directory),
        "the database is gone from {path}; restore it from a backup, or choose another --dir to begin again"
    );
    let file = directory.file(PEPPER_FILE);
    let pepper = directory.read(PEPPER_FILE)?;
    let pepper = pepper.with_context(|| format!("{} is gone, and no key works without it", file.display()))?;
    ensure!(
        wanted.pepper.as_ref().is_none_or(|given| given.expose() == pepper.trim()),
        "{PEPPER} differs from this installation's; unset it, or to rotate the pepper edit {}",
        file.display()
    );
    Ok(())
}

/// A given server may have moved. Its new address is kept once our logins have worked there.
async fn reopen(
    directory: &Directory,
    stored: Stored,
    server: Option<(String, Option<String>)>,
    variables: &Variables,
) -> Result<Logins> {
    let stored = Stored { server: server.or(stored.server), ..stored };
    let text = serde_json::to_string_pretty(&stored)?;
    let logins = Logins::new(directory, stored)?;
    commands::run(&["migrate"], &logins.variables(Login::Owner, variables)?).await?;
    directory.write(FILE, &text)?;
    Ok(logins)
}

async fn create(
    directory: &Directory,
    wanted: &Wanted,
    administrator: DatabaseSettings,
    server: Option<(String, Option<String>)>,
) -> Result<Logins> {
    let keep = |secrets: &Secrets| {
        let pepper = wanted.pepper.as_ref().or(secrets.pepper.as_ref());
        let pepper = pepper.with_context(|| format!("the database has keys; set {PEPPER} to their pepper"))?;
        directory.write(PEPPER_FILE, pepper.expose())?;
        let passwords = secrets.passwords.iter().map(|(login, it)| (login.to_string(), it.expose().to_owned()));
        directory
            .write_json(UNCONFIRMED, &Stored { name: wanted.name.to_string(), server, passwords: passwords.collect() })
    };
    let keep = |secrets: &Secrets| keep(secrets).map_err(|error| io::Error::other(format!("{error:#}")));
    bootstrap(administrator, &wanted.name, Passwords::Keep, keep).await?;
    // Also when nothing was made now: the last run may have ended just after the commit.
    if fs::rename(directory.file(UNCONFIRMED), directory.file(FILE)).is_err() {
        bail!(
            "the database {} on that server belongs to another installation; use that one's --dir, or another --name",
            wanted.name.database()
        );
    }
    Logins::read(directory)?.context("the logins were not kept")
}
