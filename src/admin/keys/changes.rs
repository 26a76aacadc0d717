//! Issuing and rotating. Each appends a version of the credential.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{COLUMNS, KeyRecord, KeyStatus, entry, find, get_within, request_within};
use crate::admin::api_request::ApiRequest;
use crate::admin::change::{Change, Edit};
use crate::admin::expiry::{Expiry, whole_second};
use crate::admin::when;
use crate::admin::{AdminError, Hint, delegation, people, projects, roles, subjects};
use crate::config::credentials::PEPPER;
use crate::domain::Invalid;
use crate::domain::access::Role;
use crate::domain::api_key::ApiKey;
use crate::domain::identifier::{KeyId, ProjectId};
use crate::domain::key_bounds::{KeyBounds, Network};
use crate::domain::subject::Subject;
use crate::registry::portal::Write;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IssueKey {
    pub subject: Subject,
    /// Random when absent.
    pub id: Option<KeyId>,
    /// 90 days unless given.
    #[serde(rename = "expires", default = "Expiry::for_keys", serialize_with = "Expiry::as_text")]
    pub expiry: Expiry,
    /// The one project in which the key is to work.
    pub project: Option<ProjectId>,
    /// The key then has only those of its subject's permissions that this role has too.
    pub role: Option<Role>,
    /// The addresses from which alone the key is to work.
    #[serde(default)]
    pub from: Vec<Network>,
}

impl Change for IssueKey {
    type Record = KeyRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::IssueKey, self))
    }

    fn request(&self) -> Value {
        match &self.project {
            _ if self.role.is_some() || !self.from.is_empty() => {
                json!(["key.issue", self.subject, self.id, self.expiry, self.project, self.role, self.from])
            }
            // Idempotency keys never expire, and older ones were stored with these forms.
            None => json!(["key.issue", self.subject, self.id, self.expiry]),
            Some(project) => json!(["key.issue", self.subject, self.id, self.expiry, project]),
        }
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let Self { subject, id, expiry, project, role, from } = self;
        delegation::check_holder(edit, project.as_ref(), &subject).await?;
        check_holder(&subject)?;
        let bounds = delegation::narrow(edit, KeyBounds { role, from }.checked()?)?;
        check_names(edit, project.as_ref(), bounds.role).await?;
        let expires_at = delegation::shorten(edit, expiry, None)?.resolve(edit.now)?;
        let id = match id {
            Some(id) => id,
            None => format!("k{:012x}", getrandom::u64()? >> 16).parse()?,
        };
        if find(&edit.session, &id).await?.is_some() {
            return Err(AdminError::AlreadyExists(format!(
                "key {id} exists, and an id is never used twice; choose another id, or rotate that key"
            )));
        }
        edit.check_version(None)?;
        subjects::get_or_add(edit, &subject).await?;
        if let Some(name) = people::disabled_as(&edit.session, &subject).await? {
            let refusal = format!("{name} is disabled, so its key would not work until it is enabled");
            return Err(AdminError::Refused(refusal).with(Hint::EnableSubject));
        }
        if let Some(project) = &project {
            let roles = roles::find(&edit.session, project, &subject.clone().into()).await?;
            if !roles.iter().any(|role| role.is_live()) {
                edit.notes.push(format!("{subject} has no role in project {project}, so the key opens nothing yet"));
            }
        }
        let version =
            NewSecret { id, subject, version: 1, not_before: edit.now, expires_at, project, bounds, grace_until: None };
        let key = version.append(edit).await?;
        edit.entries.push(entry("key.issue", None, &key));
        Ok(key)
    }
}

pub(super) async fn check_names(
    edit: &Edit,
    project: Option<&ProjectId>,
    role: Option<Role>,
) -> Result<(), AdminError> {
    if let Some(project) = project {
        projects::get(&edit.session, project).await?;
    }
    if let Some(role) = role {
        roles::custom::check_known(&edit.session, role).await?;
    }
    Ok(())
}

pub fn check_holder(subject: &Subject) -> Result<(), Invalid> {
    if subject.kind().can_hold_credentials() {
        return Ok(());
    }
    Err(Invalid(format!("a {} subject cannot hold an API key; use user, api_app, mcp_client or agent", subject.kind())))
}

/// A new secret with the same lifetime, and the same bounds, under the current pepper.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RotateKey {
    pub id: KeyId,
    /// Where set, a key that was not issued for this project is not found.
    pub project: Option<ProjectId>,
    /// How long the old secret goes on working. Without it, that ends at once.
    pub grace: Option<when::Future>,
}

impl Change for RotateKey {
    type Record = KeyRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::RotateKey, self))
    }

    fn request(&self) -> Value {
        match self.grace {
            None => request_within("key.rotate", &self.id, self.project.as_ref()),
            Some(grace) => json!(["key.rotate", self.id, self.project, grace]),
        }
    }

    async fn make(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let Self { id, project, grace } = self;
        let before = get_within(&edit.session, &id, project.as_ref()).await?;
        let subject = before.subject.parse()?;
        delegation::check_rotation(edit, &before).await?;
        edit.check_version(Some(before.version))?;
        if before.status == KeyStatus::Revoked {
            return Err(AdminError::Refused(format!("key {id} is revoked, and that is final; issue a new key")));
        }
        let (not_before, expires_at) = before.next_term(edit.now);
        let version = i64::from(before.version) + 1;
        let project = before.project_id.as_deref().map(str::parse).transpose()?;
        if before.grace_until.is_some() {
            edit.notes.push("the secret before the last was still in its grace, and has ended now".to_owned());
        }
        let (bounds, grace_until) = (before.bounds.clone(), end_of_grace(edit, grace, &before)?);
        let after = NewSecret { id, subject, version, not_before, expires_at, project, bounds, grace_until }
            .append(edit)
            .await?;
        if after.status == KeyStatus::SubjectDisabled {
            edit.notes.push(format!("{} is disabled, so the key will not work until it is enabled", after.subject));
        }
        edit.entries.push(entry("key.rotate", Some(&before), &after));
        Ok(after)
    }
}

impl KeyRecord {
    /// When a secret that replaces this one starts, and when it ends.
    pub(in crate::admin) fn next_term(&self, now: Timestamp) -> (Timestamp, Option<Timestamp>) {
        let (start, lifetime) =
            (now.max(self.not_before), self.expires_at.map(|end| end.duration_since(self.not_before)));
        // To the second, because PostgreSQL would round anything finer past the end of the calendar.
        (start, lifetime.map(|lifetime| start.checked_add(lifetime).unwrap_or(whole_second(Timestamp::MAX))))
    }
}

/// A grace never prolongs the old secret.
fn end_of_grace(
    edit: &mut Edit,
    grace: Option<when::Future>,
    before: &KeyRecord,
) -> Result<Option<Timestamp>, Invalid> {
    let Some(grace) = grace else { return Ok(None) };
    // PostgreSQL keeps microseconds.
    let asked =
        Timestamp::from_microsecond(grace.resolve(edit.now).as_microsecond()).ok().filter(|end| *end > edit.now);
    let asked = asked.ok_or_else(|| Invalid::new("a grace must end in the future; give a duration such as 24h"))?;
    let Some(expiry) = before.expires_at.filter(|end| *end < asked) else { return Ok(Some(asked)) };
    edit.notes.push(format!("the old secret has no grace past its own expiry, {expiry:.0}"));
    Ok(Some(expiry).filter(|end| *end > edit.now))
}

struct NewSecret {
    id: KeyId,
    subject: Subject,
    version: i64,
    not_before: Timestamp,
    expires_at: Option<Timestamp>,
    project: Option<ProjectId>,
    bounds: KeyBounds,
    grace_until: Option<Timestamp>,
}

impl NewSecret {
    async fn append(self, edit: &mut Edit) -> Result<KeyRecord, AdminError> {
        let unset = || AdminError::Refused(format!("this server cannot make keys; its operator has to set {PEPPER}"));
        let pepper = &edit.pepper.clone().ok_or_else(unset)?;
        let key = ApiKey::generate(self.id)?;
        edit.token = Some(key.token());
        let sql = format!(
            "INSERT INTO ql3.api_credentials AS k (credential_id, version, state, subject_type, subject_id, \
                 secret_digest, pepper_fingerprint, not_before, expires_at, project_id, role, addresses, grace_until) \
             VALUES ($1, $2::bigint, 'active', $3, $4, $5, $6, $7, $8, $9, $10, $11::text[]::cidr[], $12) \
             RETURNING {COLUMNS}"
        );
        let digest = zeroize::Zeroizing::new(key.digest(pepper).to_hex());
        let stored = edit
            .session
            .record(
                &sql,
                &[
                    &key.id().as_str(),
                    &self.version,
                    &self.subject.kind().as_str(),
                    &self.subject.id(),
                    &digest.as_str(),
                    &pepper.fingerprint(),
                    &self.not_before,
                    &self.expires_at,
                    &self.project.as_ref().map(ProjectId::as_str),
                    &self.bounds.role.as_ref().map(Role::as_str),
                    &self.bounds.addresses(),
                    &self.grace_until,
                ],
            )
            .await?;
        // A short grace may be over already, and the ledger must still state it.
        let grace_until = self.grace_until;
        Ok(KeyRecord { grace_until, issued_by: Some(edit.person().to_string()), ..stored })
    }
}
