//! vramp's C interface, which `include/vramp.h` documents.
//!
//! A process may hold several copies of this code: in the preload, in `libvramp.so`, and in a Rust
//! program. If the preload is there, the others forward every call to it.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

#[macro_use]
mod export;

mod abi;
mod alone;
mod budget;
mod buffers;
mod callbacks;
mod data;
pub mod devices;
mod dlpack;
mod error;
pub mod figures;
mod files;
mod graphs;
mod handles;
pub mod host;
mod plans;
mod queues;
mod raw_stats;
mod reduce;
pub mod seen;
pub mod setup;
mod streams;
mod task_abi;
mod tasks;

pub use abi::*;
pub use alone::stop;
pub use budget::*;
pub use buffers::*;
pub use data::*;
pub use devices::{on_gpus, vramp_backend, vramp_device_count, vramp_device_ordinal, vramp_sees_launches};
pub use error::{Error, Result, vramp_last_error};
pub use export::vramp_version;
pub use files::*;
pub use graphs::*;
pub use plans::*;
pub use queues::{
    has_tasks_on, vramp_tasks_create, vramp_tasks_destroy, vramp_tasks_get_stats, vramp_tasks_wait,
};
pub use raw_stats::{RawStats, RawTaskStats};
pub use reduce::{Op, Type, vramp_reduce};
pub use setup::vramp_configure;
pub use streams::{vramp_stream_create, vramp_stream_destroy, vramp_stream_synchronize};
pub use task_abi::*;
pub use tasks::*;
