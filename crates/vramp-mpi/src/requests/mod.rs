//! The open requests that have something of vramp's attached, which must outlive the library's work.

mod completion;
mod freed;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::shadow::Shadow;
use crate::status::{self, Status};
use crate::{Error, Mpi, Result, Word};

#[derive(Default)]
struct Entry {
    shadows: Vec<Shadow>,
    /// Arguments that the library may read until the request is gone.
    kept: Vec<Box<dyn Send>>,
    is_persistent: bool,
    /// Whether it has started, and its shadows have yet to be stored.
    is_active: bool,
    /// Whether its status says how much to store.
    is_receive: bool,
}

impl Entry {
    /// Stores what the request brought, once. `code` is how it ended.
    ///
    /// # Safety
    /// The request must have completed with the status at `status`.
    unsafe fn finish(&mut self, mpi: &Mpi, status: Word, code: i32) -> Result<()> {
        if !std::mem::take(&mut self.is_active) {
            return Ok(());
        }
        // SAFETY: the library is done with the shadows, and the program's buffers are still the request's.
        unsafe {
            let bytes = match self.is_receive {
                true => status::arrived(mpi, status, code)?,
                false if status::has_data(mpi, code) => u64::MAX,
                false => 0,
            };
            self.shadows.iter().try_for_each(|shadow| shadow.store(bytes))
        }
    }
}

/// A call takes its requests' entries out while it runs. Once the library has freed a request, another
/// thread may get the same handle.
static TABLE: Mutex<FxHashMap<Word, Entry>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
/// The table's length. A program hands a request to another thread with an ordering of its own.
static OPEN: AtomicUsize = AtomicUsize::new(0);

fn with_table<T>(body: impl FnOnce(&mut FxHashMap<Word, Entry>) -> T) -> T {
    let mut table = TABLE.lock();
    let outcome = body(&mut table);
    OPEN.store(table.len(), Relaxed);
    outcome
}

fn take(request: Word) -> Option<Entry> {
    with_table(|table| table.remove(&request))
}

fn put(request: Word, entry: Entry) {
    with_table(|table| table.insert(request, entry));
}

/// Whether any of an array's requests has an entry.
///
/// # Safety
/// The array must be null or have `count` requests, which is an `int`.
#[inline]
unsafe fn any_known(mpi: &Mpi, array: Word, count: Word) -> bool {
    OPEN.load(Relaxed) != 0 && array != 0 && {
        let table = TABLE.lock();
        // SAFETY: the caller ensures it.
        (0..count as i32).any(|at| table.contains_key(&unsafe { mpi.handle_at(array, at as usize) }))
    }
}

/// Whether a request has completed, which does not free it. If so, its shadows are stored, or stay to be
/// stored if that fails.
fn poll(mpi: &Mpi, request: Word, entry: &mut Entry) -> Result<bool> {
    let (mut is_done, mut status) = (0i32, Status::default());
    // SAFETY: the request is open, and the query only writes its results.
    unsafe {
        let outcome = native!(PMPI_Request_get_status(request, &raw mut is_done, status.address()));
        if is_done != 0 {
            entry
                .finish(mpi, status.address(), Error::code_of(&outcome))
                .inspect_err(|_| entry.is_active = true)?;
        }
    }
    Ok(is_done != 0)
}

fn attach(request: Word, is_persistent: bool, fill: impl FnOnce(&mut Entry)) -> Result<()> {
    let mpi = crate::mpi().expect("only a known MPI has wrappers run");
    let request = mpi.narrow(request);
    let mut entry = take(request).unwrap_or_default();
    (entry.is_persistent, entry.is_active) = (is_persistent, !is_persistent);
    fill(&mut entry);
    // Libraries give one and the same handle to all requests that are born complete and need no status.
    if is_persistent || entry.is_receive || !poll(mpi, request, &mut entry)? {
        put(request, entry);
    }
    Ok(())
}

/// Stores `shadows` whole when the request with this handle completes. A persistent one also loads them
/// at each start.
pub fn track(request: Word, shadows: Vec<Shadow>, is_persistent: bool) -> Result<()> {
    freed::reap();
    attach(request, is_persistent, |entry| (entry.shadows, entry.is_receive) = (shadows, false))
}

/// The same for a receive, which stores as many bytes as its status says.
pub fn track_receive(request: Word, shadow: Shadow, is_persistent: bool) -> Result<()> {
    freed::reap();
    attach(request, is_persistent, |entry| (entry.shadows, entry.is_receive) = (vec![shadow], true))
}

/// Keeps `value` for as long as the request with this handle needs its arguments.
pub fn keep(request: Word, value: Box<dyn Send>, is_persistent: bool) -> Result<()> {
    attach(request, is_persistent, |entry| entry.kept.push(value))
}

/// Loads the shadows of an array's persistent requests, and then has `native` start them.
///
/// # Safety
/// The array must have `count` requests.
unsafe fn start(mpi: &Mpi, array: Word, count: usize, native: impl FnOnce() -> Result<()>) -> Result<()> {
    // SAFETY: the caller ensures it, and the library does not use an inactive request's shadows.
    unsafe {
        let mut claimed = completion::claim(mpi, array, count);
        let idle = claimed.iter().filter(|(_, _, entry)| !entry.is_active);
        let outcome = idle.flat_map(|(_, _, entry)| &entry.shadows).try_for_each(|shadow| shadow.load());
        let outcome = outcome.and_then(|()| native());
        for (at, _, mut entry) in claimed.drain(..) {
            entry.is_active |= outcome.is_ok();
            // Open MPI starts a buffered send under a new handle while the last one is still on its way.
            put(mpi.handle_at(array, at), entry);
        }
        outcome
    }
}

wrappers! { |mpi, call|
    fn MPI_Start(request) if (any_known(mpi, request, 1)) {
        start(mpi, request, 1, || call.forward(&[request]))
    }

    fn MPI_Startall(count, requests) if (any_known(mpi, requests, count)) {
        start(mpi, requests, count as i32 as usize, || call.forward(&[count, requests]))
    }

    fn MPI_Request_free(request) if (any_known(mpi, request, 1)) {
        freed::free(mpi, request, || call.forward(&[request]))
    }
}
