//! The requests that are refused because letter case alone decides their rule.

use super::Finding;
use super::settings::Settings;
use crate::tools::diagnose::Fix;

pub fn check(settings: &Settings) -> impl Iterator<Item = Finding> {
    let clashes = settings.registry.iter().flat_map(|registry| registry.case_clashes());
    clashes.map(|clash| Finding::warning("letter case", clash.to_string(), Fix::new(clash.mend())))
}
