//! Transfers between files and VRAM that do not pass through host memory, as GPUDirect Storage makes them.

use std::os::fd::BorrowedFd;

use crate::{Addr, Result};

/// A file that a [`Storage`] has accepted. It is valid on every device of the same back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StorageFile(pub usize);

/// A vendor's library for such transfers, and the kind of memory that it takes.
///
/// The library calls the driver by itself, on the calling thread. The `unsafe` methods require valid
/// handles, on top of what each one states.
#[allow(clippy::missing_safety_doc)]
pub trait Storage: Send + Sync {
    /// Whether this machine seems set up for it. Asking is quick, and loads nothing.
    fn is_set_up(&self) -> bool;

    /// Offers a file that is open for direct I/O. The first call starts the library, which is slow.
    /// The descriptor must stay open until `detach`.
    unsafe fn attach(&self, file: BorrowedFd<'_>) -> Result<StorageFile>;
    /// Withdraws a file on which no transfer runs.
    unsafe fn detach(&self, file: StorageFile);

    /// Takes `len` bytes of VRAM that can be registered, aligned only to [`BLOCK_ALIGNMENT`].
    fn allocate(&self, len: u64) -> Result<Addr>;
    /// Returns a block of which nothing is registered. It may wait for all the device's work.
    unsafe fn free(&self, block: Addr) -> Result<()>;
    /// Makes a part of a block a buffer. Both numbers are multiples of [`TRANSFER_ALIGNMENT`].
    unsafe fn register(&self, buffer: Addr, len: u64) -> Result<()>;
    /// Undoes `register` for a buffer that no transfer uses.
    unsafe fn deregister(&self, buffer: Addr) -> Result<()>;

    /// Reads up to `len` bytes to the start of a buffer that no work uses, and returns how many.
    /// `len` and `offset` are multiples of [`TRANSFER_ALIGNMENT`].
    unsafe fn read(&self, file: StorageFile, buffer: Addr, len: u64, offset: u64) -> Result<u64>;
    /// Writes as `read` reads.
    unsafe fn write(&self, file: StorageFile, buffer: Addr, len: u64, offset: u64) -> Result<u64>;
}

/// All the alignment that [`Storage::allocate`] promises.
pub const BLOCK_ALIGNMENT: u64 = 256;
/// What addresses, offsets and lengths must be multiples of, for a transfer to be direct.
pub const TRANSFER_ALIGNMENT: u64 = 4096;
