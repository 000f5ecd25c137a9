//! The process's end, by `exit` or `_exit`: the runtimes stop, and their figures are reported.
//!
//! A signal handler may call either on a thread that holds any lock. So a thread of vramp's own does
//! the work then, and the caller waits for it only so long.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32};
use std::time::{Duration, Instant};

use crate::{hook, lookup, process, report};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The process that has something to report. A child of `vfork` shares this memory.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The futex that the closing thread sleeps on until it is 1.
static CALLED: AtomicI32 = AtomicI32::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
/// The `_exit` that comes after this library's.
static NEXT_EXIT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Whether the process is on its way out.
pub fn has_begun() -> bool {
    HAS_BEGUN.load(SeqCst)
}

/// Arranges for the report. The first runtime's start calls this, with signals blocked.
pub fn prepare() {
    // SAFETY: the name is a C string, and `at_exit` is in this library, which is never unloaded.
    unsafe {
        NEXT_EXIT.store(lookup::real_dlsym()(libc::RTLD_NEXT, c"_exit".as_ptr()), SeqCst);
        libc::atexit(at_exit);
    }
    let closer = std::thread::Builder::new().name("vramp-exit".into()).spawn(|| {
        hook::bypass_on_this_thread();
        while CALLED.load(SeqCst) == 0 {
            futex(libc::FUTEX_WAIT, 0);
        }
        conclude();
    });
    if closer.is_ok() {
        OWNER.store(std::process::id(), SeqCst);
    }
}

fn futex(operation: c_int, value: i32) {
    // SAFETY: the word is a static, and there is no time limit to read.
    unsafe {
        libc::syscall(libc::SYS_futex, CALLED.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, 0usize)
    };
}

fn conclude() {
    if process::all().is_empty() || HAS_BEGUN.swap(true, SeqCst) {
        return;
    }
    _ = std::panic::catch_unwind(|| {
        vramp_capi::stop();
        process::all().iter().for_each(|active| active.runtime.stop_background());
        crate::fault::look_at_exit();
        if let Ok((settings, _)) = process::settings() {
            report::conclude(settings);
        }
    });
    HAS_ENDED.store(true, SeqCst);
}

/// Has the closing thread conclude. It takes no lock and allocates nothing.
fn conclude_elsewhere() {
    if OWNER.load(SeqCst) != std::process::id() {
        return;
    }
    CALLED.store(1, SeqCst);
    futex(libc::FUTEX_WAKE, 1);
    let start = Instant::now();
    while !HAS_ENDED.load(SeqCst) && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(POLL_INTERVAL);
    }
}

extern "C" fn at_exit() {
    if hook::is_inside() { conclude_elsewhere() } else { conclude() }
}

/// Python's `os._exit` comes here, and so does the end of each child that `multiprocessing` forks.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    conclude_elsewhere();
    // SAFETY: the pointer is null or an `_exit`, and the system call takes a plain number.
    unsafe {
        let next = NEXT_EXIT.load(SeqCst);
        if let Some(next) = std::mem::transmute::<*mut c_void, Option<extern "C" fn(c_int) -> !>>(next) {
            next(status)
        }
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
