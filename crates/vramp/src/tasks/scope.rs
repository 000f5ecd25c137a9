//! Scopes: tasks that run together as one CUDA graph.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::access::{Addresses, List};
use super::body::Header;
use super::data::Handle;
use super::queue::{Orphan, Queue};
use super::{Accesses, Frame, Outcome, Tasks};
use crate::{Device, Result, c, check, get};

/// Tasks that run together on one device, as one CUDA graph. It keeps their data alive.
pub struct Scope {
    queue: Arc<Queue>,
    raw: c::RawScope,
    data: BTreeMap<c::RawData, Arc<Handle>>,
}

/// A scope that is taking its tasks.
#[derive(Debug)]
pub struct ScopeBuilder(Scope);

/// A task for a scope.
#[derive(Debug)]
#[must_use = "nothing is added until `run`"]
pub struct ScopeTask<'a> {
    scope: &'a mut Scope,
    name: &'a str,
}

impl Tasks {
    /// Makes a scope on one of the queue's devices, of the tasks that `build` adds. None runs yet.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// let tasks = vramp::Tasks::new()?;
    /// let count = tasks.register("count", vec![0u32])?;
    /// let step = tasks.scope(vramp::Device::new(0)?, |scope| {
    ///     scope.task("add").run(count.read_write(), |_, mut count| Ok(count.as_mut_slice()?[0] += 1))
    /// })?;
    /// (0..5).try_for_each(|_| step.submit())?;
    /// assert_eq!(count.to_vec()?, [5]);
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn scope(
        &self,
        device: Device,
        build: impl FnOnce(&mut ScopeBuilder) -> Result<()>,
    ) -> Result<Scope> {
        // SAFETY: the call only writes its result.
        let raw = unsafe { get(|scope| c::vramp_scope_create(self.0.raw, device.number, scope)) }?;
        let mut builder = ScopeBuilder(Scope { queue: self.0.clone(), raw, data: BTreeMap::new() });
        build(&mut builder).map(|()| builder.0)
    }
}

impl ScopeBuilder {
    /// Begins a task.
    pub fn task<'a>(&'a mut self, name: &'a str) -> ScopeTask<'a> {
        ScopeTask { scope: &mut self.0, name }
    }
}

impl ScopeTask<'_> {
    /// Adds it. On a GPU, `body` runs under stream capture, and later submissions replay its work
    /// without it. On the CPU back end it runs each time.
    pub fn run<A, F>(self, accesses: A, mut body: F) -> Result<()>
    where
        A: Accesses,
        F: for<'a> FnMut(&Frame, A::OnDevice<'a>) -> Outcome + Send + 'static,
    {
        let (Scope { queue, raw, data }, mut list) = (self.scope, List(Default::default()));
        let shape = accesses.list(&mut list);
        let each_time = move |frame: &Frame, at: &mut Addresses<'_>| body(frame, A::on_device(&shape, at));
        let header = Header { name: self.name, list: &list, place: c::VRAMP_ON_ANY_DEVICE, device: 0 };
        // SAFETY: the body and the shape are `Send` and `'static`, and the call gets a whole task.
        unsafe { header.hand_over(each_time, |task, size| c::vramp_scope_add(queue.raw, *raw, task, size)) }?;
        data.extend(list.0.iter().map(|&(handle, _)| (handle.raw, handle.clone())));
        Ok(())
    }
}

impl Scope {
    /// Queues its tasks, in order with all others. It can be submitted any number of times.
    pub fn submit(&self) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_scope_submit(self.queue.raw, self.raw) })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.queue.discard(Orphan { destroy: c::vramp_scope_destroy, raw: self.raw, _memory: None });
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.raw).finish()
    }
}
