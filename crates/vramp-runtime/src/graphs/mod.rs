//! Graphs, and each device's cache of their executables.

pub(crate) mod cache;
pub(crate) mod capture;
pub(crate) mod policy;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use capture::{Capture, Point};
use vramp_device::graphs::{Template, Topology};

use crate::{Operation, Queue, Result, Runtime, Use};

/// The cap on a device's cache, unless the user sets one.
pub(crate) const DEFAULT_CAP: u64 = 512 << 20;

/// Captured work, for [`Runtime::launch_graph`].
pub struct Graph {
    pub(crate) cache: Arc<cache::Cache>,
    /// Unlike its template's handle, no other graph ever has this.
    pub(crate) id: u64,
    pub(crate) template: Template,
    pub(crate) topology: Topology,
    pub(crate) hooks: Option<&'static dyn Hooks>,
    pub(crate) reach: Option<Box<dyn Reach>>,
    pub(crate) was_launched: AtomicBool,
}

impl Graph {
    /// The number of its nodes.
    pub fn nodes(&self) -> u64 {
        self.topology.nodes
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.cache.disown(self.id);
        self.hooks.into_iter().for_each(|hooks| hooks.forget(self.template));
        if let Ok(graphs) = self.cache.graphs() {
            // SAFETY: the template is its own. A failure leaks nothing else.
            _ = unsafe { graphs.destroy_template(self.template) };
        }
    }
}

/// What sees the program's own driver calls, and so must know of the runtime's captures.
pub trait Hooks: Debug + Sync {
    /// A capture is about to begin.
    fn capture_opens(&self);
    /// That capture has ended, or failed to begin.
    fn capture_closes(&self);
    /// Reads what a template names.
    ///
    /// # Safety
    /// The template must be valid.
    unsafe fn read(&self, template: Template) -> Box<dyn Reach>;
    /// A captured template is about to be destroyed.
    fn forget(&self, template: Template);
}

/// The memory that a graph names, whether or not it was declared.
pub trait Reach: Send + Sync {
    /// Does as [`Runtime::submit`], with that memory beside `uses`.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    unsafe fn submit(
        &self,
        runtime: &Runtime,
        work: (Queue, Operation),
        uses: &[Use],
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()>;
}
