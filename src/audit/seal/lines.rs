//! A period's rows as the lines that are hashed, in one pass however many seals they are under.
//!
//! One batch is written out and hashed on another thread while the database sends the next.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_postgres::Row;

use crate::audit::connection::Audit;
use crate::audit::event::{Event, Period, Position};
use crate::audit::filter::Filter;
use crate::audit::log::merkle::{self, Hash};
use crate::audit::query::packed_check::PackedCheck;
use crate::audit::scan;
use crate::store::admin_error::AdminError;

#[derive(Clone, Copy)]
pub struct Line {
    pub position: Position,
    /// Zeros, unless leaves were asked for.
    pub leaf: Hash,
    /// False for a row with a value that Tollbook never writes. Its line is empty.
    pub is_readable: bool,
}

#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    lines: Vec<Line>,
    /// Where each line starts in `text`.
    starts: Vec<usize>,
}

/// At least one row.
pub struct Chunk<'a> {
    pub text: &'a [u8],
    pub lines: &'a [Line],
}

impl Chunk<'_> {
    /// The text, if it is fit to be sealed.
    pub fn readable(&self) -> Result<&[u8], AdminError> {
        self.lines.iter().find(|line| !line.is_readable).map_or(Ok(self.text), |line| Err(unreadable(line.position)))
    }
}

pub struct Lines<'a> {
    audit: &'a Audit,
    filter: Filter,
    with_leaves: bool,
    /// Is given each row as it is fetched.
    pub packed: Option<Arc<PackedCheck>>,
    /// The last row that was fetched.
    after: Option<Position>,
    is_all_fetched: bool,
    coming: Option<JoinHandle<Result<Batch, AdminError>>>,
    batch: Batch,
    taken: usize,
}

impl<'a> Lines<'a> {
    pub fn new(audit: &'a Audit, period: Period, with_leaves: bool) -> Self {
        let (filter, batch) = (Filter::during(period), Batch::default());
        Self {
            audit,
            filter,
            with_leaves,
            packed: None,
            after: None,
            is_all_fetched: false,
            coming: None,
            batch,
            taken: 0,
        }
    }

    /// When the next row occurred. No query is left running, so the caller can use the connection between calls.
    pub async fn peek(&mut self) -> Result<Option<Timestamp>, AdminError> {
        while self.taken == self.batch.lines.len() && (self.coming.is_some() || !self.is_all_fetched) {
            let next = self.coming.take();
            if !self.is_all_fetched {
                self.fetch().await?;
            }
            if let Some(next) = next {
                self.batch = next.await.map_err(|error| AdminError::Failed(error.to_string()))??;
                self.taken = 0;
            }
        }
        Ok(self.batch.lines.get(self.taken).map(|line| line.position.occurred_at))
    }

    async fn fetch(&mut self) -> Result<(), AdminError> {
        let rows = scan::rows(self.audit, &self.filter, self.after).await?;
        match rows.last().filter(|_| rows.len() >= scan::BATCH_ROWS).map(|row| position(row, self.after)) {
            None => self.is_all_fetched = true,
            Some(last) if Some(last) <= self.after => return Err(unreadable(last)),
            last => self.after = last,
        }
        let (with_leaves, packed) = (self.with_leaves, self.packed.clone());
        self.coming = Some(spawn_blocking(move || write(&rows, with_leaves, packed.as_deref())));
        Ok(())
    }

    /// The next few rows, while there are any from before `until`.
    pub async fn before(&mut self, until: Timestamp) -> Result<Option<Chunk<'_>>, AdminError> {
        self.peek().await?;
        let (Batch { text, lines, starts }, first) = (&self.batch, self.taken);
        let rest = lines.get(first..).unwrap_or_default();
        self.taken += rest.iter().take_while(|line| line.position.occurred_at < until).count();
        let [start, end] = [first, self.taken].map(|line| starts.get(line).copied().unwrap_or(text.len()));
        let chunk = text.get(start..end).zip(lines.get(first..self.taken).filter(|lines| !lines.is_empty()));
        Ok(chunk.map(|(text, lines)| Chunk { text, lines }))
    }
}

fn write(rows: &[Row], with_leaves: bool, packed: Option<&PackedCheck>) -> Result<Batch, AdminError> {
    let (mut text, mut lines, mut starts) =
        (Vec::with_capacity(rows.len() * 400), Vec::<Line>::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
    for row in rows {
        let (start, event) = (text.len(), Event::from_row(row).ok());
        let position = match &event {
            Some(event) => serde_json::to_writer(&mut text, event).map(|()| event.position())?,
            None => position(row, lines.last().map(|line| line.position)),
        };
        let leaf = text.get(start..).filter(|_| with_leaves).map(merkle::leaf).unwrap_or_default();
        if let Some((packed, event)) = packed.zip(event.as_ref()) {
            packed.add_row(event);
        }
        text.push(b'\n');
        starts.push(start);
        lines.push(Line { position, leaf, is_readable: event.is_some() });
    }
    Ok(Batch { text, lines, starts })
}

/// A row whose time is off the calendar stands with the one before it.
fn position(row: &Row, previous: Option<Position>) -> Position {
    let occurred_at = row.try_get(1).ok().or(previous.map(|previous| previous.occurred_at));
    Position { occurred_at: occurred_at.unwrap_or(Timestamp::MIN), event_id: row.try_get(0).unwrap_or_default() }
}

fn unreadable(row: Position) -> AdminError {
    AdminError::Refused(format!("event {} holds a value that Tollbook never writes", row.event_id))
}
