//! The program's reads and writes of files, as work on its queues.

use vramp_device::Stream;
use vramp_io::File;

use super::{Queue, Runtime, Use};
use crate::files::{Files, Holder, Target};
use crate::{Error, Operation, Part, Result};

type Transfer = unsafe fn(&Files, &File, &[Part], &Target<'_>) -> Result<()>;

impl Runtime {
    /// Copies `parts` of a file to the device, after the work now on `queue` and before later work. It
    /// returns once the file has been read, and waits for the queue only when it runs out of staging.
    /// A part past the end of the file or of its buffer is refused before anything is copied. After any
    /// other error, each byte is either the file's or as it was.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing. Parts outside the heap must be memory that the device
    /// can write until the queue has passed the copies. Parts that overlap in memory land in any order.
    pub unsafe fn read_file(&self, file: &File, parts: &[Part], queue: Queue) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.transfer(Files::read, Operation::COPY_IN, file, parts, queue) }
    }

    /// Copies `parts` to a file as the work now on `queue` leaves them, and returns once they are written.
    /// The file grows as needed, and its other bytes stay. After an error, any of the parts may be written.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing. Parts outside the heap must be memory that the device
    /// can read. Parts that overlap in the file land in any order.
    pub unsafe fn write_file(&self, file: &File, parts: &[Part], queue: Queue) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.transfer(Files::write, Operation::COPY_OUT, file, parts, queue) }
    }

    /// Each copy is submitted by itself, so only a few pages have to be in at once.
    unsafe fn transfer(
        &self,
        transfer: Transfer,
        operation: Operation,
        file: &File,
        parts: &[Part],
        queue: Queue,
    ) -> Result<()> {
        parts.iter().try_for_each(|part| self.check_part(part))?;
        // SAFETY: the queue is valid and not capturing, and `submit` puts the heap's bytes in place.
        unsafe {
            let context = self.shared.device.describe_stream(queue.stream)?.context;
            let target = Target {
                holder: Holder::Queue(queue),
                stream: Stream { context, ..queue.stream },
                around: &|bytes, copy| Ok(self.submit(queue, operation, &[Use::Bytes(bytes)], copy)??),
                budget: Some(self),
            };
            transfer(&self.shared.files, file, parts, &target)
        }
    }

    fn check_part(&self, &Part { address, bytes, .. }: &Part) -> Result<()> {
        let is_outside = |end| address != 0 && (end <= self.heap().start || address >= self.heap().end);
        let is_inside = |end| self.find(address).is_some_and(|buffer| end <= buffer.start + buffer.bytes);
        match bytes == 0 || address.checked_add(bytes).is_some_and(|end| is_outside(end) || is_inside(end)) {
            true => Ok(()),
            false => Err(Error::OutOfBounds { address, bytes }),
        }
    }
}
