//! Bytes of memory that requests share, with a part for each holder.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A holder may hold this many times what it leaves free. So one has at most three quarters, and a few that
/// flood together still leave room for the others.
pub const HELD_PER_FREE: usize = 3;

#[derive(Clone)]
pub struct Room<H>(Arc<Mutex<State<H>>>);

struct State<H> {
    free: usize,
    held: HashMap<H, usize>,
}

/// Dropping it gives the bytes back.
pub struct Taken<H: Copy + Eq + Hash> {
    room: Room<H>,
    holder: H,
    bytes: usize,
}

impl<H: Copy + Eq + Hash> Room<H> {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free: bytes, held: HashMap::new() })))
    }

    /// Never waits.
    pub fn take(&self, holder: H, bytes: usize) -> Option<Taken<H>> {
        let mut state = self.state();
        let held = state.held.get(&holder).copied().unwrap_or_default() + bytes;
        state.free = state.free.checked_sub(bytes).filter(|free| held <= HELD_PER_FREE * free)?;
        state.held.insert(holder, held);
        Some(Taken { room: self.clone(), holder, bytes })
    }

    fn state(&self) -> MutexGuard<'_, State<H>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<H: Copy + Eq + Hash> Drop for Taken<H> {
    fn drop(&mut self) {
        let mut state = self.room.state();
        state.free += self.bytes;
        if let Some(held) = state.held.remove(&self.holder).filter(|held| *held > self.bytes) {
            state.held.insert(self.holder, held - self.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_room_for_another_holder_and_gives_all_back() {
        let room = Room::new(1_600);
        let fill = |holder: u8| Vec::from_iter(std::iter::from_fn(|| room.take(holder, 100)));
        let shares = [1, 2].map(fill);
        assert_eq!(shares.each_ref().map(Vec::len), [12, 3]);
        drop(shares);
        assert!(room.state().held.is_empty());
        assert_eq!(fill(3).len(), 12);
    }
}
