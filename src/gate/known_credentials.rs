//! The share of each credential that has shown a right here, by a keyed hash of the whole credential. This chooses a
//! share, and admits nobody.
//!
//! A cache crate takes four times the memory for entries as small as these.

use crate::store::batch::Share;

/// Together they have room for as many as the fact cache.
const SETS: usize = 8_192;
const PER_SET: usize = 16;

/// In each set, the one that came back last is first. A newcomer is last, so that credentials which are shown only
/// once push out each other and not those in use.
pub struct KnownCredentials(Box<[Set]>);

type Set = Vec<(u64, Share)>;

impl KnownCredentials {
    pub fn new() -> Self {
        Self(vec![Vec::new(); SETS].into())
    }

    pub fn get(&mut self, credential: u64) -> Option<Share> {
        let (set, found) = self.take(credential)?;
        set.insert(0, (credential, found?));
        found
    }

    pub fn insert(&mut self, credential: u64, share: Share) {
        if let Some((set, _)) = self.take(credential) {
            set.truncate(PER_SET - 1);
            set.reserve_exact(PER_SET - set.len());
            set.push((credential, share));
        }
    }

    pub fn remove(&mut self, credential: u64) {
        self.take(credential);
    }

    /// The credential's set without it, and its share if it was there.
    fn take(&mut self, credential: u64) -> Option<(&mut Set, Option<Share>)> {
        let set = self.0.get_mut(credential as usize % SETS)?;
        let found = set.iter().position(|(known, _)| *known == credential).map(|place| set.remove(place).1);
        Some((set, found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_new_credentials_stays_within_the_bound_and_leaves_one_that_is_in_use() {
        let (mut known, share) = (KnownCredentials::new(), Share::of(&"api_app:shop".parse().unwrap()));
        let flood = |known: &mut KnownCredentials| (1..300_000).for_each(|it| known.insert(it, Share::STRANGERS));
        flood(&mut known);
        known.insert(0, share);
        assert_eq!(known.get(0), Some(share));

        flood(&mut known);

        assert_eq!(known.get(0), Some(share));
        assert_eq!(known.0.iter().map(Vec::capacity).sum::<usize>(), SETS * PER_SET);
        known.remove(0);
        assert_eq!(known.get(0), None);
    }
}
