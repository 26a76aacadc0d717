//! Rules that hold for every input, tried on the same generated ones in each run.

mod api_key;
mod bearer;
mod policy;

use proptest::test_runner::{Config, RngSeed};

use super::facts::{Binding, Fact, Facts, Project};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x7011_b00c), failure_persistence: None, ..Config::default() }
}

/// The facts that the policy reads.
pub fn facts(project: Fact<Project>, binding: Fact<Binding>) -> Facts {
    Facts { now: jiff::Timestamp::UNIX_EPOCH, key: Ok(None), subject: Ok(None), project, binding, stamp: 0 }
}
