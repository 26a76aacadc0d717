//! Whom the portal believes: API keys, single sign-on, and the CI systems that the gate's registry lets apply
//! access files. It follows that registry, so that a change to it takes no restart.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::authn::Authenticator;
use crate::authn::oidc::OidcVerifier;
use crate::config;
use crate::config::serve::ServeSettings;
use crate::support::throttle::Throttle;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Believed {
    settings: Arc<ServeSettings>,
    current: RwLock<Arc<Authenticator>>,
    log: Throttle,
}

impl Believed {
    pub fn new(settings: Arc<ServeSettings>) -> anyhow::Result<Self> {
        let current = Authenticator::new(&settings.credentials, &[])?;
        current.oidc().into_iter().for_each(OidcVerifier::keep_keys_fresh);
        Ok(Self { settings, current: RwLock::new(current.into()), log: Throttle::every(Duration::from_mins(10)) })
    }

    pub fn now(&self) -> Arc<Authenticator> {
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
                new.oidc().into_iter().for_each(OidcVerifier::keep_keys_fresh);
                tracing::info!("the issuers whose jobs apply access files have changed");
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

    fn read(&self, known: &str) -> anyhow::Result<(String, Option<Authenticator>)> {
        let Some(path) = config::registry::path_from_env()? else { return Ok(Default::default()) };
        let files = config::registry::read(Some(&path))?;
        let digest = files.digest().to_owned();
        if digest == known {
            return Ok((digest, None));
        }
        let of_jobs: Vec<_> = files.check()?.issuers().iter().filter(|it| it.applies_access).cloned().collect();
        let old = self.now();
        if old.oidc().into_iter().flat_map(OidcVerifier::issuers).filter(|it| it.applies_access).eq(&of_jobs) {
            return Ok((digest, None));
        }
        let new = Authenticator::new(&self.settings.credentials, &of_jobs)?;
        if let Some((new, old)) = new.oidc().zip(old.oidc()) {
            new.inherit_keys(old);
        }
        Ok((digest, Some(new)))
    }
}
