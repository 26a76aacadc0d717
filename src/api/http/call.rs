//! An admitted request: who made it, and the connection that it reads on.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::admin::authority::Caller;
use crate::admin::session::Session;
use crate::admin::when::Past;
use crate::admin::{AdminError, roles};
use crate::audit::{Audit, Purpose};
use crate::domain::access::Role;
use crate::domain::identity::Identity;
use crate::domain::imported_key::ImportedKeyPattern;
use crate::domain::pepper::Peppers;
use crate::store::pg::connect::Connector;

pub struct Call {
    pub connector: Arc<Connector>,
    pub peppers: Peppers,
    pub imported_keys: Option<Arc<ImportedKeyPattern>>,
    /// For a change, which is authorized afresh.
    pub asking: Caller,
    pub idempotency_key: Option<String>,
    pub caller: Identity,
    /// The role that admitted the caller to the path's project.
    pub held: Option<roles::Terms>,
    pub is_administrator: bool,
    /// The path names a project, and the caller was admitted to that one.
    pub is_in_project: bool,
    /// By the database's clock.
    pub now: Timestamp,
    /// For a search, which PostgreSQL ends by then.
    pub deadline: Instant,
    pub session: OnceCell<Session>,
    pub audit: OnceCell<Audit>,
}

impl Call {
    pub async fn session(&self) -> Result<&Session, AdminError> {
        self.session.get_or_try_init(|| Session::snapshot(&self.connector)).await
    }

    pub async fn audit(&self) -> Result<&Audit, AdminError> {
        let audit = self.audit.get_or_try_init(|| Audit::open(&self.connector, Purpose::Read)).await?;
        audit.finish_by(self.deadline);
        Ok(audit)
    }

    /// The projects in which the caller is an admin or more.
    pub async fn administered(&self) -> Result<Vec<String>, AdminError> {
        let held = roles::held_by(self.session().await?, &self.caller).await?.into_iter();
        Ok(held.filter(|held| held.role >= Role::Admin).map(|held| held.project_id).collect())
    }

    pub fn past(&self, moment: Option<Past>) -> Option<Timestamp> {
        moment.map(|moment| moment.resolve(self.now))
    }

    pub async fn close(self) {
        if let Some(session) = self.session.into_inner() {
            session.close().await;
        }
        if let Some(audit) = self.audit.into_inner() {
            audit.close().await;
        }
    }
}
