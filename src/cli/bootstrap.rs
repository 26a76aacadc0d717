//! `tollbook bootstrap`

use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Failure, output, progress};
use crate::config::database::{DatabaseSettings, TlsSettings, URL, is_local};
use crate::domain::Invalid;
use crate::domain::secret::Secret;
use crate::store::bootstrap::{Address, BootstrapError, Installation, Passwords, Secrets, bootstrap};

/// Where the chart mounts its `caConfigMap`.
const CA_DIRECTORY: &str = "/etc/tollbook/ca";

/// Make the database, its logins, the schema and the pepper, and print their Kubernetes Secrets
///
/// Set TOLLBOOK_DATABASE_URL to the server's administrator, who needs CREATEDB and CREATEROLE, and need
/// not be a superuser. Run again, it finishes what was interrupted, replaces nothing and prints no Secret.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook bootstrap --create-namespace tollbook | kubectl apply -f -
  tollbook bootstrap --name staging --address pg-rw.data:5432 | kubectl apply -n staging -f -")]
pub struct Args {
    /// Names the database, its logins and the Secrets. Give the chart the same as `installation`
    #[arg(long, default_value = "tollbook")]
    name: Installation,
    /// Where pods reach the server, if not where this command does: HOST:PORT, or HOST:PORT?sslmode=…
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<Address>,
    /// Print this Namespace too, and put the Secrets in it
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    create_namespace: Option<String>,
    /// Replace every login's password, as when the Secrets are lost. The pepper too, if no key was ever issued
    #[arg(long)]
    new_passwords: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        let administrator = DatabaseSettings::from_env()?;
        let address = self.address_for_pods(&administrator)?;
        let passwords = if self.new_passwords { Passwords::Replace } else { Passwords::Keep };
        let making = bootstrap(administrator, &self.name, passwords, |made| self.print(&address, made));
        let made = match progress::during("Making the database", making).await {
            Err(error @ BootstrapError::Taken { .. }) => return Err(Failure::Refused(format!("{error} with --name"))),
            made => made?,
        };
        let database = self.name.database();
        let Some(Secrets { pepper, .. }) = made else {
            self.print_namespace()?;
            output::say(format_args!(
                "The database {database} and its logins are there already. If their Secrets are lost, add --new-passwords."
            ));
            return Ok(());
        };
        output::say(format_args!("The database {database} is ready. Its Secrets are printed only this once."));
        output::say(match pepper {
            Some(_) => format!("Back up {}-pepper: without it no API key works.", self.name),
            None => format!("It has keys, which need the pepper in {}-pepper, so no new one was made.", self.name),
        });
        if self.new_passwords {
            output::say("Restart any pod that has the old passwords.");
        }
        let query = address.query.unwrap_or_default();
        if query.contains(CA_DIRECTORY) {
            output::say("Put the database's CA file in a ConfigMap, and give the chart its name as caConfigMap.");
        } else if self.address.is_some() && !query.contains("sslmode") {
            output::say(format_args!(
                "Pods will verify the server against the public CAs. For a private one, run this again with \
                 --new-passwords and --address 'HOST:PORT?sslrootcert={CA_DIRECTORY}/FILE'."
            ));
        }
        Ok(())
    }

    fn address_for_pods(&self, administrator: &DatabaseSettings) -> Result<Address, Failure> {
        let ours = Address::of(administrator, root_cert_in_a_pod(&administrator.tls).as_deref());
        match self.address.clone() {
            Some(Address { hosts, query }) => Ok(Address { hosts, query: query.or(ours.query) }),
            None if administrator.hosts.iter().any(is_local) => Err(Failure::Usage(format!(
                "{URL} names this machine, where a pod would not find the server; \
                 say where pods reach it with --address HOST:PORT"
            ))),
            None => Ok(ours),
        }
    }

    fn print(&self, address: &Address, secrets: &Secrets) -> io::Result<()> {
        self.print_namespace()?;
        for (login, password) in &secrets.passwords {
            self.print_secret(login.as_str(), "url", &address.url(&self.name, *login, password))?;
        }
        secrets.pepper.iter().try_for_each(|pepper| self.print_secret("pepper", "pepper", pepper))
    }

    fn print_namespace(&self) -> io::Result<()> {
        let Some(name) = &self.create_namespace else { return Ok(()) };
        output::line(format_args!("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: {}", json!(name)))
    }

    fn print_secret(&self, suffix: &str, key: &str, value: &Secret) -> io::Result<()> {
        let namespace = self.create_namespace.as_ref().map(|name| format!("\n  namespace: {}", json!(name)));
        output::line(format_args!(
            "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {}-{suffix}{}\ndata:\n  {key}: {}",
            self.name,
            namespace.unwrap_or_default(),
            BASE64_STANDARD.encode(value.expose())
        ))
    }
}

fn root_cert_in_a_pod(tls: &TlsSettings) -> Option<PathBuf> {
    let ours = tls.root_cert.as_deref()?;
    Some(if tls.uses_system_roots() { ours.to_owned() } else { Path::new(CA_DIRECTORY).join(ours.file_name()?) })
}

/// Checked here, because Secrets that kubectl refuses are lost.
fn namespace(name: &str) -> Result<String, Invalid> {
    let is_valid = (1..=63).contains(&name.len())
        && name.trim_matches('-') == name
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| Invalid::new("write up to 63 lower-case letters, digits and inner hyphens"))
}
