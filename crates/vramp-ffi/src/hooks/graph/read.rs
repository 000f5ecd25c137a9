//! Reads a graph back from the driver, with its child graphs and conditional bodies.

use std::ptr::null_mut;
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vramp_device::cuda::sys::{self, Handle, Status};

use super::abi::{self, AnyNode, ConditionalNode, OperationsNode};
use super::names::Names;
use crate::abi::{Copy3d, KernelNode, MemsetNode, items};

const ATTRIBUTE_DEVICE_UPDATABLE: u32 = 13;

vramp_device::driver_functions! {
    fn cuGraphNodeGetParams(node: Handle, params: *mut AnyNode);
    fn cuGraphKernelNodeGetParams_v2(node: Handle, params: *mut KernelNode);
    fn cuGraphMemcpyNodeGetParams(node: Handle, params: *mut Copy3d);
    fn cuGraphMemsetNodeGetParams(node: Handle, params: *mut MemsetNode);
    fn cuGraphBatchMemOpNodeGetParams(node: Handle, params: *mut OperationsNode);
}

/// Each conditional node's graph and bodies. Drivers before CUDA 13.2 give the bodies only once.
type Conditionals = FxHashMap<Handle, (Handle, Vec<Handle>)>;
static CONDITIONALS: LazyLock<Mutex<Conditionals>> = LazyLock::new(Default::default);

/// A node. In a list, the nodes of its child graph or bodies come right after it.
pub struct Node {
    pub handle: Handle,
    pub names: Names,
    /// How many nodes it holds, at any depth.
    pub inner: usize,
    /// Whether kernels may change its parameters.
    pub is_device_updatable: bool,
}

/// # Safety
/// The driver must have filled in the description.
unsafe fn bodies_in(node: &AnyNode) -> Option<Vec<Handle>> {
    // SAFETY: the union holds this member, and the list is the driver's.
    let bodies = (node.kind == abi::CONDITIONAL).then(|| unsafe {
        let conditional = &*node.body::<ConditionalNode>();
        items(conditional.bodies, conditional.count as usize).to_vec()
    });
    bodies.filter(|bodies| !bodies.is_empty())
}

/// Notes the bodies of a node that was just added to `graph`, if it has any.
///
/// # Safety
/// The driver must have filled in the description.
pub unsafe fn note_added(graph: Handle, node: Handle, description: &AnyNode) {
    // SAFETY: as the caller promises.
    if let Some(bodies) = unsafe { bodies_in(description) } {
        CONDITIONALS.lock().insert(node, (graph, bodies));
    }
}

/// Forgets the conditional nodes of a graph that is about to be destroyed.
pub fn forget(graph: Handle) {
    let (mut conditionals, mut doomed) = (CONDITIONALS.lock(), vec![graph]);
    while let Some(graph) = doomed.pop() {
        doomed.extend(
            conditionals.extract_if(|_, (owner, _)| *owner == graph).flat_map(|(_, (_, bodies))| bodies),
        );
    }
}

/// # Safety
/// The handle must be valid for `getter`, and `T` what that writes.
unsafe fn get<T: Default>(getter: unsafe fn(Handle, *mut T) -> Status, handle: Handle) -> Option<T> {
    let mut value = T::default();
    // SAFETY: as the caller promises.
    (unsafe { getter(handle, &mut value) } == sys::SUCCESS).then_some(value)
}

/// Fills in the node at `index`, which is the last, and appends those that it holds.
///
/// # Safety
/// The node must be valid.
unsafe fn fill(nodes: &mut Vec<Node>, index: usize) -> Option<()> {
    let Node { handle, ref mut names, ref mut is_device_updatable, .. } = nodes[index];
    // SAFETY: the node is valid, and so are the parameters and graphs that the driver gives.
    unsafe {
        match get(sys::cuGraphNodeGetType, handle)? {
            abi::KERNEL => {
                *names = Names::of_kernel(&get(cuGraphKernelNodeGetParams_v2, handle)?, true);
                let mut value = [0; 8];
                let status =
                    sys::cuGraphKernelNodeGetAttribute(handle, ATTRIBUTE_DEVICE_UPDATABLE, &mut value);
                *is_device_updatable = status == sys::SUCCESS && value[0] as u32 != 0;
            }
            abi::COPY => *names = Names::of_copy(&get(cuGraphMemcpyNodeGetParams, handle)?),
            abi::MEMSET => *names = Names::of_memset(&get(cuGraphMemsetNodeGetParams, handle)?),
            abi::MEMORY_OPERATIONS => {
                *names = Names::of_operations(&get(cuGraphBatchMemOpNodeGetParams, handle)?)
            }
            abi::CHILD => append(nodes, get(sys::cuGraphChildGraphNodeGetGraph, handle)?)?,
            abi::CONDITIONAL => {
                let asked = get(cuGraphNodeGetParams, handle).and_then(|node| bodies_in(&node));
                let bodies = asked.or_else(|| Some(CONDITIONALS.lock().get(&handle)?.1.clone()))?;
                bodies.into_iter().try_for_each(|body| append(nodes, body))?;
            }
            kind => *names = Names::of_kind(kind),
        }
    }
    Some(())
}

/// # Safety
/// The graph must be valid.
unsafe fn append(nodes: &mut Vec<Node>, graph: Handle) -> Option<()> {
    let mut count = 0;
    // SAFETY: the graph is valid, and so are the nodes that the driver lists.
    unsafe {
        (sys::cuGraphGetNodes(graph, null_mut(), &mut count) == sys::SUCCESS).then_some(())?;
        let mut handles = vec![0; count];
        (count == 0 || sys::cuGraphGetNodes(graph, handles.as_mut_ptr(), &mut count) == sys::SUCCESS)
            .then_some(())?;
        for handle in handles {
            let index = nodes.len();
            nodes.push(Node { handle, names: Names::default(), inner: 0, is_device_updatable: false });
            if fill(nodes, index).is_none() {
                nodes[index].names = Names::unreadable();
            }
            nodes[index].inner = nodes.len() - index - 1;
        }
    }
    Some(())
}

/// Every node of `graph`, after one that stands for the graph and holds them all.
///
/// # Safety
/// The graph must be null or valid.
pub unsafe fn nodes(graph: Handle) -> Vec<Node> {
    let mut nodes = vec![Node { handle: 0, names: Names::default(), inner: 0, is_device_updatable: false }];
    // SAFETY: the graph is valid.
    if graph != 0 && unsafe { append(&mut nodes, graph) }.is_none() {
        nodes[0].names = Names::unreadable();
    }
    nodes[0].inner = nodes.len() - 1;
    nodes
}

/// All that `graph` names.
///
/// # Safety
/// The graph must be null or valid.
pub unsafe fn names(graph: Handle) -> Names {
    let mut names = Names::default();
    // SAFETY: as the caller promises.
    unsafe { nodes(graph) }.iter().for_each(|node| names.add(&node.names));
    names
}
