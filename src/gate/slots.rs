//! The checks that a gate decides at once, and each caller's share of them.
//!
//! A caller gets another slot while it holds fewer than three times as many as are free. Alone it can have three
//! quarters of them, and however many flood together, they leave some for a caller who holds few.
//!
//! A slot is taken before its credential is checked. So a check counts as a subject's only if that very credential
//! has shown a right here before, or once it does. All others are strangers, who count as one caller together, and
//! divide that share among their addresses by the same rule. The memory that long requests hold is shared likewise.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::Semaphore;

use super::known_credentials::KnownCredentials;
use crate::domain::carrier::Offered;
use crate::domain::subject::Subject;
use crate::store::batch::Share;
use crate::support::room::{HELD_PER_FREE, Room, Taken};

/// A slot comes with this much memory for its request.
const ORDINARY_BYTES: usize = 6 * 1024;
/// What all requests may hold beyond that.
const ROOM_BYTES: usize = 20_000_000;
/// What long bodies may hold. A stranger's share must fit the longest, since each credential starts as one.
const BODY_ROOM_BYTES: usize = 40_000_000;

pub struct Slots {
    count: u32,
    free: Semaphore,
    held: Mutex<Held>,
    known: Mutex<KnownCredentials>,
    hasher: RandomState,
    room: Memory,
    body_room: Memory,
}

/// Strangers have one share of it together, which they divide by address.
struct Memory {
    all: Room<Share>,
    strangers: Room<Option<IpAddr>>,
}

type Holding = (Taken<Share>, Option<Taken<Option<IpAddr>>>);

impl Memory {
    fn new(bytes: usize) -> Self {
        Self { all: Room::new(bytes), strangers: Room::new(bytes / 4 * 3) }
    }

    fn take(&self, slot: &Slot, bytes: usize) -> Option<Holding> {
        let of_stranger =
            if slot.share.get().is_none() { Some(self.strangers.take(slot.source, bytes)?) } else { None };
        Some((self.all.take(slot.share(), bytes)?, of_stranger))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Subject(Share),
    Stranger(Option<IpAddr>),
}

#[derive(Default)]
struct Held {
    by_holder: HashMap<Holder, usize>,
    by_strangers: usize,
}

impl Held {
    /// False if `holder` has its share already.
    fn add(&mut self, holder: Holder, mut free: usize) -> bool {
        let is_stranger = matches!(holder, Holder::Stranger(_));
        if is_stranger {
            // How many more the strangers could take.
            free = (HELD_PER_FREE * free).saturating_sub(self.by_strangers).div_ceil(HELD_PER_FREE + 1);
        }
        let has_room = self.by_holder.get(&holder).unwrap_or(&0) < &(HELD_PER_FREE * free);
        if has_room {
            *self.by_holder.entry(holder).or_default() += 1;
            self.by_strangers += usize::from(is_stranger);
        }
        has_room
    }

    fn remove(&mut self, holder: Holder) {
        self.by_strangers -= usize::from(matches!(holder, Holder::Stranger(_)));
        match self.by_holder.get_mut(&holder) {
            Some(held) if *held > 1 => *held -= 1,
            _ => drop(self.by_holder.remove(&holder)),
        }
    }
}

impl Slots {
    pub fn new(count: u32) -> Self {
        let (free, known) = (Semaphore::new(count as usize), Mutex::new(KnownCredentials::new()));
        let (room, body_room) = (Memory::new(ROOM_BYTES), Memory::new(BODY_ROOM_BYTES));
        Self { count, free, held: Mutex::default(), known, hasher: RandomState::new(), room, body_room }
    }

    /// `None` if the caller has its share already.
    pub fn take(self: &Arc<Self>, offered: &Offered, source: Option<IpAddr>) -> Option<Slot> {
        let credential = self.hasher.hash_one(match offered {
            Offered::Token(token) | Offered::Session(token) => (Some(token.expose()), None),
            Offered::Peer(name) => (None, Some(name)),
            _ => (None, None),
        });
        let share = self.known().get(credential);
        let permit = self.free.try_acquire().ok()?;
        let holder = share.map_or(Holder::Stranger(source), Holder::Subject);
        self.held().add(holder, self.free.available_permits() + 1).then(|| {
            permit.forget();
            Slot {
                slots: self.clone(),
                credential,
                source,
                share: share.map_or_else(OnceLock::new, OnceLock::from),
                bytes: None,
                body_bytes: None,
            }
        })
    }

    pub fn taken(&self) -> usize {
        (self.count as usize).saturating_sub(self.free.available_permits())
    }

    pub async fn all_returned(&self) {
        drop(self.free.acquire_many(self.count).await);
    }

    fn known(&self) -> MutexGuard<'_, KnownCredentials> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Slot {
    slots: Arc<Slots>,
    credential: u64,
    source: Option<IpAddr>,
    /// Unset for a stranger.
    share: OnceLock<Share>,
    bytes: Option<Holding>,
    body_bytes: Option<Box<Holding>>,
}

impl Slot {
    /// `None` if the caller has its share of memory already.
    pub fn holding(mut self, bytes: usize) -> Option<Self> {
        let Some(excess) = bytes.checked_sub(ORDINARY_BYTES) else { return Some(self) };
        self.bytes = Some(self.slots.room.take(&self, excess)?);
        Some(self)
    }

    /// The same for a long body, so that a flood of those leaves room for long tokens and paths.
    pub fn holding_body(mut self, bytes: usize) -> Option<Self> {
        if bytes > 0 {
            self.body_bytes = Some(Box::new(self.slots.body_room.take(&self, bytes)?));
        }
        Some(self)
    }

    pub fn share(&self) -> Share {
        self.share.get().copied().unwrap_or(Share::STRANGERS)
    }

    /// For a caller who has shown a right. False if the subject has its share already, through other credentials.
    pub fn move_to_share_of(&self, subject: &Subject) -> bool {
        if self.share.get().is_some() {
            return true;
        }
        let (slots, share) = (&self.slots, Share::of(subject));
        slots.known().insert(self.credential, share);
        let mut held = slots.held();
        let has_room = held.add(Holder::Subject(share), slots.free.available_permits() + 1);
        if has_room {
            held.remove(Holder::Stranger(self.source));
            self.share.get_or_init(|| share);
        }
        has_room
    }

    /// So that a revoked key spends nothing of its subject's share.
    pub fn forget_credential(&self) {
        self.slots.known().remove(self.credential);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.held().remove(self.share.get().map_or(Holder::Stranger(self.source), |&it| Holder::Subject(it)));
        self.slots.free.add_permits(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(slots: &Arc<Slots>, token: &str, address: u8) -> Option<Slot> {
        slots.take(&Offered::Token(token.into()), Some(IpAddr::from([192, 0, 2, address])))
    }

    fn introduce(slots: &Arc<Slots>, token: &str, subject: &str) -> bool {
        take(slots, token, 0).unwrap().move_to_share_of(&subject.parse().unwrap())
    }

    fn flood(slots: &Arc<Slots>, token: &str, address: u8) -> Vec<Slot> {
        std::iter::from_fn(|| take(slots, token, address)).collect()
    }

    #[test]
    fn a_subject_has_three_quarters_over_all_its_credentials_and_leaves_the_rest() {
        let slots = Arc::new(Slots::new(1_024));
        assert!(introduce(&slots, "a", "agent:loop") && introduce(&slots, "b", "api_app:shop"));

        let looping = flood(&slots, "a", 1);

        assert_eq!((looping.len(), flood(&slots, "b", 1).len()), (768, 192));
        assert!(!introduce(&slots, "another key", "agent:loop") && take(&slots, "another key", 2).is_none());
        drop(looping);
        assert!(slots.taken() == 0 && slots.held().by_holder.is_empty() && slots.held().by_strangers == 0);
    }

    #[test]
    fn strangers_are_one_caller_together_and_one_address_leaves_room_for_another() {
        let slots = Arc::new(Slots::new(1_024));
        assert!(introduce(&slots, "good", "api_app:shop"));

        let floods: Vec<_> = (0..=u8::MAX).map(|address| flood(&slots, "forged", address)).collect();

        assert_eq!((floods[0].len(), floods[1].len(), slots.taken()), (576, 144, 768));
        assert_eq!(flood(&slots, "good", 0).len(), 192);
        take(&slots, "good", 0).unwrap().forget_credential();
        assert!(take(&slots, "good", 0).is_none());
    }

    #[test]
    fn long_requests_of_strangers_leave_memory_for_a_known_caller_at_their_address() {
        let slots = Arc::new(Slots::new(1_024));
        assert!(introduce(&slots, "good", "api_app:shop"));
        let fill = |token, address| {
            Vec::from_iter(std::iter::from_fn(|| take(&slots, token, address)?.holding(ORDINARY_BYTES + 100_000)))
        };

        let floods: Vec<_> = (0..=u8::MAX).map(|address| fill("forged", address)).collect();

        assert_eq!((floods[0].len(), slots.taken(), fill("good", 0).len()), (112, 149, 38));
        assert!(take(&slots, "forged", 0).and_then(|slot| slot.holding(ORDINARY_BYTES - 1)).is_some());
    }

    #[test]
    fn a_single_slot_is_anybody_s() {
        let slots = Arc::new(Slots::new(1));
        assert!(introduce(&slots, "good", "api_app:shop"));
        assert_eq!(flood(&slots, "good", 0).len(), 1);
        assert_eq!(flood(&slots, "forged", 0).len(), 1);
    }
}
