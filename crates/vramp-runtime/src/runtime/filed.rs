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
}

/// The range of a file behind each buffer.
#[derive(Default)]
pub(super) struct Sources {
    /// By the buffer's offset in the heap.
    all: BTreeMap<u64, Source>,
    /// For each of them that is freed: the work that may still reach it through a missed pointer.
    freed: BTreeMap<u64, Marks>,
}

impl Sources {
    fn add(&mut self, start: u64, source: Source) {
        while let Some((&old, _)) =
            self.all.range(..source.end).next_back().filter(|(_, old)| old.end > start)
        {
            self.remove(old);
        }
        self.all.insert(start, source);
    }

    fn remove(&mut self, start: u64) {
        self.all.remove(&start);
        self.freed.remove(&start);
    }

    #[inline]
    pub fn note_free(&mut self, start: u64, clocks: &Clocks) {
        if let Some(source) = self.all.get_mut(&start) {
            source.mapped = None;
            if clocks.have_passed(self.freed.entry(start).or_insert_with(|| clocks.unfinished())) {
                self.remove(start);
            }
        }
    }

    /// Lets go of the files of freed buffers that no work can reach any more.
    pub fn prune(&mut self, clocks: &Clocks) {
        self.freed.retain(|start, work| {
            let is_done = clocks.have_passed(work);
            if is_done {
                self.all.remove(start);
            }
            !is_done
        });
    }

    /// What fills `extents` of the page at `base`, with addresses that count from there.
    pub fn parts(&self, base: u64, extents: &Extents) -> Vec<(Arc<File>, Part)> {
        let mut parts = Vec::new();
        for (first, end) in extents.iter().map(|extent| (base + extent.start, base + extent.end)) {
            for (&start, source) in self.all.range(..end).rev().take_while(|(_, source)| source.end > first) {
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
        // A program that maps file after file would otherwise run out of descriptors.
        state.prune_sources();
        let heap = Bytes(self.heap().end - self.heap().start);
        let allocation = state.pager.allocate_filed(bytes, account);
        let allocation = allocation.map_err(|_| Error::OutOfAddresses { asked: Bytes(bytes), heap })?;
        let source = Source { end: allocation.start + bytes, file: file.clone(), offset, mapped };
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
