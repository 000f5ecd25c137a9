//! Checks the hand-written structures and the hooks' versions against NVIDIA's own headers.

mod coverage;

use std::fmt::Write as _;
use std::io::Write as _;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use vramp_device::cuda::sys::{Access, AllocationProperties, Location};

use crate::abi::*;
use crate::hooks::graph::abi::{AnyNode, ConditionalNode, CopyNode, OperationsNode};
use crate::lookup::all_hooks;

/// The version that brought per-thread default streams.
const PER_THREAD_SINCE: i32 = 7000;

/// C expressions that hold if each Rust type has the layout of its C type. `<=` marks a type that
/// is only the start of the driver's.
fn layout_claims(version: i32) -> Vec<String> {
    let mut claims = Vec::new();
    macro_rules! layout {
        ($rust:ty, $relation:tt $c:ident: $($($field:ident).+ = $c_field:expr),*) => {
            layout!(@fields $rust, 0, $c: $($($field).+ = $c_field),*);
            claims.push(format!("{} {} sizeof({})", size_of::<$rust>(), stringify!($relation), stringify!($c)));
        };
        (@fields $rust:ty, $base:expr, $c:ident: $($($field:ident).+ = $c_field:expr),*) => {$(
            let offset = $base + offset_of!($rust, $($field).+);
            claims.push(format!("{offset} == offsetof({}, {})", stringify!($c), $c_field));
        )*};
    }
    layout!(Location, == CUmemLocation: kind = "type", id = "id");
    layout!(Access, == CUmemAccessDesc: location = "location", flags = "flags");
    layout!(AllocationProperties, == CUmemAllocationProp:
        kind = "type", handle_types = "requestedHandleTypes", location = "location");
    layout!(LaunchConfig, == CUlaunchConfig:
        geometry = "gridDimX", stream = "hStream", attributes = "attrs", attribute_count = "numAttrs");
    layout!(LaunchAttribute, == CUlaunchAttribute: kind = "id", value = "value");
    layout!(Copy2d, == CUDA_MEMCPY2D: width = "WidthInBytes", height = "Height");
    layout!(Copy3d, == CUDA_MEMCPY3D: width = "WidthInBytes", height = "Height", depth = "Depth");
    layout!(Copy3d, == CUDA_MEMCPY3D_PEER: width = "WidthInBytes", height = "Height", depth = "Depth");
    for (index, side) in ["src", "dst"].into_iter().enumerate() {
        let of = |field| format!("{side}{field}");
        layout!(@fields Side2d, offset_of!(Copy2d, sides) + index * size_of::<Side2d>(), CUDA_MEMCPY2D:
            x = of("XInBytes"), y = of("Y"), memory_type = of("MemoryType"), device = of("Device"),
            pitch = of("Pitch"));
        let base = offset_of!(Copy3d, sides) + index * size_of::<Side3d>();
        layout!(@fields Side3d, base, CUDA_MEMCPY3D:
            x = of("XInBytes"), y = of("Y"), z = of("Z"), memory_type = of("MemoryType"),
            device = of("Device"), pitch = of("Pitch"), height = of("Height"));
        layout!(@fields Side3d, base, CUDA_MEMCPY3D_PEER:
            x = of("XInBytes"), y = of("Y"), z = of("Z"), memory_type = of("MemoryType"),
            device = of("Device"), context = of("Context"), pitch = of("Pitch"), height = of("Height"));
    }
    layout!(Operand, == CUmemcpy3DOperand: kind = "type", pointer = "op.ptr.ptr");
    layout!(BatchCopy3d, == CUDA_MEMCPY3D_BATCH_OP: operands = "src", extent = "extent");
    layout!(Decompression, == CUmemDecompressParams: addresses = "dstActBytes", rest = "algo");
    layout!(MemoryOperation, == CUstreamBatchMemOpParams:);
    layout!(Resource, <= CUDA_RESOURCE_DESC:
        kind = "resType", address = "res.linear.devPtr", address = "res.pitch2D.devPtr");
    layout!(PoolProperties, <= CUmemPoolProps:
        kind = "allocType", handle_types = "handleTypes", location = "location", max_size = "maxSize",
        usage = "usage");
    if version >= 13050 {
        layout!(@fields PoolProperties, 0, CUmemPoolProps: rdma = "gpuDirectRDMACapable");
    }
    layout!(KernelNode, == CUDA_KERNEL_NODE_PARAMS_v2:
        function = "func", params = "kernelParams", extra = "extra", kernel = "kern", context = "ctx");
    layout!(MemsetNode, == CUDA_MEMSET_NODE_PARAMS:
        address = "dst", pitch = "pitch", element = "elementSize", width = "width", height = "height");
    layout!(AnyNode, == CUgraphNodeParams: kind = "type", body = "kernel", body = "graph.graph");
    layout!(CopyNode, == CUDA_MEMCPY_NODE_PARAMS: copy = "copyParams");
    layout!(OperationsNode, == CUDA_BATCH_MEM_OP_NODE_PARAMS: count = "count", operations = "paramArray");
    layout!(ConditionalNode, <= CUDA_CONDITIONAL_NODE_PARAMS: count = "size", bodies = "phGraph_out");
    layout!(Array2d, == CUDA_ARRAY_DESCRIPTOR: extent = "Width", format = "Format", channels = "NumChannels");
    layout!(Array3d, == CUDA_ARRAY3D_DESCRIPTOR:
        extent = "Width", format = "Format", channels = "NumChannels", flags = "Flags");
    layout!(IpcHandle, == CUipcMemHandle:);
    claims
}

/// The versions at which `base` changes, each with its per-thread suffix or none.
fn versions<'a>(typedefs: &'a str, base: &str) -> Vec<(i32, &'a str)> {
    let prefix = format!("*PFN_{base}_v");
    let names = typedefs.split(&prefix).skip(1).map(|rest| rest.split(')').next().unwrap());
    let parts = names.map(|name| name.split_at(name.find('_').unwrap_or(name.len())));
    parts.map(|(version, suffix)| (version.parse().unwrap(), suffix)).collect()
}

fn check(folder: &Path) {
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    let (header, typedefs) = (read("cuda.h"), read("cudaTypedefs.h"));
    let version = header.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION "));
    let version: i32 = version.unwrap().trim().parse().unwrap();

    let mut source = String::from("#include <stddef.h>\n#include <cudaTypedefs.h>\n");
    let (mut claims, mut unhooked) = (layout_claims(version), Vec::new());
    // The EGL header does not compile without EGL's own.
    for hook in all_hooks().filter(|hook| hook.since <= version && !hook.base.starts_with("cuEGL")) {
        let (base, symbol) = (hook.base, hook.real.name().to_str().unwrap());
        let (since, suffix) = match hook.per_thread {
            true => (hook.since.max(PER_THREAD_SINCE), &symbol[symbol.rfind('_').unwrap()..]),
            false => (hook.since, ""),
        };
        writeln!(source, "#undef {symbol}").unwrap();
        claims.push(format!(
            "__builtin_types_compatible_p(__typeof__(&{symbol}), PFN_{base}_v{since}{suffix})"
        ));
        // A later version without a hook of its own would get this one, and the wrong arguments.
        for (later, suffix) in versions(&typedefs, base) {
            let per_thread = !suffix.is_empty();
            let is_hooked = all_hooks().any(|other| {
                let since = if per_thread { other.since.max(PER_THREAD_SINCE) } else { other.since };
                (other.base, since, other.per_thread) == (base, later, per_thread)
            });
            if later >= hook.since && !is_hooked {
                unhooked.push(format!("{base}_v{later}{suffix}"));
            }
        }
    }
    claims.iter().for_each(|claim| writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap());

    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-w", "-D__CUDA_API_VERSION_INTERNAL", "-xc", "-", "-I"])
        .arg(folder)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let agrees = compiler.wait().unwrap().success();
    assert!(agrees && unhooked.is_empty(), "{}: see above; without a hook: {unhooked:?}", folder.display());
}

/// Gives `test` the folders that hold the headers. CI may not skip it.
fn with_headers(test: impl FnOnce(&[PathBuf])) {
    let notice = "VRAMP_TEST_CUDA_INCLUDE is unset; scripts/test.sh sets it";
    match std::env::var_os("VRAMP_TEST_CUDA_INCLUDE") {
        Some(folders) => test(&std::env::split_paths(&folders).collect::<Vec<_>>()),
        None if std::env::var_os("CI").is_some_and(|value| !value.is_empty()) => panic!("{notice}"),
        None => _ = writeln!(std::io::stderr(), "skipped: {notice}"),
    }
}

#[test]
fn structures_and_hook_versions_match_the_cuda_headers() {
    with_headers(|folders| folders.iter().for_each(|folder| check(folder)));
}

#[test]
fn every_function_in_the_cuda_headers_is_hooked_or_harmless() {
    with_headers(coverage::check);
}
