//! What the program's threads and the workers send to the dispatcher.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use smallvec::SmallVec;
use vramp_device::Addr;

use super::datum::Datum;
use super::scope::Scope;
use super::{Access, Body, DataId, Frame, Name};
use crate::sync::Mutex;
use crate::{Error, Result};

pub(super) type Accesses = SmallVec<[(DataId, Access); 4]>;
pub(super) type Reply<T> = mpsc::SyncSender<Result<T>>;

/// A member's number, or the host.
pub(super) type Site = usize;
pub(super) const HOST: Site = usize::MAX;

crate::sync::thread_local! {
    /// The number of the queue whose bodies this thread runs, or 0.
    pub(super) static SERVED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

pub(super) enum Work {
    /// A body, and its accesses as it declared them.
    Task(Option<Body>, Accesses),
    Graph(Arc<Mutex<Scope>>),
    /// Brings the one data to host memory, and gives its address there.
    Push(Option<Reply<Addr>>),
    /// Ends the one data, which may stand for a scope.
    Destroy(Option<Reply<()>>, Option<Arc<Mutex<Scope>>>),
}

/// One entry of the queue.
pub(super) struct Job {
    pub name: Name,
    pub site: Site,
    /// Each data once.
    pub accesses: Accesses,
    pub work: Work,
    /// Whether it has one of its site's workers, and whether it keeps its copies where they are.
    pub has_worker: bool,
    pub is_holding: bool,
}

impl Job {
    pub fn new(name: Name, site: Site, accesses: Accesses, work: Work) -> Job {
        Job { name, site, accesses, work, has_worker: false, is_holding: false }
    }
}

pub(super) enum Message {
    Create(DataId, Box<Datum>),
    Job(Job),
    /// A worker's body has returned.
    Ended(u64, std::result::Result<(), String>),
    Wait(Reply<()>),
    Stop,
}

/// Names each data once. `merge` joins an access with a later one.
pub(super) fn merged(mut accesses: Accesses, merge: fn(Access, Access) -> Access) -> Accesses {
    accesses.sort_by_key(|&(id, _)| id);
    accesses.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        if is_same {
            earlier.1 = merge(earlier.1, later.1);
        }
        is_same
    });
    accesses
}

/// Runs a body, for which a panic is one more way to fail.
pub(super) fn call(body: &mut Body, frame: &Frame<'_>) -> std::result::Result<(), String> {
    catch_unwind(AssertUnwindSafe(|| body(frame))).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", text.unwrap_or("no message")))
    })
}

/// Drops something of the program's, whose destructor may panic.
pub(super) fn discard<T>(value: T) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
}

pub(super) fn failure(name: &Name, cause: impl ToString) -> Error {
    Error::Task { name: name.to_string(), cause: cause.to_string(), skipped: 0 }
}
