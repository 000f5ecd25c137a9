//! Executable graphs. An update is refused if the edges differ, if an operand is in another kind of
//! memory than before, or if the graph may have only one executable.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use vramp_device::Tier;

use super::params::{self, Child, Kernel, Tagged, Words};
use super::{Condition, Entry, Node};
use crate::abi::{Copy3D, Handle, In, Memset, Out};
use crate::driver::{Driver, lock, new_handle, stale};
use crate::status::{Result, Status, require};
use crate::work::Work;

const WHILE: u32 = 1;
const SWITCH: u32 = 2;

/// An executable's copy of a node.
#[derive(Clone)]
pub struct Step {
    /// The node that it was instantiated from, whatever updates came later.
    id: usize,
    is_enabled: bool,
    after: Vec<usize>,
    is_device_updatable: bool,
    node: Node,
    tiers: Vec<Option<Tier>>,
    /// The steps of each graph that the node holds.
    inner: Vec<Vec<Step>>,
}

impl Step {
    /// Takes over the parameters of `new`, and says whether it could.
    fn update(&mut self, new: Step) -> bool {
        let fits = self.node.kind() == new.node.kind() && self.tiers == new.tiers;
        self.node = new.node;
        let is_alike = fits && self.inner.len() == new.inner.len();
        is_alike && self.inner.iter_mut().zip(new.inner).all(|(old, new)| update_all(old, new))
    }

    fn work(&self) -> Work {
        let mut inner = self.inner.iter().map(|steps| work_of(steps));
        match self.node {
            Node::Work(ref work) => work.clone(),
            Node::Words(ref words) => Work::Graph(words[..].into()),
            Node::Child(_) => inner.next().expect("a child node holds a graph"),
            Node::Conditional(condition, _) => Work::Conditional(condition, inner.collect()),
            Node::Allocate(at) => Work::Memory { at, frees: false },
            Node::Free(at) => Work::Memory { at, frees: true },
        }
    }
}

impl Condition {
    pub fn run(self, bodies: &[Work]) {
        let value = || self.value.load(Ordering::SeqCst) as usize;
        while self.kind == WHILE && value() != 0 {
            bodies[0].run();
        }
        let index = if self.kind == SWITCH { value() } else { usize::from(value() == 0) };
        bodies.get(index).filter(|_| self.kind != WHILE).into_iter().for_each(Work::run);
    }
}

fn update_all(old: &mut [Step], new: Vec<Step>) -> bool {
    let can_pair = |old: &Step, new: &Step| {
        let is_fixed = old.is_device_updatable || new.is_device_updatable;
        old.after == new.after && !is_fixed && !matches!(new.node, Node::Allocate(_) | Node::Free(_))
    };
    old.len() == new.len() && old.iter_mut().zip(new).all(|(old, new)| can_pair(old, &new) && old.update(new))
}

fn is_exclusive(steps: &[Step]) -> bool {
    steps.iter().any(|step| {
        step.is_device_updatable
            || matches!(step.node, Node::Allocate(_) | Node::Free(_) | Node::Conditional(..))
    })
}

/// Of the steps that are ready, the last goes first, so that a missing edge shows in the results.
fn in_order(steps: &[Step]) -> Vec<&Step> {
    let mut unmet: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
    let mut followers = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.after.iter().for_each(|&earlier| followers[earlier].push(index));
    }
    let mut ready: BTreeSet<_> = (0..steps.len()).filter(|&index| unmet[index] == 0).collect();
    let next = || {
        let index = ready.pop_last()?;
        for &follower in &followers[index] {
            unmet[follower] -= 1;
            ready.extend((unmet[follower] == 0).then_some(follower));
        }
        Some(&steps[index])
    };
    std::iter::from_fn(next).collect()
}

fn work_of(steps: &[Step]) -> Work {
    Work::Graph(
        in_order(steps).into_iter().filter(|step| step.is_enabled).map(Step::work).collect::<Arc<_>>(),
    )
}

fn find(steps: &mut [Step], id: usize) -> Option<&mut Step> {
    steps.iter_mut().find_map(|step| match step.id == id {
        true => Some(step),
        false => step.inner.iter_mut().find_map(|steps| find(steps, id)),
    })
}

impl Driver {
    fn step(&self, id: usize, node: Node) -> Result<Step> {
        let inner = node.graphs().iter().map(|&graph| self.steps(graph)).collect::<Result<_>>()?;
        let tiers = self.look_up(&node)?;
        Ok(Step { id, is_enabled: true, after: Vec::new(), is_device_updatable: false, tiers, node, inner })
    }

    fn steps(&self, graph: Handle) -> Result<Vec<Step>> {
        let entries = self.graphs.graph(graph)?.iter().map(|node| &self.graphs.nodes[node]);
        let step = |entry: &Entry| {
            let (after, is_device_updatable) = (entry.after.clone(), entry.is_device_updatable);
            Ok(Step { after, is_device_updatable, ..self.step(entry.id, entry.node.clone())? })
        };
        entries.map(step).collect()
    }

    fn executable(&mut self, handle: Handle) -> Result<&mut Vec<Step>> {
        self.graphs.executables.get_mut(&handle).ok_or_else(|| stale("executable", handle))
    }

    fn step_of(&mut self, executable: Handle, node: Handle) -> Result<&mut Step> {
        let id = self.graphs.entry(node)?.id;
        find(self.executable(executable)?, id).ok_or(Status::InvalidValue)
    }

    fn look_up_all(&self, steps: &[Step]) -> Result {
        steps.iter().try_for_each(|step| {
            self.look_up(&step.node)?;
            step.inner.iter().try_for_each(|steps| self.look_up_all(steps))
        })
    }
}

fn set(executable: Handle, node: Handle, make: impl FnOnce(&Driver) -> Result<Node>) -> Result {
    let mut driver = lock()?;
    let new = driver.step(0, make(&driver)?)?;
    let old = driver.step_of(executable, node)?;
    let mut updated = old.clone();
    require(updated.update(new)).map(|()| *old = updated)
}

entry_points! {
    #[since(11040)]
    fn cuGraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, _flags: u64) {
        let mut driver = lock()?;
        driver.current()?;
        let steps = driver.steps(graph)?;
        if driver.graphs.exclusive.contains_key(&graph) {
            return Err(Status::NotSupported);
        }
        let handle = driver.graphs.spare[2].pop().unwrap_or_else(new_handle);
        driver.graphs.exclusive.extend(is_exclusive(&steps).then_some((graph, handle)));
        driver.graphs.executables.insert(handle, steps);
        out.set(handle)
    }

    #[since(10000)]
    fn cuGraphExecDestroy(executable: Handle) {
        let tables = &mut lock()?.graphs;
        tables.executables.remove(&executable).ok_or_else(|| stale("executable", executable))?;
        tables.launched.remove(&executable);
        tables.exclusive.retain(|_, only| *only != executable);
        tables.spare[2].push(executable);
        Ok(())
    }

    #[since(12000)]
    fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, _result: usize) {
        let mut driver = lock()?;
        let new = driver.steps(graph)?;
        let old = driver.executable(executable)?;
        let mut updated = old.clone();
        update_all(&mut updated, new).then(|| *old = updated).ok_or(Status::GraphUpdateFailure)
    }

    #[since(12000)]
    fn cuGraphExecKernelNodeSetParams_v2(executable: Handle, node: Handle, kernel: In<Kernel>) {
        set(executable, node, |driver| kernel.get()?.node(driver))
    }

    #[since(10020)]
    fn cuGraphExecMemcpyNodeSetParams(executable: Handle, node: Handle, copy: In<Copy3D>, _context: Handle) {
        set(executable, node, |_| copy.get()?.node())
    }

    #[since(10020)]
    fn cuGraphExecMemsetNodeSetParams(executable: Handle, node: Handle, memset: In<Memset>, _context: Handle) {
        set(executable, node, |_| memset.get()?.node())
    }

    #[since(11070)]
    fn cuGraphExecBatchMemOpNodeSetParams(executable: Handle, node: Handle, words: In<Words>) {
        set(executable, node, |_| words.get()?.node())
    }

    #[since(11010)]
    fn cuGraphExecChildGraphNodeSetParams(executable: Handle, node: Handle, child: Handle) {
        set(executable, node, |_| Ok(Node::Child(child)))
    }

    #[since(12020)]
    fn cuGraphExecNodeSetParams(executable: Handle, node: Handle, params: Out<Tagged<()>>) {
        let new = match params.get()?.kind {
            params::CHILD => Node::Child(params.cast::<Tagged<Child>>().get()?.body.graph),
            params::CONDITIONAL => return Err(Status::InvalidValue),
            _ => lock()?.described(params)?,
        };
        set(executable, node, |_| Ok(new))
    }

    #[since(11060)]
    fn cuGraphNodeSetEnabled(executable: Handle, node: Handle, is_enabled: u32) {
        let mut driver = lock()?;
        let current = driver.step_of(executable, node)?.node.clone();
        require(current.kind() <= params::MEMSET)?;
        if is_enabled != 0 {
            driver.look_up(&current)?;
        }
        driver.step_of(executable, node)?.is_enabled = is_enabled != 0;
        Ok(())
    }

    #[since(11010, cuGraphUpload_ptsz)]
    fn cuGraphUpload(executable: Handle, stream: Handle) {
        let mut driver = lock()?;
        let (steps, stream) = (driver.executable(executable)?.clone(), driver.resolve(stream)?);
        driver.refuse_if_capturing(stream)?;
        driver.look_up_all(&steps)
    }

    #[since(10000, cuGraphLaunch_ptsz)]
    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        let mut driver = lock()?;
        let (work, stream) = (work_of(driver.executable(executable)?), driver.resolve(stream)?);
        driver.refuse_if_capturing(stream)?;
        driver.back_allocations(&work)?;
        let earlier = driver.graphs.launched.get(&executable).cloned();
        earlier.map_or(Ok(()), |mark| driver.streams[&stream].wait_mark(mark))?;
        driver.submit(stream, work)?;
        let mark = driver.streams[&stream].mark()?;
        driver.graphs.launched.insert(executable, mark);
        Ok(())
    }
}
