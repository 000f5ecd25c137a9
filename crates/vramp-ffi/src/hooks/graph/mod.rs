//! Executable graphs. What one names is read when it is instantiated, follows its updates, and is
//! brought in together at each launch.

pub mod abi;
pub mod building;
pub mod cached;
mod executable;
mod memory;
mod names;
mod read;

use std::borrow::Cow;
use std::ffi::c_char;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::{Operation, Use};

use self::abi::{AnyNode, OperationsNode};
use self::executable::{Executable, Reach, WHOLE};
use self::names::Names;
use super::capture::is_capturing;
use super::context::current_device;
use super::outside::pinned;
use super::stream::forget_event;
use crate::abi::{Copy3d, KernelNode, MemsetNode};
use crate::hook::{Call, hooks};
use crate::tables::uploads;
use crate::{ledger, process, report};

const FLAG_DEVICE_LAUNCH: u64 = 4;

/// One that is not listed may touch anything.
static EXECUTABLES: LazyLock<Mutex<FxHashMap<Handle, Executable>>> = LazyLock::new(Default::default);

fn with<T>(executable: Handle, visit: impl FnOnce(&mut Executable) -> T) -> Option<T> {
    EXECUTABLES.lock().get_mut(&executable).map(visit)
}

/// What a launch touches, and whether kernels may make one.
fn reach_of(executable: Handle) -> (Arc<Reach>, bool) {
    with(executable, |known| (known.reach(), known.is_for_device)).unwrap_or_else(|| {
        let names = Names { records_events: true, ..Names::unreadable() };
        (Arc::new(Reach { names, buffers: Vec::new() }), false)
    })
}

/// Goes on, after pinning all of `names` if kernels may launch them at any time.
fn pinned_if(is_for_device: bool, names: &Names, then: impl FnOnce() -> Status) -> Status {
    if !is_for_device {
        return then();
    }
    if names.hides_buffers {
        return report::refusal(
            "vramp cannot page for a graph that kernels launch unless it can read every node, and no kernel updates one; launch the graph from the host",
        );
    }
    let pointers = uploads::targets_of(&names.sources);
    let operands = names.operands.iter().map(|bytes| bytes.start);
    pinned(&names.buffers.iter().copied().chain(operands).chain(pointers).collect::<Vec<_>>(), then)
}

/// Forwards a call that gives an executable `names`. Also says whether the driver may have seen some
/// of them in host memory, as it does when they exceed the budget.
fn give(
    call: &Call<impl Fn() -> Status>,
    names: &Names,
    are_new: bool,
    is_for_device: bool,
) -> (Status, bool) {
    let from_host = || {
        let runtimes = process::all().iter().filter(|_| !names.operands.is_empty());
        runtimes.map(|active| active.runtime.stats().launches_from_host).sum::<u64>()
    };
    let before = from_host();
    let status =
        pinned_if(is_for_device, names, || names.look_up(are_new, || ledger::with_room(&call.forward)));
    (status, from_host() != before)
}

/// # Safety
/// The graph must be null or valid, and `out` readable once the call has succeeded.
unsafe fn instantiate(
    call: &Call<impl Fn() -> Status>,
    out: *const Handle,
    graph: Handle,
    flags: u64,
) -> Status {
    // SAFETY: as the caller promises.
    let mut executable = Executable::new(unsafe { read::nodes(graph) }, flags & FLAG_DEVICE_LAUNCH != 0);
    let (reach, mut is_on_host) = (executable.reach(), false);
    // One flag makes it an upload too.
    let status = with_memory(&reach.names, || {
        let status;
        (status, is_on_host) = give(call, &reach.names, false, executable.is_for_device);
        status
    });
    if status == sys::SUCCESS {
        executable.was_on_host = is_on_host;
        // SAFETY: the call has succeeded.
        EXECUTABLES.lock().insert(unsafe { *out }, executable);
    }
    status
}

/// Forwards a call that sets one node of an executable, or the `WHOLE`. `are_new` tells operands
/// that come with the call from those of a graph.
fn update(
    call: &Call<impl Fn() -> Status>,
    executable: Handle,
    node: Handle,
    names: Names,
    are_new: bool,
) -> Status {
    let is_for_device = with(executable, |known| known.is_for_device).unwrap_or(false);
    let (status, is_on_host) = give(call, &names, are_new, is_for_device);
    if status == sys::SUCCESS {
        with(executable, |known| {
            known.was_on_host |= is_on_host;
            known.set(node, names);
        });
    } else if is_on_host || with(executable, |known| known.was_on_host) == Some(true) {
        report::notice(
            "the driver refused to update a graph whose copies and memsets did not all fit in VRAM, which may be why; raise --vram",
        );
    }
    status
}

/// What a launch that is about to be made uses.
fn uses_now(Reach { names, buffers }: &Reach) -> Cow<'_, [Use]> {
    if names.records_events {
        forget_event(None);
    }
    if names.hides_buffers {
        report::notice(
            "a graph has a node that vramp cannot read or that kernels update, so each launch of it brings in every buffer",
        );
    }
    let mut uses = Vec::new();
    names.live_operands(&mut uses);
    uses.extend(uploads::targets_of(&names.sources).map(Use::Buffer));
    if uses.is_empty() {
        return buffers.into();
    }
    uses.extend_from_slice(buffers);
    uses.into()
}

/// # Safety
/// The stream must be valid.
unsafe fn launch(call: &Call<impl Fn() -> Status>, executable: Handle, stream: Handle) -> Status {
    let (reach, is_for_device) = reach_of(executable);
    let names = &reach.names;
    // SAFETY: the stream is valid.
    if unsafe { is_capturing(call.resolve(stream)) } {
        // Nothing runs. A driver that allows this makes a child node, which is read with its parent.
        return names.look_up(false, || call.forward());
    }
    let (operation, uses) = (Operation::keyed(executable as u64, "graph"), uses_now(&reach));
    // SAFETY: the stream is valid.
    let submit = || unsafe { call.submit(stream, operation, &uses) };
    pinned_if(is_for_device, names, || with_memory(names, submit))
}

/// Makes a call in which the driver backs the graph's own allocations, if it has any.
fn with_memory(names: &Names, call: impl FnOnce() -> Status) -> Status {
    if !names.allocates {
        return call();
    }
    // A program whose graphs do all its allocating has no runtime yet.
    current_device().and_then(ledger::runtime_on);
    memory::counted(call)
}

hooks! { |call, real|
    "cuGraphInstantiate" 10000 fn cuGraphInstantiate(out: *mut Handle, graph: Handle, node: usize, log: *mut c_char, len: usize) {
        instantiate(&call, out, graph, 0)
    }
    "cuGraphInstantiate" 11000 fn cuGraphInstantiate_v2(out: *mut Handle, graph: Handle, node: usize, log: *mut c_char, len: usize) {
        instantiate(&call, out, graph, 0)
    }
    "cuGraphInstantiateWithFlags" 11040 fn cuGraphInstantiateWithFlags(out: *mut Handle, graph: Handle, flags: u64) {
        instantiate(&call, out, graph, flags)
    }
    "cuGraphInstantiateWithParams" 12000 fn cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(
        out: *mut Handle, graph: Handle, params: *mut u64,
    ) {
        instantiate(&call, out, graph, params.as_ref().map_or(0, |flags| *flags))
    }
    "cuGraphExecDestroy" 10000 fn cuGraphExecDestroy(executable: Handle) {
        EXECUTABLES.lock().remove(&executable);
        call.forward()
    }

    "cuGraphLaunch" 10000 fn cuGraphLaunch | cuGraphLaunch_ptsz(executable: Handle, stream: Handle) {
        launch(&call, executable, stream)
    }
    "cuGraphUpload" 11010 fn cuGraphUpload | cuGraphUpload_ptsz(executable: Handle, stream: Handle) {
        let (reach, is_for_device) = reach_of(executable);
        with_memory(&reach.names, || give(&call, &reach.names, false, is_for_device).0)
    }

    "cuDeviceGraphMemTrim" 11040 fn cuDeviceGraphMemTrim(device: i32) {
        memory::counted(|| call.forward())
    }

    "cuGraphExecUpdate" 10020 fn cuGraphExecUpdate(executable: Handle, graph: Handle, node: usize, result: usize) {
        update(&call, executable, WHOLE, read::names(graph), false)
    }
    "cuGraphExecUpdate" 12000 fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, result: usize) {
        update(&call, executable, WHOLE, read::names(graph), false)
    }
    "cuGraphExecChildGraphNodeSetParams" 11010 fn cuGraphExecChildGraphNodeSetParams(executable: Handle, node: Handle, child: Handle) {
        update(&call, executable, node, read::names(child), false)
    }
    "cuGraphExecKernelNodeSetParams" 10010 fn cuGraphExecKernelNodeSetParams(executable: Handle, node: Handle, kernel: *const KernelNode) {
        update(&call, executable, node, Names::of_kernel(kernel, false), true)
    }
    "cuGraphExecKernelNodeSetParams" 12000 fn cuGraphExecKernelNodeSetParams_v2(executable: Handle, node: Handle, kernel: *const KernelNode) {
        update(&call, executable, node, Names::of_kernel(kernel, true), true)
    }
    "cuGraphExecMemcpyNodeSetParams" 10020 fn cuGraphExecMemcpyNodeSetParams(
        executable: Handle, node: Handle, copy: *const Copy3d, context: Handle,
    ) {
        update(&call, executable, node, copy.as_ref().map(Names::of_copy).unwrap_or_default(), true)
    }
    "cuGraphExecMemsetNodeSetParams" 10020 fn cuGraphExecMemsetNodeSetParams(
        executable: Handle, node: Handle, memset: *const MemsetNode, context: Handle,
    ) {
        update(&call, executable, node, memset.as_ref().map(Names::of_memset).unwrap_or_default(), true)
    }
    "cuGraphExecBatchMemOpNodeSetParams" 11070 fn cuGraphExecBatchMemOpNodeSetParams(
        executable: Handle, node: Handle, batch: *const OperationsNode,
    ) {
        update(&call, executable, node, batch.as_ref().map(|batch| Names::of_operations(batch)).unwrap_or_default(), true)
    }
    "cuGraphExecNodeSetParams" 12020 fn cuGraphExecNodeSetParams(executable: Handle, node: Handle, description: *mut AnyNode) {
        match description.as_ref().filter(|description| description.kind != abi::CONDITIONAL) {
            Some(description) => update(&call, executable, node, Names::of_any(description), description.kind != abi::CHILD),
            // Neither changes what any node names.
            None => call.forward(),
        }
    }
    "cuGraphNodeSetEnabled" 11060 fn cuGraphNodeSetEnabled(executable: Handle, node: Handle, is_enabled: u32) {
        let known = with(executable, |known| (known.names_of(node), known.is_for_device));
        let (names, is_for_device) = known.filter(|_| is_enabled != 0).unwrap_or_default();
        let (status, _) = give(&call, &names, false, is_for_device);
        if status == sys::SUCCESS {
            with(executable, |known| known.enable(node, is_enabled != 0));
        }
        status
    }
}
