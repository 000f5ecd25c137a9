//! One device's executables: carries out the policy's choices.
//!
//! One lock makes each update and its launch atomic. No wait happens under it, and no other of the
//! runtime's locks is taken.

use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::graphs::{Executable, Graphs, Template};
use vramp_device::{Device, Error, Event, Result, Stream};

use super::policy::{self, Choice, Id, Policy, Request};
use crate::Stats;
use crate::sync::Mutex;

/// With this many executables running outside the cache, another waits.
const MOST_PASSING: usize = 2;

#[derive(Clone, Copy)]
struct Slot {
    executable: Executable,
    template: Template,
    /// Follows its last launch, and so all of them.
    done: Event,
}

/// An executable that the driver destroys once it has run.
struct Passing {
    template: Template,
    done: Event,
    nodes: u64,
}

struct Inner {
    policy: Policy<Slot>,
    passing: Vec<Passing>,
    /// The most device memory that executables have held at once, which the driver keeps.
    high_water: u64,
    stats: Stats,
}

pub struct Cache {
    device: Arc<dyn Device>,
    inner: Mutex<Inner>,
    /// A copy that can be read while the driver is busy.
    stats: Mutex<Stats>,
}

/// What a launch would take, if nothing changed before it.
pub struct Outlook {
    /// The high-water mark after it.
    pub device_bytes: u64,
    /// Whether it should let running executables end first.
    pub should_wait: bool,
}

impl Inner {
    fn device_bytes(&self) -> u64 {
        self.policy.device_bytes + self.passing.iter().map(|old| policy::device_bytes(old.nodes)).sum::<u64>()
    }
}

impl Cache {
    pub fn new(device: Arc<dyn Device>, cap: u64) -> Cache {
        let inner =
            Inner { policy: Policy::new(cap), passing: Vec::new(), high_water: 0, stats: Stats::default() };
        Cache { device, inner: Mutex::new(inner), stats: Mutex::default() }
    }

    pub fn graphs(&self) -> Result<&dyn Graphs> {
        self.device.graphs().ok_or_else(|| {
            let backend = self.device.info().backend;
            Error::Unavailable(format!("the {backend} back end has no graphs; use the cuda back end"))
        })
    }

    /// `rest`, with the cache's figures.
    pub fn stats(&self, rest: Stats) -> Stats {
        let own = self.stats.lock();
        macro_rules! copied {
            ($($field:ident)*) => { Stats { $($field: own.$field,)* ..rest } };
        }
        copied!(graph_hits graph_misses graph_updates graph_evictions graph_nodes graph_bytes peak_graph_bytes)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let inner = &mut *self.inner.lock();
        self.reap(inner);
        let value = change(inner);
        (inner.stats.graph_nodes, inner.stats.graph_bytes) = (inner.policy.nodes, inner.policy.bytes);
        inner.stats.peak_graph_bytes = inner.stats.peak_graph_bytes.max(inner.policy.bytes);
        *self.stats.lock() = inner.stats;
        value
    }

    /// After a fault nothing runs any more.
    fn has_run(&self, done: Event) -> bool {
        // SAFETY: the event is the cache's own.
        unsafe { self.device.is_complete(done) }.unwrap_or(true)
    }

    fn reap(&self, inner: &mut Inner) {
        for old in inner.passing.extract_if(.., |old| self.has_run(old.done)) {
            // SAFETY: the event is the cache's own. A failure leaks nothing else.
            _ = unsafe { self.device.destroy_event(old.done) };
        }
    }

    /// Has the driver destroy an executable, which counts until it has run.
    fn let_go(&self, inner: &mut Inner, Slot { executable, template, done }: Slot, nodes: u64) {
        // SAFETY: the executable is the cache's own. A failure leaks nothing else.
        _ = self.graphs().and_then(|graphs| unsafe { graphs.destroy_executable(executable) });
        inner.passing.push(Passing { template, done, nodes });
        self.reap(inner);
    }

    fn remove(&self, inner: &mut Inner, id: Id) {
        let entry = inner.policy.remove(id);
        self.let_go(inner, entry.value, entry.nodes);
    }

    /// Changes the cap. Idle entries go first, and running ones are left to end outside the cache.
    pub fn set_cap(&self, cap: u64) {
        self.change(|inner| {
            inner.policy.cap = cap;
            let (idle, running): (Vec<_>, Vec<_>) =
                inner.policy.oldest().partition(|&id| self.has_run(inner.policy.get(id).value.done));
            for id in idle.into_iter().chain(running) {
                if inner.policy.bytes > cap {
                    self.remove(inner, id);
                    inner.stats.graph_evictions += 1;
                }
            }
        })
    }

    /// Forgets a graph that is being dropped.
    pub fn disown(&self, source: u64) {
        self.change(|inner| inner.policy.disown(source).into_iter().for_each(|id| self.remove(inner, id)))
    }

    /// Destroys every executable. With `is_reset`, the driver's memory for them goes too.
    pub fn clear(&self, is_reset: bool) {
        self.change(|inner| {
            inner.policy.oldest().collect::<Vec<_>>().into_iter().for_each(|id| self.remove(inner, id));
            if is_reset {
                // SAFETY: the events are the cache's own. A failure leaks nothing else.
                inner.passing.drain(..).for_each(|old| _ = unsafe { self.device.destroy_event(old.done) });
                inner.high_water = 0;
            }
        })
    }

    pub fn high_water(&self) -> u64 {
        self.inner.lock().high_water
    }

    pub fn foresee(&self, request: &Request) -> Outlook {
        let inner = &mut *self.inner.lock();
        self.reap(inner);
        let choice = inner.policy.choose(request, &[], |slot| self.has_run(slot.done));
        let freed = match &choice {
            Choice::Launch(_) | Choice::Update(_) => {
                return Outlook { device_bytes: inner.high_water, should_wait: false };
            }
            Choice::Add(victims) => {
                victims.iter().map(|&id| policy::device_bytes(inner.policy.get(id).nodes)).sum()
            }
            Choice::Pass => 0,
        };
        Outlook {
            device_bytes: inner
                .high_water
                .max(inner.device_bytes() + policy::device_bytes(request.nodes) - freed),
            should_wait: choice == Choice::Pass && inner.passing.len() >= MOST_PASSING,
        }
    }

    /// Launches a template. If it fails for lack of memory, nothing was queued.
    ///
    /// # Safety
    /// The template and the request's queue must be valid, and all that the graph names mapped.
    pub unsafe fn launch(&self, template: Template, request: &Request) -> Result<()> {
        let (graphs, stream, mut refused) = (self.graphs()?, request.queue.stream, SmallVec::<[_; 4]>::new());
        // SAFETY: as the caller promises. The lock keeps every other thread from the executables.
        self.change(|inner| unsafe {
            let (id, is_updated) = loop {
                match inner.policy.choose(request, &refused, |slot| self.has_run(slot.done)) {
                    Choice::Launch(id) => break (id, false),
                    Choice::Update(id) if graphs.update(inner.policy.get(id).value.executable, template) => {
                        break (id, true);
                    }
                    Choice::Update(id) => {
                        // The driver does not promise that it has changed nothing.
                        inner.policy.vacate(id);
                        refused.push(id);
                    }
                    Choice::Add(victims) => {
                        inner.stats.graph_evictions += victims.len() as u64;
                        victims.into_iter().for_each(|id| self.remove(inner, id));
                        return self.launch_new(inner, template, request, true);
                    }
                    Choice::Pass => return self.launch_new(inner, template, request, false),
                }
            };
            inner.policy.touch(id, request);
            self.run(inner.policy.get(id).value, stream)?;
            inner.stats.graph_hits += 1;
            inner.stats.graph_updates += u64::from(is_updated);
            Ok(())
        })
    }

    /// # Safety
    /// As for `launch`.
    unsafe fn launch_new(
        &self,
        inner: &mut Inner,
        template: Template,
        request: &Request,
        stays: bool,
    ) -> Result<()> {
        let (device, stream) = (&*self.device, request.queue.stream);
        // SAFETY: as the caller promises, and the events are the cache's own.
        unsafe {
            // An exclusive graph's memory is the same in each of its executables, so they must not overlap.
            for old in inner.passing.iter().filter(|old| request.key.is_none() && old.template == template) {
                device.wait(stream, old.done)?;
            }
            let done =
                device.create_event(Stream { context: device.describe_stream(stream)?.context, ..stream })?;
            let executable =
                self.graphs()?.instantiate(template).inspect_err(|_| _ = device.destroy_event(done))?;
            inner.high_water =
                inner.high_water.max(inner.device_bytes() + policy::device_bytes(request.nodes));
            let slot = Slot { executable, template, done };
            let launched = self.run(slot, stream);
            inner.stats.graph_misses += u64::from(launched.is_ok());
            match stays && launched.is_ok() {
                true => _ = inner.policy.add(request, slot),
                false => self.let_go(inner, slot, request.nodes),
            }
            launched
        }
    }

    /// # Safety
    /// As for `launch`.
    unsafe fn run(&self, slot: Slot, stream: Stream) -> Result<()> {
        // SAFETY: as the caller promises, and the slot is the cache's own.
        unsafe {
            self.graphs()?.launch_executable(slot.executable, stream)?;
            // The work is queued, so this must not fail the launch. At worst it looks idle too soon,
            // and the driver destroys no executable before it has run.
            _ = self.device.record(slot.done, stream);
        }
        Ok(())
    }
}
