//! Graphs: work that is recorded once and launched as a whole.

use crate::{Result, Stream};

/// A graph's description, which cannot run by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Template(pub usize);

/// A graph that is ready to launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executable(pub usize);

/// What a template is apart from its nodes' parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    /// A hash of its nodes' types and its edges. It only finds candidates: an update checks for itself.
    pub key: u64,
    /// Its nodes, at any depth that can be read.
    pub nodes: u64,
    /// Whether it may have just one executable at a time, which no other template may be given.
    pub is_exclusive: bool,
}

/// A device's graphs. Handles must be valid, and no two threads may use one at the same time.
#[allow(clippy::missing_safety_doc)]
pub trait Graphs: Send + Sync {
    /// Records the later work on `origin`, and on streams that wait for it, instead of running it.
    /// No call of any thread is forbidden meanwhile.
    unsafe fn begin_capture(&self, origin: Stream) -> Result<()>;
    /// Ends the capture for all its streams, even if it fails. `origin` must have waited for the others.
    unsafe fn end_capture(&self, origin: Stream) -> Result<Template>;
    /// Destroys a template. Its executables live on.
    unsafe fn destroy_template(&self, template: Template) -> Result<()>;
    /// Reads a template. Kernels that the device may change make it exclusive only if `asks_kernels`,
    /// which costs a call for each; an update refuses them anyway.
    unsafe fn topology(&self, template: Template, asks_kernels: bool) -> Result<Topology>;
    /// Makes an executable. The operands of copies and memsets must be mapped.
    unsafe fn instantiate(&self, template: Template) -> Result<Executable>;
    /// Gives the later launches of an executable a template's parameters, and says whether it could.
    /// The operands of copies and memsets must be mapped.
    unsafe fn update(&self, executable: Executable, template: Template) -> bool;
    /// Queues an executable, after the stream's work and after its own earlier launches.
    unsafe fn launch_executable(&self, executable: Executable, stream: Stream) -> Result<()>;
    /// Destroys an executable once its launches have run, without waiting for them.
    unsafe fn destroy_executable(&self, executable: Executable) -> Result<()>;
}
