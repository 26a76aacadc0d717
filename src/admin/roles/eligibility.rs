//! Who may ask for a role for a shift. Access files say so, and off-boarding can end it.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::holding::entry_for;
use crate::admin::change::Edit;
use crate::admin::ledger::Entry;
use crate::admin::session::Session;
use crate::admin::{AdminError, delegation};
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::page::Page;
use crate::domain::text::written_as_text;

const LONGEST_SHIFT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How long a shift lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Length(pub SignedDuration);

written_as_text!(Length, "`30m`, `4h` or `2d`, up to 7 days.");

impl FromStr for Length {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let span = text.parse::<Span>().ok().filter(|_| !text.ends_with('M'));
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let length = length.map(|length| SignedDuration::from_secs(length.as_secs()));
        (length.filter(|length| length.is_positive() && *length <= LONGEST_SHIFT).map(Self))
            .ok_or_else(|| Invalid::new("a shift is a duration of up to 7 days, such as 30m, 4h or 2d"))
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl Serialize for Length {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What may be asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub role: Role,
    /// The longest shift.
    #[serde(rename = "for")]
    pub length: Length,
    /// The person, or the group whose members decide.
    pub approvers: Grantee,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "may ask for {} for {}, approved by {}", self.role, self.length, self.approvers)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Eligibility {
    pub project_id: ProjectId,
    /// A person or a group.
    pub subject: Grantee,
    #[serde(flatten)]
    pub offer: Offer,
}

/// One version, as it is stored or is to be.
#[derive(Clone, Deserialize)]
pub struct Version {
    #[serde(flatten)]
    pub line: Eligibility,
    pub version: u32,
    pub is_live: bool,
}

const VERSIONS: &str = "SELECT *, seconds || 's' AS \"for\" FROM ql3.current_eligibilities";

/// The latest version of each, ended ones too.
pub(in crate::admin) async fn all_in(session: &Session, projects: &[&str]) -> Result<Vec<Version>, AdminError> {
    session.records(&format!("{VERSIONS} WHERE project_id = ANY($1) ORDER BY 1, 2, 3"), &[&projects]).await
}

/// The live ones: in `project` if there is one, and of `grantees` if there are any.
pub async fn list(
    session: &Session,
    project: Option<&ProjectId>,
    grantees: Option<&[String]>,
) -> Result<Vec<Eligibility>, AdminError> {
    let sql = format!(
        "{VERSIONS} WHERE is_live AND ($1::text IS NULL OR project_id = $1) AND ($2::text[] IS NULL OR subject = ANY($2)) \
         ORDER BY 1, 2, 3"
    );
    session.records(&sql, &[&project.map(ProjectId::as_str), &grantees]).await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub project: Option<ProjectId>,
    pub subject: Option<Grantee>,
}

pub async fn page(session: &Session, Filter { project, subject }: &Filter) -> Result<Page<Eligibility>, AdminError> {
    let grantees = subject.as_ref().map(|grantee| vec![grantee.to_string()]);
    Ok(Page { items: list(session, project.as_ref(), grantees.as_deref()).await?, next: None })
}

/// For a review: each line that held at a moment, in words.
pub(in crate::admin) async fn notes_at(
    session: &Session,
    at: Timestamp,
    project: Option<&ProjectId>,
) -> Result<Vec<String>, AdminError> {
    let sql = "SELECT *, seconds || 's' AS \"for\" FROM ( \
                   SELECT DISTINCT ON (1, 2, 3) project_id, coalesce(subject, 'group:' || group_id) AS subject, role, \
                          state, seconds, approvers \
                   FROM ql3.eligibilities WHERE created_at <= $1 AND ($2::text IS NULL OR project_id = $2) \
                   ORDER BY 1, 2, 3, version DESC) latest \
               WHERE state = 'eligible' ORDER BY 1, 2, 3";
    let lines: Vec<Eligibility> = session.records(sql, &[&at, &project.map(ProjectId::as_str)]).await?;
    Ok(lines.iter().map(|line| format!("in project {}, {} {}", line.project_id, line.subject, line.offer)).collect())
}

pub struct NextVersion {
    pub before: Option<Version>,
    pub after: Version,
}

impl Version {
    /// Under the names of their columns.
    fn fields(&self) -> Value {
        let (Offer { role, length, approvers }, state) =
            (&self.line.offer, if self.is_live { "eligible" } else { "ended" });
        json!({ "role": role, "state": state, "seconds": length.0.as_secs(), "approvers": approvers })
    }

    pub fn live_offer(&self) -> Option<Offer> {
        self.is_live.then(|| self.line.offer.clone())
    }
}

/// What a ledger entry's `after` offers.
pub fn from_ledger(fields: &Value) -> Option<Offer> {
    let length = Length(SignedDuration::from_secs(fields["seconds"].as_i64()?));
    Some(Offer {
        role: fields["role"].as_str()?.parse().ok()?,
        length,
        approvers: fields["approvers"].as_str()?.parse().ok()?,
    })
}

/// In one statement. The projects must exist.
pub(in crate::admin) async fn append(edit: &mut Edit, versions: &[NextVersion]) -> Result<(), AdminError> {
    let mut entries = Vec::new();
    for NextVersion { before, after } in versions {
        if after.is_live {
            delegation::check_eligibility(edit, &after.line).await?;
        }
        entries.push(Entry {
            action: if after.is_live { "role.eligible" } else { "role.ineligible" }.to_owned(),
            version: after.version,
            before: before.as_ref().map(Version::fields),
            after: after.fields(),
            ..entry_for(&after.line.project_id, &after.line.subject)
        });
    }
    let sql = "INSERT INTO ql3.eligibilities (project_id, subject, group_id, version, role, state, seconds, approvers) \
               SELECT project_id, subject, group_id, version, role, state, seconds, approvers \
               FROM jsonb_array_elements($1) entry, jsonb_populate_record(NULL::ql3.eligibilities, entry || (entry -> 'after'))";
    edit.session.execute(sql, &[&serde_json::to_value(&entries)?]).await?;
    edit.entries.extend(entries);
    Ok(())
}
