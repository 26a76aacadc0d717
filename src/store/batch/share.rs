//! Whose a queued request is, so that a caller with a long backlog delays only its own requests.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::domain::subject::Subject;

/// One caller's part of whatever callers share. It is a keyed hash, so nobody can choose to fall into another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Share(u64);

impl Share {
    /// Of all who have not shown who they are, since they could name any key or subject.
    pub const STRANGERS: Self = Self(0);
    /// Of all the open requests that are evaluated again, which a large change sets off together.
    pub const OPEN_REQUESTS: Self = Self(1);

    pub fn of(subject: &Subject) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(subject))
    }
}

/// What a request takes of a statement.
#[derive(Clone, Copy)]
pub struct Claim {
    pub share: Share,
    /// In plain rows.
    pub cost: usize,
}

/// Takes requests from `backlog` until they cost `room`. If some must stay, the shares get equal parts of that room,
/// and each gives its oldest requests.
pub fn take_fairly<T>(backlog: &mut Vec<(Claim, T)>, room: usize) -> Vec<T> {
    if backlog.iter().map(|(claim, _)| claim.cost).sum::<usize>() > room {
        let mut spent = HashMap::<Share, usize>::new();
        let mut ranked: Vec<_> = backlog
            .drain(..)
            .map(|(claim, request)| {
                let spent = spent.entry(claim.share).or_default();
                (std::mem::replace(spent, *spent + claim.cost), (claim, request))
            })
            .collect();
        ranked.sort_by_key(|(spent_before, _)| *spent_before);
        backlog.extend(ranked.into_iter().map(|(_, queued)| queued));
    }
    let mut taken = 0;
    let fitting = backlog.iter().take_while(|(claim, _)| {
        taken += claim.cost;
        taken - claim.cost < room
    });
    backlog.drain(..fitting.count()).map(|(_, request)| request).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(share: u64, cost: usize, numbers: std::ops::Range<u32>) -> impl Iterator<Item = (Claim, u32)> {
        numbers.map(move |number| (Claim { share: Share(share), cost }, number))
    }

    #[test]
    fn a_latecomer_goes_before_a_backlog_and_a_lone_caller_has_all_the_room() {
        let mut backlog: Vec<_> = requests(1, 1, 0..100).chain(requests(2, 1, 100..102)).collect();
        assert_eq!(take_fairly(&mut backlog, 5), [0, 100, 1, 101, 2]);
        assert_eq!(take_fairly(&mut backlog, 5), [3, 4, 5, 6, 7]);
    }

    #[test]
    fn costly_requests_get_no_more_room_than_cheap_ones_and_none_is_too_costly_to_go() {
        let mut backlog: Vec<_> = requests(1, 4, 0..10).chain(requests(2, 1, 10..20)).collect();
        assert_eq!(take_fairly(&mut backlog, 8), [0, 10, 11, 12, 13]);
        assert_eq!(take_fairly(&mut requests(1, 99, 0..2).collect(), 8), [0]);
    }
}
