//! Putting an edit to the routes in force, in the gate and in Envoy, with no failed request.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::gate::Gate;
use super::notice::notice;
use super::proxy::Proxy;
use crate::config;
use crate::registry::{Files, Registry};

/// Files must be the same at two looks in a row: half of a registry can be a valid one.
const INTERVAL: Duration = Duration::from_millis(500);
/// Refused routes may only be waiting for a file that they name, or for the database.
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Routes {
    pub path: PathBuf,
    pub files: Files,
    pub registry: Registry,
}

impl Routes {
    pub fn read(path: PathBuf) -> Result<Self> {
        let files = Files::read(Some(&path))?;
        let registry = files.check()?;
        config::registry::check_for_serving(&registry)?;
        Ok(Self { path, files, registry: config::registry::with_portal(registry)? })
    }

    pub async fn follow_edits(&mut self, gate: &Gate, proxy: &Proxy) -> Infallible {
        let in_force = |routes: &Self| Ok(routes.files.digest().to_owned());
        let (mut seen, mut refused) = (in_force(self), None::<(_, String, Instant)>);
        loop {
            sleep(INTERVAL).await;
            let now = self.version();
            if std::mem::replace(&mut seen, now.clone()) != now {
                continue;
            }
            let last_time = refused.take().filter(|(version, ..)| *version == now);
            if now == in_force(self) || last_time.as_ref().is_some_and(|(.., at)| at.elapsed() < RETRY_AFTER) {
                refused = last_time;
                continue;
            }
            if let Err(error) = self.apply(&now, gate, proxy).await {
                let why = format!("{error:#}");
                if last_time.is_none_or(|(_, said, _)| said != why) {
                    notice(format_args!(
                        "warning: the edit is not applied, and the last good routes stay in force:\n{why}"
                    ));
                }
                refused = Some((now, why, Instant::now()));
            }
        }
    }

    /// The files' digest, or why they cannot be read.
    fn version(&self) -> Result<String, String> {
        Files::read(Some(&self.path)).map(|files| files.digest().to_owned()).map_err(|error| error.to_string())
    }

    /// The gate refuses a request whose body it needs and lacks, and ignores a body that it does not need. So Envoy
    /// first sends what either set of routes needs, then the gate switches, and then Envoy drops the rest.
    async fn apply(&mut self, version: &Result<String, String>, gate: &Gate, proxy: &Proxy) -> Result<()> {
        let new = Self::read(self.path.clone())?;
        if version.as_deref() != Ok(new.files.digest()) {
            return Ok(());
        }
        let switched = async {
            proxy.serve(&new.registry, Some(&self.registry)).await?;
            gate.reload(&self.files, &new.files).await
        };
        if let Err(error) = switched.await {
            drop(proxy.serve(&self.registry, None).await);
            return Err(error);
        }
        let [was, is] = [&self.registry, &new.registry].map(|registry| proxy.portal_domain(registry));
        if let Some(domain) = is.filter(|_| was.is_none()) {
            notice(format_args!("The portal cannot share a host with `session` routes, and has moved to {domain}."));
        }
        *self = new;
        if let Err(error) = proxy.serve(&self.registry, None).await {
            notice(format_args!("warning: {error:#}"));
        }
        self.warnings(proxy).for_each(notice);
        notice(format_args!("The edit to {} is in force.", self.path.display()));
        Ok(())
    }

    pub fn warnings(&self, proxy: &Proxy) -> impl Iterator<Item = String> {
        let shadowed = self.registry.routes().iter().filter(|route| route.shadow);
        let shadowed =
            shadowed.map(|route| format!("{} is in shadow mode: every request for it passes", route.operation));
        proxy.mismatches(&self.registry).into_iter().chain(shadowed).map(|warning| format!("warning: {warning}"))
    }
}
