//! The groups that the settings name. Their members pass some routes with no role in the database.

use std::sync::Arc;

use super::group::GroupId;
use super::identity::{Identity, Standing};
use super::reason::Reason;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Circle {
    ConsoleUsers,
    ConsoleWriters,
    PortalAdministrators(Administrators),
}

pub type Administrators = Arc<[GroupId]>;

impl Circle {
    pub fn judge(&self, caller: &Identity) -> Reason {
        match (self, caller.standing) {
            (Self::PortalAdministrators(groups), _) => match groups.iter().any(|it| caller.groups.contains(it)) {
                true => Reason::PortalAdministrator,
                false => Reason::PortalAdministratorRequired,
            },
            (_, Standing::Writer) | (Self::ConsoleUsers, Standing::Reader) => Reason::ConsoleGroup,
            (_, Standing::Reader) => Reason::WriteGroupRequired,
            (_, Standing::NotInGroups) => Reason::GroupNotAllowed,
            (_, Standing::GroupsClaimMissing) => Reason::GroupsClaimMissing,
            (_, Standing::GroupsOverage) => Reason::GroupsOverage,
        }
    }

    pub fn members(&self) -> &'static str {
        match self {
            Self::ConsoleUsers => "console users",
            Self::ConsoleWriters => "console writers",
            Self::PortalAdministrators(_) => "portal administrators",
        }
    }
}

/// The response's header for a caller who may only read. The console then offers no change that would be refused.
pub fn notice(admitted_for: Reason, caller: &Identity) -> Option<(&'static str, &'static str)> {
    let is_reader =
        matches!(admitted_for, Reason::ConsoleGroup | Reason::StaticToken) && caller.standing == Standing::Reader;
    is_reader.then_some(("x-tollbook-console", "read-only"))
}
