//! Where the latest few, many or very many operations last occurred in the same order.

use super::history::History;

/// The lengths of the phrases that are indexed.
pub(super) const LENGTHS: [u64; 4] = [6, 48, 384, 3072];
const SLOTS: usize = 1 << 15;
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A rolling hash for each length, and a table of fixed size from hash to time.
#[derive(Debug)]
pub(super) struct Phrases {
    hashes: [u64; LENGTHS.len()],
    tables: Vec<(u64, u64)>,
}

impl Default for Phrases {
    fn default() -> Self {
        Phrases { hashes: [0; _], tables: vec![(u64::MAX, 0); SLOTS * LENGTHS.len()] }
    }
}

fn scramble(word: u64) -> u64 {
    let word = (word ^ (word >> 32)).wrapping_mul(BASE).wrapping_add(1);
    word ^ (word >> 29)
}

impl Phrases {
    /// Adds the operation about to be launched. For each length, returns when its phrase last ended.
    pub fn extend(&mut self, operation: u64, history: &History) -> [Option<u64>; LENGTHS.len()] {
        let now = history.span().end;
        std::array::from_fn(|level| {
            let (length, hash) = (LENGTHS[level], &mut self.hashes[level]);
            let leaving =
                now.checked_sub(length).and_then(|time| history.operation(time)).map_or(0, scramble);
            *hash = hash.wrapping_mul(BASE).wrapping_add(scramble(operation));
            *hash = hash.wrapping_sub(leaving.wrapping_mul(BASE.wrapping_pow(length as u32)));
            let slot = &mut self.tables[level * SLOTS + scramble(*hash) as usize % SLOTS];
            let (seen, time) = std::mem::replace(slot, (*hash, now));
            (seen == *hash).then_some(time)
        })
    }
}
