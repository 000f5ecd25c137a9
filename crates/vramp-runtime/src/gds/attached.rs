//! A file that GPUDirect Storage has accepted, and the file's side of its pieces.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vramp_device::storage::{Storage, StorageFile, TRANSFER_ALIGNMENT};
use vramp_device::{Addr, Device};
use vramp_io::File;

use crate::files::Workers;

/// It lives in its [`File`], so each file is offered once, whichever devices read it.
pub(crate) struct Attached {
    device: Arc<dyn Device>,
    handle: StorageFile,
    /// After one failure the file goes through pinned memory, where an error that lasts gets its name.
    has_failed: AtomicBool,
}

impl Attached {
    /// Offers `file`, unless it has been offered before.
    pub(super) fn offer<'a>(file: &'a File, device: &Arc<dyn Device>, workers: &Workers) -> Option<&'a Self> {
        file.attachment().get_or_init(|| {
            let (storage, descriptor) = (device.storage()?, file.direct_fd()?);
            // SAFETY: a file drops its attachment before its descriptors.
            let handle = workers.run(|| unsafe { storage.attach(descriptor) })?.ok()?;
            Some(Box::new(Attached { device: device.clone(), handle, has_failed: AtomicBool::new(false) }))
        });
        Attached::of(file)
    }

    /// What came of an earlier offer, unless a transfer has failed since. It never waits.
    pub fn of(file: &File) -> Option<&Self> {
        let attached: &Attached = file.attachment().get()?.as_ref()?.downcast_ref()?;
        (!attached.has_failed.load(Relaxed)).then_some(attached)
    }

    /// Reads the aligned blocks that hold a range to the start of `buffer`, and says whether it could.
    ///
    /// # Safety
    /// The buffer must be registered with `storage`, idle, and long enough for those blocks.
    pub unsafe fn read(&self, storage: &dyn Storage, buffer: Addr, offset: u64, bytes: u64) -> bool {
        let (start, needed) = (offset - offset % TRANSFER_ALIGNMENT, offset % TRANSFER_ALIGNMENT + bytes);
        // SAFETY: as the caller promises. The last block of a file may come short.
        let read =
            unsafe { storage.read(self.handle, buffer, needed.next_multiple_of(TRANSFER_ALIGNMENT), start) };
        self.note(read.is_ok_and(|read| read >= needed))
    }

    /// Writes whole aligned blocks from the start of `buffer`, and says whether it could.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn write(&self, storage: &dyn Storage, buffer: Addr, offset: u64, bytes: u64) -> bool {
        // SAFETY: as the caller promises.
        self.note(unsafe { storage.write(self.handle, buffer, bytes, offset) } == Ok(bytes))
    }

    fn note(&self, has_worked: bool) -> bool {
        self.has_failed.fetch_or(!has_worked, Relaxed);
        has_worked
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(storage) = self.device.storage() {
            // SAFETY: the handle is its own, and every transfer borrows the file.
            unsafe { storage.detach(self.handle) }
        }
    }
}
