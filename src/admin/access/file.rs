//! From an access file's text to what it asks for, or to every mistake in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use jiff::Timestamp;
use serde::Serialize;
use serde_saphyr::{Location, Spanned};
use sha2::{Digest as _, Sha256};

use crate::admin::expiry::whole_second;
use crate::admin::roles::Terms;
use crate::admin::when::in_utc;
use crate::domain::Invalid;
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
    projects: HashMap<Text, ProjectEntry>,
    disabled: Vec<Text>,
    limits: HashMap<Text, Option<Vec<Text>>>,
});

mapping!(ProjectEntry, "a project" {
    grants: Option<Vec<Spanned<GrantEntry>>>,
});

mapping!(GrantEntry, "a grant" {
    to: String,
    role: String,
    expires: String,
});

#[derive(Debug, Default, Serialize)]
pub struct AccessFile {
    /// The whole truth for each of these projects.
    pub(super) projects: BTreeMap<ProjectId, BTreeMap<Grantee, Terms>>,
    pub(super) disabled: BTreeSet<Subject>,
    /// The whole truth for each of these subjects and projects.
    pub(super) limits: BTreeMap<LimitHolder, Limit>,
    /// Those whose lines are applied even where that undoes a change by hand.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) restore: BTreeSet<String>,
    /// Where each grant and, with no project, each limit is written.
    #[serde(skip)]
    pub(super) lines: HashMap<(Option<ProjectId>, String), u64>,
    #[serde(skip)]
    pub(super) text: String,
}

impl AccessFile {
    pub fn restoring(self, grantees: Vec<String>) -> Result<Self, Invalid> {
        let named: BTreeSet<_> = self.lines.keys().map(|(_, grantee)| grantee).collect();
        match grantees.iter().find(|grantee| !named.contains(grantee)) {
            Some(stray) => Err(Invalid(format!("the file has no grant or limit for {stray}; check its spelling"))),
            None => Ok(Self { restore: grantees.into_iter().collect(), ..self }),
        }
    }

    /// Of names that no credential is likely to have.
    pub fn doubts(&self) -> Vec<String> {
        let named = self.lines.keys().filter_map(|(_, holder)| holder.parse().ok());
        crate::admin::spelling::doubts(
            &named.chain(self.disabled.iter().cloned().map(Grantee::from)).collect::<BTreeSet<_>>(),
        )
    }

    pub(super) fn line_of(&self, project: Option<&ProjectId>, holder: &impl Display) -> u64 {
        self.lines.get(&(project.cloned(), holder.to_string())).copied().unwrap_or_default()
    }

    /// A file is known by its projects, since no two files name the same one. `None` if it has none.
    pub(super) fn identity(&self) -> Option<String> {
        let projects: Vec<_> = self.projects.keys().map(ProjectId::as_str).collect();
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
            let (id, grants) = (mistakes.parse(name), grants(name, project, &mut mistakes));
            let mut terms = BTreeMap::new();
            for (grantee, (asked, line)) in grants.unwrap_or_default() {
                file.lines.insert((id.clone(), grantee.to_string()), line);
                terms.insert(grantee, asked);
            }
            insert_once(&mut file.projects, id.zip(Some(terms)), name.referenced, &mut mistakes);
        }
        file.disabled = items(&written.disabled).iter().filter_map(|subject| mistakes.parse(subject)).collect();
        for (name, rates) in written.limits.iter().flat_map(|limits| &limits.value) {
            let (subject, limit) = (mistakes.parse(name), limit(name, rates.as_deref(), &mut mistakes));
            file.lines.extend(subject.clone().map(|it: LimitHolder| ((None, it.to_string()), name.referenced.line())));
            insert_once(&mut file.limits, subject.zip(limit), name.referenced, &mut mistakes);
        }
        if mistakes.is_empty() { Ok(file) } else { Err(mistakes) }
    }
}

/// Each with its line's number.
fn grants(name: &Text, project: &ProjectEntry, mistakes: &mut Mistakes) -> Option<BTreeMap<Grantee, (Terms, u64)>> {
    project.report_unknown_fields(mistakes);
    let Some(Spanned { value: Some(entries), .. }) = &project.grants else {
        return mistakes
            .instead(name.referenced, "this project lists no `grants`; to revoke them all, write `grants: []`");
    };
    let mut grants = BTreeMap::new();
    for entry in entries {
        let grant = grant(entry, mistakes).map(|(grantee, terms)| (grantee, (terms, entry.referenced.line())));
        insert_once(&mut grants, grant, entry.referenced, mistakes);
    }
    Some(grants)
}

fn grant(located: &Spanned<GrantEntry>, mistakes: &mut Mistakes) -> Option<(Grantee, Terms)> {
    let (entry, at) = (&located.value, located.referenced);
    entry.report_unknown_fields(mistakes);
    let grantee = match &entry.to {
        Some(to) => mistakes.parse(to),
        None => mistakes.instead(at, "this grant needs `to`, such as \"group:sso:payments\" or \"api_app:billing\""),
    };
    let role = match &entry.role {
        Some(role) => mistakes.parse(role),
        None => mistakes.instead(at, "this grant needs `role`: viewer, operator, admin or owner"),
    };
    let expires_at = entry.expires.as_ref().map_or(Some(None), |expires| mistakes.check(expires, end));
    Some((grantee?, Terms { role: role?, expires_at: expires_at? }))
}

fn end(text: &str) -> Result<Option<Timestamp>, &'static str> {
    if text == "never" {
        return Ok(None);
    }
    let end = text.parse().ok().or_else(|| in_utc(text)).filter(|end: &Timestamp| end.as_second() >= 0);
    end.map(|end| Some(whole_second(end))).ok_or(
        "write a date or a time from 1970 to 9998, such as 2027-02-01 or 2027-02-01T09:00:00Z, or never; \
         a duration would move with each apply",
    )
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
