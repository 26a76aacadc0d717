//! The files that hold the backends' own credentials, and the keys that sign assertions.

use super::Finding;
use super::settings::Settings;
use crate::gate::assertions::Assertions;
use crate::gate::backend_credentials;
use crate::registry::Registry;
use crate::tools::diagnose::Fix;

const CHECK: &str = "backend";

pub fn check(settings: &Settings) -> Vec<Finding> {
    let files = settings.registry.iter().flat_map(|registry| registry.authorization_files());
    let findings = files.map(|path| match backend_credentials::read(path) {
        Ok(value) if value.expose().contains(' ') => {
            Finding::ok(CHECK, format!("allowed requests carry the credential in {}", path.display()))
        }
        Ok(_) => Finding::warning(
            CHECK,
            format!("the credential in {} has no scheme", path.display()),
            Fix::new("most backends expect `Bearer TOKEN`, or `Basic` and the base64 of USER:PASSWORD"),
        ),
        Err(error) => Finding::from_error(CHECK, &error.to_string()),
    });
    findings.chain(settings.registry.as_ref().and_then(check_assertions)).collect()
}

fn check_assertions(registry: &Registry) -> Option<Finding> {
    let ids = match Assertions::load(registry) {
        Ok(assertions) => assertions.key_ids(),
        Err(error) => return Some(Finding::from_error("assertion", &error.to_string())),
    };
    let found = format!("the key {} signs, and the gate publishes {}", ids.first()?, ids.join(", "));
    registry.routes().iter().any(|route| route.backend.assertion).then(|| Finding::ok("assertion", found))
}
