//! `tollbook audit export`

mod cursor;
mod destination;

use std::io::{self, IsTerminal};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use self::destination::Destination;
use super::FilterOptions;
use crate::admin::AdminError;
use crate::api::client::Client;
use crate::api::http::ARCHIVED_UNTIL;
use crate::audit::event::{Event, Position};
use crate::audit::export::feed::{Batch, Feed, Reach};
use crate::audit::export::format::Format;
use crate::audit::{Audit, Purpose};
use crate::cli::manage::failure;
use crate::cli::{Failure, output, progress};
use crate::registry::portal::Search;
use crate::store::pg::connect::{Connector, Target};
use crate::support::shutdown::StopSignals;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How long a follower that is told to stop waits for a pipe's reader to take the last batch.
const LAST_BATCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Write rows to standard output or a file, oldest first: all of them, unless a filter is given
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tollbook audit export > audit.jsonl
  tollbook audit export --format csv --since 2027-01-01 --until 2027-02-01 > january.csv
  tollbook audit export --format ocsf --checkpoints --follow --cursor-file siem.cursor --output siem.jsonl")]
pub struct Args {
    /// JSON lines are exact; CSV is made safe for a spreadsheet; OCSF 1.8 is for a SIEM
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
    /// Add the details to CSV, as a last column; the other formats always have them
    #[arg(long)]
    details: bool,
    /// Add the results of followed requests, each as a row of its own
    #[arg(long)]
    results: bool,
    /// Add the signed log's checkpoints, each on a line of its own after the rows that it covers
    #[arg(long)]
    checkpoints: bool,
    #[command(flatten)]
    filter: FilterOptions,
    /// Go on writing rows as they are committed, skipping none, until stopped
    #[arg(long, conflicts_with = "until")]
    follow: bool,
    /// Write at most this many rows a second, for a log that is rotated whether or not it has been read
    #[arg(long, value_name = "ROWS", requires = "follow")]
    max_rate: Option<NonZeroU32>,
    /// Keep the position in this file, and go on from it if it is there; --since then plays no part
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Append to this file instead of standard output, and make it anew whenever it is renamed or deleted
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Go on after this row: its occurred_at, a slash, and its event_id
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["cursor_file", "since"])]
    after: Option<Position>,
}

impl Args {
    pub async fn run(self) -> Result<(), Failure> {
        if self.checkpoints && matches!(self.format, Format::Csv) {
            return Err(Failure::Usage("CSV has no place for --checkpoints; use --format jsonl or ocsf".into()));
        }
        if let Some(portal) = crate::cli::destination::portal() {
            return self.download(portal).await;
        }
        let kept = self.cursor_file.as_deref().map(cursor::read).transpose()?.flatten();
        let after = kept.map(|kept| kept.position).or(self.after);
        let (reach, target) = if self.follow || self.cursor_file.is_some() || after.is_some() {
            (Reach::Settled, Target::Primary)
        } else {
            (Reach::Visible, Target::Any)
        };
        let connector = Connector::from_env(target)?;
        let audit = Audit::open(&connector, Purpose::Read).await.map_err(failure)?;
        let mut feed = Feed::open(&audit, self.filter.resolve(&audit).await?, after, reach).await.map_err(failure)?;
        feed.with_results |= self.results;
        feed.checkpoints = self.checkpoints.then(Default::default);
        let with_details = self.details || feed.with_results;
        if let Some(kept) = kept {
            feed.resume_from(kept);
        }
        feed.archived_until().into_iter().for_each(note_archives);

        if let Some(path) = &self.cursor_file {
            // Before anything is written, this shows that the cursor can be kept.
            cursor::write(path, kept)?;
        }
        let heading = self.format.heading(with_details)?;
        let (destination, heading) = match self.output {
            Some(path) => (Destination::file(path, heading)?, Vec::new()),
            None => (Destination::stdout()?, heading),
        };
        let mut export = Export {
            feed,
            destination,
            format: self.format,
            with_details,
            must_arrive: self.follow || self.cursor_file.is_some(),
            cursor_file: self.cursor_file,
        };
        if after.is_none() {
            export.destination.write(&heading)?;
            // The next run then starts where this one did, and writes no second heading.
            export.deliver(&[]).await?;
        }
        if self.follow { export.follow(audit, &connector, self.max_rate).await } else { export.once(&audit).await }
    }

    /// The portal gives one whole export, and keeps no position.
    async fn download(self, portal: &Client) -> Result<(), Failure> {
        if self.follow
            || self.checkpoints
            || self.cursor_file.is_some()
            || self.output.is_some()
            || self.after.is_some()
        {
            return Err(crate::cli::destination::needs_database(portal));
        }
        let layout = serde_json::json!({"format": self.format, "results": self.results, "no_details": !self.details && !self.results});
        let request = self.filter.api_request(Search::Export)?.and(&layout);
        let answer = progress::during("Exporting", portal.download(request)).await.map_err(failure)?;
        answer.headers.get(ARCHIVED_UNTIL).and_then(|until| until.to_str().ok()).into_iter().for_each(note_archives);
        Ok(Destination::stdout()?.write(&answer.body)?)
    }
}

fn note_archives(until: impl std::fmt::Display) {
    output::say(format_args!("note: rows before {until} have been moved to archives, and are not in this export"));
}

struct Export {
    feed: Feed,
    destination: Destination,
    format: Format,
    with_details: bool,
    /// Whether nobody will ask for these rows again.
    must_arrive: bool,
    cursor_file: Option<PathBuf>,
}

impl Export {
    async fn once(&mut self, audit: &Audit) -> Result<(), Failure> {
        let bar = (self.destination.is_named() || !io::stdout().is_terminal())
            .then(|| progress::counting("Exporting", "rows"));
        loop {
            let Batch { events, is_last } = self.feed.next(audit).await.map_err(failure)?;
            self.deliver(&events).await?;
            bar.iter().for_each(|bar| bar.inc(events.len() as u64));
            if is_last {
                return Ok(());
            }
        }
    }

    /// A signal is heeded only between batches, so a clean stop repeats no row.
    async fn follow(
        &mut self,
        audit: Audit,
        connector: &Connector,
        max_rate: Option<NonZeroU32>,
    ) -> Result<(), Failure> {
        let mut signals = StopSignals::listen()?;
        // Log rotators send SIGHUP. Each batch looks for a rotation anyway, so it only must not kill.
        let _hangups = (!io::stdout().is_terminal() || self.destination.is_named())
            .then(|| signal(SignalKind::hangup()))
            .transpose()?;
        let mut audit = Some(audit);
        let (mut pause, mut is_behind) = (Duration::ZERO, false);
        loop {
            let next = async {
                tokio::time::sleep(pause).await;
                let connected = match audit.take() {
                    Some(connected) => connected,
                    None => Audit::open(connector, Purpose::Read).await?,
                };
                let batch = self.feed.next(&connected).await?;
                audit = Some(connected);
                Ok::<_, AdminError>(batch)
            };
            let next = tokio::select! {
                next = next => next,
                _ = signals.next() => return Ok(()),
            };
            pause = match next {
                Ok(Batch { events, is_last }) => {
                    let mut delivering = pin!(self.deliver(&events));
                    tokio::select! {
                        delivered = &mut delivering => delivered?,
                        _ = signals.next() => {
                            let unread = "stopped before the last rows were read; the next run writes those again";
                            return Ok(timeout(LAST_BATCH_TIMEOUT, delivering).await.context(unread)??);
                        }
                    }
                    if let Some(rate) = max_rate.filter(|_| !is_last && !is_behind) {
                        output::say(format_args!("warning: rows are waiting, since --max-rate allows {rate} a second"));
                    }
                    is_behind = !is_last;
                    let paced = max_rate.map(|rate| Duration::from_secs(events.len() as u64) / rate.get());
                    paced.unwrap_or_default().max(if is_last { POLL_INTERVAL } else { Duration::ZERO })
                }
                Err(AdminError::Unavailable(why)) => {
                    output::say(format_args!("warning: {why}. Trying again."));
                    RETRY_INTERVAL
                }
                Err(error) => return Err(failure(error)),
            };
        }
    }

    /// The cursor moves only after the rows have arrived: a crash may repeat a batch, but loses none.
    async fn deliver(&mut self, events: &[Event]) -> anyhow::Result<()> {
        for warning in self.feed.take_warnings() {
            output::say(format_args!("warning: {warning}"));
        }
        let mut rows = self.format.rows(events, self.with_details)?;
        if let Some(signed) = self.feed.take_checkpoint() {
            rows.extend(self.format.checkpoint(&signed)?);
        }
        if !self.must_arrive {
            return self.destination.write(&rows);
        }
        self.destination.deliver(&rows).await?;
        self.cursor_file.as_ref().map_or(Ok(()), |path| cursor::write(path, self.feed.cursor()))
    }
}
