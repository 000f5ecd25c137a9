//! Checks the bindings against ROCm's own headers, and the kernels against its compiler.

use std::io::Write;
use std::mem::offset_of;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::sys::*;
use crate::{Kernel, Key, hash, reduce, strided};

/// What `scripts/install_hip.sh` has installed.
fn rocm() -> Option<PathBuf> {
    let folder = std::env::var_os("VRAMP_TEST_HIP");
    if folder.is_none() {
        let notice = "VRAMP_TEST_HIP is unset; scripts/test.sh sets it";
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{notice}");
        _ = writeln!(std::io::stderr(), "skipped: {notice}");
    }
    folder.map(PathBuf::from)
}

/// Reduces a C type to what the calling convention and the callee see of it, which is what Rust's must match.
const PLAIN: &str = r"
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <cstddef>
#include <type_traits>
template <size_t BYTES> struct Word;
template <class T> struct To;
template <class T, class = void> struct Plain { using Type = T; };
template <class T> struct Plain<T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>> {
    using Type = Word<sizeof(T)>;
};
template <class T> struct Plain<T *> { using Type = To<typename Plain<std::remove_const_t<T>>::Type>; };
#define OPAQUE(pointer) template <> struct Plain<pointer> { using Type = Word<8>; };
OPAQUE(void *) OPAQUE(const void *) OPAQUE(hipStream_t) OPAQUE(hipEvent_t) OPAQUE(hipGraph_t) OPAQUE(hipGraphNode_t)
OPAQUE(hipGraphExec_t) OPAQUE(hipModule_t) OPAQUE(hipFunction_t) OPAQUE(hipMemGenericAllocationHandle_t)
OPAQUE(hiprtcProgram)
static_assert(sizeof(hipError_t) == 4 && sizeof(hiprtcResult) == 4);
template <class Status, class... Wanted> struct Takes {
    template <class... Given, std::enable_if_t<std::is_same_v<void(Wanted *...), void(typename Plain<Given>::Type *...)>, int> = 0>
    static constexpr bool fits(Status (*)(Given...)) { return true; }
};
// The default streams are casts to this, which must give numbers from here on.
#define hipStream_t size_t
";

fn plain(rust: &str) -> String {
    let in_c = match rust {
        "i32" | "u32" => "Word<4>",
        "u64" | "usize" | "Handle" | "*mut c_void" | "*const c_void" => "Word<8>",
        "c_char" => "Word<1>",
        "f32" => "float",
        "Key" => "hipIpcMemHandle_t",
        "Access" => "hipMemAccessDesc",
        "AllocationProperties" => "hipMemAllocationProp",
        "DeviceProperties" => "hipDeviceProp_tR0600",
        "PointerAttributes" => "hipPointerAttribute_t",
        _ => {
            let target = rust.strip_prefix("*mut ").or(rust.strip_prefix("*const "));
            return format!("To<{}>", plain(target.unwrap_or_else(|| panic!("{rust} has no C type here"))));
        }
    };
    in_c.into()
}

macro_rules! layout {
    ($rust:ty = $c:literal $(, $field:ident = $in_c:literal)*) => {
        [format!("sizeof({}) == {} && alignof({0}) <= {}", $c, size_of::<$rust>(), align_of::<$rust>())]
            .into_iter()
            $(.chain([format!("offsetof({}, {}) == {}", $c, $in_c, offset_of!($rust, $field))]))*
    };
}

fn claims(major: u32) -> Vec<String> {
    // ROCm 6 has no host locations, and refuses this one.
    let constants = CONSTANTS.iter().filter(|(name, _)| major > 6 || *name != "hipMemLocationTypeHostNuma");
    let constants = constants.map(|(name, value)| format!("({name}) == {value}"));
    let libraries = [("hipError_t", RUNTIME_FUNCTIONS), ("hiprtcResult", COMPILER_FUNCTIONS)];
    let functions = libraries.into_iter().flat_map(|(status, functions)| {
        functions.iter().map(move |(name, parameters)| {
            let parameters: String = parameters.iter().map(|it| format!(", {}", plain(it))).collect();
            format!("Takes<{status}{parameters}>::fits({name})")
        })
    });
    (constants.chain(functions))
        .chain([format!("HIP_VERSION_MAJOR == {major} && HIP_VERSION >= {}", super::OLDEST_VERSION)])
        .chain(["std::is_same_v<decltype(hipGetErrorString), const char *(hipError_t)>".into()])
        .chain(layout!(Key = "hipIpcMemHandle_t"))
        .chain(layout!(Location = "hipMemLocation", kind = "type", id = "id"))
        .chain(layout!(Access = "hipMemAccessDesc", location = "location", flags = "flags"))
        .chain(layout!(
            DeviceProperties = "hipDeviceProp_tR0600",
            name = "name",
            architecture = "gcnArchName"
        ))
        .chain(layout!(
            AllocationProperties = "hipMemAllocationProp",
            kind = "type",
            handle_types = "requestedHandleType",
            location = "location"
        ))
        .chain(layout!(
            PointerAttributes = "hipPointerAttribute_t",
            kind = "type",
            device = "device",
            on_device = "devicePointer",
            on_host = "hostPointer",
            is_managed = "isManaged"
        ))
        .collect()
}

#[test]
fn the_bindings_match_the_headers_of_rocm_6_and_7() {
    let Some(rocm) = rocm() else { return };
    for major in [6, 7] {
        let mut source = PLAIN.to_owned();
        // A macro would mean that the symbol has another name.
        let functions = RUNTIME_FUNCTIONS.iter().chain(COMPILER_FUNCTIONS);
        source.extend(functions.map(|(name, _)| format!("#ifdef {name}\n#error {name}\n#endif\n")));
        source.extend(claims(major).iter().map(|claim| format!("static_assert({claim});\n")));
        let mut compiler = Command::new("c++")
            .args(["-std=c++17", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", "-xc++", "-", "-I"])
            .arg(rocm.join(format!("{major}/include")))
            // Only ROCm 6's headers come with a hiprtc.h.
            .arg("-I")
            .arg(rocm.join("6/include"))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "ROCm {major}: see the compiler's messages above");
    }
}

/// Loads ROCm's own runtime, which the back end then finds, and beside it the compiler.
fn load_rocm() -> Option<libloading::Library> {
    // SAFETY: the runtime is made to be loaded this way.
    Some(unsafe { libloading::Library::new(rocm()?.join("lib/libamdhip64.so")) }.unwrap())
}

#[test]
fn the_real_libraries_have_every_function() {
    use crate::library::{Library, symbol_in};
    let Some(_runtime) = load_rocm() else { return };
    let libraries = [super::libraries::Runtime::handle(), super::libraries::Compiler::handle()];
    for (library, functions) in libraries.into_iter().zip([RUNTIME_FUNCTIONS, COMPILER_FUNCTIONS]) {
        let library = library.unwrap();
        for (name, _) in functions {
            let name = std::ffi::CString::new(*name).unwrap();
            // SAFETY: the library is open.
            let found = unsafe { symbol_in(library, &name) };
            assert!(!found.is_null(), "{name:?}");
        }
    }
    if !std::path::Path::new("/dev/kfd").exists() {
        assert!(super::device_count().unwrap_err().to_string().starts_with("HIP sees no GPU"));
    }
}

#[test]
fn every_kernel_compiles_with_hiprtc() {
    let Some(_runtime) = load_rocm() else { return };
    let heat = &[include_str!("../../../vramp-cli/kernels/heat.cu")];
    let demo = Kernel { name: "vramp_heat", source: heat, ..hash::KERNEL };
    // The numbers are those of `EF_AMDGPU_MACH`, in the code object's header.
    for (architecture, machine) in [("gfx90a:sramecc+:xnack-", 0x3f), ("gfx942", 0x4c), ("gfx1100", 0x41)] {
        for kernel in [&hash::KERNEL, &strided::KERNEL, &demo].into_iter().chain(reduce::KERNELS) {
            let code = super::compile(kernel, architecture).unwrap();
            let descriptor = format!("{}.kd\0", kernel.name);
            assert!(
                code.starts_with(b"\x7fELF") && code[48] == machine,
                "{} for {architecture}",
                kernel.name
            );
            assert!(code.windows(descriptor.len()).any(|it| it == descriptor.as_bytes()), "{descriptor}");
        }
    }
    let broken = Kernel { source: &["nonsense"], ..demo };
    let error = super::compile(&broken, "gfx942").unwrap_err().to_string();
    assert!(
        error.contains("vramp_heat for gfx942") && error.contains("nonsense") && !error.contains('\n'),
        "{error}"
    );
}
