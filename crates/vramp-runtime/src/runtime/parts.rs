//! Naming bytes that were live once, and may have been freed since.

use std::ops::Range;

use vramp_device::Addr;
use vramp_plan::pager::BufferInfo;

use super::{Runtime, Use};

impl Runtime {
    /// Adds to `uses` the parts of `ranges` that lie in live buffers.
    pub fn live_parts(&self, ranges: &[Range<Addr>], uses: &mut Vec<Use>) {
        let (memory, pager) = (&self.shared.memory, &self.shared.lock().pager);
        for range in ranges.iter().filter(|range| self.heap().contains(&range.start)) {
            let (start, end) = (memory.offset(range.start), memory.offset(range.end));
            let part_in = |buffer: BufferInfo| {
                let part = start.max(buffer.start)..end.min(buffer.start + buffer.bytes);
                (!part.is_empty()).then(|| Use::Bytes(memory.address(part.start)..memory.address(part.end)))
            };
            match pager.find(start).filter(|buffer| end <= buffer.padded_end()) {
                Some(buffer) => uses.extend(part_in(buffer)),
                None => uses.extend(pager.live_buffers().filter_map(part_in)),
            }
        }
    }
}
