//! When a follower must go back, and how far.
//!
//! Rows can land behind a follower in two ways: the database's clock steps back, or another server
//! takes over that had parted from the one being followed. The follower then reads that stretch again.
//! It remembers its latest rows, so that it need not repeat them.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use tokio_postgres::types::Type;

use crate::audit::archived;
use crate::audit::clock::{Reading, SLACK};
use crate::audit::connection::{Audit, Parameters};
use crate::audit::event::{Position, shifted};
use crate::store::admin_error::AdminError;

const REMEMBERED_ROWS: usize = 50_000;
/// How far to go back when there is no telling.
const GUESS: SignedDuration = SignedDuration::from_hours(1);
/// An older time on a cursor is more likely a tool's doing, such as 1970 in an image.
const OLDEST_CURSOR: Duration = Duration::from_hours(90 * 24);

/// Where a follower's first position came from.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    Beginning,
    /// The reader named it, and may have made it up.
    Given,
    /// An earlier run kept it, and had last read the database's clock at this time.
    Kept(SystemTime),
}

pub struct Rewinder {
    pub origin: Origin,
    pub last_reading: Option<Reading>,
    pub warnings: Vec<String>,
    delivered: BTreeSet<Position>,
    /// Each row after this that was delivered is in `delivered`.
    remembered_after: Position,
}

pub struct Rewind {
    pub position: Position,
    /// The clock had been up to here. Rows that it dated would otherwise wait until it is here again.
    pub abandoned_until: Option<Timestamp>,
}

impl Rewinder {
    pub fn new(position: Position, origin: Origin) -> Self {
        Self {
            origin,
            last_reading: None,
            warnings: Vec::new(),
            delivered: BTreeSet::new(),
            remembered_after: position,
        }
    }

    /// Remembers the row, and says whether it is new.
    pub fn deliver(&mut self, row: Position) -> bool {
        let is_new = self.delivered.insert(row);
        if self.delivered.len() > REMEMBERED_ROWS
            && let Some(forgotten) = self.delivered.pop_first()
        {
            self.remembered_after = self.remembered_after.max(forgotten);
        }
        is_new
    }

    /// Where to read on from, so that no row inserted since the last reading is missed.
    pub async fn check(&mut self, audit: &Audit, position: Position, reading: Reading) -> Result<Rewind, AdminError> {
        let mut warnings = Vec::new();
        let mut rewind = match &self.last_reading {
            Some(earlier) => self.after_step(earlier, &reading, position, &mut warnings),
            None => Rewind { position: self.after_pause(&reading, position, &mut warnings), abandoned_until: None },
        };
        let may_be_another_server = match self.last_reading {
            Some(earlier) => earlier.server_started != reading.server_started,
            None => matches!(self.origin, Origin::Kept(_)),
        };
        if may_be_another_server || rewind.position < position {
            let retired = archived::retired(audit).await?.map(|retired| Position::just_before(retired.until));
            if may_be_another_server {
                rewind.position = rewind.position.min(self.common_past(audit, retired, &mut warnings).await?);
            }
            rewind.position = rewind.position.max(retired.unwrap_or(rewind.position)).min(position);
        }
        if reading.is_behind_floor() && !self.last_reading.is_some_and(|earlier| earlier.is_behind_floor()) {
            warnings.push(format!("{}, and wait to be exported", reading.describe_lag()));
        }
        self.remembered_after = self.remembered_after.min(rewind.position);
        self.last_reading = Some(reading);
        self.warnings.append(&mut warnings);
        Ok(rewind)
    }

    fn after_step(&self, earlier: &Reading, now: &Reading, position: Position, warnings: &mut Vec<String>) -> Rewind {
        let step = now.step_back_since(earlier);
        let mut back_to = Position::just_before(now.earliest_date_since(earlier));
        if !step.is_positive() {
            // A step can hide in the time that the readings took, but that is no reason to repeat rows.
            back_to = back_to.max(self.remembered_after);
        }
        let is_large = step > SLACK;
        if is_large {
            warnings.push(format!(
                "the database's clock stepped back by {:.0} s; reading again from {}",
                step.as_secs_f64(),
                back_to.min(position).occurred_at
            ));
        }
        Rewind { position: back_to.min(position), abandoned_until: is_large.then(|| now.latest_date_since(earlier)) }
    }

    /// The position's row cannot be newer than the moment at which it was read.
    fn after_pause(&self, now: &Reading, position: Position, warnings: &mut Vec<String>) -> Position {
        let pause = match self.origin {
            Origin::Beginning => return position,
            Origin::Given => None,
            Origin::Kept(read_at) => read_at.elapsed().ok().filter(|&pause| pause < OLDEST_CURSOR),
        };
        let pause = pause.and_then(|pause| SignedDuration::try_from(pause).ok());
        let read_at = shifted(now.clock, -pause.unwrap_or_default());
        if position.occurred_at <= shifted(read_at, SLACK) {
            return position;
        }
        let back_to = shifted(read_at, if pause.is_some() { -SLACK } else { -GUESS });
        warnings.push(format!(
            "the database's clock has stepped back since the position {position}; reading again from {back_to}"
        ));
        Position::just_before(back_to)
    }

    /// A position up to which this server has the same rows as the one that was followed.
    async fn common_past(
        &self,
        audit: &Audit,
        retired: Option<Position>,
        warnings: &mut Vec<String>,
    ) -> Result<Position, AdminError> {
        let oldest = self.remembered_after;
        let is_no_row = oldest.event_id.is_max() || oldest.event_id.is_nil();
        let sql = "SELECT EXISTS (SELECT FROM ql3.security_audit_events WHERE occurred_at = $1 AND event_id = $2)";
        let row: Parameters = &[(&oldest.occurred_at, Type::TIMESTAMPTZ), (&oldest.event_id, Type::UUID)];
        if is_no_row || Some(oldest) <= retired || audit.value::<bool>(sql, row).await? {
            return Ok(oldest);
        }
        let back_to = shifted(oldest.occurred_at, -GUESS);
        warnings.push(format!(
            "the row {oldest} was exported but is not in this database, as after a failover or a restore; \
             reading again from {back_to}. If the servers parted before that, export the time between with --since"
        ));
        Ok(Position::just_before(back_to))
    }
}
