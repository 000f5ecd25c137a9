//! Faults on demand. A kernel may report an illegal address as a GPU does, after which every wait fails, and
//! a test may have any call fail.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::abi::{Out, Text};
use crate::driver::lock;
use crate::status::{Result, Status};

/// Calls that have their effect even if they report an error, as the driver's do after a fault.
const ALWAYS_DONE: [&str; 7] =
    ["Synchronize", "Destroy", "Release", "Free", "Unregister", "PopCurrent", "EndCapture"];

struct Plan {
    call: String,
    turns: std::ops::Range<u64>,
    status: Status,
}

static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HAS_STRUCK: AtomicBool = AtomicBool::new(false);
/// How often each call has been made, and which are to fail.
static CALLS: Mutex<(BTreeMap<&str, u64>, Option<Plan>)> = Mutex::new((BTreeMap::new(), None));

thread_local! {
    static IS_SPARED: Cell<bool> = const { Cell::new(false) };
}

pub fn check() -> Result {
    if HAS_FAULTED.load(SeqCst) { Err(Status::IllegalAddress) } else { Ok(()) }
}

/// Makes a call, unless it is to fail.
pub fn around(call: &'static str, body: impl FnOnce() -> Result) -> Result {
    match IS_COUNTING.load(SeqCst).then(|| count(call)).flatten() {
        None => body(),
        Some(status) if ALWAYS_DONE.iter().any(|part| call.contains(part)) => body().and(Err(status)),
        Some(status) => Err(status),
    }
}

fn count(call: &'static str) -> Option<Status> {
    if IS_SPARED.get() || !call.starts_with("cu") || call.starts_with("cuGet") {
        return None;
    }
    let (counts, plan) = &mut *CALLS.lock();
    let turn = *counts.entry(call).and_modify(|count| *count += 1).or_insert(1) - 1;
    let plan = plan.as_ref().filter(|plan| plan.call == call && plan.turns.contains(&turn))?;
    HAS_STRUCK.store(true, SeqCst);
    Some(plan.status)
}

/// Not a driver call. A kernel that has found an address unmapped calls it in place of crashing.
#[unsafe(no_mangle)]
extern "C" fn standinFault() {
    HAS_FAULTED.store(true, SeqCst);
}

entry_points! {
    // Counts all calls from now on, and fails `count` of those to one symbol after the `first`.
    #[since(2000)]
    fn standinFail(call: Text, first: u64, count: u64, as_out_of_memory: i32) {
        let status = if as_out_of_memory != 0 { Status::OutOfMemory } else { Status::Unknown };
        CALLS.lock().1 = Some(Plan { call: call.get()?.into(), turns: first..first.saturating_add(count), status });
        IS_COUNTING.store(true, SeqCst);
        Ok(())
    }

    #[since(2000)]
    fn standinHeal() {
        IS_COUNTING.store(false, SeqCst);
        Ok(())
    }

    // While this is on, the thread's calls neither count nor fail.
    #[since(2000)]
    fn standinSpare(is_on: i32) {
        IS_SPARED.set(is_on != 0);
        Ok(())
    }

    #[since(2000)]
    fn standinHasStruck(has_struck: Out<i32>) {
        has_struck.set(HAS_STRUCK.load(SeqCst).into())
    }

    // One of the calls that were counted. Its name lasts for good.
    #[since(2000)]
    fn standinCounted(index: usize, call: Out<*const c_char>, count: Out<u64>) {
        let (name, made) = CALLS.lock().0.iter().nth(index).map(|(name, made)| (*name, *made)).ok_or(Status::NotFound)?;
        call.set(format!("{name}\0").leak().as_ptr().cast())?;
        count.set(made)
    }

    // The streams, open captures, registered ranges and bytes of VRAM that there are.
    #[since(2000)]
    fn standinInventory(counts: Out<[u64; 4]>) {
        let driver = lock()?;
        let [streams, captures, registered] =
            [driver.streams.len(), driver.captures.len(), driver.registered.len()].map(|count| count as u64);
        counts.set([streams, captures, registered, driver.gpus[0].vram.total - driver.gpus[0].vram.free()])
    }
}
