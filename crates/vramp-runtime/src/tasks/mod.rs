//! Tasks that declare their data. The program's threads check and queue them; one dispatcher thread
//! orders them, moves their data and runs their bodies.

mod chains;
mod copies;
mod datum;
mod dispatch;
mod foresight;
mod job;
mod queue;
mod room;
mod run;
mod scope;
mod streams;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

pub use queue::Tasks;
use smallvec::SmallVec;
use vramp_device::{Addr, Stream};
pub use vramp_plan::tasks::Access;

use crate::Runtime;

/// One of the devices that tasks run on.
#[derive(Clone)]
pub struct Member {
    /// Its runtime.
    pub runtime: Arc<dyn Deref<Target = Runtime> + Send + Sync>,
    /// A bit for each member that it can copy from directly.
    pub peers: u64,
    /// Whether bodies do their work then and there, on worker threads, instead of queuing it on a stream.
    pub bodies_block: bool,
}

/// Some data. No number is 0, or used twice in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataId(pub u64);

/// A scope of tasks that runs as one graph. Likewise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphId(pub u64);

/// Where data is kept in host memory.
pub enum Home {
    /// In vramp's own, and only when it has to be.
    Temporary,
    /// In this memory of the program's, which holds its first bytes.
    Registered(Addr),
    /// In memory from this allocator, and only when it has to be.
    Callbacks(Box<dyn HostAllocator>),
}

/// The program's own source of host memory for some data. It is called on the dispatcher.
pub trait HostAllocator: Send {
    /// Memory of `bytes`, if there is any.
    fn allocate(&mut self, bytes: u64) -> Option<Addr>;
    /// Takes that back.
    fn release(&mut self, memory: Addr, bytes: u64);
}

/// Where a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On the member where it would end first.
    Any,
    /// On this member.
    Member(usize),
    /// On a host thread.
    Host,
}

/// What messages call a task. A short one takes no allocation.
#[derive(Clone, Default)]
pub struct Name(SmallVec<[u8; 24]>);

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        Name(SmallVec::from_slice(text.as_bytes()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

/// A task's work. It fails by giving the cause, or by panicking.
pub type Body = Box<dyn FnMut(&Frame<'_>) -> Result<(), String> + Send>;

/// Work, and the data that it uses.
pub struct Task {
    /// Its name.
    pub name: Name,
    /// Where it runs.
    pub place: Place,
    /// Its data, which may repeat.
    pub accesses: SmallVec<[(DataId, Access); 4]>,
    /// Its work.
    pub body: Body,
}

/// What a body is given.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// The member that it is on, unless it is on the host.
    pub member: Option<usize>,
    /// The stream for its work, unless it must do that before it returns.
    pub stream: Option<Stream>,
    /// Where the data of each access is, or 0 for data of no bytes.
    pub addresses: &'a [Addr],
}

/// What some tasks have done. The pager's own moves are in the runtimes' figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskStats {
    /// The tasks that have run, those in graphs included.
    pub tasks: u64,
    /// The tasks that failed or were skipped.
    pub failed_tasks: u64,
    /// Copied from host memory to a device.
    pub bytes_to_device: u64,
    /// Copied from a device to host memory.
    pub bytes_to_host: u64,
    /// Copied from one device to another.
    pub bytes_between_devices: u64,
    /// The host memory that is taken for data, from vramp or from callbacks.
    pub host_bytes: u64,
    /// The most that was taken at once.
    pub peak_host_bytes: u64,
}
