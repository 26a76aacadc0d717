//! Following a request to its end, so that a revocation closes it and the audit has its result.
//!
//! `kind` picks the requests. The check gives the proxy a `ticket`, and the proxy brings it to any gate, which then
//! holds an `open_request`. `watching` sees when its right may have changed, and `right` evaluates it again.
//! `unwatched` finds a proxy that brings no tickets.

mod kind;
mod open_request;
mod right;
mod ticket;
mod unwatched;
mod watching;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aws_lc_rs::aead::RandomizedNonceKey;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

pub use kind::{Kind, may_stream};
pub use open_request::{OpenRequest, ResponseHead};
pub use ticket::{KIND_HEADER, Pass, SHADOW_MARK, TICKET_FIELD, Ticket};
use unwatched::Arrivals;
use watching::Watched;

use crate::domain::result::Closing;
use crate::store::batch::Share;
use crate::support::room::Room;

/// One subject may have three quarters, which is about 10,000 streams.
const ROOM_FOR_REQUESTS: usize = 64_000_000;
/// For what shadow mode passes despite a refusal. It is apart, so that strangers crowd out no caller.
const ROOM_FOR_REFUSED: usize = 8_000_000;
const ROOM_FOR_ANSWERS: usize = 8_000_000;

/// What the watching tells an open request.
#[derive(Clone, Copy)]
pub enum Order {
    Close(Closing),
    /// Let it run on, with nobody watching.
    Release,
}

pub(super) struct Following {
    open: Mutex<Table>,
    requests: Room<Share>,
    refused: Room<Share>,
    answers: Room<Share>,
    arrivals: Arrivals,
    ticket_key: OnceCell<RandomizedNonceKey>,
    /// Whether the database last answered. Each request holds a receiver until its rows are written.
    is_up: watch::Sender<bool>,
}

#[derive(Default)]
struct Table {
    watched: HashMap<u64, Watched>,
    last_number: u64,
    /// When a stopping gate must have let go of them all.
    drained_by: Option<Instant>,
}

impl Following {
    pub fn new() -> Self {
        Self {
            open: Mutex::default(),
            requests: Room::new(ROOM_FOR_REQUESTS),
            refused: Room::new(ROOM_FOR_REFUSED),
            answers: Room::new(ROOM_FOR_ANSWERS),
            arrivals: Arrivals::default(),
            ticket_key: OnceCell::new(),
            is_up: watch::Sender::new(true),
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
