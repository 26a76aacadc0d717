//! [`Facts`] in a form that serializes to about 85 bytes.
//!
//! Each structure is taken apart by name, so a new field cannot be left out without a compile error.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::access::Role;
use crate::domain::facts::{Caller, Facts, Project, ProjectState, StoredKey, SubjectState};
use crate::domain::grant::{Grant, GrantState};
use crate::domain::group::GroupId;
use crate::domain::pepper::Digest;
use crate::domain::subject::{Subject, SubjectType};

/// A microsecond is also PostgreSQL's precision.
#[derive(Serialize, Deserialize)]
struct Time(#[serde(with = "jiff::fmt::serde::timestamp::microsecond::required")] Timestamp);

#[derive(Serialize, Deserialize)]
pub struct PackedFacts<'a> {
    read_at: Time,
    #[serde(borrow)]
    key: Option<PackedKey<'a>>,
    subject: Option<SubjectState>,
    is_limited: bool,
    project: Option<(i32, ProjectState)>,
    #[serde(borrow)]
    grants: Vec<PackedGrant<'a>>,
}

#[derive(Serialize, Deserialize)]
struct PackedKey<'a> {
    /// `None` where the caller named it.
    id: Option<&'a str>,
    version: i32,
    state: GrantState,
    subject: (SubjectType, &'a str),
    digest: [u8; 32],
    pepper_fingerprint: [u8; 8],
    expires_at: Option<Time>,
    project: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
struct PackedGrant<'a> {
    group: Option<&'a str>,
    version: i32,
    state: GrantState,
    role: Role,
    expires_at: Option<Time>,
}

impl<'a> PackedFacts<'a> {
    /// `None` if any fact is corrupt, or the key is not valid yet.
    pub fn pack(
        Facts { read_at, key, subject, is_limited, project, grants }: &'a Facts,
        caller: &Caller,
    ) -> Option<Self> {
        Some(Self {
            read_at: Time(*read_at),
            key: match key.as_ref().ok()? {
                Some(key) => Some(PackedKey::pack(key, caller, *read_at)?),
                None => None,
            },
            subject: subject.ok()?,
            is_limited: *is_limited,
            project: project.ok()?.map(|Project { version, state }| (version, state)),
            grants: grants.as_ref().ok()?.iter().map(PackedGrant::pack).collect(),
        })
    }

    pub fn unpack(self, caller: &Caller) -> Option<Facts> {
        Some(Facts {
            read_at: self.read_at.0,
            key: Ok(match self.key {
                Some(key) => Some(key.unpack(caller, self.read_at.0)?),
                None => None,
            }),
            subject: Ok(self.subject),
            is_limited: self.is_limited,
            project: Ok(self.project.map(|(version, state)| Project { version, state })),
            grants: Ok(self.grants.into_iter().map(PackedGrant::unpack).collect::<Option<_>>()?),
        })
    }
}

impl<'a> PackedKey<'a> {
    fn pack(key: &'a StoredKey, caller: &Caller, read_at: Timestamp) -> Option<Self> {
        let StoredKey { id, version, state, subject, digest, pepper_fingerprint, not_before, expires_at, project } =
            key;
        // Of its start, it is enough to know that it had come when the facts were read.
        if *not_before > read_at {
            return None;
        }
        Some(Self {
            id: (!matches!(caller, Caller::Key(named) if named == id)).then(|| id.as_str()),
            version: *version,
            state: *state,
            subject: (subject.kind(), subject.id()),
            digest: digest.to_bytes(),
            pepper_fingerprint: hex::FromHex::from_hex(pepper_fingerprint).ok()?,
            expires_at: expires_at.map(Time),
            project: project.as_ref().map(|project| project.as_str()),
        })
    }

    fn unpack(self, caller: &Caller, read_at: Timestamp) -> Option<StoredKey> {
        Some(StoredKey {
            id: match (self.id, caller) {
                (Some(id), _) => id.parse().ok()?,
                (None, Caller::Key(named)) => named.clone(),
                (None, _) => return None,
            },
            version: self.version,
            state: self.state,
            subject: Subject::new(self.subject.0, self.subject.1).ok()?,
            digest: Digest::from_bytes(self.digest),
            pepper_fingerprint: hex::encode(self.pepper_fingerprint),
            not_before: read_at,
            expires_at: self.expires_at.map(|time| time.0),
            project: self.project.map(str::parse).transpose().ok()?,
        })
    }
}

impl<'a> PackedGrant<'a> {
    fn pack(Grant { group, version, state, role, expires_at }: &'a Grant) -> Self {
        let group = group.as_ref().map(GroupId::id);
        Self { group, version: *version, state: *state, role: *role, expires_at: expires_at.map(Time) }
    }

    fn unpack(self) -> Option<Grant> {
        let Self { group, version, state, role, expires_at } = self;
        let group = group.map(GroupId::new).transpose().ok()?;
        Some(Grant { group, version, state, role, expires_at: expires_at.map(|time| time.0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::facts::Corrupt;

    fn key(id: &str) -> Caller {
        Caller::Key(id.parse().unwrap())
    }

    fn facts() -> Facts {
        let at = |microseconds| Timestamp::from_microsecond(microseconds).unwrap();
        let key = StoredKey {
            id: "ci".parse().unwrap(),
            version: 2,
            state: GrantState::Active,
            subject: "api_app:ci".parse().unwrap(),
            digest: Digest::from_bytes([7; 32]),
            pepper_fingerprint: "0123456789abcdef".to_owned(),
            not_before: at(1_800_000_000_000_004),
            expires_at: Some(at(1_900_000_000_000_002)),
            project: Some("p1".parse().unwrap()),
        };
        let group = Some("group:sso:payments".parse().unwrap());
        let expires_at = Some(at(1_900_000_000_000_003));
        Facts {
            read_at: at(1_800_000_000_000_004),
            key: Ok(Some(key)),
            subject: Ok(Some(SubjectState::Active)),
            is_limited: true,
            project: Ok(Some(Project { version: 3, state: ProjectState::Archived })),
            grants: Ok([Grant { group, version: 4, state: GrantState::Revoked, role: Role::Admin, expires_at }].into()),
        }
    }

    #[test]
    fn facts_come_back_whole() {
        for caller in [key("ci"), key("another")] {
            let bytes = postcard::to_stdvec(&PackedFacts::pack(&facts(), &caller).unwrap()).unwrap();
            let unpacked = postcard::from_bytes::<PackedFacts>(&bytes).unwrap().unpack(&caller).unwrap();
            assert_eq!(format!("{unpacked:?}"), format!("{:?}", facts()));
            assert_eq!(unpacked.key.unwrap().unwrap().digest.to_bytes(), [7; 32]);
        }
    }

    #[test]
    fn corrupt_facts_and_a_key_that_has_yet_to_start_are_not_kept() {
        assert!(PackedFacts::pack(&Facts { read_at: Timestamp::UNIX_EPOCH, ..facts() }, &key("ci")).is_none());
        assert!(PackedFacts::pack(&Facts { grants: Err(Corrupt), ..facts() }, &key("ci")).is_none());
    }
}
