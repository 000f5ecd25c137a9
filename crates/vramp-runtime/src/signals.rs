//! Keeping the program's signals away from vramp's threads.

use std::ptr::null_mut;

/// Threads that `start_threads` makes inherit a full signal mask, and so take none of the program's.
pub fn without_signals<T>(start_threads: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, filled before they are read.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let value = start_threads();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        value
    }
}
