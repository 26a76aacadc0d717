//! Whether a statement may be sent before those ahead of it have been answered.
//!
//! That shortens a wait for the network, the disk or a standby, but costs throughput when the wait
//! is for a CPU. The fastest recent statement tells the two apart, because it met the least contention.

use std::time::Duration;

use tokio::time::Instant;

pub const MAX_IN_FLIGHT: usize = 4;

/// A database that ever answers faster than this gets one statement at a time.
const SLOW: Duration = Duration::from_micros(1_500);

/// How long the fastest time stands before a slower one may replace it.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pace {
    /// With when it was seen.
    fastest: Option<(Duration, Instant)>,
    /// The fastest since then, which takes over when that one is forgotten.
    runner_up: Option<Duration>,
    last_sent: Option<Instant>,
}

impl Pace {
    pub fn note_sent(&mut self, now: Instant) {
        self.last_sent = Some(now);
    }

    pub fn note_answered(&mut self, took: Duration, now: Instant) {
        let runner_up = self.runner_up.map_or(took, |time| time.min(took));
        (self.fastest, self.runner_up) = match self.fastest {
            Some((time, seen)) if time < took && now - seen < MEMORY => (self.fastest, Some(runner_up)),
            _ => (Some((runner_up, now)), None),
        };
    }

    pub fn is_slow(&self) -> bool {
        self.fastest.is_some_and(|(time, _)| time >= SLOW)
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        in_flight < MAX_IN_FLIGHT && self.is_slow()
    }

    /// Statements are spaced evenly, or they would all leave together and all come back together.
    pub fn is_due(&self, in_flight: usize, now: Instant) -> bool {
        let spacing = self.fastest.map_or(SLOW, |(time, _)| time) / MAX_IN_FLIGHT as u32;
        self.has_room(in_flight) && self.last_sent.is_none_or(|sent| now - sent >= spacing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn statements_to_a_slow_database_overlap_evenly_and_up_to_a_limit() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        assert!(!pace.is_due(1, start));
        pace.note_answered(8 * MS, start);
        pace.note_sent(start);
        assert_eq!([MS, 2 * MS].map(|later| pace.is_due(1, start + later)), [false, true]);
        assert!(!pace.is_due(MAX_IN_FLIGHT, start + 2 * MS));
    }

    #[test]
    fn one_fast_answer_shows_that_the_slow_ones_waited_for_a_cpu() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        for took in [8 * MS, MS, 9 * MS, 7 * MS] {
            pace.note_answered(took, start);
        }
        assert!(!pace.has_room(1));

        pace.note_answered(8 * MS, start + MEMORY);
        assert!(pace.has_room(1));
    }
}
