//! Files on disk, with no knowledge of devices: the program's own files, and spill files for pages.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

mod cache;
mod channel;
mod error;
pub mod faults;
mod file;
mod ring;
mod spill;

pub use error::{Cause, Error, Result};
pub use file::{Access, Attachment, File, Mapped, Writing};
pub use spill::SpillFile;

/// What direct I/O needs its offsets, lengths and addresses to be multiples of.
pub const ALIGN: u64 = 4096;
