//! The types and constants of `vramp.h`, and the reading of arguments.
#![allow(missing_docs)]

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use crate::{Error, Result};

pub type Status = c_int;
pub type RawStream = *mut c_void;
pub type RawFile = u64;
pub type RawPlan = u64;

pub const VRAMP_OK: Status = 0;
pub const VRAMP_ERROR_INVALID: Status = 1;
pub const VRAMP_ERROR_OUT_OF_MEMORY: Status = 2;
pub const VRAMP_ERROR_UNAVAILABLE: Status = 3;
pub const VRAMP_ERROR_DEVICE: Status = 4;
pub const VRAMP_ERROR_FILE: Status = 5;
pub const VRAMP_ERROR_STATE: Status = 6;
pub const VRAMP_ERROR_INTERNAL: Status = 7;
pub const VRAMP_ERROR_TASK: Status = 8;

pub const VRAMP_FILE_READ: c_int = 0;
pub const VRAMP_FILE_WRITE: c_int = 1;
pub const VRAMP_FILE_CREATE: c_int = 2;

pub const VRAMP_ALL_DEVICES: c_int = -1;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawPart {
    pub address: *mut c_void,
    pub offset: u64,
    pub bytes: u64,
}

/// What vramp holds and has done. Sizes are in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The VRAM budget.
    pub budget_bytes: u64,
    /// The cap on pinned host memory.
    pub host_limit_bytes: u64,
    /// The number of allocations.
    pub allocations: u64,
    /// The sizes of live buffers.
    pub live_bytes: u64,
    /// The most that was live at once.
    pub peak_live_bytes: u64,
    /// The VRAM held.
    pub held_bytes: u64,
    /// The most VRAM held at once.
    pub peak_held_bytes: u64,
    /// The pinned host memory held.
    pub host_bytes: u64,
    /// The most of that at once.
    pub peak_host_bytes: u64,
    /// Buffers that cannot be paged now.
    pub pinned_bytes: u64,
    /// Paged into VRAM.
    pub bytes_in: u64,
    /// Paged out of VRAM.
    pub bytes_out: u64,
    /// Read from disk by the pager.
    pub disk_read_bytes: u64,
    /// Written to disk by the pager.
    pub disk_written_bytes: u64,
    /// The time spent waiting for pages.
    pub stall_seconds: f64,
    /// Graph launches that used an executable again, updated or not.
    pub graph_hits: u64,
    /// Graph launches that needed a new one.
    pub graph_misses: u64,
    /// The hits that changed their executable's parameters.
    pub graph_updates: u64,
    /// Executables that left the graph cache to make room.
    pub graph_evictions: u64,
    /// The nodes in the graph cache.
    pub graph_nodes: u64,
    /// The device and host memory that those are estimated to take.
    pub graph_bytes: u64,
    /// The most of that at once.
    pub peak_graph_bytes: u64,
}

pub(crate) fn null(name: &str) -> Error {
    Error::invalid(format!("`{name}` is NULL; pass a valid pointer"))
}

/// The place for a result, checked before the call has any effect.
///
/// # Safety
/// The pointer must be null, or writable for as long as the result is used.
pub(crate) unsafe fn out<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: as the caller promises.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

/// # Safety
/// The pointer must be null, or a C string that outlives the result.
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or_else(|| null(name))
}

/// # Safety
/// The pointer must be null, or a C string that outlives the result.
pub(crate) unsafe fn name_or_unnamed<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: as the caller promises.
    if pointer.is_null() { "unnamed".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}

/// # Safety
/// The pointer must be null, or the start of `count` items that outlive the result.
pub(crate) unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match (count, pointer.is_null()) {
        (0, _) => Ok(&[]),
        (_, true) => Err(null(name)),
        // SAFETY: as the caller promises.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// Fills the first `size` bytes of a struct of figures, with zeros past those that this version knows.
///
/// # Safety
/// The pointer must be null, or the start of `size` writable bytes.
pub(crate) unsafe fn fill<T>(
    stats: *mut T,
    size: usize,
    name: &str,
    read: impl FnOnce() -> Result<T>,
) -> Result<()> {
    (!stats.is_null()).then_some(()).ok_or_else(|| null("stats"))?;
    if size == 0 || !size.is_multiple_of(size_of::<u64>()) {
        return Err(Error::invalid(format!("{size} is no size of {name}; pass sizeof({name})")));
    }
    let (known, stats) = (read()?, stats.cast::<u8>());
    // SAFETY: as the caller promises.
    unsafe {
        stats.write_bytes(0, size);
        stats.copy_from_nonoverlapping((&raw const known).cast(), size.min(size_of::<T>()));
    }
    Ok(())
}
