//! Counts the tickets that this gate gave out and those that it was brought. The database adds up all the gates'.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ticket::{Admitted, Ticket};
use crate::gate::Gate;
use crate::store::following::{self, Counts, Place};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A ticket that was given out is reported this many reports late, so that its arrival is reported first.
const REPORTS_BEHIND: usize = 3;
/// While a proxy is known to bring no tickets, the metric is read again this often.
const REFRESH: Duration = Duration::from_secs(60);
const MAX_PLACES: usize = 10_000;

#[derive(Default)]
pub(super) struct Arrivals(Mutex<HashMap<Place, Counts>>);

impl Arrivals {
    pub fn note_asked(&self, ticket: &Ticket) {
        self.note(ticket, Counts { asked: 1, arrived: 0 });
    }

    pub fn note_arrived(&self, ticket: &Ticket) {
        self.note(ticket, Counts { asked: 0, arrived: 1 });
    }

    fn note(&self, ticket: &Ticket, more: Counts) {
        let Some(Admitted { project, operation, .. }) = &ticket.admitted else { return };
        self.add(Place { minute: ticket.issued_at / 60, project: project.clone(), operation: operation.clone() }, more);
    }

    fn add(&self, place: Place, more: Counts) {
        let mut counts = self.counts();
        if counts.len() < MAX_PLACES || counts.contains_key(&place) {
            let counts = counts.entry(place).or_default();
            (counts.asked, counts.arrived) = (counts.asked + more.asked, counts.arrived + more.arrived);
        }
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<Place, Counts>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    pub(super) async fn report_arrivals(&self) {
        let (arrivals, mut held_back, mut refresh_at) = (&self.following.arrivals, VecDeque::new(), None);
        loop {
            sleep(REPORT_INTERVAL).await;
            let mut report = std::mem::take(&mut *arrivals.counts());
            let asked = report.iter_mut().map(|(place, counts)| (place.clone(), std::mem::take(&mut counts.asked)));
            held_back.push_back(asked.filter(|(_, asked)| *asked > 0).collect::<Vec<_>>());
            for (place, asked) in held_back.drain(..held_back.len().saturating_sub(REPORTS_BEHIND)).flatten() {
                report.entry(place).or_default().asked = asked;
            }
            if report.is_empty() && refresh_at.is_none_or(|due| Instant::now() < due) {
                continue;
            }
            match following::tally(&self.database, &report).await {
                Ok(unwatched) => {
                    refresh_at = (!unwatched.is_empty()).then(|| Instant::now() + REFRESH);
                    self.metrics.set_unwatched(unwatched);
                }
                // Only the arrivals are sent again, so that an outage never accuses a proxy.
                Err(_) => {
                    let arrived = report.into_iter().filter(|(_, counts)| counts.arrived > 0);
                    arrived.for_each(|(place, counts)| arrivals.add(place, Counts { asked: 0, ..counts }));
                }
            }
        }
    }

    /// A stopping gate's last report.
    pub(super) async fn report_last_arrivals(&self) {
        let mut report = std::mem::take(&mut *self.following.arrivals.counts());
        report.retain(|_, counts| counts.arrived > 0);
        report.values_mut().for_each(|counts| counts.asked = 0);
        if !report.is_empty() {
            drop(following::tally(&self.database, &report).await);
        }
    }
}
