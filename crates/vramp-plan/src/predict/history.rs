//! The recent past: launches, allocations and frees in order, and what is known of each buffer.

use std::collections::VecDeque;
use std::ops::Range;

use slotmap::SlotMap;

use super::Part;

/// How many allocations, frees and uses are remembered, and how many launches. A job is predicted
/// if one round of it fits.
const MOST_ITEMS: usize = 1 << 19;
const MOST_LAUNCHES: usize = 1 << 17;
/// How many of a buffer's returns are remembered.
const RETURNS: usize = 8;

slotmap::new_key_type! {
    /// A buffer, from its allocation until its free is forgotten.
    pub struct Track;
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Item {
    Allocate(Track),
    Free(Track),
    Use(Track, Part),
}

/// Times are counted in launches.
#[derive(Debug, Default)]
pub(super) struct Life {
    pub bytes: u64,
    /// Its offset in the heap, while it lives.
    pub start: Option<u64>,
    /// The first launch after its allocation.
    pub born: u64,
    pub first_use: Option<u64>,
    pub last_use: u64,
    /// How many bytes launches had named at its last use.
    pub last_volume: u64,
    /// Its latest uses that came first or after a long absence, newest first.
    returns: [u64; RETURNS],
    return_count: usize,
    /// The buffer that had its role one round earlier, and the one that has it a round later.
    pub twin: Option<Track>,
    pub heir: Option<Track>,
    /// Whether its twin had the same size.
    pub keeps_its_size: bool,
    /// The last forecast that counted its allocation, and the last that found its next use.
    pub counted_in: u64,
    pub found_in: u64,
}

impl Life {
    pub fn returns(&self) -> &[u64] {
        &self.returns[..self.return_count]
    }

    pub fn note_return(&mut self, time: u64) {
        self.returns.copy_within(..RETURNS - 1, 1);
        self.returns[0] = time;
        self.return_count = RETURNS.min(self.return_count + 1);
    }
}

#[derive(Clone, Copy, Debug)]
struct Launch {
    operation: u64,
    /// Its uses, which follow the allocations and frees since the launch before.
    uses: [u64; 2],
}

#[derive(Debug, Default)]
pub(super) struct History {
    pub lives: SlotMap<Track, Life>,
    items: VecDeque<Item>,
    first_item: u64,
    launches: VecDeque<Launch>,
    first_launch: u64,
}

impl History {
    /// The launches that are remembered. The end is the time now.
    pub fn span(&self) -> Range<u64> {
        self.first_launch..self.first_launch + self.launches.len() as u64
    }

    fn item_count(&self) -> u64 {
        self.first_item + self.items.len() as u64
    }

    pub fn push(&mut self, item: Item) {
        if self.items.len() == MOST_ITEMS {
            if let Some(Item::Free(track)) = self.items.pop_front() {
                self.lives.remove(track);
            }
            self.first_item += 1;
            while self.launches.front().is_some_and(|launch| launch.uses[0] < self.first_item) {
                self.forget_launch();
            }
        }
        self.items.push_back(item);
    }

    fn forget_launch(&mut self) {
        self.launches.pop_front();
        self.first_launch += 1;
    }

    pub fn push_launch(&mut self, operation: u64, uses: &[(Track, Part)]) {
        let start = self.item_count();
        uses.iter().for_each(|&(track, part)| self.push(Item::Use(track, part)));
        if self.launches.len() == MOST_LAUNCHES {
            self.forget_launch();
        }
        self.launches.push_back(Launch { operation, uses: [start.max(self.first_item), self.item_count()] });
    }

    fn launch(&self, time: u64) -> Option<Launch> {
        self.launches.get(time.checked_sub(self.first_launch)? as usize).copied()
    }

    pub fn operation(&self, time: u64) -> Option<u64> {
        self.launch(time).map(|launch| launch.operation)
    }

    fn items(&self, [start, end]: [u64; 2]) -> impl Iterator<Item = Item> + '_ {
        self.items.range((start - self.first_item) as usize..(end - self.first_item) as usize).copied()
    }

    /// The buffers that the launch at `time` named.
    pub fn named(&self, time: u64) -> impl Iterator<Item = Track> + '_ {
        let uses = self.launch(time).map_or([self.first_item; 2], |launch| launch.uses);
        self.items(uses).filter_map(|item| if let Item::Use(track, _) = item { Some(track) } else { None })
    }

    /// What happened after the launch at `time`, up to the end of the next or until now.
    pub fn after(&self, time: u64) -> Range<u64> {
        let end_of = |time| self.launch(time).map_or(self.item_count(), |launch| launch.uses[1]);
        end_of(time)..end_of(time + 1)
    }

    pub fn item(&self, index: u64) -> Item {
        self.items[(index - self.first_item) as usize]
    }

    #[cfg(test)]
    pub fn size(&self) -> usize {
        self.items.len().max(self.launches.len()).max(self.lives.len())
    }
}
