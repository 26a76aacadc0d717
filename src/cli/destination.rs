//! Where an everyday command goes: to the database, or to a portal's API. The first of these decides:
//! `TOLLBOOK_URL`, a variable that names a database or an installation, and the sign-in that `login` left.

use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use anyhow::{anyhow, bail};

use super::{Failure, output};
use crate::api::client::stored::Store;
use crate::api::client::{Client, Credential, Origin, Trust};
use crate::config::client::{self, API_TOKEN, URL};
use crate::config::{database, env};
use crate::local::{directory, discovery};

static PORTAL: OnceLock<Client> = OnceLock::new();

/// `None` when the command has a database login.
pub fn portal() -> Option<&'static Client> {
    PORTAL.get()
}

/// True if it is a portal.
pub fn choose() -> anyhow::Result<bool> {
    let named = env::setting(URL)?.map(|url| url.parse::<Origin>()).transpose()?;
    if named.is_none() && discovery::is_told() {
        return Ok(false);
    }
    let given = Trust { ca_file: client::ca_file()? };
    let (origin, trust, credential) = match (named, client::api_token()?) {
        (Some(origin), Some(token)) => (origin, given, Credential::Given(token)),
        (None, Some(_)) => bail!("{API_TOKEN} is set without {URL}; set that to the gateway's address"),
        (named, None) => {
            let store = Store::of_the_user();
            let sign_in = store.as_ref().map(Store::read).transpose()?.flatten();
            let sign_in = sign_in.filter(|sign_in| named.as_ref().is_none_or(|origin| *origin == sign_in.origin));
            let Some((store, sign_in)) = store.zip(sign_in) else {
                let Some(origin) = named else { return Ok(false) };
                bail!(
                    "{URL} names {origin}, where you are not signed in; run `tollbook login {origin}`, or set {API_TOKEN}"
                );
            };
            // Nobody should take a change to production for one to the installation on their own machine.
            if named.is_none() && (io::stderr().is_terminal() || discovery::is_any_running()) {
                output::say(format_args!("Using {} as {}.", sign_in.origin, sign_in.subject));
            }
            let trust = if given.ca_file.is_some() { given } else { sign_in.trust };
            (sign_in.origin, trust, Credential::Stored(store))
        }
    };
    let client = Client::new(origin, &trust, credential, |note| output::say(format_args!("note: {note}")))?;
    Ok(PORTAL.set(client).is_ok())
}

/// For what the portal's API does not carry.
pub fn needs_database(portal: &Client) -> Failure {
    let (origin, url, directory) = (portal.origin(), database::URL, directory::VARIABLE);
    anyhow!("this needs a database login, and cannot go through {origin}; set {url} or {directory}, and unset {URL}")
        .into()
}
