//! Lets a kernel report an illegal address as a GPU does: every later wait fails.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::status::{Result, Status};

static HAS_FAULTED: AtomicBool = AtomicBool::new(false);

pub fn check() -> Result {
    if HAS_FAULTED.load(Ordering::SeqCst) { Err(Status::IllegalAddress) } else { Ok(()) }
}

/// Not a driver call. A kernel that has found an address unmapped calls it in place of crashing.
#[unsafe(no_mangle)]
extern "C" fn standinFault() {
    HAS_FAULTED.store(true, Ordering::SeqCst);
}
