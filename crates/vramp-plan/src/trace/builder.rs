//! Turns one device's allocations and frees, which name addresses, into a [`Trace`], which numbers
//! buffers and streams.

use rustc_hash::FxHashMap;

use super::journal::Scribe;
use super::limits::MAX_LIVE_BYTES;
use super::{Change, Event, Journal, PassedOver, Trace};
use crate::size::Bytes;

struct Block {
    buffer: u32,
    bytes: u64,
    stream: u32,
}

/// A trace in the making. The limit on a file's size keeps its numbers within 32 bits.
#[derive(Default)]
pub(super) struct Builder {
    events: Vec<Event>,
    allocations: u32,
    live: FxHashMap<u64, Block>,
    /// The live zero-sized buffers at the null address, which may be many.
    null: Vec<u32>,
    live_bytes: u64,
    streams: FxHashMap<u64, u32>,
    /// Present if a journal is wanted too.
    pub(super) scribe: Option<Box<Scribe>>,
}

impl Builder {
    pub(super) fn new(with_journal: bool) -> Builder {
        Builder { scribe: with_journal.then(Box::default), ..Builder::default() }
    }

    /// Adds an allocation, or says why none like it can have happened.
    pub(super) fn allocate(
        &mut self,
        address: u64,
        bytes: u64,
        stream: u64,
        passed_over: &mut PassedOver,
    ) -> Result<(), String> {
        if let Some(old) = self.live.remove(&address) {
            passed_over.missing_frees.add(old.bytes);
            self.live_bytes -= old.bytes;
            self.events.push(Event::Free { buffer: old.buffer, stream: old.stream });
            self.write(|scribe| scribe.free(old.buffer));
        }
        if bytes > MAX_LIVE_BYTES - self.live_bytes {
            return Err(format!(
                "{bytes} more bytes pass the limit of {} live at once",
                Bytes(MAX_LIVE_BYTES)
            ));
        }
        let (buffer, stream) = (self.allocations, self.stream(stream));
        if (address, bytes) == (0, 0) {
            self.null.push(buffer);
        } else {
            self.live.insert(address, Block { buffer, bytes, stream });
        }
        self.allocations += 1;
        self.live_bytes += bytes;
        self.events.push(Event::Allocate { bytes, stream });
        self.write(|scribe| scribe.allocate(address, bytes));
        Ok(())
    }

    /// Adds a free. `bytes` matters only if the block was never allocated.
    pub(super) fn free(&mut self, address: u64, bytes: u64, stream: u64, passed_over: &mut PassedOver) {
        let buffer = match self.live.remove(&address) {
            Some(block) => {
                self.live_bytes -= block.bytes;
                block.buffer
            }
            None if (address, bytes) == (0, 0) => match self.null.pop() {
                Some(buffer) => buffer,
                None => return, // Freeing a null pointer does nothing.
            },
            None => {
                self.write(|scribe| scribe.free_older(address, bytes));
                return passed_over.unmatched_frees.add(bytes);
            }
        };
        let stream = self.stream(stream);
        self.events.push(Event::Free { buffer, stream });
        self.write(|scribe| scribe.free(buffer));
    }

    /// Adds an allocation that failed.
    pub(super) fn fail(&mut self, bytes: u64, passed_over: &mut PassedOver) {
        passed_over.failed_allocations.add(bytes);
        self.write(|scribe| scribe.note(Change::Fail(bytes)));
    }

    /// The live buffer that starts at `address`.
    pub(super) fn buffer_at(&self, address: u64) -> Option<u32> {
        self.live.get(&address).map(|block| block.buffer)
    }

    /// The trace, unless it has no events, and its journal if one is wanted.
    pub(super) fn finish(self) -> Option<(Trace, Option<Journal>)> {
        (!self.events.is_empty()).then(|| (self.events.into(), self.scribe.map(|scribe| scribe.finish())))
    }

    fn write(&mut self, entry: impl FnOnce(&mut Scribe)) {
        if let Some(scribe) = &mut self.scribe {
            entry(scribe);
        }
    }

    fn stream(&mut self, handle: u64) -> u32 {
        let next = self.streams.len() as u32;
        *self.streams.entry(handle).or_insert(next)
    }
}
