//! Putting new rules in force. As for a request, the row comes first.

use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::{Gate, Rules};
use crate::domain::audit::{Actor, AuditEvent, Versions};
use crate::domain::details::{Details, Reload, Trigger};
use crate::domain::identifier::is_token;
use crate::domain::reason::Reason;
use crate::store::audit_log::{Conditions, Recorded, Write};
use crate::store::batch::Share;
use crate::support::text_file;

const RECORD_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HOST_BYTES: usize = 128;

impl Gate {
    /// Returns the id of the audit row, or else hands the rules back. Checks under way end by the old rules.
    pub async fn replace_rules(&self, rules: Rules, trigger: Trigger) -> Result<Uuid, Box<Rules>> {
        let old = self.rules();
        let reload = Reload {
            digest: rules.registry.digest().to_owned(),
            previous: old.registry.digest().to_owned(),
            trigger,
            host: host_name(),
        };
        let Some(event_id) = self.record_reload(reload).await else { return Err(rules.into()) };
        if let Some((new, old)) = rules.authenticator.oidc().zip(old.authenticator.oidc()) {
            new.inherit_keys(old);
        }
        let has_other_people = rules.authenticator.people() != old.authenticator.people();
        *self.rules.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(rules);
        if has_other_people {
            self.note_other_people();
        }
        self.watcher.wake();
        // Freeing a large registry takes long enough to delay checks.
        tokio::task::spawn_blocking(move || drop(old));
        Ok(event_id)
    }

    async fn record_reload(&self, reload: Reload) -> Option<Uuid> {
        let event = AuditEvent {
            id: Uuid::now_v7(),
            request_id: None,
            operation: "admin.registry.reload".parse().ok()?,
            project: None,
            actor: Some(Actor { subject: "system:gate".parse().ok()?, authentication_id: "gate:reload".into() }),
            reason: Reason::AdminChange,
            versions: Versions::default(),
            enforced: true,
            details: Details { registry: Some(reload), ..Details::default() },
        };
        let share = Share::of(&event.actor.as_ref()?.subject);
        let write = Box::new(Write { event, conditions: Conditions::default() });
        match self.audit.commit(write, share, Instant::now() + RECORD_TIMEOUT).await.map(|it| it.recorded) {
            Ok(Recorded::Allowed(receipt)) => Some(receipt.event_id()),
            _ => None,
        }
    }
}

/// In Kubernetes, the pod's name.
fn host_name() -> Option<String> {
    let text = text_file::read(Path::new("/proc/sys/kernel/hostname"), MAX_HOST_BYTES as u64).ok()?;
    Some(text.trim().to_owned()).filter(|name| is_token(name, MAX_HOST_BYTES))
}
