//! The one sign-in that a user's commands share. It names its origin, and is given out for no other.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::provider::{Provider, Refused, Tokens};
use super::{Origin, Trust};
use crate::domain::secret::Secret;
use crate::local::directory::{check_closed, make_private, write_whole};
use crate::local::discovery::users_folder;
use crate::support::text_file;

const MAX_BYTES: u64 = 1024 * 1024;
const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(30);
/// Longer than a renewal can take.
const LOCK_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
pub struct SignIn {
    pub origin: Origin,
    pub trust: Trust,
    pub subject: String,
    pub(super) provider: Provider,
    pub(super) tokens: Tokens,
}

impl SignIn {
    /// `None` if it is renewed for as long as the provider agrees.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.tokens.refresh_token.is_none().then(|| self.tokens.expires_at())
    }

    /// Ends its refresh token at the provider. False if one lives on there.
    pub async fn revoke(&self) -> Result<bool> {
        match &self.tokens.refresh_token {
            Some(token) => self.provider.revoke(&self.trust, token).await,
            None => Ok(true),
        }
    }
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// `None` for a user who has no home of their own.
    pub fn of_the_user() -> Option<Self> {
        Some(Self { folder: users_folder()?.join("login") })
    }

    fn file(&self) -> PathBuf {
        self.folder.join("sign-in.json")
    }

    pub fn read(&self) -> Result<Option<SignIn>> {
        let file = self.file();
        if !file.exists() {
            return Ok(None);
        }
        check_closed(&self.folder, 0o077, "700")?;
        check_closed(&file, 0o077, "600")?;
        let sign_in = text_file::read(&file, MAX_BYTES).ok().and_then(|text| serde_json::from_str(&text).ok());
        sign_in
            .map(Some)
            .with_context(|| format!("{} is damaged; run `tollbook login` or `tollbook logout`", file.display()))
    }

    pub(super) async fn keep(&self, sign_in: &SignIn) -> Result<()> {
        let _lock = self.lock().await?;
        write_whole(&self.file(), &serde_json::to_string(sign_in)?)
    }

    /// Also removes one that cannot be read, and then returns `None`.
    pub async fn take(&self) -> Result<Option<SignIn>> {
        let (_lock, sign_in) =
            if self.file().exists() { (self.lock().await.ok(), self.read()) } else { return Ok(None) };
        match fs::remove_file(self.file()) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot remove {}", self.file().display()))
            }
            _ => Ok(sign_in.ok().flatten()),
        }
    }

    /// An ID token, which is renewed if it is about to expire or is the one that was `refused`.
    pub(super) async fn token_for(&self, origin: &Origin, refused: Option<&Secret>) -> Result<Secret> {
        // A provider takes a second use of one refresh token for a theft.
        let _lock = self.lock().await?;
        let again = format!("run `tollbook login {origin}`");
        let mut sign_in =
            self.read()?.filter(|it| it.origin == *origin).with_context(|| format!("you are signed out; {again}"))?;
        let (end, token) = (sign_in.tokens.expires_at(), Secret::from(sign_in.tokens.id_token.as_str()));
        let is_refused = refused.is_some_and(|refused| refused.expose() == token.expose());
        let left = end.duration_since(Timestamp::now());
        let is_good = !is_refused && left.is_positive();
        let refresh_token = match sign_in.tokens.refresh_token.clone() {
            Some(refresh_token) if !is_good || left < RENEW_BEFORE => refresh_token,
            _ if is_good => return Ok(token),
            _ if is_refused => bail!("{origin} no longer accepts your sign-in; {again}"),
            _ => bail!("your sign-in expired at {end:.0}; {again}"),
        };
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token.as_str())];
        match sign_in.provider.grant(&sign_in.trust, &form).await {
            Ok(renewed) => {
                sign_in.tokens = Tokens { refresh_token: renewed.refresh_token.or(Some(refresh_token)), ..renewed };
                write_whole(&self.file(), &serde_json::to_string(&sign_in)?)?;
                Ok(sign_in.tokens.id_token.into())
            }
            Err(error) if error.is::<Refused>() => Err(anyhow!("your sign-in has ended ({error}); {again}")),
            Err(_) if is_good => Ok(token),
            Err(error) => Err(error.context("your sign-in could not be renewed")),
        }
    }

    async fn lock(&self) -> Result<File> {
        make_private(&self.folder)?;
        check_closed(&self.folder, 0o077, "700")?;
        let (folder, deadline) = (File::open(&self.folder)?, Instant::now() + LOCK_TIMEOUT);
        loop {
            match folder.try_lock() {
                Err(fs::TryLockError::WouldBlock) => sleep(Duration::from_millis(20)).await,
                // Some network file systems cannot lock a directory.
                _ => return Ok(folder),
            }
            ensure!(Instant::now() < deadline, "another tollbook command is holding {}", self.folder.display());
        }
    }
}
