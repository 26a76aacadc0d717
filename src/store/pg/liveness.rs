//! When a command gives up a statement that has not been answered.
//!
//! The gate's statements are short, so it gives each a fixed time. A command's may rightly take
//! hours. So while it waits, it looks at the server over a second connection, and goes by that.

use std::time::Duration;

use jiff::Timestamp;

/// The pause before the first look at the server, and between looks that it answers.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(2);

/// One missed login may be a busy server.
const SILENT_LOOKS: u32 = 2;
/// A large answer may still be on its way when the server has finished with it.
const IDLE_LOOKS: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sighting {
    /// The server is there. It is at work on the statement, or would not say.
    Alive,
    Silent,
    /// The server is there, and has done nothing for our session since this time. `None` if it no
    /// longer has the session.
    Idle(Option<Timestamp>),
    /// This host is the primary now.
    ReplacedBy(String),
}

#[derive(Default)]
pub struct Liveness {
    last: Option<Sighting>,
    in_a_row: u32,
}

impl Liveness {
    /// How long to wait before the next look, or else why to give up.
    pub fn observe(&mut self, sighting: Sighting) -> Result<Duration, String> {
        self.in_a_row = if self.last.as_ref() == Some(&sighting) { self.in_a_row + 1 } else { 1 };
        match self.last.insert(sighting) {
            Sighting::ReplacedBy(host) => Err(format!("has been replaced by a new primary at {host}")),
            Sighting::Silent if self.in_a_row >= SILENT_LOOKS => Err("has stopped answering".to_owned()),
            Sighting::Silent => Ok(Duration::ZERO),
            Sighting::Idle(_) if self.in_a_row >= IDLE_LOOKS => Err("is up, but the connection was lost".to_owned()),
            Sighting::Idle(_) | Sighting::Alive => Ok(LOOK_INTERVAL),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Sighting::*;
    use super::*;

    fn gives_up_at(sightings: impl IntoIterator<Item = Sighting>) -> Option<usize> {
        let mut liveness = Liveness::default();
        sightings.into_iter().position(|sighting| liveness.observe(sighting).is_err())
    }

    #[test]
    fn a_server_at_work_is_waited_for_through_single_missed_logins() {
        assert_eq!(gives_up_at([Alive, Alive, Silent].into_iter().cycle().take(99)), None);
    }

    #[test]
    fn a_silent_or_replaced_server_is_given_up() {
        assert_eq!(gives_up_at([Alive, Silent, Silent]), Some(2));
        assert_eq!(gives_up_at([ReplacedBy("b".into())]), Some(0));
    }

    #[test]
    fn an_idle_session_is_lost_only_if_it_does_nothing_between_the_looks() {
        assert_eq!(gives_up_at((0..99).map(|second| Idle(Timestamp::from_second(second).ok()))), None);
        assert_eq!(gives_up_at(vec![Idle(Some(Timestamp::UNIX_EPOCH)); 9]), Some(3));
        assert_eq!(gives_up_at(vec![Idle(None); 9]), Some(3));
    }
}
