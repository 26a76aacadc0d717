//! The event ids of a run of leaves, in about 11 bytes each.
//!
//! A version 7 id begins with 6 bytes of milliseconds, which are near those of the id before, and within one millisecond
//! the next 2 bytes seldom change. So each id is a varint of the step in time and of whether those 2 are left out, and
//! then the rest of its bytes. Any other id comes back whole too.

use prost::encoding::{decode_varint, encode_varint};

pub type EventId = [u8; 16];

/// The most bytes that one id takes.
pub const LONGEST: usize = 18;

#[derive(Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    last: u128,
}

impl Packer {
    pub fn push(&mut self, id: EventId) {
        let number = u128::from_be_bytes(id);
        let step = (number >> 80) as i64 - (self.last >> 80) as i64;
        let is_short = ((number ^ self.last) >> 64) as u16 == 0;
        encode_varint(step.unsigned_abs() << 2 | u64::from(step < 0) << 1 | u64::from(is_short), &mut self.bytes);
        self.bytes.extend(id.iter().skip(if is_short { 8 } else { 6 }));
        self.last = number;
    }
}

/// It ends where the bytes make no sense.
pub fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = EventId> {
    let mut id = EventId::default();
    std::iter::from_fn(move || {
        let head = decode_varint(&mut bytes).ok()?;
        let (last, step) = (u128::from_be_bytes(id), u128::from(head >> 2) << 80);
        id = if head & 2 == 0 { last.wrapping_add(step) } else { last.wrapping_sub(step) }.to_be_bytes();
        let rest = id.get_mut(if head & 1 == 1 { 8.. } else { 6.. })?;
        rest.copy_from_slice(bytes.split_off(..rest.len())?);
        Some(id)
    })
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn any_id_comes_back_after_any_other_and_a_cut_loses_only_the_last() {
        let mut ids = vec![[0; 16], [0xff; 16], 1_u128.to_be_bytes(), (1_u128 << 64).to_be_bytes()];
        ids.extend((0..20_u8).map(|seed| Sha256::digest([seed]).as_chunks::<16>().0[0]));
        for (first, second) in ids.iter().flat_map(|first| ids.iter().map(move |second| (*first, *second))) {
            let mut packer = Packer::default();
            packer.push(first);
            let length = packer.bytes.len();
            packer.push(second);
            assert!(packer.bytes.len() <= length + LONGEST);
            assert_eq!(Vec::from_iter(unpack(&packer.bytes)), [first, second]);
            packer.bytes.pop();
            assert_eq!(Vec::from_iter(unpack(&packer.bytes)), [first]);
        }
    }

    #[test]
    fn the_ids_of_a_busy_gate_take_11_bytes() {
        let id = |n: u128| ((0x019b_57a0_3c1e + n * 10) << 80 | (0x7000 + n) << 64 | n).to_be_bytes();
        let mut packer = Packer::default();
        packer.push(id(0));
        let length = packer.bytes.len();
        (1..=100).for_each(|n| packer.push(id(n)));
        assert_eq!(packer.bytes.len() - length, 1_100);
    }
}
