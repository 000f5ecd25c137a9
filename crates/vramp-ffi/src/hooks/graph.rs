//! CUDA graphs. The buffers that a graph names are collected when it is instantiated, and brought
//! in together at each launch.

use std::ffi::c_char;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use vramp::{Operation, Use};
use vramp_device::cuda::check;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_device::{Addr, Result};

use crate::abi::{Copy3d, KernelNode, MemsetNode};
use crate::hook::{Call, hooks};
use crate::scan::{Uses, scan_launch};
use crate::{process, report};

const NODE_KERNEL: u32 = 0;
const NODE_COPY: u32 = 1;
const NODE_MEMSET: u32 = 2;
const NODE_CHILD: u32 = 4;
const NODE_EVENT_RECORD: u32 = 7;
/// Host functions, empty nodes, event waits, semaphores, and the graph's own allocations.
const NODES_WITHOUT_BUFFERS: [u32; 7] = [3, 5, 6, 8, 9, 10, 11];
const FLAG_DEVICE_LAUNCH: u64 = 4;

vramp_device::driver_functions! {
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: *mut usize);
    fn cuGraphNodeGetType(node: Handle, kind: *mut u32);
    fn cuGraphKernelNodeGetParams_v2(node: Handle, params: *mut KernelNode);
    fn cuGraphMemcpyNodeGetParams(node: Handle, params: *mut Copy3d);
    fn cuGraphMemsetNodeGetParams(node: Handle, params: *mut MemsetNode);
    fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: *mut Handle);
}

/// What a launch of an executable graph touches.
#[derive(Default)]
struct Reach {
    uses: Uses,
    /// The operands of its copies and memsets, which the driver looks up ahead of a launch.
    operands: Uses,
    records_events: bool,
}

/// A graph that is not listed may touch anything.
static GRAPHS: LazyLock<RwLock<FxHashMap<Handle, Arc<Reach>>>> = LazyLock::new(Default::default);

impl Reach {
    /// What `graph` touches, unless one of its nodes cannot be read.
    ///
    /// # Safety
    /// The graph must be valid.
    unsafe fn of(graph: Handle, heap: &Range<Addr>) -> Option<Reach> {
        let mut reach = Reach::default();
        // SAFETY: the graph is valid.
        unsafe { reach.add(graph, heap) }.ok()?;
        reach.uses.extend(reach.operands.iter().cloned());
        reach.uses.sort_by_key(|used| if let Use::Buffer(address) = used { *address } else { 0 });
        reach.uses.dedup();
        Some(reach)
    }

    /// # Safety
    /// The graph must be valid.
    unsafe fn add(&mut self, graph: Handle, heap: &Range<Addr>) -> Result<()> {
        let read = |status| check("reading a graph", status);
        // SAFETY: the graph is valid, and so are the nodes and parameters that the driver lists.
        unsafe {
            let mut count = 0;
            read(cuGraphGetNodes(graph, std::ptr::null_mut(), &mut count))?;
            let mut nodes = vec![0; count];
            if count > 0 {
                read(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            for node in nodes {
                let mut kind = 0;
                read(cuGraphNodeGetType(node, &mut kind))?;
                match kind {
                    NODE_KERNEL => {
                        let mut launch = KernelNode::default();
                        read(cuGraphKernelNodeGetParams_v2(node, &mut launch))?;
                        let function = if launch.function == 0 { launch.kernel } else { launch.function };
                        scan_launch(function, launch.params, launch.extra, heap, &mut self.uses)?;
                    }
                    NODE_COPY => {
                        let mut copy = Copy3d::default();
                        read(cuGraphMemcpyNodeGetParams(node, &mut copy))?;
                        self.operands.extend(copy.sides.map(|side| Use::Buffer(side.device)));
                    }
                    NODE_MEMSET => {
                        let mut memset = MemsetNode::default();
                        read(cuGraphMemsetNodeGetParams(node, &mut memset))?;
                        self.operands.push(Use::Buffer(memset.address));
                    }
                    NODE_CHILD => {
                        let mut child = 0;
                        read(cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                        self.add(child, heap)?;
                    }
                    NODE_EVENT_RECORD => self.records_events = true,
                    _ if NODES_WITHOUT_BUFFERS.contains(&kind) => {}
                    _ => read(sys::NOT_SUPPORTED)?,
                }
            }
        }
        Ok(())
    }
}

/// Forwards a call that makes the executable at `executable` a copy of `graph`.
///
/// # Safety
/// The graph must be valid, and `executable` readable once the call has succeeded.
unsafe fn copy_from(
    call: &Call<impl Fn() -> Status>,
    executable: *const Handle,
    graph: Handle,
    flags: u64,
) -> Status {
    if flags & FLAG_DEVICE_LAUNCH != 0 {
        return report::refusal(
            "vramp cannot page for a graph that kernels launch; run this program without vramp",
        );
    }
    let Some(heaps) = process::heaps().filter(|_| graph != 0) else { return call.forward() };
    // SAFETY: the graph is valid.
    let reach = unsafe { Reach::of(graph, &heaps) };
    let operands = reach.as_ref().map_or(&[Use::Everything][..], |reach| &reach.operands);
    let status = crate::hook::with_mapped(operands, || call.forward());
    if status == sys::SUCCESS {
        // SAFETY: the call has succeeded.
        match (unsafe { *executable }, reach) {
            (executable, Some(reach)) => GRAPHS.write().insert(executable, Arc::new(reach)),
            (executable, None) => GRAPHS.write().remove(&executable),
        };
    }
    status
}

/// Forwards a call after which what `executable` touches is no longer known.
fn change(call: &Call<impl Fn() -> Status>, executable: Handle) -> Status {
    GRAPHS.write().remove(&executable);
    call.forward()
}

hooks! { |call, real|
    "cuGraphInstantiate" 10000 fn cuGraphInstantiate(out: *mut Handle, graph: Handle, node: usize, log: *mut c_char, len: usize) {
        copy_from(&call, out, graph, 0)
    }
    "cuGraphInstantiate" 11000 fn cuGraphInstantiate_v2(out: *mut Handle, graph: Handle, node: usize, log: *mut c_char, len: usize) {
        copy_from(&call, out, graph, 0)
    }
    "cuGraphInstantiateWithFlags" 11040 fn cuGraphInstantiateWithFlags(out: *mut Handle, graph: Handle, flags: u64) {
        copy_from(&call, out, graph, flags)
    }
    "cuGraphInstantiateWithParams" 12000 fn cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(
        out: *mut Handle, graph: Handle, params: *mut u64,
    ) {
        copy_from(&call, out, graph, params.as_ref().map_or(0, |flags| *flags))
    }
    "cuGraphExecUpdate" 10020 fn cuGraphExecUpdate(executable: Handle, graph: Handle, node: usize, result: usize) {
        copy_from(&call, &executable, graph, 0)
    }
    "cuGraphExecUpdate" 12000 fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, result: usize) {
        copy_from(&call, &executable, graph, 0)
    }

    "cuGraphLaunch" 10000 fn cuGraphLaunch | cuGraphLaunch_ptsz(executable: Handle, stream: Handle) {
        let reach = GRAPHS.read().get(&executable).cloned();
        for active in process::all().iter().filter(|_| reach.as_ref().is_none_or(|reach| reach.records_events)) {
            active.runtime.forget_event(None);
        }
        let operation = Operation::keyed(executable as u64, "graph");
        call.submit(stream, operation, reach.as_ref().map_or(&[Use::Everything][..], |reach| &reach.uses))
    }

    "cuGraphExecDestroy" 10000 fn cuGraphExecDestroy(executable: Handle) {
        GRAPHS.write().remove(&executable);
        call.forward()
    }
    "cuGraphExecKernelNodeSetParams" 10010 fn cuGraphExecKernelNodeSetParams(executable: Handle, node: Handle, params: usize) {
        change(&call, executable)
    }
    "cuGraphExecKernelNodeSetParams" 12000 fn cuGraphExecKernelNodeSetParams_v2(executable: Handle, node: Handle, params: usize) {
        change(&call, executable)
    }
    "cuGraphExecMemcpyNodeSetParams" 10020 fn cuGraphExecMemcpyNodeSetParams(executable: Handle, node: Handle, params: usize, context: Handle) {
        change(&call, executable)
    }
    "cuGraphExecMemsetNodeSetParams" 10020 fn cuGraphExecMemsetNodeSetParams(executable: Handle, node: Handle, params: usize, context: Handle) {
        change(&call, executable)
    }
    "cuGraphExecChildGraphNodeSetParams" 11010 fn cuGraphExecChildGraphNodeSetParams(executable: Handle, node: Handle, child: Handle) {
        change(&call, executable)
    }
    "cuGraphExecNodeSetParams" 12020 fn cuGraphExecNodeSetParams(executable: Handle, node: Handle, params: usize) {
        change(&call, executable)
    }
}
