//! Graphs, whose nodes run one after another, as far from the order they were added in as their edges
//! allow. Like the driver, each call that takes or copies a node looks its operands up, and handles are
//! used again once destroyed.

pub mod executable;
pub mod memory;
pub mod nodes;
mod params;

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;

use vramp_device::Addr;

use crate::abi::{Handle, Out};
use crate::driver::{Driver, lock, new_handle, stale};
use crate::status::{Result, require};
use crate::work::Work;

/// What decides which body of a conditional node runs. Its handle is its address, so that a kernel
/// sets it by writing there.
#[derive(Clone, Copy)]
pub struct Condition {
    value: &'static AtomicU32,
    kind: u32,
}

#[derive(Clone)]
enum Node {
    Work(Work),
    Words(Vec<Work>),
    /// It owns the graph.
    Child(Handle),
    Conditional(Condition, Vec<Handle>),
    Allocate(Addr),
    Free(Addr),
}

impl Node {
    fn graphs(&self) -> &[Handle] {
        match self {
            Node::Child(graph) => std::slice::from_ref(graph),
            Node::Conditional(_, bodies) => bodies,
            _ => &[],
        }
    }
}

struct Entry {
    node: Node,
    /// Unlike its handle, no other node ever has this.
    id: usize,
    is_device_updatable: bool,
    /// The places in its graph of the nodes that it depends on.
    after: Vec<usize>,
}

#[derive(Default)]
pub struct Tables {
    graphs: HashMap<Handle, Vec<Handle>>,
    nodes: HashMap<Handle, Entry>,
    executables: HashMap<Handle, Vec<executable::Step>>,
    /// The end of each one's latest launch, which its next follows on any stream.
    launched: HashMap<Handle, vramp_device::cpu::Mark>,
    /// The executable of each graph that may have only one.
    exclusive: HashMap<Handle, Handle>,
    allocations: HashMap<Addr, memory::Allocation>,
    /// The handles of destroyed graphs, nodes and executables.
    spare: [Vec<Handle>; 3],
}

impl Tables {
    pub fn create(&mut self) -> Handle {
        let graph = self.spare[0].pop().unwrap_or_else(new_handle);
        self.graphs.insert(graph, Vec::new());
        graph
    }

    /// Adds captured work to a graph.
    pub fn append(&mut self, graph: Handle, work: Work, after: Vec<usize>) -> Result<Handle> {
        let node = match work {
            Work::WriteWord { .. } | Work::WaitWord { .. } => Node::Words(vec![work]),
            Work::Memory { at, frees: false } => Node::Allocate(at),
            Work::Memory { at, frees: true } => Node::Free(at),
            _ => Node::Work(work),
        };
        self.add(graph, node, after)
    }

    fn add(&mut self, graph: Handle, node: Node, after: Vec<usize>) -> Result<Handle> {
        let handle = self.spare[1].pop().unwrap_or_else(new_handle);
        self.graphs.get_mut(&graph).ok_or_else(|| stale("graph", graph))?.push(handle);
        self.nodes.insert(handle, Entry { node, id: new_handle(), is_device_updatable: false, after });
        Ok(handle)
    }

    fn destroy(&mut self, graph: Handle) -> Result {
        let nodes = self.graphs.remove(&graph).ok_or_else(|| stale("graph", graph))?;
        self.exclusive.remove(&graph);
        self.spare[0].push(graph);
        self.spare[1].extend(&nodes);
        let entries: Vec<_> = nodes.iter().filter_map(|node| self.nodes.remove(node)).collect();
        entries.iter().flat_map(|entry| entry.node.graphs()).try_for_each(|&inner| self.destroy(inner))
    }

    pub fn graph(&self, graph: Handle) -> Result<&[Handle]> {
        self.graphs.get(&graph).map(Vec::as_slice).ok_or_else(|| stale("graph", graph))
    }

    fn entry(&mut self, node: Handle) -> Result<&mut Entry> {
        self.nodes.get_mut(&node).ok_or_else(|| stale("graph node", node))
    }
}

impl Driver {
    fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        let clone = self.graphs.create();
        for node in self.graphs.graph(graph)?.to_vec() {
            let after = self.graphs.entry(node)?.after.clone();
            let node = match self.graphs.entry(node)?.node.clone() {
                Node::Child(inner) => Node::Child(self.clone_graph(inner)?),
                node => node,
            };
            require(!matches!(node, Node::Conditional(..) | Node::Allocate(_) | Node::Free(_)))?;
            self.look_up(&node)?;
            self.graphs.add(clone, node, after)?;
        }
        Ok(clone)
    }
}

entry_points! {
    #[since(10000)]
    fn cuGraphCreate(graph: Out<Handle>, flags: u32) {
        require(flags == 0)?;
        graph.set(lock()?.graphs.create())
    }

    #[since(10000)]
    fn cuGraphClone(clone: Out<Handle>, graph: Handle) {
        clone.set(lock()?.clone_graph(graph)?)
    }

    #[since(10000)]
    fn cuGraphDestroy(graph: Handle) {
        lock()?.graphs.destroy(graph)
    }

    #[since(10000)]
    fn cuGraphGetNodes(graph: Handle, nodes: Out<Handle>, count: Out<usize>) {
        let all = lock()?.graphs.graph(graph)?.to_vec();
        if nodes.is_null() {
            return count.set(all.len());
        }
        let room = count.get()?;
        require(room > 0)?;
        (0..room).try_for_each(|index| nodes.set_at(index, all.get(index).copied().unwrap_or(0)))?;
        count.set(room.min(all.len()))
    }

    #[since(12030)]
    fn cuGraphGetEdges_v2(graph: Handle, from: Out<Handle>, to: Out<Handle>, data: Out<u64>, count: Out<usize>) {
        let tables = &lock()?.graphs;
        let nodes = tables.graph(graph)?;
        let edges_to = |node: &Handle| tables.nodes[node].after.iter().map(|&at| (nodes[at], *node)).collect::<Vec<_>>();
        let edges: Vec<_> = nodes.iter().flat_map(edges_to).collect();
        if from.is_null() && to.is_null() && data.is_null() {
            return count.set(edges.len());
        }
        let room = count.get()?;
        require(room > 0)?;
        for index in 0..room {
            let edge = edges.get(index).copied().unwrap_or_default();
            from.set_at(index, edge.0).and(to.set_at(index, edge.1))?;
            if !data.is_null() {
                data.set_at(index, 0)?;
            }
        }
        count.set(room.min(edges.len()))
    }

    #[since(12030)]
    fn cuGraphConditionalHandleCreate(out: Out<usize>, graph: Handle, _context: Handle, value: u32, _flags: u32) {
        lock()?.graphs.graph(graph)?;
        out.set(Box::into_raw(Box::new(AtomicU32::new(value))) as usize)
    }
}
