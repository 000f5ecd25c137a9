//! The offsets of a message's bytes, in the order in which they travel: runs, repeated by a few loops.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::Addr;
use vramp_device::strided::{LOOPS, Side};

use crate::{Error, Result};

/// The most runs that no loop describes.
const MOST_RUNS: usize = 1 << 24;
/// No offset or size may reach this, so that sums of a few cannot overflow.
const FARTHEST: u64 = 1 << 58;

/// Where the bytes of a message are. A *position* counts bytes of the message, and an *offset* of memory.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    offset: i64,
    /// As in [`Side`].
    table: Option<Arc<[[u64; 2]]>>,
    size: u64,
    loops: SmallVec<[(u64, i64); LOOPS]>,
}

/// The product of a count and a distance, unless no memory could be that large.
pub fn scaled(count: i64, distance: i64) -> Result<i64> {
    count.checked_mul(distance).filter(|product| product.unsigned_abs() < FARTHEST).ok_or_else(|| {
        Error::unsupported(format_args!(
            "{count} times {distance} bytes is more than any memory; check the count"
        ))
    })
}

impl Layout {
    /// One run.
    pub fn dense(offset: i64, bytes: u64) -> Layout {
        Layout { offset, size: bytes, ..Layout::default() }
    }

    /// The length of the message.
    pub fn bytes(&self) -> u64 {
        self.loops.iter().fold(self.size, |bytes, (count, _)| bytes * count)
    }

    /// The offsets, if they are one run.
    pub fn as_run(&self) -> Option<Range<i64>> {
        (self.table.is_none() && self.loops.is_empty()).then(|| self.offset..self.offset + self.size as i64)
    }

    /// The same bytes, further on.
    pub fn shifted(self, by: i64) -> Layout {
        Layout { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, each `stride` after the last.
    pub fn repeated(mut self, count: i64, stride: i64) -> Result<Layout> {
        if count <= 0 || self.size == 0 {
            return Ok(Layout::default());
        }
        scaled(count, (self.bytes() as i64).max(stride.saturating_abs()))?;
        let is_run = self.as_run().is_some();
        match self.loops.last_mut() {
            _ if count == 1 => {}
            None if is_run && stride == self.size as i64 => self.size *= count as u64,
            Some((inner, step)) if *inner as i64 * *step == stride => *inner *= count as u64,
            _ => self.loops.push((count as u64, stride)),
        }
        if self.loops.len() > LOOPS {
            let (outer, mut runs) = (self.loops.drain(1..).collect(), Runs::default());
            runs.append(&self)?;
            self = Layout { loops: outer, ..runs.finish() };
        }
        Ok(self)
    }

    /// The kernel's form of it, for a buffer at `base`. It must not be empty.
    pub fn side(&self, base: Addr) -> Side<'_> {
        let level = |at| self.loops.get(at).map_or([1, 0], |&(count, stride)| [count, stride as u64]);
        let (base, table) =
            (base.wrapping_add_signed(self.offset), self.table.as_deref().unwrap_or_default());
        Side { base, table, size: self.size, loops: std::array::from_fn(level) }
    }

    /// Offsets that cover all its bytes.
    pub fn span(&self) -> Range<i64> {
        if self.size == 0 { self.offset..self.offset } else { self.bounds(0..self.bytes()).0 }
    }

    /// Offsets that cover some positions, and a good position to cut them at unless they are one run.
    pub fn bounds(&self, positions: Range<u64>) -> (Range<i64>, Option<u64>) {
        let (mut first, mut last) = (positions.start, positions.end - 1);
        let (mut base, mut inner) = (self.offset, self.bytes());
        for (level, &(count, stride)) in self.loops.iter().enumerate().rev() {
            inner /= count;
            let (low, high) = (first / inner, last / inner);
            if low != high {
                let widen = |span: Range<i64>, a: i64, b: i64| span.start + a.min(b)..span.end + a.max(b);
                let one = self.loops[..level]
                    .iter()
                    .fold(self.in_item(0, self.size - 1).0, |span, &(count, stride)| {
                        widen(span, 0, (count - 1) as i64 * stride)
                    });
                let cut = positions.start + ((low + high).div_ceil(2) * inner - first);
                return (widen(one, base + low as i64 * stride, base + high as i64 * stride), Some(cut));
            }
            (base, first, last) = (base + low as i64 * stride, first % inner, last % inner);
        }
        let (span, cut) = self.in_item(first, last);
        (base + span.start..base + span.end, cut.map(|cut| positions.start + (cut - first)))
    }

    fn in_item(&self, first: u64, last: u64) -> (Range<i64>, Option<u64>) {
        let table = self.table.as_deref().unwrap_or(&[[0, 0]]);
        let [low, high] = [first, last].map(|at| table.partition_point(|&[start, _]| start <= at) - 1);
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for run in low..=high {
            let ([start, offset], end) = (table[run], if run == high { last + 1 } else { table[run + 1][0] });
            least = least.min(offset as i64 + first.saturating_sub(start) as i64);
            most = most.max(offset as i64 + (end - start) as i64);
        }
        (least..most, (low != high).then(|| table[(low + high).div_ceil(2)][0]))
    }
}

/// Builds a layout run by run.
#[derive(Default)]
pub struct Runs {
    table: Vec<[u64; 2]>,
    size: u64,
}

impl Runs {
    pub fn push(&mut self, offset: u64, bytes: u64) -> Result<()> {
        if self.table.last().is_none_or(|&[start, last]| last.wrapping_add(self.size - start) != offset) {
            if self.table.len() == MOST_RUNS {
                return Err(Error::unsupported(format_args!(
                    "a datatype on device memory can have {MOST_RUNS} irregular blocks, and this has more; send it in parts"
                )));
            }
            self.table.push([self.size, offset]);
        }
        self.size += bytes;
        Ok(())
    }

    pub fn append(&mut self, layout: &Layout) -> Result<()> {
        let end = self.size + layout.bytes();
        let mut runs = (layout.size > 0).then(|| layout.side(0).runs_from(0)).into_iter().flatten();
        while self.size < end
            && let Some((offset, bytes)) = runs.next()
        {
            self.push(offset, bytes)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Layout {
        match self.table[..] {
            [] => Layout::default(),
            [[_, offset]] => Layout::dense(offset as i64, self.size),
            _ => Layout { table: Some(self.table.into()), size: self.size, ..Layout::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A layout of random runs and loops, and the offset of each of its bytes.
    fn random(rng: &mut fastrand::Rng) -> Result<(Layout, Vec<i64>)> {
        let (mut runs, mut model) = (Runs::default(), Vec::new());
        for _ in 0..rng.u32(1..4) {
            let (offset, bytes) = (rng.i64(-6..6), rng.i64(1..4));
            runs.push(offset as u64, bytes as u64)?;
            model.extend(offset..offset + bytes);
        }
        let mut layout = runs.finish();
        for _ in 0..rng.u32(0..8) {
            let (count, stride) = (rng.i64(1..4), rng.i64(-8..9));
            layout = layout.repeated(count, stride)?;
            model = (0..count).flat_map(|at| model.iter().map(move |offset| offset + at * stride)).collect();
        }
        Ok((layout, model))
    }

    #[test]
    fn runs_bounds_and_cuts_agree_with_a_list_of_offsets() -> Result<()> {
        for seed in 0..2000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (layout, model) = random(rng)?;
            assert_eq!(layout.bytes(), model.len() as u64, "seed {seed}");
            let start = rng.u64(0..layout.bytes());
            let end = rng.u64(start + 1..=layout.bytes());
            let part = &model[start as usize..end as usize];
            let runs =
                layout.side(0).runs_from(start).flat_map(|(at, len)| at as i64..at as i64 + len as i64);
            assert_eq!(runs.take(part.len()).collect::<Vec<_>>(), part, "seed {seed}");
            let ((span, cut), whole) = (layout.bounds(start..end), layout.span());
            assert!(part.iter().all(|offset| span.contains(offset)), "seed {seed}");
            assert!(whole.start <= span.start && span.end <= whole.end, "seed {seed}");
            assert!(model.contains(&whole.start) && model.contains(&(whole.end - 1)), "seed {seed}");
            match cut {
                Some(cut) => assert!(start < cut && cut < end, "seed {seed}"),
                None => assert_eq!(span.collect::<Vec<_>>(), part, "seed {seed}"),
            }
        }
        Ok(())
    }

    #[test]
    fn a_count_past_any_memory_is_refused() {
        assert!(Layout::dense(0, 8).repeated(i64::MAX, 8).is_err());
    }
}
