//! A copy between two strided sequences of bytes, which gathers, scatters or does both.

use std::ops::Range;

use crate::{Addr, Kernel};

/// How many loops a side can have.
pub const LOOPS: usize = 4;
const SIDE_WORDS: usize = 4 + 2 * LOOPS;
/// How many arguments the kernel takes.
pub const WORDS: usize = 2 * SIDE_WORDS + 3;

/// Its arguments come from [`arguments`].
pub static KERNEL: Kernel = Kernel {
    name: "vramp_strided",
    source: &[include_str!("../kernels/strided.cu")],
    ptx: include_str!("../kernels/strided.ptx"),
    cpu: run,
};

/// A sequence of bytes: one item, repeated by nested loops. Offsets and strides wrap, so may be negative.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    /// What offsets count from.
    pub base: Addr,
    /// Each run of an item, as its position in the item and its offset. With none, the item is one run.
    pub table: &'a [[u64; 2]],
    /// The bytes in an item, above 0.
    pub size: u64,
    /// Counts and strides, innermost first. A loop that is not needed has a count of 1.
    pub loops: [[u64; 2]; LOOPS],
}

impl<'a> Side<'a> {
    /// The address and the length of each run from `position` on. It starts again at the end.
    pub fn runs_from(self, position: u64) -> impl Iterator<Item = (Addr, u64)> + 'a {
        let table = if self.table.is_empty() { &[[0, 0]] } else { self.table };
        let (mut item, mut within, mut base) = (position / self.size, position % self.size, self.base);
        let mut indices = self.loops.map(|[count, stride]| {
            let index = item % count;
            (item, base) = (item / count, base.wrapping_add(index.wrapping_mul(stride)));
            index
        });
        let mut run = table.partition_point(|&[start, _]| start <= within) - 1;
        std::iter::repeat_with(move || {
            let ([start, offset], end) = (table[run], table.get(run + 1).map_or(self.size, |next| next[0]));
            let found = (base.wrapping_add(offset).wrapping_add(within - start), end - within);
            (run, within) = (run + 1, end);
            if run == table.len() {
                (run, within) = (0, 0);
                for (index, [count, stride]) in indices.iter_mut().zip(self.loops) {
                    (*index, base) = (*index + 1, base.wrapping_add(stride));
                    if *index < count {
                        break;
                    }
                    (*index, base) = (0, base.wrapping_sub(count.wrapping_mul(stride)));
                }
            }
            found
        })
    }

    /// Has every bit that is set in any of its addresses' terms or its lengths.
    pub fn bits(&self) -> u64 {
        let terms = self.table.as_flattened().iter().copied().chain(self.loops.map(|[_, stride]| stride));
        terms.fold(self.base | self.size, |all, term| all | term)
    }

    fn words(&self) -> impl Iterator<Item = u64> {
        let head = [self.base, self.table.as_ptr() as Addr, self.table.len() as u64, self.size];
        head.into_iter().chain(self.loops.into_iter().flatten())
    }

    /// # Safety
    /// The words must be a side's, whose table is still there.
    unsafe fn of_words(words: &[u64]) -> Self {
        // SAFETY: as the caller promises.
        let table = unsafe { std::slice::from_raw_parts(words[1] as *const [u64; 2], words[2] as usize) };
        let loops = std::array::from_fn(|level| [words[4 + 2 * level], words[5 + 2 * level]]);
        Side { base: words[0], table, size: words[3], loops }
    }
}

/// The arguments that copy `positions` of `from` to the same of `to`, and how many threads that can use.
/// The device must be able to read both tables, and `bits` must have both sides' [bits](Side::bits).
pub fn arguments(to: &Side, from: &Side, positions: Range<u64>, bits: u64) -> (Vec<u64>, u64) {
    let width = 1 << (bits | positions.start | positions.end | 16).trailing_zeros();
    let words = to.words().chain(from.words()).chain([positions.start, positions.end, width]);
    (words.collect(), (positions.end - positions.start) / width)
}

/// Does the kernel's work on this thread.
///
/// # Safety
/// The host must be able to use the bytes at `positions` of both sides.
pub unsafe fn on_host(to: Side, from: Side, positions: Range<u64>) {
    let (mut targets, mut sources) = (to.runs_from(positions.start), from.runs_from(positions.start));
    let (mut target, mut source, mut left) = ((0, 0), (0, 0), positions.end - positions.start);
    while left > 0 {
        if target.1 == 0 {
            target = targets.next().expect("runs never end");
        }
        if source.1 == 0 {
            source = sources.next().expect("runs never end");
        }
        let len = left.min(target.1).min(source.1);
        // SAFETY: as the caller promises.
        unsafe { std::ptr::copy(source.0 as *const u8, target.0 as *mut u8, len as usize) };
        (target, source, left) =
            ((target.0 + len, target.1 - len), (source.0 + len, source.1 - len), left - len);
    }
}

unsafe fn run(args: &[u64]) {
    let &[start, end, _] = &args[2 * SIDE_WORDS..] else {
        panic!("the copy takes two sides and three words")
    };
    // SAFETY: the launcher keeps the tables and the bytes mapped.
    unsafe { on_host(Side::of_words(args), Side::of_words(&args[SIDE_WORDS..]), start..end) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gather_follows_runs_and_backward_loops_from_any_position() {
        let (source, mut packed): (Vec<u8>, _) = ((0..64).collect(), [0u8; 12]);
        let (once, back) = ([1, 0], -10i64 as u64);
        let loops = [[2, back], [2, 20], once, once];
        let from = Side { base: source.as_ptr() as Addr + 10, table: &[[0, 4], [2, 0]], size: 3, loops };
        let to = Side { base: packed.as_mut_ptr() as Addr, table: &[], size: 12, loops: [once; LOOPS] };
        // SAFETY: both sides lie in their arrays.
        unsafe { (KERNEL.cpu)(&arguments(&to, &from, 1..11, to.bits() | from.bits()).0) };
        assert_eq!(packed, [0, 15, 10, 4, 5, 0, 34, 35, 30, 24, 25, 0]);
    }
}
