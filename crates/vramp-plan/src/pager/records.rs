//! What the pager knows of each buffer, in slots that are used again.

use std::ops::{Index, IndexMut, Range};

use super::{BufferId, BufferInfo};
use crate::heap::BlockId;
use crate::order::{Mark, Marks};

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub heap: usize,
    pub id: BlockId,
}

#[derive(Debug)]
pub(super) struct Buffer {
    pub serial: u64,
    pub start: u64,
    pub len: u64,
    /// The point in its stream from which it may be used.
    pub born: Option<Mark>,
    pub uses: Marks,
    /// Whether it stays where it is until it is freed.
    pub pinned: bool,
    /// How many times it has been locked in place and not yet unlocked.
    pub locks: u32,
    /// Whether its first bytes came from a file.
    pub is_filed: bool,
    /// It has no bytes in pages that were unmapped before this many allocations.
    pub filled_since: u64,
    /// Whether its stream is a guess.
    pub is_doubted: bool,
    /// The last launch for which the predictor was told of it.
    pub named_in: u64,
    /// How many unmaps had begun when all its pages were last seen resident.
    pub resident_at: Option<u64>,
    pub tag: u32,
    pub block: Block,
}

impl Buffer {
    #[inline]
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.len
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.pinned || self.locks > 0
    }

    /// Makes it another buffer in the same place.
    #[inline]
    pub fn start_life(&mut self, serial: u64, born: Option<Mark>) {
        (self.serial, self.filled_since, self.born, self.is_doubted) = (serial, serial, born, false);
        born.into_iter().for_each(|mark| self.uses.add(mark));
    }
}

pub(super) const FREED: u64 = u64::MAX;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    pub slots: Vec<Buffer>,
    pub spare: Vec<u32>,
    /// The buffer freed last and the point of its free, if it is still in its pages. While a job
    /// fits that work is put off, since programs often ask for the same size next.
    pub latest_freed: Option<(u32, Mark)>,
}

impl Buffers {
    #[inline]
    pub fn get_mut(&mut self, id: BufferId) -> Option<&mut Buffer> {
        Some(&mut self[id.slot]).filter(|buffer| buffer.serial == id.serial)
    }

    #[inline]
    pub fn info(&self, slot: u32) -> BufferInfo {
        let Buffer { serial, start, len, tag, .. } = self[slot];
        BufferInfo { id: BufferId { serial, slot }, start, bytes: len, tag }
    }

    #[inline]
    pub fn insert(&mut self, buffer: Buffer) -> u32 {
        let Some(slot) = self.spare.pop() else {
            self.slots.push(buffer);
            return self.slots.len() as u32 - 1;
        };
        self[slot] = buffer;
        slot
    }
}

impl Index<u32> for Buffers {
    type Output = Buffer;

    #[inline]
    fn index(&self, slot: u32) -> &Buffer {
        &self.slots[slot as usize]
    }
}

impl IndexMut<u32> for Buffers {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Buffer {
        &mut self.slots[slot as usize]
    }
}
