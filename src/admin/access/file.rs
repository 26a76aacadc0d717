//! From an access file's text to what it asks for, or to every mistake in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_saphyr::{Location, Spanned};
use sha2::{Digest as _, Sha256};

use crate::admin::expiry::whole_second;
use crate::admin::roles::eligibility::Offer;
use crate::admin::roles::{MAX_GRANTS, Terms};
use crate::admin::when::in_utc;
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::issuer::CONSOLE_ISSUER_NAME;
use crate::domain::limit::{Limit, LimitHolder};
use crate::domain::subject::{Subject, SubjectType};
use crate::registry::mapping::{Text, items, mapping};
use crate::registry::mistake::Mistakes;
use crate::registry::yaml;

pub const MAX_FILE_BYTES: u64 = 8 * 1024 * 1024;
/// They are listed whole.
const MAX_ELIGIBLE: usize = 200;

// Lists whose emptiness takes access away are optional inside, so that a blank is not read as `[]`.
mapping!(FileEntry, "an access file" {
    version: String,
    roles: Vec<Text>,
    projects: HashMap<Text, ProjectEntry>,
    disabled: Vec<Text>,
    limits: HashMap<Text, Option<Vec<Text>>>,
});

mapping!(ProjectEntry, "a project" {
    grants: Option<Vec<Spanned<GrantEntry>>>,
    eligible: Option<Vec<Spanned<EligibleEntry>>>,
});

mapping!(EligibleEntry, "an eligibility" {
    to: String,
    role: String,
    r#for: String,
    approvers: String,
});

mapping!(GrantEntry, "a grant" {
    to: String,
    role: String,
    expires: String,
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
    pub(super) custom_roles_used: HashMap<Role, u64>,
    pub(super) disabled: BTreeSet<Subject>,
    /// The whole truth for each of these subjects and projects.
    pub(super) limits: BTreeMap<LimitHolder, Limit>,
    /// Those whose lines are applied even where that undoes a change by hand.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) restore: BTreeSet<String>,
    /// Where each grant and, with no project, each limit is written.
    #[serde(skip)]
    pub(super) lines: HashMap<(Option<(ProjectId, Role)>, String), u64>,
    #[serde(skip)]
    pub(super) text: String,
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

    /// Of names that no credential is likely to have.
    pub fn doubts(&self) -> Vec<String> {
        let eligible = self.eligible.iter().flat_map(|((_, to, _), offer)| [to, &offer.approvers]);
        let named = self.lines.keys().filter_map(|(_, holder)| holder.parse().ok()).chain(eligible.cloned());
        crate::admin::spelling::doubts(
            &named.chain(self.disabled.iter().cloned().map(Grantee::from)).collect::<BTreeSet<_>>(),
        )
    }

    pub(super) fn line_of(&self, grant: Option<(&ProjectId, Role)>, holder: &impl Display) -> u64 {
        let grant = grant.map(|(project, role)| (project.clone(), role));
        self.lines.get(&(grant, holder.to_string())).copied().unwrap_or_default()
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
            file.lines.extend(subject.clone().map(|it: LimitHolder| ((None, it.to_string()), name.referenced.line())));
            insert_once(&mut file.limits, subject.zip(limit), name.referenced, &mut mistakes);
        }
        if mistakes.is_empty() { Ok(file) } else { Err(mistakes) }
    }

    fn read_grants(
        &mut self,
        id: Option<&ProjectId>,
        name: &Text,
        project: &ProjectEntry,
        mistakes: &mut Mistakes,
    ) -> BTreeMap<Grantee, Lines> {
        let mut grants = BTreeMap::<_, Lines>::new();
        let Some(Spanned { value: Some(entries), .. }) = &project.grants else {
            mistakes.add(name.referenced, "this project lists no `grants`; to revoke them all, write `grants: []`");
            return grants;
        };
        for entry in entries {
            let (at, Some((grantee, terms))) = (entry.referenced, grant(entry, mistakes)) else { continue };
            let Lines(lines) = grants.entry(grantee.clone()).or_default();
            if lines.iter().any(|other| other.outranks(terms) || terms.outranks(*other)) {
                mistakes.add(
                    at,
                    format!("{grantee} is listed twice, and one line gives all that the other does; keep one"),
                );
            } else if lines.len() == MAX_GRANTS {
                mistakes.add(at, format!("{grantee} can have at most {MAX_GRANTS} roles in a project"));
            } else {
                lines.push(terms);
                self.note_use(terms.role, at);
                self.lines.insert((id.cloned().zip(Some(terms.role)), grantee.to_string()), at.line());
            }
        }
        grants
    }

    fn read_eligible(&mut self, id: Option<&ProjectId>, project: &ProjectEntry, mistakes: &mut Mistakes) {
        if let Some(Spanned { value: None, referenced, .. }) = &project.eligible {
            mistakes.add(*referenced, "list who is eligible; to end every eligibility, write `eligible: []`");
        }
        let entries = project.eligible.as_ref().and_then(|list| list.value.as_deref()).unwrap_or_default();
        if let Some(excess) = entries.get(MAX_ELIGIBLE) {
            mistakes.add(excess.referenced, format!("a project has at most {MAX_ELIGIBLE} of these; name a group"));
        }
        for entry in entries {
            let (Some((to, offer)), Some(id)) = (eligibility(entry, mistakes), id) else { continue };
            let role = offer.role;
            self.note_use(role, entry.referenced);
            if self.eligible.insert((id.clone(), to.clone(), role), offer).is_some() {
                mistakes.add(entry.referenced, format!("{to} is eligible for {role} twice; keep one"));
            }
        }
    }

    fn note_use(&mut self, role: Role, at: Location) {
        if role.is_custom() {
            self.custom_roles_used.entry(role).or_insert(at.line());
        }
    }
}

fn eligibility(located: &Spanned<EligibleEntry>, mistakes: &mut Mistakes) -> Option<(Grantee, Offer)> {
    let (entry, at) = (&located.value, located.referenced);
    entry.report_unknown_fields(mistakes);
    let mut needed = |field: &Option<Text>, what: &str| {
        field.clone().or_else(|| mistakes.instead(at, format!("this eligibility needs {what}")))
    };
    let to = needed(&entry.to, "`to`, such as \"group:sso:sre\"");
    let role = needed(&entry.role, "`role`, which may be asked for");
    let length = needed(&entry.r#for, "`for`, the longest shift, such as 4h");
    let approvers = needed(&entry.approvers, "`approvers`, such as \"group:sso:sre\"");
    let [to, approvers] = [to, approvers].map(|text| mistakes.check(&text?, signed_in));
    let (role, length) = (role.and_then(|text| mistakes.parse(&text)), length.and_then(|text| mistakes.parse(&text)));
    if to.as_ref().is_some_and(|to| to.group().is_none() && Some(to) == approvers.as_ref()) {
        return mistakes.instead(at, "nobody approves their own request; name other `approvers`");
    }
    Some((to?, Offer { role: role?, length: length?, approvers: approvers? }))
}

/// Only those who sign in to the portal ask for a shift, or decide one.
fn signed_in(text: &str) -> Result<Grantee, Invalid> {
    let grantee: Grantee = text.parse()?;
    let is_people = grantee.subject().is_none_or(|subject| subject.kind() == SubjectType::User);
    let signs_in = grantee.id().split_once(':').is_some_and(|(issuer, _)| issuer == CONSOLE_ISSUER_NAME);
    let rule = "a shift is asked for and approved by people who sign in; write group:sso:NAME or user:sso:ID";
    Some(grantee).filter(|_| is_people && signs_in).ok_or_else(|| Invalid::new(rule))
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
        None => mistakes.instead(at, "this grant needs `role`: viewer, operator, admin, owner or a custom one"),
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
