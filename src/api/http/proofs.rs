//! The proof that a row is in the signed log, for whoever may see that row.

use std::sync::Arc;

use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::call::Call;
use super::handler::{Answer, Nothing, Reply};
use super::searches::{One, Seen, find_visible};
use super::sending::Content;
use crate::admin::AdminError;
use crate::audit::event::Event;
use crate::audit::log::proof::Proof;
use crate::audit::log::prove;
use crate::domain::reason::Reason;

pub async fn of_row(call: Arc<Call>, One { id }: One, _: Nothing) -> Reply<Proof> {
    match find_visible(&call, id).await? {
        Seen::AsItsCaller(event) if could_reveal_a_project(&event) => {
            let why = "a proof holds the whole row, and this one tells of a project in which you had no role; \
                       ask an admin of that project for it";
            Err(AdminError::Forbidden(why.into()).into())
        }
        Seen::Whole(event) | Seen::AsItsCaller(event) => Ok(prove::row(call.audit().await?, &event).await?),
    }
}

/// A caller is not shown whether a project exists, and a proof can leave nothing out. This goes only by what the
/// caller is shown, so that the refusal does not tell either.
fn could_reveal_a_project(event: &Event) -> bool {
    let was_judged =
        event.subject_type.is_some() && !event.reasons.iter().any(|it| Reason::OF_NO_REQUEST.contains(&it.as_str()));
    was_judged && event.project_id.is_some() && event.binding_version.is_none()
}

impl Answer for Proof {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"text/plain": {}})
    }

    fn into_content(self) -> Reply<Content> {
        Ok(Content { kind: "text/plain; charset=utf-8", header: None, parts: vec![self.to_string().into_bytes()] })
    }
}
