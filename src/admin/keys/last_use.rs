//! When a key was last used. The gate keeps no such date, so it is searched for in the audit.
//!
//! The audit's index finds some of a key's rows cheaply, but in no order. Reading all of a busy
//! key's rows would take minutes, so the span that holds the last one is halved until few are left.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::admin::AdminError;
use crate::admin::session::Session;
use crate::domain::identifier::KeyId;

const SAMPLE_ROWS: i64 = 100;
const SHORT_SPAN: SignedDuration = SignedDuration::from_secs(10);

/// A version of a key, and a span that holds its last use, if it had any.
#[derive(Deserialize)]
struct Search {
    authentication_id: String,
    since: Timestamp,
    until: Timestamp,
}

pub(super) async fn find(session: &Session, id: &KeyId) -> Result<Option<Timestamp>, AdminError> {
    let versions: Vec<Search> = session.records(include_str!("../sql/key_versions.sql"), &[&id.as_str()]).await?;
    // Given a LIMIT, the planner would rather walk the table and hope to meet the key soon.
    let settings = "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_indexscan', 'off', true)";
    session.execute(settings, &[]).await?;
    for version in versions {
        if let Some(used) = version.last_use(session).await? {
            return Ok(Some(used));
        }
    }
    Ok(None)
}

impl Search {
    async fn last_use(mut self, session: &Session) -> Result<Option<Timestamp>, AdminError> {
        let mut from = self.since;
        while self.until.duration_since(self.since) > SHORT_SPAN {
            match self.sample(session, from, Some(SAMPLE_ROWS)).await? {
                (None, _) if from == self.since => return Ok(None),
                (None, _) => self.until = from,
                (Some(latest), SAMPLE_ROWS) => self.since = latest,
                (latest, _) => return Ok(latest),
            }
            from = self.since + self.until.duration_since(self.since) / 2;
        }
        Ok(self.sample(session, self.since, None).await?.0)
    }

    /// The latest among up to `limit` uses, and how many those were.
    async fn sample(
        &self,
        session: &Session,
        from: Timestamp,
        limit: Option<i64>,
    ) -> Result<(Option<Timestamp>, i64), AdminError> {
        let sql = "SELECT max(occurred_at), count(*) FROM (SELECT occurred_at FROM ql3.security_audit_events \
                   WHERE authentication_id = $1::text AND occurred_at BETWEEN $2 AND $3 LIMIT $4) uses";
        let row = session.row(sql, &[&self.authentication_id, &from, &self.until, &limit]).await?;
        Ok((row.try_get(0)?, row.try_get(1)?))
    }
}
