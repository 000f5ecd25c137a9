//! Turns one device's allocations and frees, which name addresses, into a [`Trace`], which numbers
//! buffers and streams.

use rustc_hash::FxHashMap;

use super::limits::MAX_LIVE_BYTES;
use super::{Event, PassedOver, Trace};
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
}

impl Builder {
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
            None => return passed_over.unmatched_frees.add(bytes),
        };
        let stream = self.stream(stream);
        self.events.push(Event::Free { buffer, stream });
    }

    pub(super) fn is_live(&self, address: u64) -> bool {
        self.live.contains_key(&address)
    }

    /// The trace, unless it has no events.
    pub(super) fn finish(self) -> Option<Trace> {
        (!self.events.is_empty()).then_some(self.events.into())
    }

    fn stream(&mut self, handle: u64) -> u32 {
        let next = self.streams.len() as u32;
        *self.streams.entry(handle).or_insert(next)
    }
}
