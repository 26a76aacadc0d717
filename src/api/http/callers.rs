//! Whom the portal believes: API keys, single sign-on, and the CI systems that the gate's registry lets apply
//! access files. It follows that registry, so that a change to it takes no restart.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::authn::Authenticator;
use crate::config;
use crate::config::serve::ServeSettings;
use crate::domain::circle::Administrators;
use crate::domain::issuer::Issuer;
use crate::registry::Registry;
use crate::support::throttle::Throttle;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Callers {
    pub routes: Registry,
    pub authenticator: Arc<Authenticator>,
    of_jobs: Vec<Issuer>,
}

pub struct Believed {
    settings: Arc<ServeSettings>,
    administrators: Administrators,
    current: RwLock<Arc<Callers>>,
    log: Throttle,
}

impl Believed {
    pub fn new(settings: Arc<ServeSettings>, administrators: Administrators) -> anyhow::Result<Self> {
        let current = Callers::new(&settings, &administrators, Vec::new())?;
        current.keep_keys_fresh();
        let log = Throttle::every(Duration::from_mins(10));
        Ok(Self { settings, administrators, current: RwLock::new(current.into()), log })
    }

    pub fn now(&self) -> Arc<Callers> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the registry once, and then goes on in the background. People get in even if it cannot be read.
    pub async fn follow_registry(self: Arc<Self>) {
        let mut digest = self.clone().look(String::new()).await;
        tokio::spawn(async move {
            loop {
                sleep(INTERVAL).await;
                digest = self.clone().look(digest).await;
            }
        });
    }

    /// Returns the digest of the registry that is now followed.
    async fn look(self: Arc<Self>, known: String) -> String {
        let (believed, earlier) = (self.clone(), known.clone());
        let read = spawn_blocking(move || believed.read(&earlier)).await;
        match read.map_err(anyhow::Error::from).flatten() {
            Ok((digest, None)) => digest,
            Ok((digest, Some(new))) => {
                new.keep_keys_fresh();
                tracing::info!(issuers = new.of_jobs.len(), "the issuers whose jobs apply access files have changed");
                *self.current.write().unwrap_or_else(PoisonError::into_inner) = new.into();
                digest
            }
            Err(error) => {
                if self.log.is_due() {
                    tracing::warn!(%error, "cannot follow the registry, so the issuers of CI jobs stay as they were");
                }
                known
            }
        }
    }

    fn read(&self, known: &str) -> anyhow::Result<(String, Option<Callers>)> {
        let Some(path) = config::registry::path_from_env()? else { return Ok(Default::default()) };
        let files = config::registry::read(Some(&path))?;
        let digest = files.digest().to_owned();
        if digest == known {
            return Ok((digest, None));
        }
        let of_jobs: Vec<_> = files.check()?.issuers().iter().filter(|it| it.applies_access).cloned().collect();
        let old = self.now();
        if of_jobs == old.of_jobs {
            return Ok((digest, None));
        }
        let new = Callers::new(&self.settings, &self.administrators, of_jobs)?;
        if let Some((new, old)) = new.authenticator.oidc().zip(old.authenticator.oidc()) {
            new.inherit_keys(old);
        }
        Ok((digest, Some(new)))
    }
}

impl Callers {
    fn new(settings: &ServeSettings, administrators: &Administrators, of_jobs: Vec<Issuer>) -> anyhow::Result<Self> {
        let authenticator = Arc::new(Authenticator::new(&settings.credentials, &of_jobs)?);
        Ok(Self { routes: Registry::of_portal(administrators, of_jobs.clone())?, authenticator, of_jobs })
    }

    fn keep_keys_fresh(&self) {
        if let Some(oidc) = self.authenticator.oidc() {
            oidc.keep_keys_fresh();
        }
    }
}
