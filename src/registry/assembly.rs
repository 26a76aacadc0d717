//! Putting one registry together from its files, and what must be unique across them.

use std::collections::HashMap;
use std::path::Path;

use serde_saphyr::Location;

use super::Registry;
use super::catalogs::Catalogs;
use super::file::{RegistryFile, items};
use super::issuers::{self, MAX_ISSUERS};
use super::mistake::{Mistakes, References};
use crate::domain::access::Permission;
use crate::domain::identifier::OperationId;
use crate::domain::subject::SubjectType;

/// Once any file has had a mistake, `registry` is good only for finding more of them.
#[derive(Default)]
pub(super) struct Assembly<'p> {
    pub registry: Registry,
    /// By `RouteIndex`.
    pub routes: Vec<Place<'p>>,
    pub operations: HashMap<OperationId, Place<'p>>,
    pub catalogs: Catalogs,
    pub by_full_name: HashMap<String, Vec<Permission>>,
    /// The permissions that each file, which may have a service, names in `used`.
    pub references: Vec<(&'p Path, Option<String>, References)>,
    issuer_files: Vec<&'p Path>,
}

#[derive(Clone, Copy)]
pub(super) struct Place<'p> {
    pub file: &'p Path,
    pub line: u64,
}

impl Place<'_> {
    /// For a message about `file`.
    pub fn seen_from(self, file: &Path) -> String {
        let line = self.line;
        if self.file == file { format!("line {line}") } else { format!("line {line} of {}", self.file.display()) }
    }
}

impl<'p> Assembly<'p> {
    /// Issuers are trusted on every route, whichever file names them.
    pub fn add_issuers(&mut self, file: &RegistryFile, path: &'p Path, mistakes: &mut Mistakes) {
        let at = file.issuers.as_ref().map_or(Location::UNKNOWN, |issuers| issuers.referenced);
        let mut added = issuers::validate(items(&file.issuers), mistakes);
        for issuer in &mut added {
            issuer.resolve_paths(path.parent().unwrap_or(Path::new("")));
            for (earlier, file) in self.registry.issuers.iter().zip(&self.issuer_files) {
                if let Some(clash) = issuer.clash_with(earlier) {
                    let other = file.display();
                    mistakes.add(at, format!("{clash} (the other is in {other}, and serves this file too)"));
                }
            }
        }
        if self.registry.issuers.len() + added.len() > MAX_ISSUERS {
            return mistakes.add(at, format!("a registry's files name at most {MAX_ISSUERS} issuers in all"));
        }
        self.issuer_files.extend(added.iter().map(|_| path));
        self.registry.issuers.extend(added);
    }

    /// A project's program arrives as `agent:NAME`, and so would the id of a caller from an issuer named `agent`.
    pub fn ambiguous_id(&self) -> Option<String> {
        let is_a_type = |name: &&str| {
            name.parse().is_ok_and(|it: SubjectType| it != SubjectType::User && it.can_hold_credentials())
        };
        let name = self.registry.issuers.iter().map(|issuer| issuer.name.as_str()).find(is_a_type)?;
        let Place { file, line } = self.operations.get(&self.registry.routes_with_bare_ids().next()?.operation)?;
        Some(format!(
            "{}:{line}:1: by `subject_id`, this route's backend cannot tell a project's program {name}:NAME from a \
             caller of the issuer {name}; send `subject` instead",
            file.display()
        ))
    }
}
