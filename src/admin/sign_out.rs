//! Refusing the tokens that somebody already has, so that what their issuer now says of them holds at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api_request::ApiRequest;
use super::change::{self, Change, Edit, Order, Outcome};
use super::ledger::Entry;
use super::subjects::{self, SubjectRecord};
use super::{AdminError, people};
use crate::domain::Invalid;
use crate::domain::subject::Subject;
use crate::registry::portal::Write;

/// For a user, it holds for each of that person's names and agents. Keys go on working.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SignOut {
    pub subject: Subject,
}

impl Change for SignOut {
    type Record = SubjectRecord;

    fn api_request(&self) -> Option<ApiRequest> {
        Some(ApiRequest::to(Write::SignOut, self))
    }

    fn request(&self) -> Value {
        json!(["subject.sign_out", self.subject])
    }

    async fn make(self, edit: &mut Edit) -> Result<SubjectRecord, AdminError> {
        let Self { subject } = self;
        if !subject.kind().can_hold_credentials() || !subject.id().contains(':') {
            let rule = "only a subject of tokens, such as user:sso:ada, can be signed out; revoke or rotate a key";
            return Err(Invalid::new(rule).into());
        }
        let before = subjects::find(&edit.session, &subject).await?;
        edit.check_version(before.as_ref().map(|found| found.version))?;
        let sql = "INSERT INTO ql3.identity_subjects AS s (subject_type, subject_id, signed_out_at) VALUES ($1, $2, $3) \
                   ON CONFLICT (subject_type, subject_id) \
                   DO UPDATE SET signed_out_at = greatest(s.signed_out_at, $3), version = s.version + 1";
        edit.session.execute(sql, &[&subject.kind().as_str(), &subject.id(), &edit.now]).await?;
        let after = subjects::get(&edit.session, &subject).await?;
        let fields = |found: &SubjectRecord| json!({"state": found.state, "signed_out_at": found.signed_out_at});
        edit.entries.push(Entry {
            action: "subject.signout".to_owned(),
            subject: Some(after.subject.clone()),
            version: after.version,
            before: before.as_ref().map(fields),
            after: fields(&after),
            ..Entry::default()
        });
        edit.notes.extend(people::describe_reach(&edit.session, &subject).await?);
        Ok(after)
    }

    async fn carry_out(self, order: Order<'_>) -> Result<Outcome<SubjectRecord>, AdminError> {
        let (connector, subject) = (order.connector, self.subject.clone());
        let mut outcome = change::commit(order, self).await?;
        if outcome.record.version == 1 {
            outcome.notes.extend(subjects::warn_of_strangers(connector, &[subject]).await);
        }
        Ok(outcome)
    }
}
