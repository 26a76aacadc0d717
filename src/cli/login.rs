//! `tollbook login` and `tollbook logout`

use anyhow::Context;

use super::{Failure, output};
use crate::api::client::sign_in::Pending;
use crate::api::client::stored::{SignIn, Store};
use crate::api::client::{Origin, Trust};
use crate::config::client;
use crate::local::discovery;

/// Sign in through the browser, so that commands need no database login
///
/// Commands for keys, roles, limits, approvals, access files, reviews and audit searches then go
/// through the portal's API, with your own rights. The identity provider must allow the redirect URI
/// http://127.0.0.1:9195/callback. TOLLBOOK_CA_FILE names a private CA.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = "Example:\n  tollbook login https://gateway.example.com")]
#[allow(rustdoc::bare_urls, reason = "this is the command's help")]
pub struct Login {
    /// The address at which Envoy serves the portal
    // Taken as text, because clap would print a password that was part of it.
    url: String,
    /// The port of 127.0.0.1 to which the browser comes back; 0 takes any free one
    #[arg(long, default_value_t = 9195)]
    port: u16,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
}

impl Login {
    pub async fn run(self) -> Result<(), Failure> {
        let origin: Origin = self.url.parse().map_err(|rule| Failure::Usage(format!("the URL {rule}")))?;
        let store =
            Store::of_the_user().context("there is nowhere to keep a sign-in; set HOME to a folder of your own")?;
        let pending = Pending::begin(origin, Trust { ca_file: client::ca_file()? }, self.port).await?;
        output::say("Sign in at this address:");
        output::line(&pending.address)?;
        output::say(format_args!(
            "Waiting for the browser at {}, which the provider must allow.",
            pending.redirect_uri()
        ));
        if !self.no_browser {
            pending.open_browser();
        }
        let sign_in = pending.finish(&store).await?;
        let until = sign_in.ends_at().map(|end| format!(", until {}", output::time(end))).unwrap_or_default();
        output::say(format_args!("Signed in to {} as {}{until}.", sign_in.origin, sign_in.subject));
        if discovery::is_told() {
            output::say(
                "note: while TOLLBOOK_DATABASE_URL or TOLLBOOK_DIR is set, commands use that unless TOLLBOOK_URL is too",
            );
        }
        Ok(())
    }
}

/// Forget the sign-in that `login` made, and end it at the identity provider
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tollbook logout")]
pub struct Logout {}

impl Logout {
    pub async fn run(self) -> Result<(), Failure> {
        let sign_in = match Store::of_the_user() {
            Some(store) => store.take().await?,
            None => None,
        };
        let Some(sign_in @ SignIn { origin, .. }) = &sign_in else {
            output::say("You are not signed in.");
            return Ok(());
        };
        output::say(format_args!("Signed out of {origin}."));
        match sign_in.revoke().await {
            Ok(true) => {}
            Ok(false) => output::say(
                "note: the identity provider offers no way to revoke the refresh token, which is deleted here",
            ),
            Err(error) => {
                output::say(format_args!("note: the refresh token is deleted here, but was not revoked: {error:#}"))
            }
        }
        Ok(())
    }
}
