//! Requests that the program frees while they are active. The library may still read their shadows.

use std::sync::Once;

use parking_lot::Mutex;

use super::{Entry, poll, put, take};
use crate::{Error, Mpi, Result, Word};

/// The library still holds these requests, so that their end can be seen.
static ORPHANS: Mutex<Vec<(Word, Entry)>> = Mutex::new(Vec::new());

/// Frees the request at `place`, by `native` if it is no longer active.
///
/// # Safety
/// `place` must hold a request.
pub unsafe fn free(mpi: &Mpi, place: Word, native: impl FnOnce() -> Result<()>) -> Result<()> {
    // SAFETY: the caller ensures it.
    let request = unsafe { mpi.handle_at(place, 0) };
    let Some(mut entry) = take(request) else { return native() };
    let is_done = if entry.is_active { poll(mpi, request, &mut entry) } else { Ok(true) };
    if !matches!(is_done, Ok(false)) {
        return is_done.and_then(|_| native()).inspect_err(|_| put(request, entry));
    }
    if entry.shadows.iter().any(|shadow| shadow.is_written()) {
        put(request, entry);
        return Err(Error::unsupported(
            "this request has yet to receive into device memory, which gets its data from the call that \
             completes it; wait for it, or cancel it first",
        ));
    }
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| _ = watch_finalize(mpi));
    ORPHANS.lock().push((request, entry));
    // SAFETY: the caller ensures it.
    unsafe { mpi.set_handle_at(place, 0, mpi.request_null) };
    Ok(())
}

fn release(mut request: Word) {
    // SAFETY: the request is open, and is vramp's alone.
    _ = unsafe { native!(PMPI_Request_free(&raw mut request)) };
}

/// Lets go of those that have completed.
pub fn reap() {
    let mut orphans = std::mem::take(&mut *ORPHANS.lock());
    let Some(mpi) = crate::mpi().filter(|_| !orphans.is_empty()) else { return };
    orphans.retain_mut(|(request, entry)| {
        let is_done = poll(mpi, *request, entry).unwrap_or(true);
        if is_done {
            release(*request);
        }
        !is_done
    });
    ORPHANS.lock().append(&mut orphans);
}

/// Has the rest freed as `MPI_Finalize` begins, which then completes them as it would have.
fn watch_finalize(mpi: &Mpi) -> Result<()> {
    unsafe extern "C" fn never_copy(_: Word, _: Word, _: Word, _: Word, _: Word, is_copied: *mut i32) -> i32 {
        // SAFETY: the library passes the place for the answer.
        unsafe { *is_copied = 0 };
        0
    }
    extern "C" fn finalizing(_: Word, _: Word, _: Word, _: Word) -> i32 {
        for (request, entry) in std::mem::take(&mut *ORPHANS.lock()) {
            release(request);
            std::mem::forget(entry);
        }
        0
    }
    let (mut has_world, mut key) = (0i32, 0i32);
    // SAFETY: the callbacks have MPI's signatures. A program that only uses sessions has no `MPI_COMM_SELF`.
    unsafe {
        native!(PMPI_Initialized(&raw mut has_world))?;
        if has_world != 0 {
            native!(PMPI_Comm_create_keyval(
                never_copy as *const (),
                finalizing as *const (),
                &raw mut key,
                0
            ))?;
            native!(PMPI_Comm_set_attr(mpi.comm_self, key, 0))?;
        }
    }
    Ok(())
}
