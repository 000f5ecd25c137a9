//! Explains a kernel's fault, if a pointer that vramp missed may be its cause.

use std::sync::atomic::{AtomicBool, Ordering};

use vramp_device::cuda::sys::Status;
use vramp_runtime::{Error, Mode};

use crate::{process, report};

const ILLEGAL_ADDRESS: Status = 700;

/// Looks at a status that the program is about to get.
#[inline]
pub fn watch(status: Status) {
    if status == ILLEGAL_ADDRESS {
        explain();
    }
}

/// Looks for a fault that no hooked call has returned.
pub fn look_at_exit() {
    for active in process::all() {
        if let Some(Error::Device(vramp_device::Error::Driver { code, .. })) = active.runtime.fault() {
            watch(code);
        }
    }
}

#[cold]
fn explain() {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    let Ok((settings, _)) = process::settings() else { return };
    let runtimes = || process::all().iter().map(|active| &active.runtime);
    let kernels: Vec<_> = runtimes().filter_map(|runtime| runtime.latest_kernel()).collect();
    let text = match settings.mode {
        Mode::Check if !kernels.is_empty() => format!(
            "kernel {} touched memory that its parameters do not name; if the program runs without vramp, \
             it hides pointers and needs --safe",
            kernels.join(" or ")
        ),
        Mode::Fast if runtimes().any(|runtime| runtime.has_paged()) => {
            "a kernel touched an illegal address; if the \
            program runs without vramp, it hides a pointer to memory that was paged out: run it with --safe, \
            or with --check to learn which kernel"
                .into()
        }
        _ => return,
    };
    if !IS_EXPLAINED.swap(true, Ordering::Relaxed) {
        report::say(text);
    }
}
