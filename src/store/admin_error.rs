//! Why a change or a listing did not happen. Each message names the fix.

use tokio_postgres::error::SqlState;

use super::describe;
use super::pg::connect::ConnectError;
use crate::config::database::URL;
use crate::domain::Invalid;
use crate::domain::reason::Reason;

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    /// The request could never succeed.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The thing's present state rules the change out.
    #[error("{0}")]
    Refused(String),
    /// This caller may not, though another might.
    #[error("{0}")]
    Forbidden(String),
    /// The policy no longer lets this caller pass. The reason is not for the caller.
    #[error("the caller may not make this change")]
    Denied(Reason),
    /// The thing is not at the expected version.
    #[error("{0}")]
    Stale(String),
    /// Nothing was changed, and trying again may work.
    #[error("{0}")]
    Unavailable(String),
    #[error(
        "the commit was not confirmed ({0}), so the change may or may not have been made; \
         look at its history, or repeat it with the same idempotency key"
    )]
    Unconfirmed(String),
    /// Nothing was changed, and an operator has something to put right.
    #[error("{0}")]
    Failed(String),
    /// A change of several transactions stopped part of the way: what was done, and why it stopped.
    #[error("{0}; repeat the request to finish it. The step that failed said: {1}")]
    Incomplete(String, Box<AdminError>),
    /// One of the above, and what to do next.
    #[error("{0}")]
    Hinted(Box<AdminError>, Hint),
}

/// What to do next. Each face says it in its own terms, or leaves it out.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hint {
    ListProjects,
    ListSubjects,
    ListKeys,
    ListRoles,
    ListLimits,
    RestoreProject,
    EnableSubject,
}

impl AdminError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound(_)) || matches!(self, Self::Hinted(error, _) if error.is_not_found())
    }

    pub fn with(self, hint: Hint) -> Self {
        Self::Hinted(self.into(), hint)
    }
}

impl From<tokio_postgres::Error> for AdminError {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = describe(&error);
        match error.code() {
            Some(&SqlState::INVALID_SCHEMA_NAME | &SqlState::UNDEFINED_TABLE) => Self::Failed(format!(
                "this database has not been migrated: {cause}; check {URL}, or run `tollbook migrate` as its owner"
            )),
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Self::Failed(format!(
                "{cause}; set {URL} to a login in the role tollbook_admin \
                 (CREATE ROLE name LOGIN PASSWORD '…' IN ROLE tollbook_admin)"
            )),
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Self::Unavailable(
                "another change or a migration has held its lock for too long; nothing was changed, so try again"
                    .into(),
            ),
            // Lost connections, exhausted resources, cancellations and shutdowns.
            code if code.is_none_or(|code| ["08", "53", "57"].iter().any(|class| code.code().starts_with(class))) => {
                Self::Unavailable(format!("{cause}; nothing was changed, so try again"))
            }
            _ => Self::Failed(cause),
        }
    }
}

impl From<ConnectError> for AdminError {
    fn from(error: ConnectError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<serde_json::Error> for AdminError {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("a stored row makes no sense ({error}); repair it as the database's owner"))
    }
}

impl From<getrandom::Error> for AdminError {
    fn from(error: getrandom::Error) -> Self {
        Self::Failed(format!("the system has no randomness to give: {error}"))
    }
}
