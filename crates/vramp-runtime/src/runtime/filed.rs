//! File-backed buffers, and the files that their pages are filled from.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramp_device::Addr;
use vramp_io::{File, Mapped};
use vramp_plan::order::{Clocks, Marks};
use vramp_plan::pager::Extents;
use vramp_plan::size::Bytes;

use super::Runtime;
use crate::{Error, Part, Result};

struct Source {
    end: u64,
    file: Arc<File>,
    offset: u64,
    mapped: Option<Mapped>,
    /// Once the buffer is freed: the work that may still reach it through a missed pointer.
    freed_after: Option<Marks>,
}

/// The range of a file behind each buffer, by the buffer's offset in the heap.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<u64, Source>);

impl Sources {
    fn add(&mut self, start: u64, source: Source) {
        while let Some((&old, _)) = self.0.range(..source.end).next_back().filter(|(_, old)| old.end > start)
        {
            self.0.remove(&old);
        }
        self.0.insert(start, source);
    }

    #[inline]
    pub fn note_free(&mut self, start: u64, clocks: &Clocks) {
        if let Some(source) = self.0.get_mut(&start) {
            source.mapped = None;
            let work = source.freed_after.get_or_insert_with(|| clocks.unfinished());
            if clocks.have_passed(work) {
                self.0.remove(&start);
            }
        }
    }

    /// Lets go of the files of freed buffers that no work can reach any more.
    pub fn prune(&mut self, clocks: &Clocks) {
        self.0.retain(|_, source| source.freed_after.as_ref().is_none_or(|work| !clocks.have_passed(work)));
    }

    /// What fills `extents` of the page at `base`, with addresses that count from there.
    pub fn parts(&self, base: u64, extents: &Extents) -> Vec<(Arc<File>, Part)> {
        let mut parts = Vec::new();
        for (first, end) in extents.iter().map(|extent| (base + extent.start, base + extent.end)) {
            for (&start, source) in self.0.range(..end).rev().take_while(|(_, source)| source.end > first) {
                let from = start.max(first);
                let (offset, bytes) = (source.offset + (from - start), source.end.min(end) - from);
                parts.push((source.file.clone(), Part { address: from - base, offset, bytes }));
            }
        }
        parts.sort_unstable_by_key(|(_, part)| part.address);
        parts
    }
}

impl Runtime {
    /// Allocates a buffer, for any work, whose home is `bytes` of `file` from `offset`. It loads at first
    /// use, and takes no host memory unless it is changed. Changes never reach the file.
    pub fn map_file(&self, file: &Arc<File>, offset: u64, bytes: u64, account: u32) -> Result<Addr> {
        if bytes == 0 {
            return Err(Error::BadAllocation { bytes, align: 1 });
        }
        file.check_range(offset, bytes)?;
        let mapped = Some(file.map()?);
        self.shared.files.expect_fills(file, Part { address: 0, offset, bytes }, self);
        // Launches must name their buffers from now on, since not all are in place.
        self.wake();
        let (shared, _visit) = (&*self.shared, self.shared.visit());
        let state = &mut shared.lock();
        state.poll_streams(&*shared.device)?;
        let heap = Bytes(self.heap().end - self.heap().start);
        let allocation = state.pager.allocate_filed(bytes, account);
        let allocation = allocation.map_err(|_| Error::OutOfAddresses { asked: Bytes(bytes), heap })?;
        let source =
            Source { end: allocation.start + bytes, file: file.clone(), offset, mapped, freed_after: None };
        state.sources.add(allocation.start, source);
        let backed = allocation.request.map_or(Ok(()), |request| shared.fulfil(state, request, None));
        if let Err(error) = backed {
            _ = state.free_buffer(allocation.start, None, &Marks::default());
            return Err(error);
        }
        state.charge(account, bytes);
        shared.note_allocation(&state.pager, allocation.start, None);
        Ok(shared.memory.address(allocation.start))
    }
}
