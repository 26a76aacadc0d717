//! From an access file's text to what it asks for, or to every mistake in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use serde::{Serialize, Serializer};
use serde_saphyr::Location;
use sha2::{Digest as _, Sha256};

use super::project_entry::ProjectEntry;
use crate::admin::roles::Terms;
use crate::admin::roles::eligibility::Offer;
use crate::admin::spelling;
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::limit::{Limit, LimitHolder};
use crate::domain::subject::Subject;
use crate::registry::mapping::{Text, items, mapping};
use crate::registry::mistake::Mistakes;
use crate::registry::yaml;

pub const MAX_FILE_BYTES: u64 = 8 * 1024 * 1024;
// Lists whose emptiness takes access away are optional inside, so that a blank is not read as `[]`.
mapping!(FileEntry, "an access file" {
    version: String,
    roles: Vec<Text>,
    projects: HashMap<Text, ProjectEntry>,
    disabled: Vec<Text>,
    limits: HashMap<Text, Option<Vec<Text>>>,
});

#[derive(Debug, Default, Serialize)]
pub struct AccessFile {
    /// The whole truth for each of these projects.
    pub(super) projects: BTreeMap<ProjectId, BTreeMap<Grantee, Lines>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", serialize_with = "as_pairs")]
    pub(super) eligible: BTreeMap<(ProjectId, Grantee, Role), Offer>,
    /// Custom roles, which are made if they are missing.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) roles: BTreeSet<Role>,
    /// Each with a line that names it.
    #[serde(skip)]
    pub(super) custom_roles_used: BTreeMap<Role, u64>,
    pub(super) disabled: BTreeSet<Subject>,
    /// The whole truth for each of these subjects and projects.
    pub(super) limits: BTreeMap<LimitHolder, Limit>,
    /// Those whose lines are applied even where that undoes a change by hand.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) restore: BTreeSet<String>,
    /// The number of each line, by what it is about and whom.
    #[serde(skip)]
    pub(super) lines: HashMap<(About, String), u64>,
    #[serde(skip)]
    pub(super) text: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum About {
    Grant(ProjectId, Role),
    Eligibility(ProjectId, Role),
    Limit,
}

/// One grantee's in one project.
#[derive(Debug, Default)]
pub(super) struct Lines(pub Vec<Terms>);

/// Idempotency keys keep a digest of the file, and older ones were stored when a grantee had one line.
impl Serialize for Lines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            several => several.serialize(serializer),
        }
    }
}

fn as_pairs<S: Serializer>(map: &BTreeMap<impl Serialize, Offer>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map)
}

impl AccessFile {
    pub fn restoring(self, grantees: Vec<String>) -> Result<Self, Invalid> {
        let named: BTreeSet<_> = self.lines.keys().map(|(_, grantee)| grantee).collect();
        match grantees.iter().find(|grantee| !named.contains(grantee)) {
            Some(stray) => Err(Invalid(format!("the file has no grant or limit for {stray}; check its spelling"))),
            None => Ok(Self { restore: grantees.into_iter().collect(), ..self }),
        }
    }

    /// Of names that no credential is likely to have, and of roles that only the database can know.
    pub fn doubts(&self) -> Vec<String> {
        let approvers = self.eligible.values().map(|offer| offer.approvers.clone());
        let named = self.lines.keys().filter_map(|(_, holder)| holder.parse().ok()).chain(approvers);
        let named: BTreeSet<_> = named.chain(self.disabled.iter().cloned().map(Grantee::from)).collect();
        let unlisted = self.custom_roles_used.iter().filter(|(role, _)| !self.roles.contains(role));
        let unlisted = unlisted.map(|(role, line)| {
            format!("line {line}: {role} is neither built in nor under `roles`, so it must exist already")
        });
        spelling::doubts(&named).into_iter().chain(unlisted).collect()
    }

    pub(super) fn line_of(&self, about: About, holder: &impl Display) -> u64 {
        self.lines.get(&(about, holder.to_string())).copied().unwrap_or_default()
    }

    pub(super) fn project_ids(&self) -> Vec<&str> {
        self.projects.keys().map(ProjectId::as_str).collect()
    }

    /// A file is known by its projects, since no two files name the same one. `None` if it has none.
    pub(super) fn identity(&self) -> Option<String> {
        let projects = self.project_ids();
        (!projects.is_empty()).then(|| hex::encode(Sha256::digest(projects.join(" "))))
    }

    pub fn parse(text: &str) -> Result<Self, Mistakes> {
        let written: FileEntry = yaml::parse(text)?;
        let (mut file, mut mistakes) = (Self { text: text.to_owned(), ..Self::default() }, Mistakes::default());
        written.report_unknown_fields(&mut mistakes);
        match &written.version {
            Some(version) if version.value == "1" => {}
            Some(version) => mistakes.add(version.referenced, "this Tollbook reads only `version: 1`"),
            None => mistakes.add(Location::UNKNOWN, "an access file starts with `version: 1`"),
        }
        for (name, project) in written.projects.iter().flat_map(|projects| &projects.value) {
            project.report_unknown_fields(&mut mistakes);
            let id = mistakes.parse(name);
            let grants = file.read_grants(id.as_ref(), name, project, &mut mistakes);
            file.read_eligible(id.as_ref(), project, &mut mistakes);
            insert_once(&mut file.projects, id.zip(Some(grants)), name.referenced, &mut mistakes);
        }
        file.roles = items(&written.roles).iter().filter_map(|role| mistakes.check(role, Role::custom)).collect();
        file.disabled = items(&written.disabled).iter().filter_map(|subject| mistakes.parse(subject)).collect();
        for (name, rates) in written.limits.iter().flat_map(|limits| &limits.value) {
            let (subject, limit) = (mistakes.parse(name), limit(name, rates.as_deref(), &mut mistakes));
            file.lines.extend(
                subject.clone().map(|it: LimitHolder| ((About::Limit, it.to_string()), name.referenced.line())),
            );
            insert_once(&mut file.limits, subject.zip(limit), name.referenced, &mut mistakes);
        }
        if mistakes.is_empty() { Ok(file) } else { Err(mistakes) }
    }
}

fn limit(name: &Text, rates: Option<&[Text]>, mistakes: &mut Mistakes) -> Option<Limit> {
    let Some(rates) = rates else {
        return mistakes.instead(name.referenced, "list its rates, such as `[100/s]`; to remove its limit, write `[]`");
    };
    let rates = rates.iter().filter_map(|rate| mistakes.parse(rate)).collect();
    Limit::new(rates).map_err(|why| mistakes.add(name.referenced, why)).ok()
}

fn insert_once<K: Ord + Display, V>(
    map: &mut BTreeMap<K, V>,
    item: Option<(K, V)>,
    at: Location,
    mistakes: &mut Mistakes,
) {
    match item {
        Some((key, _)) if map.contains_key(&key) => mistakes.add(at, format!("{key} is listed twice; keep one")),
        Some((key, value)) => drop(map.insert(key, value)),
        None => {}
    }
}
