//! Adding nodes to a graph, changing them and reading them back. As in CUDA 13.0, nothing reads a
//! conditional node back.

use vramp_device::Addr;

use super::Node;
use super::params::{self, Kernel, Tagged, Words};
use crate::abi::{Copy3D, Handle, In, KernelNode, Memset, Out};
use crate::driver::{Driver, lock};
use crate::status::{Result, Status, require};
use crate::work::Work;

const DEVICE_UPDATABLE: u32 = 13;
/// Where `CUDA_MEM_ALLOC_NODE_PARAMS` has the size, in words. The address follows it.
const ALLOCATION_SIZE: usize = 13;

fn add(
    out: Out<Handle>,
    graph: Handle,
    after: Vec<Handle>,
    make: impl FnOnce(&mut Driver) -> Result<Node>,
) -> Result {
    let mut driver = lock()?;
    let siblings = driver.graphs.graph(graph)?;
    let place = |earlier| siblings.iter().rposition(|sibling| sibling == earlier).ok_or(Status::InvalidValue);
    let after = after.iter().map(place).collect::<Result<_>>()?;
    let node = make(&mut driver)?;
    driver.look_up(&node)?;
    out.set(driver.graphs.add(graph, node, after)?)
}

fn set(node: Handle, make: impl FnOnce(&mut Driver) -> Result<Node>) -> Result {
    let mut driver = lock()?;
    let new = make(&mut driver)?;
    driver.look_up(&new)?;
    let old = &mut driver.graphs.entry(node)?.node;
    require(old.kind() == new.kind())?;
    *old = new;
    Ok(())
}

fn get<T>(node: Handle, out: Out<T>, read: impl FnOnce(&Node) -> Option<T>) -> Result {
    out.set(read(&lock()?.graphs.entry(node)?.node).ok_or(Status::InvalidValue)?)
}

impl Node {
    /// Its `CUgraphNodeType`.
    pub(super) fn kind(&self) -> u32 {
        match self {
            Node::Work(Work::Kernel(_)) => params::KERNEL,
            Node::Work(Work::Copy(_)) => params::COPY,
            Node::Work(Work::Memset(_)) => params::MEMSET,
            Node::Work(_) => params::HOST,
            Node::Child(_) => params::CHILD,
            Node::Allocate(_) => params::ALLOCATE,
            Node::Free(_) => params::FREE,
            Node::Words(_) => params::WORDS,
            Node::Conditional(..) => params::CONDITIONAL,
        }
    }
}

entry_points! {
    #[since(12000)]
    fn cuGraphAddKernelNode_v2(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, kernel: In<Kernel>) {
        add(out, graph, after.to_vec(count)?, |driver| kernel.get()?.node(driver))
    }

    #[since(10000)]
    fn cuGraphAddMemcpyNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, copy: In<Copy3D>, _context: Handle) {
        add(out, graph, after.to_vec(count)?, |_| copy.get()?.node())
    }

    #[since(10000)]
    fn cuGraphAddMemsetNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, memset: In<Memset>, _context: Handle) {
        add(out, graph, after.to_vec(count)?, |_| memset.get()?.node())
    }

    #[since(11070)]
    fn cuGraphAddBatchMemOpNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, words: In<Words>) {
        add(out, graph, after.to_vec(count)?, |_| words.get()?.node())
    }

    #[since(10000)]
    fn cuGraphAddChildGraphNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, child: Handle) {
        add(out, graph, after.to_vec(count)?, |driver| driver.clone_graph(child).map(Node::Child))
    }

    #[since(11040)]
    fn cuGraphAddMemAllocNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, params: Out<u64>) {
        add(out, graph, after.to_vec(count)?, |driver| {
            let len = params.cast::<[u64; ALLOCATION_SIZE + 1]>().get()?[ALLOCATION_SIZE];
            let start = driver.allocate_for_graph(len)?;
            params.set_at(ALLOCATION_SIZE + 1, start).map(|()| Node::Allocate(start))
        })
    }

    #[since(11040)]
    fn cuGraphAddMemFreeNode(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, start: Addr) {
        add(out, graph, after.to_vec(count)?, |driver| {
            require(driver.graphs.allocations.contains_key(&start)).map(|()| Node::Free(start))
        })
    }

    #[since(12030)]
    fn cuGraphAddNode_v2(
        out: Out<Handle>, graph: Handle, after: In<Handle>, _edges: usize, count: usize, params: Out<Tagged<()>>,
    ) {
        add(out, graph, after.to_vec(count)?, |driver| driver.described(params))
    }

    #[since(12000)]
    fn cuGraphKernelNodeSetParams_v2(node: Handle, kernel: In<Kernel>) {
        set(node, |driver| kernel.get()?.node(driver))
    }

    #[since(10000)]
    fn cuGraphMemcpyNodeSetParams(node: Handle, copy: In<Copy3D>) {
        set(node, |_| copy.get()?.node())
    }

    #[since(10000)]
    fn cuGraphMemsetNodeSetParams(node: Handle, memset: In<Memset>) {
        set(node, |_| memset.get()?.node())
    }

    #[since(12020)]
    fn cuGraphNodeSetParams(node: Handle, params: Out<Tagged<()>>) {
        set(node, |driver| driver.described(params))
    }

    #[since(11000)]
    fn cuGraphKernelNodeSetAttribute(node: Handle, which: u32, value: In<u32>) {
        require(which == DEVICE_UPDATABLE && value.get()? == 1)?;
        lock()?.graphs.entry(node)?.is_device_updatable = true;
        Ok(())
    }

    #[since(11000)]
    fn cuGraphKernelNodeGetAttribute(node: Handle, which: u32, value: Out<[u64; 8]>) {
        require(which == DEVICE_UPDATABLE)?;
        value.set([lock()?.graphs.entry(node)?.is_device_updatable.into(), 0, 0, 0, 0, 0, 0, 0])
    }

    #[since(10000)]
    fn cuGraphNodeGetType(node: Handle, kind: Out<u32>) {
        get(node, kind, |node| Some(node.kind()))
    }

    #[since(12000)]
    fn cuGraphKernelNodeGetParams_v2(node: Handle, out: Out<KernelNode>) {
        get(node, out, |node| if let Node::Work(Work::Kernel(launch)) = node { Some(launch.as_node()) } else { None })
    }

    #[since(10000)]
    fn cuGraphMemcpyNodeGetParams(node: Handle, out: Out<Copy3D>) {
        get(node, out, |node| if let Node::Work(Work::Copy(transfer)) = node { Some(transfer.shape) } else { None })
    }

    #[since(10000)]
    fn cuGraphMemsetNodeGetParams(node: Handle, out: Out<Memset>) {
        get(node, out, |node| if let Node::Work(Work::Memset(memset)) = node { Some(*memset) } else { None })
    }

    #[since(11070)]
    fn cuGraphBatchMemOpNodeGetParams(node: Handle, out: Out<Words<*const [u64; 6]>>) {
        get(node, out, |node| {
            let Node::Words(words) = node else { return None };
            let operations = Vec::leak(words.iter().map(params::operation).collect()).as_ptr();
            Some(Words { context: 0, count: words.len() as u32, operations, flags: 0 })
        })
    }

    #[since(10000)]
    fn cuGraphChildGraphNodeGetGraph(node: Handle, out: Out<Handle>) {
        get(node, out, |node| if let Node::Child(graph) = node { Some(*graph) } else { None })
    }
}
