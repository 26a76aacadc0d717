//! The age below which the archivist's login cannot retire a row. Only the schema's owner can set it.

use std::fmt;

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use crate::domain::Invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetentionFloor {
    pub days: i32,
}

impl RetentionFloor {
    /// The least that the schema allows.
    pub const SHORTEST: Self = Self { days: 7 };
    /// The default. It is older than any row, and still a date that PostgreSQL can count back to.
    pub const NEVER: Self = Self { days: 1_000_000 };

    pub fn of_days(days: i64) -> Result<Self, Invalid> {
        let days = i32::try_from(days.clamp(0, Self::NEVER.days.into())).ok();
        let floor = days.filter(|&days| days >= Self::SHORTEST.days).map(|days| Self { days });
        floor.ok_or_else(|| Invalid(format!("the minimum retention must be {}d or more", Self::SHORTEST.days)))
    }

    /// `None` where [`Self::SHORTEST`] holds only because schema 2 began with it.
    pub async fn read(client: &Client) -> Result<Option<Self>, Error> {
        let sql = "SELECT minimum_retention_days FROM ql3.audit_policy WHERE is_chosen OR minimum_retention_days > $1";
        let row = client.query_typed(sql, &[(&Self::SHORTEST.days, Type::INT4)]).await?.pop();
        row.map(|row| Ok(Self { days: row.try_get(0)? })).transpose()
    }

    pub async fn write(self, client: &Client) -> Result<(), Error> {
        let sql = "INSERT INTO ql3.audit_policy (minimum_retention_days, is_chosen) VALUES ($1, true) \
                   ON CONFLICT (only_row) DO UPDATE SET minimum_retention_days = $1, is_chosen = true";
        client.query_typed(sql, &[(&self.days, Type::INT4)]).await.map(drop)
    }
}

impl fmt::Display for RetentionFloor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NEVER => f.write_str("this database keeps every audit row for ever"),
            Self { days } => write!(f, "this database keeps rows for at least {days} days"),
        }
    }
}
