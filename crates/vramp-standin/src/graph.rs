//! Graphs, whose nodes run one after another in the order they were added.

use std::collections::HashMap;
use std::sync::Arc;

use crate::abi::{Copy3D, Handle, In, KernelNode, Memset, Out};
use crate::driver::{lock, new_handle, stale};
use crate::status::{Result, Status, require};
use crate::work::Work;

struct Node {
    work: Work,
    /// The copy of a child graph that this node owns.
    child: Option<Handle>,
}

#[derive(Default)]
pub struct Tables {
    graphs: HashMap<Handle, Vec<Handle>>,
    nodes: HashMap<Handle, Node>,
    executables: HashMap<Handle, Arc<[Work]>>,
}

impl Tables {
    pub fn create(&mut self, work: impl IntoIterator<Item = Work>) -> Handle {
        let (graph, nodes) = (new_handle(), work.into_iter().map(|work| self.new_node(work)).collect());
        self.graphs.insert(graph, nodes);
        graph
    }

    fn new_node(&mut self, work: Work) -> Handle {
        let child = if let Work::Graph(inner) = &work { Some(self.create(inner.to_vec())) } else { None };
        let node = new_handle();
        self.nodes.insert(node, Node { work, child });
        node
    }

    fn destroy(&mut self, graph: Handle) -> Result {
        let nodes = self.graphs.remove(&graph).ok_or_else(|| stale("graph", graph))?;
        let children: Vec<_> = nodes.iter().filter_map(|node| self.nodes.remove(node)?.child).collect();
        children.into_iter().try_for_each(|child| self.destroy(child))
    }

    fn graph(&mut self, graph: Handle) -> Result<&mut Vec<Handle>> {
        self.graphs.get_mut(&graph).ok_or_else(|| stale("graph", graph))
    }

    fn node(&self, node: Handle) -> Result<&Node> {
        self.nodes.get(&node).ok_or_else(|| stale("graph node", node))
    }

    fn snapshot(&mut self, graph: Handle) -> Result<Arc<[Work]>> {
        let nodes = self.graph(graph)?.clone();
        Ok(nodes.iter().map(|node| self.nodes[node].work.clone()).collect())
    }
}

entry_points! {
    #[since(10000)]
    fn cuGraphCreate(graph: Out<Handle>, flags: u32) {
        require(flags == 0)?;
        graph.set(lock()?.graphs.create([]))
    }

    #[since(10000)]
    fn cuGraphDestroy(graph: Handle) {
        lock()?.graphs.destroy(graph)
    }

    #[since(10000)]
    fn cuGraphAddChildGraphNode(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, child: Handle) {
        let tables = &mut lock()?.graphs;
        let siblings = tables.graph(graph)?;
        require(after.to_vec(count)?.iter().all(|earlier| siblings.contains(earlier)))?;
        let work = Work::Graph(tables.snapshot(child)?);
        let added = tables.new_node(work);
        tables.graph(graph)?.push(added);
        node.set(added)
    }

    #[since(10000)]
    fn cuGraphGetNodes(graph: Handle, nodes: Out<Handle>, count: Out<usize>) {
        let all = lock()?.graphs.graph(graph)?.clone();
        if nodes.is_null() {
            return count.set(all.len());
        }
        let room = count.get()?;
        require(room > 0)?;
        (0..room).try_for_each(|index| nodes.set_at(index, all.get(index).copied().unwrap_or(0)))?;
        count.set(room.min(all.len()))
    }

    #[since(10000)]
    fn cuGraphNodeGetType(node: Handle, kind: Out<u32>) {
        kind.set(match lock()?.graphs.node(node)?.work {
            Work::Kernel(_) => 0,
            Work::Copy(_) => 1,
            Work::Memset(_) => 2,
            Work::Host(..) => 3,
            Work::Graph(_) => 4,
            Work::WriteWord { .. } | Work::WaitWord { .. } => 12,
        })
    }

    #[since(12000)]
    fn cuGraphKernelNodeGetParams_v2(node: Handle, params: Out<KernelNode>) {
        match &lock()?.graphs.node(node)?.work {
            Work::Kernel(launch) => params.set(launch.as_node()),
            _ => Err(Status::InvalidValue),
        }
    }

    #[since(10000)]
    fn cuGraphMemcpyNodeGetParams(node: Handle, params: Out<Copy3D>) {
        match &lock()?.graphs.node(node)?.work {
            Work::Copy(transfer) => params.set(transfer.shape),
            _ => Err(Status::InvalidValue),
        }
    }

    #[since(10000)]
    fn cuGraphMemsetNodeGetParams(node: Handle, params: Out<Memset>) {
        match lock()?.graphs.node(node)?.work {
            Work::Memset(memset) => params.set(memset),
            _ => Err(Status::InvalidValue),
        }
    }

    #[since(10000)]
    fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: Out<Handle>) {
        graph.set(lock()?.graphs.node(node)?.child.ok_or(Status::InvalidValue)?)
    }

    #[since(11040)]
    fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) {
        let mut driver = lock()?;
        driver.current()?;
        let (handle, work) = (new_handle(), driver.graphs.snapshot(graph)?);
        executable.set(handle)?;
        driver.graphs.executables.insert(handle, work);
        Ok(())
    }

    #[since(10000)]
    fn cuGraphExecDestroy(executable: Handle) {
        lock()?.graphs.executables.remove(&executable).map(drop).ok_or_else(|| stale("executable", executable))
    }

    #[since(10000, cuGraphLaunch_ptsz)]
    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        let mut driver = lock()?;
        let work = driver.graphs.executables.get(&executable).ok_or_else(|| stale("executable", executable))?;
        let (work, stream) = (Work::Graph(work.clone()), driver.resolve(stream)?);
        driver.refuse_if_capturing(stream)?;
        driver.submit(stream, work)
    }
}
