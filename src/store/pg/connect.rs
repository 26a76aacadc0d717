//! The one way to the database, for the gate and for every command.

use std::sync::Arc;

pub use super::connection::Connection;
use super::connection::Idle;
use super::hosts::Hosts;
pub use super::hosts::{ConnectError, describe_several_writable};
use super::primary::Want;
use crate::config::SettingError;
use crate::config::database::DatabaseSettings;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Only a server that takes writes: anything else may hold stale facts.
    Primary,
    /// As the URL says, so that the audit can be read from a standby.
    Any,
}

/// It remembers the last primary, so keep one for as long as the process runs.
pub struct Connector {
    hosts: Arc<Hosts>,
    want: Want,
    idle: Arc<Idle>,
}

pub struct Survey {
    pub connection: Result<Connection, ConnectError>,
    /// More than one means that a former primary is still up.
    pub writable_hosts: Vec<String>,
}

impl Connector {
    pub fn from_env(target: Target) -> Result<Self, SettingError> {
        Self::new(DatabaseSettings::from_env()?, target)
    }

    pub fn new(settings: DatabaseSettings, target: Target) -> Result<Self, SettingError> {
        let want = match target {
            Target::Primary => Want::Primary,
            Target::Any => Want::Reader(settings.session_attrs),
        };
        Ok(Self { hosts: Arc::new(Hosts::new(settings)?), want, idle: Arc::default() })
    }

    pub fn settings(&self) -> &DatabaseSettings {
        &self.hosts.settings
    }

    /// Of two writable hosts, this takes the one that was promoted last. It may be one that was released.
    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        if let Some(connection) = self.idle.take().await {
            return Ok(connection);
        }
        let mut connection = self.open(self.want).await?;
        connection.home = Arc::downgrade(&self.idle);
        Ok(connection)
    }

    /// Refuses while two hosts are writable, since a gate may still be reading either.
    pub async fn connect_to_change(&self) -> Result<Connection, ConnectError> {
        self.open(Want::SolePrimary).await
    }

    /// Like [`Self::connect`], but it waits for every host.
    pub async fn survey(&self) -> Survey {
        let found = self.hosts.find_among_all(self.want).await;
        let connection = found.login.map(|login| Connection::new(login, self.hosts.clone(), self.want));
        Survey { connection, writable_hosts: found.writable_hosts }
    }

    async fn open(&self, want: Want) -> Result<Connection, ConnectError> {
        Ok(Connection::new(self.hosts.find(want).await.login?, self.hosts.clone(), want))
    }
}
