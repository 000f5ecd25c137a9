//! Streams from a pool, and copies on them that page the heap in windows.

use std::cell::Cell;

use parking_lot::Mutex;
use vramp_capi::devices::Device;
use vramp_capi::seen;
use vramp_device::{Addr, Stream};
use vramp_runtime::{Operation, Queue, Use, without_signals};

use super::{Pinned, generation, pool_of};
use crate::Result;

/// One piece of work names at most this share of the budget on each side.
const WINDOWS_PER_BUDGET: u64 = 4;
/// Work of up to this size fits any budget, which then need not be looked up.
const SMALLEST_WINDOW: u64 = 1 << 20;
const RELAY_BYTES: u64 = 8 << 20;

static POOLS: Mutex<Vec<(u64, Vec<Stream>)>> = Mutex::new(Vec::new());

/// A stream that is ordered against no other. It goes back to its pool when dropped.
pub struct Lane {
    /// Its device.
    pub device: &'static Device,
    /// The stream, as the runtime knows it.
    pub queue: Queue,
    generation: u64,
    is_copying: Cell<bool>,
}

impl Lane {
    /// Takes a stream, once the program's work on the default streams has had its effect. Programs count
    /// on that, since Open MPI copies on a blocking stream.
    pub fn take(device: &'static Device) -> Result<Lane> {
        device.backend.await_default_streams()?;
        let idle = pool_of(&mut POOLS.lock(), device).pop();
        let stream = idle.map_or_else(|| without_signals(|| device.backend.create_work_stream()), Ok);
        let queue = stream?.into();
        Ok(Lane { device, queue, generation: generation(device), is_copying: Cell::new(false) })
    }

    /// The most bytes of one buffer that a piece of work should name, out of `wanted`.
    pub fn window(&self, wanted: u64) -> u64 {
        if wanted <= SMALLEST_WINDOW {
            return wanted.max(1);
        }
        let share = self.device.runtime.stats().budget_bytes / WINDOWS_PER_BUDGET;
        1 << share.max(SMALLEST_WINDOW).ilog2()
    }

    /// Queues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// The ranges must be disjoint, and stay valid until the lane has finished.
    pub unsafe fn copy(&self, to: Addr, from: Addr, bytes: u64) -> Result<()> {
        let heaps = [to, from].map(seen::heap_at);
        if heaps.iter().flatten().any(|&owner| !std::ptr::eq(owner, self.device)) {
            // SAFETY: as the caller promises.
            return unsafe { self.relay([to, from], heaps.map(|owner| owner.unwrap_or(self.device)), bytes) };
        }
        let operation = match heaps {
            [Some(_), None] => Operation::COPY_IN,
            [None, Some(_)] => Operation::COPY_OUT,
            _ => Operation::COPY_WITHIN,
        };
        let window = self.window(bytes);
        for at in (0..bytes).step_by(window as usize) {
            let (to, from, len) = (to + at, from + at, window.min(bytes - at));
            let uses = [Use::Bytes(to..to + len), Use::Bytes(from..from + len)];
            // SAFETY: the runtime keeps what is in its heap mapped, and the caller the rest.
            self.submit(operation, &uses, |stream| unsafe {
                self.device.backend.copy(to, from, len, stream)
            })?;
        }
        Ok(())
    }

    /// Has `enqueue` put work that names `uses` on the stream.
    pub fn submit(
        &self,
        operation: Operation,
        uses: &[Use],
        enqueue: impl FnOnce(Stream) -> vramp_device::Result<()>,
    ) -> Result<()> {
        self.is_copying.set(true);
        // SAFETY: the stream is the lane's own, and is never captured.
        let queued =
            unsafe { self.device.runtime.submit(self.queue, operation, uses, || enqueue(self.queue.stream)) };
        Ok(queued??)
    }

    /// Copies through the host, since one device need not be able to address the heap of another.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn relay(&self, [to, from]: [Addr; 2], owners: [&'static Device; 2], bytes: u64) -> Result<()> {
        self.finish()?;
        let between = Pinned::take(self.device, bytes.min(RELAY_BYTES))?;
        let (writer, reader) = (Lane::take(owners[0])?, Lane::take(owners[1])?);
        for at in (0..bytes).step_by(RELAY_BYTES as usize) {
            let len = RELAY_BYTES.min(bytes - at);
            // SAFETY: each copy ends before the next starts.
            unsafe {
                reader.copy(between.address, from + at, len).and_then(|()| reader.finish())?;
                writer.copy(to + at, between.address, len).and_then(|()| writer.finish())?;
            }
        }
        Ok(())
    }

    /// Waits for all its work.
    pub fn finish(&self) -> Result<()> {
        self.is_copying.set(false);
        // SAFETY: the stream is the lane's own.
        Ok(unsafe { self.device.backend.synchronize(self.queue.stream) }?)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if self.generation == generation(self.device) {
            // After an error, the memory of its copies is about to be given up.
            if self.is_copying.get() {
                _ = self.finish();
            }
            pool_of(&mut POOLS.lock(), self.device).push(self.queue.stream);
        }
    }
}
