//! The portal's administrators, for reviews. They hold no grant, and yet may do everything in every project.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::roles::GrantStatus;
use super::{AdminError, session};
use crate::audit::event::Period;
use crate::audit::query::uses;
use crate::audit::{Audit, Purpose};
use crate::config::portal::{ADMIN_GROUPS, administrators};
use crate::domain::grantee::Grantee;
use crate::domain::identifier::ProjectId;
use crate::domain::text::Moment;
use crate::store::pg::connect::Connector;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PortalAdministrator {
    /// One of the groups. Only the issuer knows their members, so the people are those who have acted as one.
    pub subject: String,
    /// As it is now.
    pub status: GrantStatus,
    #[schemars(with = "Option<Moment>")]
    pub last_used_at: Option<Timestamp>,
}

/// With a `project`, only the people who acted there. Also returns what the reader should know.
pub async fn during(
    connector: &Connector,
    period: Period,
    project: Option<&ProjectId>,
) -> Result<(Vec<PortalAdministrator>, Option<String>), AdminError> {
    let audit = Audit::open(connector, Purpose::Read).await?;
    let (subjects, times): (Vec<_>, Vec<_>) =
        uses::of_administrators(&audit, period, project).await?.into_iter().unzip();
    audit.close().await;
    let sql = "SELECT subject, last_used_at, \
                      CASE WHEN ql3.is_shut_out(split_part(subject, ':', 1), substr(subject, strpos(subject, ':') + 1)) \
                           THEN 'subject_disabled' ELSE 'active' END AS status \
               FROM unnest($1::text[], $2::timestamptz[]) seen (subject, last_used_at)";
    let people: Vec<PortalAdministrator> =
        session::read(connector, async move |session| session.records(sql, &[&subjects, &times]).await).await?;

    let groups = administrators().map_err(|error| AdminError::Failed(error.to_string()))?;
    let note = (groups.is_empty() && !people.is_empty())
        .then(|| format!("to name the portal administrators' groups too, set {ADMIN_GROUPS} as for the gate"));
    // The audit does not say by which of them somebody came in.
    let last_used_at = people.iter().filter_map(|person| person.last_used_at).max();
    let groups = groups.iter().map(|group| PortalAdministrator {
        subject: Grantee::Group(group.clone()).to_string(),
        status: GrantStatus::Active,
        last_used_at,
    });
    Ok((groups.chain(people).collect(), note))
}
