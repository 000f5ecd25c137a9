//! Scopes of tasks that run as one graph.

use std::sync::Arc;

use vramp_plan::tasks::lay_out;

use super::dispatch::Dispatcher;
use super::job::{Accesses, Job, Site, Work, call, failure, merged};
use super::queue::{no_such, reader};
use super::run::addresses;
use super::streams::Lane;
use super::{Access, Body, DataId, Frame, GraphId, Home, Name, Place, Task, Tasks};
use crate::graphs::{Capture, Graph};
use crate::sync::Mutex;
use crate::{Error, Result, Use};

/// A scope's tasks, and what has been made of them.
#[derive(Default)]
pub(super) struct Scope {
    /// They outlive their capture, since their kernels may use what they own.
    tasks: Vec<Task>,
    graph: Option<Result<Graph>>,
    /// The replicas that the graph has the addresses of.
    pub bound: Vec<(DataId, Site)>,
}

/// A scope as the program's side knows it.
pub(super) struct Draft {
    site: Site,
    scope: Arc<Mutex<Scope>>,
    /// What its tasks do between them, once it has been submitted.
    accesses: Option<Accesses>,
    /// Its tasks, on a member whose bodies block. They are submitted one by one.
    shared: Arc<[Repeatable]>,
}

/// A task that can be submitted many times.
struct Repeatable {
    name: Name,
    accesses: Accesses,
    body: Arc<Mutex<Body>>,
}

impl Repeatable {
    fn new(Task { name, accesses, body, .. }: Task) -> Self {
        Repeatable { name, accesses, body: Arc::new(Mutex::new(body)) }
    }

    fn again(&self, site: Site) -> Task {
        let (name, accesses, body) = (self.name.clone(), self.accesses.clone(), self.body.clone());
        Task { name, place: Place::Member(site), accesses, body: Box::new(move |frame| body.lock()(frame)) }
    }
}

impl Tasks {
    /// Begins a scope of tasks on one member.
    pub fn create_graph(&self, member: usize) -> Result<GraphId> {
        self.check_member(member)?;
        // SAFETY: there is no memory. The token keeps the scope's submissions and its end in order.
        let id = GraphId(unsafe { self.create("a scope", 0, Home::Temporary) }?.0);
        let draft = Draft { site: member, scope: Arc::default(), accesses: None, shared: Arc::new([]) };
        self.ledger().drafts.insert(id, draft);
        Ok(id)
    }

    /// Adds a task to a scope that has not been submitted yet.
    pub fn add_to_graph(&self, graph: GraphId, task: Task) -> Result<()> {
        let ledger = self.ledger();
        ledger.check(&task.accesses, None)?;
        let draft = ledger.drafts.get(&graph).ok_or_else(|| no_such("scope", graph.0))?;
        let flaw = match task.place {
            _ if draft.accesses.is_some() => {
                "cannot join a scope that has been submitted; make another scope"
            }
            Place::Host => "is a host task, which a scope cannot hold; submit it between scopes",
            Place::Member(site) if site != draft.site => {
                "is placed on another device than its scope; leave its place open"
            }
            _ => {
                draft.scope.lock().tasks.push(task);
                return Ok(());
            }
        };
        Err(Error::BadTask(format!("{} {flaw}", reader(&task.name))))
    }

    /// Queues a scope. Where bodies queue their work they run once, and later submissions repeat that work.
    pub fn submit_graph(&self, graph: GraphId) -> Result<()> {
        let mut ledger = self.ledger_with_room()?;
        let draft = ledger.drafts.get_mut(&graph).ok_or_else(|| no_such("scope", graph.0))?;
        let (site, bodies_block) = (draft.site, self.members[draft.site].bodies_block);
        if draft.accesses.is_none() {
            let tasks = &mut draft.scope.lock().tasks;
            let each = tasks.iter().flat_map(|task| merged(task.accesses.clone(), Access::and));
            draft.accesses =
                Some(merged(each.chain([(DataId(graph.0), Access::Write)]).collect(), Access::then));
            if bodies_block {
                draft.shared = tasks.drain(..).map(Repeatable::new).collect();
            }
        }
        let (accesses, scope, shared) =
            (draft.accesses.clone().unwrap_or_default(), draft.scope.clone(), draft.shared.clone());
        ledger.check(&accesses, Some(&|| "a task of the scope".into()))?;
        if !bodies_block {
            ledger.place(&accesses, Place::Member(site));
            return self.enqueue(ledger, Job::new("scope".into(), site, accesses, Work::Graph(scope)));
        }
        drop(ledger);
        shared.iter().try_for_each(|task| self.submit(task.again(site)))
    }

    /// Ends a scope after its submissions.
    pub fn destroy_graph(&self, graph: GraphId) -> Result<()> {
        let mut ledger = self.ledger_for_ending()?;
        let Draft { scope, shared: _shared, .. } =
            ledger.drafts.remove(&graph).ok_or_else(|| no_such("scope", graph.0))?;
        self.end(ledger, DataId(graph.0), Access::Write, Work::Destroy(None, Some(scope)))
    }
}

impl Dispatcher {
    /// Launches a scope whose data is in place, and captures it first if that has not been done. Returns how
    /// many tasks it has.
    pub(super) fn launch_scope(
        &mut self,
        scope: &mut Scope,
        job: &Job,
        lane: Lane,
        uses: &[Use],
    ) -> Result<u64> {
        if scope.graph.is_none() {
            let lanes = self.streams.capture_lanes(job.site)?;
            let runtime = self.streams.runtime(job.site);
            runtime.device().make_current()?;
            let record = |capture: &mut Capture| self.record(&mut scope.tasks, job.site, &lanes, capture);
            // SAFETY: the lanes are the dispatcher's own, and used for nothing else. The driver looks up
            // what a copy names even as it captures it.
            scope.graph = Some(runtime.with_mapped(uses, || unsafe { runtime.capture(&lanes, record) })?);
            for &(id, _) in &job.accesses {
                if self.data[&id].bytes > 0 {
                    self.datum(id).at_mut(job.site).graphs += 1;
                    scope.bound.push((id, job.site));
                }
            }
        }
        let graph = scope.graph.as_ref().expect("it was captured").as_ref().map_err(Clone::clone)?;
        // SAFETY: the lane is the dispatcher's own, and the graph's replicas are where they were at its capture.
        unsafe { self.streams.runtime(job.site).launch_graph(graph, self.streams.queue(lane), uses) }?;
        Ok(scope.tasks.len() as u64)
    }

    fn record(
        &self,
        tasks: &mut [Task],
        site: Site,
        lanes: &[vramp_device::Stream],
        capture: &mut Capture,
    ) -> Result<()> {
        let (slots, mut points) =
            (lay_out(tasks.iter().map(|task| &task.accesses[..])), Vec::with_capacity(tasks.len()));
        for (task, slot) in tasks.iter_mut().zip(slots) {
            capture.enter(slot.lane)?;
            for earlier in slot.after {
                let point: Option<_> = points[earlier];
                capture.wait(slot.lane, point.expect("it is awaited"))?;
            }
            let addresses = addresses(&self.data, &task.accesses, site);
            let frame = Frame { member: Some(site), stream: Some(lanes[slot.lane]), addresses: &addresses };
            call(&mut task.body, &frame).map_err(|cause| failure(&task.name, cause))?;
            points.push(slot.is_awaited.then(|| capture.mark(slot.lane)).transpose()?);
        }
        Ok(())
    }
}
