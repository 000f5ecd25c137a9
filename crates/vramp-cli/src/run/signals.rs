//! Safe forms of the C library's signal calls, for a process with one thread.

use std::{mem, ptr};

use libc::{c_int, pid_t, sigset_t};

/// A signal taken from the queue.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: c_int,
    /// The process that sent it, or `None` for the kernel.
    pub sender: Option<pid_t>,
}

/// The set of one signal, or of all.
fn set_of(signal: Option<c_int>) -> sigset_t {
    // SAFETY: all zeros is the empty set, and both calls write only within it.
    unsafe {
        let mut set = mem::zeroed();
        match signal {
            Some(signal) => libc::sigaddset(&mut set, signal),
            None => libc::sigfillset(&mut set),
        };
        set
    }
}

fn change_mask(how: c_int, set: Option<&sigset_t>) -> sigset_t {
    let mut old = set_of(None);
    // SAFETY: the new set is valid or null, and the old one is ours to write.
    unsafe { libc::sigprocmask(how, set.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

pub fn mask() -> sigset_t {
    change_mask(libc::SIG_BLOCK, None)
}

pub fn set_mask(mask: &sigset_t) {
    change_mask(libc::SIG_SETMASK, Some(mask));
}

/// Makes every signal wait in the queue for [`take`], even an ignored one.
pub fn block_all() {
    set_mask(&set_of(None));
}

/// Lets `signal` take effect if it is in the queue, then blocks it again.
pub fn admit(signal: c_int) {
    set_mask(&change_mask(libc::SIG_UNBLOCK, Some(&set_of(Some(signal)))));
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid action, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ignores `signal`, or gives it its default action.
pub fn set_ignored(signal: c_int, ignored: bool) {
    // SAFETY: neither action runs any code in this process.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

pub fn send(process: pid_t, signal: c_int) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(process, signal) };
}

/// Takes a signal from the queue. With `wait` it sleeps until one comes, or until it is interrupted.
pub fn take(wait: bool) -> Option<Received> {
    // SAFETY: all zeros is valid for both structs, which outlive the call. The kernel fills in the
    // sender's id for the three codes under which it is read.
    unsafe {
        let (mut info, no_time): (libc::siginfo_t, libc::timespec) = mem::zeroed();
        let signal = libc::sigtimedwait(&set_of(None), &mut info, if wait { ptr::null() } else { &no_time });
        let from_process = matches!(info.si_code, libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL);
        (signal > 0).then(|| Received { signal, sender: from_process.then(|| info.si_pid()) })
    }
}
