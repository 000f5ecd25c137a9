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

/// Reads a `vramp_{name}` of `size` bytes, which may be a later version's. The second result fails if that
/// sets fields which this one lacks.
///
/// # Safety
/// The pointer must be null, or the start of `size` bytes that outlive the result.
#[inline]
pub(crate) unsafe fn sized<'a, T>(pointer: *const T, size: usize, name: &str) -> Result<(&'a T, Result<()>)> {
    /// No later version's struct is larger.
    const LARGEST: usize = 4096;
    if !(size_of::<T>()..=LARGEST).contains(&size) {
        return Err(Error::invalid(format!("{size} is no size of vramp_{name}; pass sizeof(vramp_{name})")));
    }
    // SAFETY: as the caller promises.
    let (given, newer) = unsafe {
        let given = pointer.as_ref().ok_or_else(|| null(name))?;
        (given, std::slice::from_raw_parts(pointer.add(1).cast::<u8>(), size - size_of::<T>()))
    };
    let known = newer.iter().all(|&byte| byte == 0).then_some(()).ok_or_else(|| {
        let text =
            format!("this {name} sets fields that only a later vramp knows; upgrade vramp, or leave them 0");
        Error::Refused(VRAMP_ERROR_UNAVAILABLE, text)
    });
    Ok((given, known))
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
