//! The addresses whose memory an allocator holds, as it takes and gives back whole segments or parts.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::trace::{Change, Journal};

/// Disjoint ranges, each as it was taken from the driver.
#[derive(Clone, Default)]
pub(super) struct Segments {
    ends: BTreeMap<u64, u64>,
    pub(super) bytes: u64,
}

impl Segments {
    /// What is held before the first change: what is held at the end, with every change undone.
    pub(super) fn at_start(journal: &Journal) -> Segments {
        let mut segments = Segments::default();
        journal.segments.iter().for_each(|range| segments.insert(range));
        for change in journal.changes.iter().rev() {
            match change {
                Change::Hold(range) => segments.remove(range),
                Change::Release(range) => segments.insert(range),
                _ => {}
            }
        }
        segments
    }

    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::Hold(range) => self.insert(range),
            Change::Release(range) => self.remove(range),
            _ => {}
        }
    }

    /// Takes out each segment that `range` touches, whole.
    pub(super) fn take_touched(&mut self, range: &Range<u64>) -> Vec<Range<u64>> {
        let before = self.ends.range(..range.end).rev().map(|(&start, &end)| start..end);
        let touched: Vec<_> = before.take_while(|held| held.end > range.start && !range.is_empty()).collect();
        for held in &touched {
            self.ends.remove(&held.start);
            self.bytes -= held.end - held.start;
        }
        touched
    }

    fn insert(&mut self, range: &Range<u64>) {
        self.remove(range);
        self.add(range.clone());
    }

    fn remove(&mut self, range: &Range<u64>) {
        for held in self.take_touched(range) {
            self.add(held.start..range.start);
            self.add(range.end..held.end);
        }
    }

    fn add(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.bytes += range.end - range.start;
        }
    }
}
