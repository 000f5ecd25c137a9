//! Reads the SDFG files of DaCe 0.13 to 2.0, and counts their memory. It needs no Python and no device.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.
#![forbid(unsafe_code)]

mod arrays;
mod edit;
mod error;
mod kernels;
pub mod limits;
mod liveness;
mod model;
mod outline;
pub mod pool;
mod read;
mod symbolic;

pub use arrays::{Array, StorageBytes, arrays, by_storage, unused_symbols};
pub use edit::Edit;
pub use error::{Error, Result};
pub use kernels::{Kernel, kernels};
pub use liveness::{Buffer, Liveness, Measure, Memory, Peak, liveness};
pub use model::{Lifetime, Sdfg};
pub use read::read;

/// Values for a program's symbols, by name.
pub type Symbols = std::collections::BTreeMap<String, i64>;
