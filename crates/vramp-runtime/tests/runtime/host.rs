//! Takes the place of the C library's calls for threads and anonymous memory, so that a spy sees them.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Arc;

use vramp_device::Error;

use crate::spy::Spy;

type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

thread_local! {
    /// The spy of this thread, and of those that it starts.
    static WATCHER: Cell<*const Arc<Spy>> = const { Cell::new(std::ptr::null()) };
}

/// Runs `body` under the eyes of `spy`, or of none.
pub fn watched_by<T>(spy: Option<&Arc<Spy>>, body: impl FnOnce() -> T) -> T {
    struct Restore(*const Arc<Spy>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHER.set(self.0);
        }
    }
    let _restore = Restore(WATCHER.replace(spy.map_or(std::ptr::null(), std::ptr::from_ref)));
    body()
}

fn watcher() -> Option<Arc<Spy>> {
    // SAFETY: `watched_by` borrows the spy for as long as it is set.
    unsafe { WATCHER.get().as_ref() }.cloned()
}

/// # Safety
/// `F` must be the function's type.
unsafe fn real<F>(name: &CStr) -> F {
    // SAFETY: the C library has the function.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

unsafe extern "C" fn watched_life(parts: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` has boxed these for this thread.
    let (spy, start, argument) = *unsafe { Box::from_raw(parts.cast::<(Arc<Spy>, Start, *mut c_void)>()) };
    // SAFETY: the function and its argument belong together.
    let value = watched_by(Some(&spy), || unsafe { start(argument) });
    spy.note("pthread_exit");
    value
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    how: *const c_void,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are passed on, the last two inside a box that the thread opens.
    unsafe {
        let create: unsafe extern "C" fn(*mut c_void, *const c_void, Start, *mut c_void) -> c_int =
            real(c"pthread_create");
        let Some(spy) = watcher() else { return create(thread, how, start, argument) };
        let parts = || Box::into_raw(Box::new((spy.clone(), start, argument))).cast();
        spy.pass("pthread_create", || Ok(create(thread, how, watched_life, parts()))).unwrap_or(libc::EAGAIN)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: *mut c_void,
    len: usize,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the arguments are passed on unchanged.
    let map = || Ok::<_, Error>(unsafe { libc::syscall(libc::SYS_mmap, at, len, access, flags, fd, offset) });
    match watcher().filter(|_| flags == libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) {
        Some(spy) => spy.pass("mmap", map).inspect(|&start| spy.anonymous.lock().push(start as usize)),
        None => map(),
    }
    .map_or(libc::MAP_FAILED, |start| start as *mut c_void)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(at: *mut c_void, len: usize) -> c_int {
    watcher().iter().for_each(|spy| spy.anonymous.lock().retain(|&start| start != at as usize));
    // SAFETY: the arguments are passed on unchanged.
    unsafe { libc::syscall(libc::SYS_munmap, at, len) as c_int }
}
