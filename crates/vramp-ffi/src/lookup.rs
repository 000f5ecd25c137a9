//! The routes by which a program finds the driver's functions at run time.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use vramp_device::cuda::sys::{self, Status};
use vramp_device::cuda::{Lookup, use_lookup};

use crate::hook::{Hook, hooks};
use crate::{absent, harmless, hip, hooks as families, report, unknown};

/// The newest CUDA version whose functions the hooks were checked against.
const NEWEST_KNOWN_VERSION: i32 = 13050;
const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

pub fn all_hooks() -> impl Iterator<Item = &'static Hook> {
    families::ALL.iter().copied().chain([HOOKS]).flatten()
}

/// The C library's own `dlsym`.
#[inline]
pub fn real_dlsym() -> Lookup {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let mut real = REAL.load(Ordering::Acquire);
    // SAFETY: `dlvsym` takes C strings, and what it finds under that name is a `dlsym`.
    unsafe {
        if real.is_null() {
            let versions = [c"GLIBC_2.34", c"GLIBC_2.2.5", c"GLIBC_2.17"].into_iter();
            let mut found =
                versions.map(|version| libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr()));
            real = found.find(|found| !found.is_null()).unwrap_or_else(|| {
                report::say("the C library has no dlsym of a known version; vramp needs glibc");
                libc::abort()
            });
            use_lookup(std::mem::transmute::<*mut c_void, Lookup>(real));
            REAL.store(real, Ordering::Release);
        }
        std::mem::transmute::<*mut c_void, Lookup>(real)
    }
}

/// The C library tells who called `dlsym` by the return address, which decides what `RTLD_NEXT` and
/// `RTLD_DEFAULT` mean. So this one jumps to the function that `choose_dlsym` picks.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "sub rsp, 8", "call {choose}", "add rsp, 8", "pop rsi", "pop rdi", "jmp rax",
        choose = sym choose_dlsym,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {choose}", "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16",
        choose = sym choose_dlsym,
    );
}

/// The name, if it has the form of the driver's.
///
/// # Safety
/// `name` must be null or a C string that outlives the result.
unsafe fn driver_name<'a>(name: *const c_char) -> Option<&'a str> {
    // SAFETY: it is a C string unless it is null.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    matches!(name.to_bytes(), [b'c', b'u', b'A'..=b'Z', ..]).then(|| name.to_str().ok())?
}

fn hook_named(symbol: &str) -> Option<&'static Hook> {
    all_hooks().find(|hook| hook.real.name().to_bytes() == symbol.as_bytes())
}

/// Whether `address` is in the driver's library. Asking does not load it.
fn is_in_driver(address: *mut c_void) -> bool {
    // SAFETY: the record is plain data, and a successful call leaves null or a C string in it.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null() && {
            let mut path = CStr::from_ptr(found.dli_fname).to_bytes().rsplit(|&byte| byte == b'/');
            path.next().is_some_and(|file| file.starts_with(b"libcuda.so"))
        }
    }
}

unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> Lookup {
    let real = real_dlsym();
    // A search of the global scope finds this library's exports by itself.
    let is_library = handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT;
    if !name.is_null() {
        // SAFETY: these are the program's own arguments to `dlsym`.
        unsafe {
            let name = CStr::from_ptr(name);
            if absent::would_mislead(handle, name) {
                return dlsym_past_own;
            } else if is_library {
                absent::before_lookup(handle, name);
                if hip::is_hooked(name) && !absent::is_seeking() {
                    return hip::dlsym_in_runtime;
                }
            }
        }
    }
    // SAFETY: `dlsym` takes a C string.
    let is_drivers = is_library && unsafe { driver_name(name) }.is_some();
    if is_drivers && !absent::is_seeking() { dlsym_in_driver } else { real }
}

/// Fails with the C library's own `dlerror`, unless the name is found behind this library's export.
unsafe extern "C" fn dlsym_past_own(_: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the name is a C string. The call must return here, for the search to start from this library.
    std::hint::black_box(unsafe { real_dlsym()(libc::RTLD_NEXT, name) })
}

unsafe extern "C" fn dlsym_in_driver(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's own arguments to `dlsym`.
    unsafe {
        let found = real_dlsym()(handle, name);
        let Some(symbol) = driver_name(name).filter(|_| !found.is_null()) else { return found };
        match hook_named(symbol) {
            Some(hook) if hook.real.address() == found => hook.wrapper,
            // Asking again leaves `dlerror` as the program's own call would.
            Some(_) => real_dlsym()(handle, name),
            None if harmless::includes(symbol) || !is_in_driver(found) => found,
            None => unknown::watch(symbol, found),
        }
    }
}

/// Stands in for a version of a hooked function that vramp does not know.
extern "C" fn refuse_version() -> Status {
    report::refusal(
        "the program called a version of a CUDA memory or launch function that vramp does not know; upgrade vramp, or rebuild the program with CUDA 12 or 13",
    )
}

/// Replaces the function that `cuGetProcAddress` found, if it has a hook or is unknown. `ask` looks
/// the same name up for another version.
///
/// # Safety
/// The arguments must be those of a call that succeeded.
unsafe fn substitute(
    name: *const c_char,
    function: *mut *mut c_void,
    version: i32,
    flags: u64,
    ask: impl Fn(*mut *mut c_void, i32) -> Status,
) {
    // SAFETY: the driver has just read the name and written the function.
    let (name, function) = unsafe { (CStr::from_ptr(name).to_string_lossy(), &mut *function) };
    if function.is_null() {
        return;
    }
    let mut known = *function;
    if version > NEWEST_KNOWN_VERSION {
        ask(&mut known, NEWEST_KNOWN_VERSION);
    }
    let is_known_form = known == *function;
    let mut family = all_hooks().filter(|hook| hook.base == name).peekable();
    if family.peek().is_some() {
        let per_thread = flags & (LEGACY_STREAM | PER_THREAD_STREAM) == PER_THREAD_STREAM;
        let candidates = family.filter(|hook| hook.since <= version && (per_thread || !hook.per_thread));
        let hook = candidates.max_by_key(|hook| (hook.since, hook.per_thread));
        *function = hook.filter(|_| is_known_form).map_or(refuse_version as *mut c_void, |hook| hook.wrapper);
    } else if let Some(hook) = hook_named(&name) {
        // The CUDA runtime may ask for a whole symbol, such as `cuGraphInstantiateWithParams_ptsz`.
        *function = if is_known_form { hook.wrapper } else { refuse_version as *mut c_void };
    } else if !is_known_form || !harmless::includes(&name) {
        *function = unknown::watch(&name, *function);
    }
}

hooks! { |call, real|
    "cuGetProcAddress" 11030 fn cuGetProcAddress(name: *const c_char, function: *mut *mut c_void, version: i32, flags: u64) {
        let status = call.forward();
        if status == sys::SUCCESS {
            substitute(name, function, version, flags, |out, version| real(name, out, version, flags));
        }
        status
    }
    "cuGetProcAddress" 12000 fn cuGetProcAddress_v2(
        name: *const c_char, function: *mut *mut c_void, version: i32, flags: u64, outcome: *mut u32,
    ) {
        let status = call.forward();
        if status == sys::SUCCESS {
            substitute(name, function, version, flags, |out, version| real(name, out, version, flags, &mut 0));
        }
        status
    }
}
