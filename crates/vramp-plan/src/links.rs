//! Which parts of device memory hold pointers, and to where: the tables that work may follow.

use std::collections::BTreeMap;
use std::ops::Range;

/// A table that is added to piece by piece keeps this many of its latest targets.
const MOST_ADDED_TARGETS: usize = 1 << 12;

#[derive(Debug)]
struct Table {
    end: u64,
    targets: Vec<u64>,
}

/// Tables by their start. Targets are addresses, not buffers, since a program may keep a table and
/// put a new buffer in an old one's place.
#[derive(Debug, Default)]
pub struct Links(BTreeMap<u64, Table>);

impl Links {
    /// No tables.
    pub const fn new() -> Self {
        Links(BTreeMap::new())
    }

    /// Whether there is no table.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that `bytes` may point to `targets`, besides what they may have pointed to before.
    pub fn add(&mut self, bytes: Range<u64>, targets: &[u64]) {
        if targets.is_empty() {
            return;
        }
        let table = self.0.entry(bytes.start).or_insert(Table { end: 0, targets: Vec::new() });
        let mut added = targets.to_vec();
        added.sort_unstable();
        added.dedup();
        table.targets.retain(|target| added.binary_search(target).is_err());
        table.targets.drain(..table.targets.len().saturating_sub(MOST_ADDED_TARGETS));
        table.targets.extend(added);
        table.end = table.end.max(bytes.end);
    }

    /// Forgets the tables that lie wholly in `bytes`.
    pub fn forget(&mut self, bytes: Range<u64>) {
        let covered = self.0.range(bytes.clone()).filter(|(_, table)| table.end <= bytes.end);
        let covered: Vec<u64> = covered.map(|(&start, _)| start).collect();
        covered.iter().for_each(|start| _ = self.0.remove(start));
    }

    /// The targets of the tables that start in `starts` and reach beyond `after`.
    pub fn targets(&self, starts: Range<u64>, after: u64) -> impl Iterator<Item = u64> + '_ {
        let tables = self.0.range(starts).map(|(_, table)| table).filter(move |table| table.end > after);
        tables.flat_map(|table| &table.targets).copied()
    }

    /// The start of each buffer that tables lead to from `addresses`, at any depth, if it is not
    /// one of their own. `buffer_at` gives the bytes of the buffer that an address names.
    pub fn reach(
        &self,
        addresses: impl IntoIterator<Item = u64>,
        buffer_at: impl Fn(u64) -> Option<Range<u64>>,
    ) -> Vec<u64> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut first_visit = |address| buffer_at(address).filter(|buffer| seen.insert(buffer.start));
        let mut open: Vec<_> = addresses.into_iter().filter_map(&mut first_visit).collect();
        let mut reached = Vec::new();
        while let Some(buffer) = open.pop() {
            for target in self.targets(buffer, 0).filter_map(&mut first_visit) {
                reached.push(target.start);
                open.push(target);
            }
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Buffers of 100 bytes, up to address 1000.
    fn reach(links: &Links, from: u64) -> Vec<u64> {
        let mut reached = links.reach([from], |at| (at < 1000).then(|| at / 100 * 100..at / 100 * 100 + 100));
        reached.sort_unstable();
        reached
    }

    #[test]
    fn chains_are_followed_through_cycles_and_past_dead_targets() {
        let mut links = Links::new();
        links.add(108..116, &[250, 5000]);
        links.add(290..298, &[300, 199]);
        links.add(400..408, &[500]);
        assert_eq!(reach(&links, 150), [200, 300]);
        assert_eq!(reach(&links, 300), [0; 0]);
    }

    #[test]
    fn only_a_write_over_a_whole_table_forgets_it() {
        let mut links = Links::new();
        links.add(0..64, &[100]);
        links.forget(0..8);
        links.add(0..8, &[200]);
        assert_eq!(reach(&links, 0), [100, 200]);
        assert_eq!(links.targets(0..100, 64).count(), 0);
        links.forget(0..64);
        assert!(links.is_empty());
    }

    #[test]
    fn a_table_that_is_added_to_for_ever_stays_bounded() {
        let mut links = Links::new();
        (0..3 * MOST_ADDED_TARGETS as u64).for_each(|target| links.add(0..8, &[target, 7]));
        assert!(links.targets(0..8, 0).count() <= MOST_ADDED_TARGETS + 2);
        assert_eq!(links.targets(0..8, 0).filter(|&target| target == 7).count(), 1);
    }
}
