//! `tollbook pepper`

use jiff::Timestamp;
use serde::Serialize;

use super::{Failure, manage, output};
use crate::admin::keys::{self, PepperUse};
use crate::config::SettingError;
use crate::config::credentials::{self, PEPPER};
use crate::domain::pepper::{Pepper, Peppers};
use crate::domain::vocabulary;

/// Make and rotate the secret under which API keys are hashed
#[derive(clap::Args)]
#[command(after_help = "\
To rotate with no outage:
  1. NEW=$(tollbook pepper generate)
  2. Restart every gate with TOLLBOOK_PEPPER=$OLD,$NEW
  3. Then use TOLLBOOK_PEPPER=$NEW,$OLD everywhere: the first signs new keys
  4. Rotate or replace the keys that `tollbook pepper status` counts under the old pepper
  5. When `TOLLBOOK_PEPPER=$NEW tollbook pepper status` succeeds, drop $OLD everywhere")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new pepper for TOLLBOOK_PEPPER
    #[command(after_help = "Example:\n  export TOLLBOOK_PEPPER=$(tollbook pepper generate)")]
    Generate,
    /// Count the live keys that need each pepper
    ///
    /// Exits with 3 if a live key needs a pepper that TOLLBOOK_PEPPER lacks, so run it with the value
    /// that you are about to give the gates.
    #[command(after_help = "\
Examples:
  tollbook pepper status
  TOLLBOOK_PEPPER=$NEW tollbook pepper status && echo 'the old pepper can go'")]
    Status {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Generate => Ok(output::line(Pepper::generate()?.expose())?),
            Command::Status { json } => status(json).await,
        }
    }
}

/// The pepper that signs new keys.
pub fn current() -> Result<Pepper, SettingError> {
    credentials::peppers()?.current().cloned().ok_or_else(|| {
        let fix = "is not set; set it to the value that the gates have (`tollbook pepper generate` makes the first)";
        SettingError::new(PEPPER, fix)
    })
}

vocabulary!(Standing, "a pepper's standing" {
    Current = "current",
    Needed = "needed",
    Retirable = "retirable",
    Missing = "missing",
});

#[derive(Serialize)]
struct PepperStatus<'a> {
    fingerprint: &'a str,
    status: Standing,
    live_keys: u64,
    needed_until: Option<Timestamp>,
}

async fn status(json: bool) -> Result<(), Failure> {
    let peppers = credentials::peppers()?;
    let uses = manage::read(keys::pepper_use).await?;
    let statuses = statuses(&peppers, &uses);
    if json {
        output::json(&statuses)?;
    } else {
        output::table(["FINGERPRINT", "STATUS", "LIVE KEYS", "LAST EXPIRY"], statuses.iter().map(cells))?;
    }
    for PepperStatus { fingerprint, status, .. } in &statuses {
        let see = format!("see them with `tollbook key list --pepper {fingerprint}`");
        match status {
            Standing::Current => {}
            Standing::Needed => output::say(format_args!("Live keys still need {fingerprint}; {see}.")),
            Standing::Retirable => output::say(format_args!("No live key needs {fingerprint}; drop it from {PEPPER}.")),
            Standing::Missing => {
                return Err(Failure::Refused(format!(
                    "live keys need the pepper {fingerprint}, which {PEPPER} lacks, so a gate with this value \
                     answers them with 503; {see}"
                )));
            }
        }
    }
    Ok(())
}

/// Those in `TOLLBOOK_PEPPER` first, in its order.
fn statuses<'a>(peppers: &'a Peppers, uses: &'a [PepperUse]) -> Vec<PepperStatus<'a>> {
    let missing = uses.iter().map(|used| used.pepper_fingerprint.as_str()).filter(|used| peppers.find(used).is_none());
    let status_of = |fingerprint: &'a str| {
        let used = uses.iter().find(|used| used.pepper_fingerprint == fingerprint);
        let status = match (peppers.iter().position(|held| held.fingerprint() == fingerprint), used) {
            (None, _) => Standing::Missing,
            (Some(0), _) => Standing::Current,
            (Some(_), Some(_)) => Standing::Needed,
            (Some(_), None) => Standing::Retirable,
        };
        let (live_keys, needed_until) = used.map_or((0, None), |used| (used.live_keys, used.needed_until));
        PepperStatus { fingerprint, status, live_keys, needed_until }
    };
    peppers.iter().map(Pepper::fingerprint).chain(missing).map(status_of).collect()
}

fn cells(pepper: &PepperStatus) -> [String; 4] {
    let last_expiry = (pepper.live_keys > 0).then(|| pepper.needed_until.map_or("never".to_owned(), output::time));
    [
        pepper.fingerprint.to_owned(),
        pepper.status.to_string(),
        pepper.live_keys.to_string(),
        output::or_dash(last_expiry),
    ]
}
