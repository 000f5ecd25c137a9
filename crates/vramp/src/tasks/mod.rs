//! Tasks declare the data that they read and write. vramp runs them as if in the order of their
//! submission, overlaps those that are independent, picks their devices and moves their data.
//!
//! ```
//! # vramp::configure("backend", "cpu")?;
//! let tasks = vramp::Tasks::new()?;
//! let x = tasks.register("x", vec![1.0f32, 2.0, 3.0])?;
//! let y = tasks.temporary::<f32>("y", 3)?;
//! tasks.task("double").run((x.read(), y.write()), |_frame, (x, mut y)| {
//!     // On a GPU: unsafe { launch(_frame.stream(), x.as_ptr(), y.as_mut_ptr(), y.len()) }
//!     y.as_mut_slice()?.iter_mut().zip(x.as_slice()?).for_each(|(y, x)| *y = 2.0 * x);
//!     Ok(())
//! })?;
//! tasks.host("show").run(y.read(), |y| Ok(println!("{y:?}")))?;
//! assert_eq!(y.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), vramp::Error>(())
//! ```
//!
//! A body runs later, on one of vramp's threads. If it returns an error or panics, what it was to write
//! is spoilt until it is overwritten, tasks that read that are skipped, and [`Tasks::wait`] names it.
//! A body may own and drop [`Data`], but its other calls on its own [`Tasks`] fail.

mod access;
mod allocator;
mod body;
mod data;
mod queue;
mod scope;
mod task;
mod view;

pub use access::{Accesses, Read, Write};
pub use allocator::HostAllocator;
pub use bytemuck::Pod;
pub use data::Data;
pub use queue::Tasks;
pub use scope::{Scope, ScopeBuilder, ScopeTask};
pub use task::{HostTask, Task};
pub use view::{DeviceSlice, DeviceSliceMut, Frame};

pub use crate::stats::TaskStats;

/// What a body returns. `?` and `into` turn any error or text into its failure.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;
