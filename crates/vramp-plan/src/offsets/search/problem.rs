//! A problem in the form that the searches take: time cut into sections, and sizes in units.

use std::ops::Range;

use crate::offsets::Lifetime;

/// A buffer that takes room.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub start: u32,
    pub end: u32,
    /// In units, rounded up.
    pub size: i64,
    /// In units.
    pub alignment: i64,
    pub bytes: u64,
    /// Its place in the caller's list.
    pub index: usize,
}

impl Block {
    pub fn sections(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Its lowest offset from `height` up.
    pub fn aligned(&self, height: i64) -> i64 {
        if self.alignment == 1 {
            height
        } else {
            (height as u64).next_multiple_of(self.alignment as u64) as i64
        }
    }
}

/// A *section* is a largest set of buffers that are live together. Two buffers overlap in time if and only
/// if they share one.
pub struct Problem {
    /// Sorted, so that the order of the input does not matter.
    pub blocks: Vec<Block>,
    /// The units that are live in each section.
    pub loads: Vec<i64>,
    /// The bytes that every offset is a multiple of, once no buffer can sink further.
    pub unit: u64,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Problem {
    pub fn new(buffers: &[Lifetime]) -> Problem {
        let real = || buffers.iter().enumerate().filter(|(_, one)| one.size > 0 && one.lower < one.upper);
        let step = real().fold(0, |step, (_, one)| gcd(step, one.alignment)).max(1);
        let common = real().fold(0, |unit, (_, one)| gcd(unit, one.size.next_multiple_of(step))).max(1);
        let unit = if real().all(|(_, one)| common.is_multiple_of(one.alignment)) { common } else { step };

        let mut blocks = Vec::new();
        let mut changes = Vec::new();
        for (index, one) in real() {
            changes.extend([(one.lower, true, blocks.len()), (one.upper, false, blocks.len())]);
            let (size, alignment) = (one.size.div_ceil(unit) as i64, one.alignment.div_ceil(unit) as i64);
            blocks.push(Block { start: 0, end: 0, size, alignment, bytes: one.size, index });
        }
        changes.sort_unstable();
        let (mut loads, mut live, mut was_rising) = (Vec::new(), 0, false);
        for (_, is_birth, at) in changes {
            let block = &mut blocks[at];
            if is_birth {
                block.start = loads.len() as u32;
                live += block.size;
            } else {
                loads.extend(was_rising.then_some(live));
                block.end = loads.len() as u32;
                live -= block.size;
            }
            was_rising = is_birth;
        }
        blocks.sort_by_key(|block| (block.start, block.end, block.bytes, block.alignment));
        Problem { blocks, loads, unit }
    }

    /// The bytes that a plan takes.
    pub fn peak(&self, offsets: &[i64]) -> u64 {
        let ends = self.blocks.iter().zip(offsets).map(|(block, &at)| at as u64 * self.unit + block.bytes);
        ends.max().unwrap_or(0)
    }
}
