//! HIP programs. Their memory is not paged, but MPI calls must recognise it, so the calls that hand it out
//! are passed on and noted.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use vramp_capi::seen;
use vramp_device::hip::loaded_function;
use vramp_device::hip::sys::{Handle, NOT_FOUND, SUCCESS, Status};
use vramp_device::{Addr, Backend};
use vramp_mpi::abi::symbols;

use crate::lookup::real_dlsym;
use crate::{process, report};

struct Hook {
    name: &'static CStr,
    real: AtomicPtr<c_void>,
    wrapper: *mut c_void,
}

// SAFETY: the wrapper is a function's address.
unsafe impl Sync for Hook {}

impl Hook {
    /// The runtime's own function, or null. A library that was opened locally may have brought the runtime in.
    fn real(&self) -> *mut c_void {
        if self.real.load(Acquire).is_null() {
            // SAFETY: the name is a C string.
            let next = unsafe { real_dlsym()(libc::RTLD_NEXT, self.name.as_ptr()) };
            let local =
                || loaded_function(self.name).or_else(|| Some(symbols::next(self.name)? as *mut c_void));
            self.real.store(if next.is_null() { local().unwrap_or(next) } else { next }, Release);
        }
        self.real.load(Acquire)
    }
}

/// `hipExtent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Extent([u64; 3]);

/// Defines wrappers. Each body runs after a call that succeeded, which has written its results.
macro_rules! hooks {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {
        static HOOKS: &[&Hook] = &[$({
            static HOOK: Hook = Hook {
                name: match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!("not a C string"),
                },
                real: AtomicPtr::new(std::ptr::null_mut()),
                wrapper: wrapper as *mut c_void,
            };
            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C" fn wrapper($($arg: $type),*) -> Status {
                type Function = Option<unsafe extern "C" fn($($type),*) -> Status>;
                // SAFETY: the function has this type, and these are the program's own arguments.
                unsafe {
                    let real = std::mem::transmute::<*mut c_void, Function>(HOOK.real());
                    let status = real.map_or(NOT_FOUND, |real| real($($arg),*));
                    if status == SUCCESS $body
                    status
                }
            }
            &HOOK
        }),*];
        #[cfg(test)]
        const SIGNATURES: &[(&str, &[&str])] = &[$((stringify!($name), &[$(stringify!($type)),*])),*];
    };
}

hooks! {
    fn hipMalloc(out: *mut Addr, bytes: u64) { note(out, bytes) }
    fn hipExtMallocWithFlags(out: *mut Addr, bytes: u64, flags: u32) { note(out, bytes) }
    fn hipMallocAsync(out: *mut Addr, bytes: u64, stream: Handle) { note(out, bytes) }
    fn hipMallocFromPoolAsync(out: *mut Addr, bytes: u64, pool: Handle, stream: Handle) { note(out, bytes) }
    fn hipMallocPitch(out: *mut Addr, pitch: *mut u64, width: u64, height: u64) { note(out, read(pitch).saturating_mul(height)) }
    fn hipMemAllocPitch(out: *mut Addr, pitch: *mut u64, width: u64, height: u64, element: u32) {
        note(out, read(pitch).saturating_mul(height))
    }
    // The result starts with the address and the pitch.
    fn hipMalloc3D(out: *mut Addr, extent: Extent) {
        note(out, read(out.wrapping_add(1)).saturating_mul(extent.0[1]).saturating_mul(extent.0[2]))
    }
    fn hipMemMap(start: Addr, bytes: u64, offset: u64, frame: Handle, flags: u64) { note(&start, bytes) }
    // The host can use this memory as it is.
    fn hipMallocManaged(out: *mut Addr, bytes: u64, flags: u32) { tell() }

    fn hipGetSymbolAddress(out: *mut Addr, symbol: Addr) { note_unsized(out) }
    fn hipModuleGetGlobal(out: *mut Addr, bytes: *mut u64, module: Handle, name: *const c_char) { note_unsized(out) }
    fn hipIpcOpenMemHandle(out: *mut Addr, key: vramp_device::Key, flags: u32) { note_unsized(out) }
    fn hipMemPoolImportPointer(out: *mut Addr, pool: Handle, shared: Handle) { note_unsized(out) }
    fn hipExternalMemoryGetMappedBuffer(out: *mut Addr, memory: Handle, description: Handle) { note_unsized(out) }
    fn hipGraphAddMemAllocNode(out: *mut Handle, graph: Handle, after: Handle, count: u64, node: Handle) {
        seen::note_outside_anywhere();
        tell()
    }

    fn hipGetProcAddress(name: *const c_char, function: *mut *mut c_void, version: i32, flags: u64, outcome: Handle) {
        *function = substitute(CStr::from_ptr(name), *function)
    }
}

/// # Safety
/// `result` must be null or readable.
unsafe fn read(result: *const u64) -> u64 {
    // SAFETY: as the caller promises.
    unsafe { result.as_ref() }.copied().unwrap_or(0)
}

/// # Safety
/// As for `read`.
unsafe fn note(start: *const Addr, bytes: u64) {
    // SAFETY: as the caller promises.
    seen::note_outside(unsafe { read(start) }, bytes);
    tell();
}

/// Asks the runtime for the size of an allocation that the call did not state.
///
/// # Safety
/// As for `read`.
unsafe fn note_unsized(inside: *const Addr) {
    type Range = unsafe extern "C" fn(*mut Addr, *mut u64, Addr) -> Status;
    let (mut start, mut bytes) = (0, 0);
    // SAFETY: the function has this type, and only writes its results.
    unsafe {
        let range =
            loaded_function(c"hipMemGetAddressRange").map(|at| std::mem::transmute::<*mut c_void, Range>(at));
        match range.map(|range| range(&mut start, &mut bytes, read(inside))) {
            Some(SUCCESS) => seen::note_outside(start, bytes),
            _ => {
                seen::note_outside_anywhere();
                // The program's own call succeeded, so it must not find this one's error.
                if let Some(clear) = loaded_function(c"hipGetLastError") {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn() -> Status>(clear)();
                }
            }
        }
    }
    tell();
}

/// Says what vramp does for the program, unless another process of the run has.
fn tell() {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    if !HAS_TOLD.load(Relaxed) && !HAS_TOLD.swap(true, Relaxed) {
        let marker = process::settings().ok().and_then(|(settings, _)| settings.marker.as_deref());
        if marker.is_none_or(vramp_runtime::mark_hip) {
            let is_served = vramp_capi::setup::backend().is_ok_and(|backend| backend == Backend::Hip);
            let proviso = if is_served { "" } else { " only with VRAMP_BACKEND=hip" };
            report::notice(&format!(
                "this program uses HIP, and `vramp run` does not page HIP programs: their memory stays as it is, \
                 outside any budget. MPI calls on it are served{proviso}; to page, allocate through vramp's library"
            ));
        }
    }
}

fn hook_named(name: &CStr) -> Option<&'static Hook> {
    name.to_bytes().starts_with(b"hip").then(|| HOOKS.iter().copied().find(|hook| hook.name == name))?
}

/// Whether this library exports a HIP function of this name.
pub fn is_hooked(name: &CStr) -> bool {
    hook_named(name).is_some()
}

/// The wrapper of a function that the program has looked up, if it has one, or else the function.
fn substitute(name: &CStr, found: *mut c_void) -> *mut c_void {
    hook_named(name)
        .filter(|hook| !found.is_null() && hook.real() == found)
        .map_or(found, |hook| hook.wrapper)
}

/// Takes the place of a `dlsym` in one library, for a name that [`is_hooked`].
pub unsafe extern "C" fn dlsym_in_runtime(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's own arguments. Asking twice leaves `dlerror` as its own call would.
    unsafe {
        let chosen = substitute(CStr::from_ptr(name), real_dlsym()(handle, name));
        real_dlsym()(handle, name);
        chosen
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::SIGNATURES;

    /// The wrappers pass their arguments on, so the number and the widths of those are what must be right.
    #[test]
    fn the_wrappers_match_the_headers_of_rocm_6_and_7() {
        let Some(rocm) = std::env::var_os("VRAMP_TEST_HIP") else {
            return assert!(
                std::env::var_os("CI").is_none_or(|value| value.is_empty()),
                "run scripts/test.sh"
            );
        };
        let mut source = "#include <hip/hip_runtime_api.h>\n#include <cstddef>\n#include <type_traits>\n\
            template <size_t...> struct Widths {};\n\
            template <class... T> Widths<sizeof(T)...> widths(hipError_t (*)(T...));\n\
            static_assert(offsetof(hipPitchedPtr, ptr) == 0 && offsetof(hipPitchedPtr, pitch) == 8);\n\
            static_assert(offsetof(hipExtent, height) == 8 && offsetof(hipExtent, depth) == 16);\n"
            .to_owned();
        for (name, parameters) in SIGNATURES.iter().chain(&[("hipMemGetAddressRange", &["Addr"; 3][..])]) {
            let width = |parameter: &&str| match *parameter {
                "u32" | "i32" => "4",
                "Extent" => "24",
                "vramp_device::Key" => "64",
                _ => "8",
            };
            // C++ has more overloads of these, so the one that C has must be picked.
            let name = match *name {
                "hipMallocAsync" => "(hipError_t (*)(void **, size_t, hipStream_t))hipMallocAsync",
                "hipMallocFromPoolAsync" => {
                    "(hipError_t (*)(void **, size_t, hipMemPool_t, hipStream_t))hipMallocFromPoolAsync"
                }
                "hipGetSymbolAddress" => "(hipError_t (*)(void **, const void *))hipGetSymbolAddress",
                name => name,
            };
            let widths = parameters.iter().map(width).collect::<Vec<_>>().join(", ");
            source +=
                &format!("static_assert(std::is_same_v<decltype(widths({name})), Widths<{widths}>>);\n");
        }
        for major in [6, 7] {
            let mut compiler = Command::new("c++")
                .args([
                    "-std=c++17",
                    "-fsyntax-only",
                    "-w",
                    "-D__HIP_PLATFORM_AMD__",
                    "-D__HIP_DISABLE_CPP_FUNCTIONS__",
                ])
                .args(["-xc++", "-", &format!("-I{}/{major}/include", rocm.display())])
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
            assert!(compiler.wait().unwrap().success(), "ROCm {major}: see the compiler's messages above");
        }
    }
}
