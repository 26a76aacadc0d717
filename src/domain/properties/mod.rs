//! Rules that hold for every input, tried on the same generated ones in each run.

mod api_key;
mod bearer;
mod details;
mod policy;

use proptest::test_runner::{Config, RngSeed};

use super::access::CredentialKind;
use super::audit::Actor;
use super::facts::{Corrupt, Fact, Facts, Project};
use super::grant::Grant;
use super::identity::Identity;
use super::subject::{Subject, SubjectType};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x7011_b00c), failure_persistence: None, ..Config::default() }
}

/// The facts that the policy reads, as they were at the epoch.
pub fn facts(project: Fact<Project>, grants: Result<Vec<Grant>, Corrupt>) -> Facts {
    let (read_at, grants) = (jiff::Timestamp::UNIX_EPOCH, grants.map(Vec::into));
    Facts { read_at, key: Ok(None), subject: Ok(None), person: None, is_limited: false, project, grants }
}

pub fn identity(kind: SubjectType, credential: CredentialKind) -> Identity {
    Identity::new(Actor { subject: Subject::new(kind, "s").unwrap(), authentication_id: "a".into() }, credential)
}
