//! Launching graphs: their buffers are in place, and their executables count against the budget.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vramp_device::Stream;
use vramp_device::graphs::{Template, Topology};
use vramp_plan::pager::Tier;

use super::{Queue, Runtime, Use};
use crate::graphs::policy::Request;
use crate::graphs::{Capture, Graph, Reach};
use crate::sync::{Instant, sleep};
use crate::{Error, Operation, Result};

const POLL_INTERVAL: Duration = Duration::from_micros(50);

impl Runtime {
    /// Makes a graph of the work that `record` queues on `lanes`. The first is the origin, and all
    /// join at the end. The driver looks the operands of copies and memsets up as they are queued.
    ///
    /// # Safety
    /// The lanes must be valid, distinct streams of this device that nothing else uses meanwhile.
    pub unsafe fn capture(
        &self,
        lanes: &[Stream],
        record: impl FnOnce(&mut Capture) -> Result<()>,
    ) -> Result<Graph> {
        let (shared, hooks) = (&*self.shared, self.shared.config.graph_hooks);
        let graphs = shared.graphs.graphs()?;
        // A dormant runtime fences its queue at any time.
        self.wake();
        // SAFETY: as the caller promises, and the template is new.
        unsafe {
            let mut capture = Capture::begin(&*shared.device, graphs, hooks, lanes)?;
            record(&mut capture)?;
            let template = capture.end()?;
            let topology =
                graphs.topology(template, false).inspect_err(|_| _ = graphs.destroy_template(template))?;
            let (cache, reach) = (shared.graphs.clone(), hooks.map(|hooks| hooks.read(template)));
            Ok(Graph { cache, id: capture.id, template, topology, hooks, reach, was_launched: false.into() })
        }
    }

    /// Queues a graph of this runtime's through the cache, with `uses` in place until it has run.
    ///
    /// # Safety
    /// The queue must be valid, of the device's own context, and not capturing. All that the graph
    /// names must be alive.
    pub unsafe fn launch_graph(&self, graph: &Graph, queue: Queue, uses: &[Use]) -> Result<()> {
        if !std::sync::Arc::ptr_eq(&graph.cache, &self.shared.graphs) {
            return Err(Error::BadGraph("a graph can run only on the device that captured it".into()));
        }
        let (source, is_repeat) = (Some(graph.id), graph.was_launched.swap(true, Relaxed));
        let request = Request { source, is_repeat, ..self.request(graph.topology, queue) };
        // SAFETY: as the caller promises, and the graph owns its template.
        unsafe { self.launch_cached(graph.template, &request, graph.reach.as_deref(), uses) }
    }

    /// Does the same for a template that stays the caller's, and may have changed since any earlier call.
    ///
    /// # Safety
    /// As for [`launch_graph`](Self::launch_graph). The template must be valid, and no other thread may use it.
    pub unsafe fn launch_template(&self, template: Template, queue: Queue, uses: &[Use]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            let request = self.request(self.shared.graphs.graphs()?.topology(template, true)?, queue);
            let reach = self.shared.config.graph_hooks.map(|hooks| hooks.read(template));
            self.launch_cached(template, &request, reach.as_deref(), uses)
        }
    }

    /// Changes the cap on the graph cache, and evicts what is then too much. 0 turns it off.
    pub fn set_graph_cache(&self, bytes: u64) {
        self.shared.graphs.set_cap(bytes);
    }

    fn request(&self, topology: Topology, queue: Queue) -> Request {
        let state = self.shared.lock();
        let (pager, unpaged) = (&state.pager, state.card.unpaged.now);
        // The cache may have the VRAM that no live buffer wants, as far as the pager would give it up.
        let unwanted = pager.limit(Tier::Vram).saturating_sub(pager.counters().live.now);
        let spare = match pager.is_withheld(Tier::Vram) {
            true => 0,
            false => unwanted.min((state.budget / 2).saturating_sub(unpaged)),
        };
        // Charges are taken in whole pages, so the rest of the last one costs nothing.
        let paid_for = unpaged.next_multiple_of(pager.page_bytes());
        let reachable = (unpaged + spare) / pager.page_bytes() * pager.page_bytes();
        let ceiling = state.graph_charge + paid_for.max(reachable) - unpaged;
        let key = (!topology.is_exclusive).then_some(topology.key);
        Request { key, nodes: topology.nodes, source: None, is_repeat: false, queue, ceiling }
    }

    /// Raises the cache's charge to `bytes`.
    fn charge_graphs(&self, bytes: u64) {
        let mut state = self.shared.lock();
        let more = bytes.saturating_sub(state.graph_charge);
        state.graph_charge += more;
        drop(state);
        if more > 0 {
            self.charge(more);
        }
    }

    /// # Safety
    /// As for [`launch_template`](Self::launch_template).
    unsafe fn launch_cached(
        &self,
        template: Template,
        request: &Request,
        reach: Option<&dyn Reach>,
        uses: &[Use],
    ) -> Result<()> {
        let (cache, start) = (&*self.shared.graphs, Instant::now());
        let mut outlook = cache.foresee(request);
        // The running ones may be waiting for this thread, so in the end it goes ahead.
        while outlook.should_wait && start.elapsed() < self.shared.config.patience {
            sleep(POLL_INTERVAL);
            outlook = cache.foresee(request);
        }
        self.charge_graphs(outlook.device_bytes);
        let mut enqueue = || {
            // SAFETY: as the caller promises, and the submission holds what the graph names.
            let launch = || unsafe { cache.launch(template, request) };
            let lacks_memory = |result: &_| matches!(result, Err(vramp_device::Error::OutOfMemory { .. }));
            let mut launched = launch();
            if lacks_memory(&launched) {
                self.make_room(0, || {
                    launched = launch();
                    !lacks_memory(&launched)
                });
            }
            Ok(launched?)
        };
        let operation = Operation::keyed(request.key.unwrap_or(request.nodes), "graph");
        // SAFETY: as the caller promises.
        let launched = unsafe {
            match reach {
                Some(reach) => reach.submit(self, (request.queue, operation), uses, &mut enqueue),
                None => self.submit(request.queue, operation, uses, enqueue).and_then(|launched| launched),
            }
        };
        // A refused update, or another thread, may have made it take more than was foreseen.
        self.charge_graphs(cache.high_water());
        launched
    }
}
