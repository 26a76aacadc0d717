//! One project of an access file: its grants, and who is eligible for a shift.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_saphyr::{Location, Spanned};

use super::AccessFile;
use super::file::{About, Lines};
use crate::admin::expiry::whole_second;
use crate::admin::roles::eligibility::Offer;
use crate::admin::roles::{MAX_GRANTS, Terms};
use crate::admin::when::in_utc;
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::issuer::CONSOLE_ISSUER_NAME;
use crate::domain::subject::SubjectType;
use crate::registry::mapping::{Text, mapping};
use crate::registry::mistake::Mistakes;

/// They are listed whole.
const MAX_ELIGIBLE: usize = 200;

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

impl AccessFile {
    pub(super) fn read_grants(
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
                self.lines
                    .extend(id.map(|id| ((About::Grant(id.clone(), terms.role), grantee.to_string()), at.line())));
            }
        }
        grants
    }

    pub(super) fn read_eligible(&mut self, id: Option<&ProjectId>, project: &ProjectEntry, mistakes: &mut Mistakes) {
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
            self.lines.insert((About::Eligibility(id.clone(), role), to.to_string()), entry.referenced.line());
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
