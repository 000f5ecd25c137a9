//! GPU buffers that keep one address for life, within a VRAM budget, paged to host memory and disk.
//!
//! ```
//! vramp::configure("backend", "cpu")?; // or leave it out, on a GPU
//! vramp::configure("vram", "16MiB")?;
//! let device = vramp::Device::new(0)?;
//! let mut buffer = device.default_stream().alloc(24 << 20)?;
//!
//! buffer.upload(0, &vec![7; 24 << 20])?;
//! let mut first = [0; 4];
//! buffer.download(0, &mut first)?;
//! assert_eq!(first, [7; 4]);
//! assert!(device.stats()?.peak_held_bytes <= 16 << 20);
//! # Ok::<(), vramp::Error>(())
//! ```
//!
//! Under `vramp run`, this crate and the program's own CUDA allocations share one runtime, and vramp
//! brings in the buffers that each kernel names. Without it, kernels need a [`Pin`].
//!
//! Or declare what each kernel reads and writes, and leave the rest to [`tasks`].

mod block;
mod buffer;
mod device;
mod error;
mod file;
mod graph_cache;
mod reduce;
mod stats;
mod stream;
pub mod tasks;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

pub use block::Block;
pub use buffer::{Buffer, Pin};
pub use device::Device;
pub use error::{Error, ErrorKind, Result};
use error::{check, get};
pub use file::{File, Part};
pub use reduce::{Op, Type};
pub use stats::Stats;
pub use stream::Stream;
#[doc(inline)]
pub use tasks::{Data, Tasks};
use vramp_capi as c;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

/// Sets `vram`, `host`, `disk`, `policy`, `graph_cache`, `backend` or `devices`, before any device has
/// started. Values are written as for `vramp run`, whose own flags win. `backend` is `cuda`, `hip` or `cpu`,
/// and `devices` lists the GPU of each device, such as `0,0,1`.
///
/// ```
/// let error = vramp::configure("vram", "lots").unwrap_err();
/// assert_eq!(error.kind(), vramp::ErrorKind::Invalid);
/// ```
pub fn configure(key: &str, value: impl AsRef<OsStr>) -> Result<()> {
    let (key, value) = (c_string(key.as_ref())?, c_string(value.as_ref())?);
    // SAFETY: both are C strings.
    check(unsafe { c::vramp_configure(key.as_ptr(), value.as_ptr()) })
}

/// The version of the runtime in use, which under `vramp run` is the command's.
pub fn version() -> String {
    // SAFETY: it is a static C string.
    unsafe { copied(c::vramp_version()) }
}

/// `"cuda"`, `"hip"` or `"cpu"`.
pub fn backend() -> Result<String> {
    // SAFETY: the call gives a static C string.
    unsafe { get(|name| c::vramp_backend(name)).map(|name| copied(name)) }
}

/// Whether vramp sees the program's kernels, as under `vramp run`, so that they need no [`Pin`].
pub fn sees_launches() -> Result<bool> {
    // SAFETY: the call only writes its result.
    unsafe { get(|sees| c::vramp_sees_launches(sees)) }.map(|sees| sees != 0)
}

/// The figures of all devices that have started, added up.
pub fn stats() -> Result<Stats> {
    device::stats_of(c::VRAMP_ALL_DEVICES)
}

/// Those figures and more, as `vramp run --stats` writes them.
pub fn stats_json() -> Result<String> {
    device::json_of(c::VRAMP_ALL_DEVICES)
}

fn c_string(text: &OsStr) -> Result<CString> {
    CString::new(text.as_bytes()).map_err(|_| Error::invalid(format!("{text:?} holds a NUL; take it out")))
}

/// # Safety
/// `text` must be a C string.
unsafe fn copied(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
