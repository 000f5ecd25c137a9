//! A problem in the form that the searches take: independent parts, with time cut into sections and sizes
//! in units.

use std::ops::Range;

use crate::offsets::{Lifetime, gcd};

/// Layers that are taken from beneath a problem. Each costs a pass over it.
const MOST_LAYERS: u32 = 8;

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
        match self.alignment {
            1 => height,
            alignment => (height + alignment - 1) / alignment * alignment,
        }
    }
}

/// Buffers that can be placed without regard to the others. A *section* is a largest set of them that are live together, so
/// two overlap if and only if they share one.
pub struct Part {
    /// By start, and then such that the order of the input does not matter.
    pub blocks: Vec<Block>,
    pub sections: usize,
    /// The bytes beneath it.
    base: u64,
    /// The bytes that every offset is a multiple of, once no buffer can sink further.
    unit: u64,
    /// The most bytes that are live at once, with those beneath it.
    pub lower_bound: u64,
    /// No plan takes fewer bytes, given the padding that alignment needs.
    pub least: u64,
}

/// The parts of a problem, without the buffers that take no room.
pub fn split(buffers: &[Lifetime]) -> Vec<Part> {
    let real = buffers.iter().enumerate().filter(|(_, one)| one.size > 0 && one.lower < one.upper);
    let mut real: Vec<_> = real.collect();
    real.sort_by_key(|(_, one)| one.lower);
    let mut parts = Vec::new();
    split_above(0, &real, MOST_LAYERS, &mut parts);
    parts
}

/// Buffers that overlap all others can lie beneath them, if that keeps the others aligned. Without those, the
/// rest may come apart.
fn split_above(base: u64, buffers: &[(usize, &Lifetime)], layers: u32, parts: &mut Vec<Part>) {
    for run in overlapping_runs(buffers.iter().map(|(_, one)| one.lower..one.upper)) {
        let run = &buffers[run];
        let all = || run.iter().map(|(_, one)| one);
        let (first_end, last_start) = (all().map(|one| one.upper).min(), all().map(|one| one.lower).max());
        let widest = all().map(|one| one.alignment).max().unwrap_or(1);
        let can_peel = layers > 0 && all().all(|one| widest.is_multiple_of(one.alignment));
        let (beneath, rest): (Vec<_>, Vec<_>) = run.iter().partition(|(_, one)| {
            can_peel
                && Some(one.lower) < first_end
                && Some(one.upper) > last_start
                && one.size.is_multiple_of(widest)
        });
        if beneath.is_empty() {
            parts.push(Part::new(base, run));
        } else {
            parts.push(Part::new(base, &beneath));
            split_above(
                base + beneath.iter().map(|(_, one)| one.size).sum::<u64>(),
                &rest,
                layers - 1,
                parts,
            );
        }
    }
}

/// Cuts a list of spans, sorted by start, wherever none reaches across.
pub fn overlapping_runs<T: Ord + Copy>(spans: impl Iterator<Item = Range<T>>) -> Vec<Range<usize>> {
    let (mut runs, mut reach) = (Vec::<Range<usize>>::new(), None);
    for (at, span) in spans.enumerate() {
        match runs.last_mut() {
            Some(run) if Some(span.start) < reach => run.end += 1,
            _ => runs.push(at..at + 1),
        }
        reach = reach.max(Some(span.end));
    }
    runs
}

impl Part {
    fn new(base: u64, buffers: &[(usize, &Lifetime)]) -> Part {
        let all = || buffers.iter().map(|(_, one)| one);
        let step = all().fold(0, |step, one| gcd(step, one.alignment));
        let common = all().fold(0, |common, one| gcd(common, one.size.next_multiple_of(step)));
        let unit = if all().all(|one| common.is_multiple_of(one.alignment)) { common } else { step };

        let (mut blocks, mut changes) = (Vec::new(), Vec::new());
        for (at, &(index, one)) in buffers.iter().enumerate() {
            changes.extend([(one.lower, true, at), (one.upper, false, at)]);
            let (size, alignment) = (one.size.div_ceil(unit) as i64, one.alignment.div_ceil(unit) as i64);
            blocks.push(Block { start: 0, end: 0, size, alignment, bytes: one.size, index });
        }
        changes.sort_unstable();
        let (mut sections, mut was_rising) = (0, false);
        let (mut units, mut most_units, mut bytes, mut most_bytes) = (0, 0, 0, 0);
        for (_, is_birth, at) in changes {
            let block = &mut blocks[at];
            if is_birth {
                block.start = sections;
                (units, bytes) = (units + block.size, bytes + block.bytes);
            } else {
                sections += u32::from(was_rising);
                block.end = sections;
                (units, bytes) = (units - block.size, bytes - block.bytes);
            }
            (most_units, most_bytes, was_rising) = (most_units.max(units), most_bytes.max(bytes), is_birth);
        }
        blocks.sort_by_key(|block| (block.start, block.end, block.bytes, block.alignment));
        // Only the topmost buffer can do without its padding.
        let padding = blocks.iter().map(|block| block.size as u64 * unit - block.bytes).max().unwrap_or(0);
        let least = base + most_bytes.max(most_units as u64 * unit - padding);
        Part { blocks, sections: sections as usize, base, unit, lower_bound: base + most_bytes, least }
    }

    /// An offset in bytes.
    pub fn byte(&self, offset: i64) -> u64 {
        self.base + offset as u64 * self.unit
    }

    /// The bytes that a plan takes.
    pub fn peak(&self, offsets: &[i64]) -> u64 {
        let ends = self.blocks.iter().zip(offsets).map(|(block, &at)| self.byte(at) + block.bytes);
        ends.max().unwrap_or(0)
    }

    /// The unit that a block may reach up to in a plan of `bytes`.
    pub fn ceiling(&self, block: &Block, bytes: u64) -> i64 {
        (bytes as i64 - (self.base + block.bytes) as i64).div_euclid(self.unit as i64) + block.size
    }

    /// Whether only the padding of the topmost block lies between a plan's `peak` and `bytes`.
    pub fn is_within_padding(&self, peak: u64, bytes: u64) -> bool {
        (peak - self.base).div_ceil(self.unit) <= bytes.saturating_sub(self.base).div_ceil(self.unit)
    }

    /// The smallest peak above `bytes` that a plan can have.
    pub fn next_peak(&self, bytes: u64) -> u64 {
        let next =
            |block: &Block| self.byte((self.ceiling(block, bytes) + 1 - block.size).max(0)) + block.bytes;
        self.blocks.iter().map(next).min().unwrap_or(bytes)
    }

    /// The sum of the sections of all blocks.
    pub fn cells(&self) -> usize {
        self.blocks.iter().map(|block| block.sections().len()).sum()
    }

    /// How early each block would like to be placed: long ones first, and large ones by the power `by_size`.
    pub fn preferences(&self, by_size: f32, noise: f32, rng: &mut fastrand::Rng) -> Vec<f32> {
        let prefer = |block: &Block| {
            (block.sections().len() as f32).ln() + by_size * (block.size as f32).ln() + noise * rng.f32()
        };
        self.blocks.iter().map(prefer).collect()
    }
}
