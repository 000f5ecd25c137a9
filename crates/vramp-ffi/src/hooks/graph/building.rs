//! Calls that build a graph. The driver looks up the operands of each node that it takes or copies,
//! so those are mapped meanwhile. Kernel nodes are read only when their graph is instantiated.

use vramp_device::cuda::sys::{self, Handle, Status};

use super::abi::{self, AnyNode, OperationsNode};
use super::names::Names;
use super::read;
use crate::abi::{Copy3d, MemsetNode};
use crate::hook::{Call, hooks};
use crate::process;

/// Forwards a call that takes one node, if there is one. The driver answers for a null.
fn take(call: &Call<impl Fn() -> Status>, names: Option<Names>) -> Status {
    names.unwrap_or_default().look_up(true, || call.forward())
}

/// # Safety
/// The graph must be null or valid.
unsafe fn clone(call: &Call<impl Fn() -> Status>, graph: Handle) -> Status {
    if process::all().is_empty() {
        return call.forward();
    }
    // SAFETY: as the caller promises.
    unsafe { read::names(graph) }.look_up(false, || call.forward())
}

/// # Safety
/// The description must be null or valid.
unsafe fn take_any(call: &Call<impl Fn() -> Status>, description: *const AnyNode) -> Status {
    // SAFETY: as the caller promises. No reference lasts into the call, which writes its results there.
    unsafe {
        match description.as_ref().map(|node| node.kind) {
            None | Some(abi::KERNEL) => call.forward(),
            Some(abi::CHILD) => clone(call, *(*description).body()),
            Some(_) => take(call, Some(Names::of_any(&*description))),
        }
    }
}

/// # Safety
/// The arguments must be valid for `cuGraphAddNode`.
unsafe fn add_any(
    call: &Call<impl Fn() -> Status>,
    out: *const Handle,
    graph: Handle,
    description: *const AnyNode,
) -> Status {
    // SAFETY: as the caller promises, and a call that succeeds has filled both in.
    unsafe {
        let status = take_any(call, description);
        if let (sys::SUCCESS, Some(&node), Some(description)) = (status, out.as_ref(), description.as_ref()) {
            const ALLOCATION: u32 = 10;
            if description.kind == ALLOCATION {
                vramp_capi::seen::note_outside_anywhere();
            }
            read::note_added(graph, node, description);
        }
        status
    }
}

hooks! { |call, real|
    "cuGraphAddMemcpyNode" 10000 fn cuGraphAddMemcpyNode(
        out: *mut Handle, graph: Handle, after: usize, count: usize, copy: *const Copy3d, context: Handle,
    ) {
        take(&call, copy.as_ref().map(Names::of_copy))
    }
    "cuGraphMemcpyNodeSetParams" 10000 fn cuGraphMemcpyNodeSetParams(node: Handle, copy: *const Copy3d) {
        take(&call, copy.as_ref().map(Names::of_copy))
    }
    "cuGraphAddMemsetNode" 10000 fn cuGraphAddMemsetNode(
        out: *mut Handle, graph: Handle, after: usize, count: usize, memset: *const MemsetNode, context: Handle,
    ) {
        take(&call, memset.as_ref().map(Names::of_memset))
    }
    "cuGraphMemsetNodeSetParams" 10000 fn cuGraphMemsetNodeSetParams(node: Handle, memset: *const MemsetNode) {
        take(&call, memset.as_ref().map(Names::of_memset))
    }
    "cuGraphAddBatchMemOpNode" 11070 fn cuGraphAddBatchMemOpNode(
        out: *mut Handle, graph: Handle, after: usize, count: usize, batch: *const OperationsNode,
    ) {
        take(&call, batch.as_ref().map(|batch| Names::of_operations(batch)))
    }
    "cuGraphBatchMemOpNodeSetParams" 11070 fn cuGraphBatchMemOpNodeSetParams(node: Handle, batch: *const OperationsNode) {
        take(&call, batch.as_ref().map(|batch| Names::of_operations(batch)))
    }

    "cuGraphAddNode" 12020 fn cuGraphAddNode(out: *mut Handle, graph: Handle, after: usize, count: usize, node: *mut AnyNode) {
        add_any(&call, out, graph, node)
    }
    "cuGraphAddNode" 12030 fn cuGraphAddNode_v2(
        out: *mut Handle, graph: Handle, after: usize, edges: usize, count: usize, node: *mut AnyNode,
    ) {
        add_any(&call, out, graph, node)
    }
    "cuGraphAddNode" 13040 fn cuGraphAddNode_v3(
        out: *mut Handle, graph: Handle, after: usize, edges: usize, count: usize, node: *mut AnyNode,
    ) {
        add_any(&call, out, graph, node)
    }
    "cuGraphNodeSetParams" 12020 fn cuGraphNodeSetParams(node: Handle, description: *mut AnyNode) {
        take_any(&call, description)
    }
    "cuGraphNodeSetParams" 13040 fn cuGraphNodeSetParams_v2(node: Handle, description: *mut AnyNode) {
        take_any(&call, description)
    }

    "cuGraphAddChildGraphNode" 10000 fn cuGraphAddChildGraphNode(
        out: *mut Handle, graph: Handle, after: usize, count: usize, child: Handle,
    ) {
        clone(&call, child)
    }
    "cuGraphClone" 10000 fn cuGraphClone(out: *mut Handle, graph: Handle) {
        clone(&call, graph)
    }
    "cuGraphDestroy" 10000 fn cuGraphDestroy(graph: Handle) {
        read::forget(graph);
        call.forward()
    }
}
