//! The calls that tell a program that requests have completed. Each stores their shadows first.

use smallvec::SmallVec;

use super::{Entry, any_known, put, with_table};
use crate::status::{self, Status};
use crate::{Call, Error, Mpi, Result, Word};

/// Takes the entries of an array's requests, each with its index and handle.
///
/// # Safety
/// The array must have `count` requests.
pub unsafe fn claim(mpi: &Mpi, array: Word, count: usize) -> SmallVec<[(usize, Word, Entry); 2]> {
    // SAFETY: the caller ensures it.
    let requests = (0..count).map(|at| (at, unsafe { mpi.handle_at(array, at) }));
    with_table(|table| {
        requests.filter_map(|(at, request)| Some((at, request, table.remove(&request)?))).collect()
    })
}

/// Where a call writes which of its requests have completed. Each field is a pointer to `int`.
#[derive(Clone, Copy)]
enum Report {
    /// All have, if the flag is set or there is none. Each has a status.
    All { flag: Option<Word> },
    /// The one at this index has. There is one status.
    Any { index: Word },
    /// Those at these indices have. The statuses are in the same order.
    Some { count: Word, indices: Word },
}

impl Report {
    /// Makes it say that none has completed, as a call that fails early leaves it.
    unsafe fn clear(self, mpi: &Mpi) {
        let (place, none) = match self {
            Report::All { flag } => (flag.unwrap_or(0), 0),
            Report::Any { index: place } | Report::Some { count: place, .. } => (place, mpi.undefined),
        };
        // SAFETY: the call is about to write there too.
        unsafe { (place as *mut i32).as_mut().into_iter().for_each(|place| *place = none) }
    }

    /// For each of `count` requests, which status is its own if it has one.
    unsafe fn slots(self, count: usize, is_in_status: bool) -> SmallVec<[Option<usize>; 8]> {
        // SAFETY: the call has written these, unless they are null.
        let read =
            |place: Word| unsafe { (place as *const i32).as_ref() }.and_then(|&value| value.try_into().ok());
        let mut slots = smallvec::smallvec![None; count];
        let mut note = |at: Option<usize>, slot| {
            at.and_then(|at| slots.get_mut(at)).into_iter().for_each(|place| *place = Some(slot));
        };
        match self {
            Report::All { flag: Some(flag) } if read(flag).unwrap_or(0) == 0 && !is_in_status => {}
            Report::All { .. } => (0..count).for_each(|at| note(Some(at), at)),
            Report::Any { index } => note(read(index), 0),
            Report::Some { count, indices } => {
                (0..read(count).unwrap_or(0))
                    .for_each(|slot| note(read(indices + slot * size_of::<i32>()), slot));
            }
        }
        slots
    }
}

/// Makes a call whose last argument is for statuses, and stores what the completed requests brought.
///
/// # Safety
/// The arguments must be the program's. `array` has `count` requests, which is an `int`.
unsafe fn complete(
    mpi: &Mpi,
    call: &Call,
    arguments: &[Word],
    array: Word,
    count: Word,
    report: Report,
) -> Result<()> {
    let (count, mut arguments) = (count as i32 as usize, SmallVec::<[Word; 5]>::from(arguments));
    let (last, mut own) = (arguments.len() - 1, SmallVec::<[Status; 2]>::new());
    // Both ways to ignore statuses are one value in every ABI.
    if arguments[last] == mpi.status_ignore {
        own.resize(count, Status::default());
        arguments[last] = own.as_mut_ptr() as Word;
    }
    // SAFETY: the caller ensures it, and a status is read only if the call says that it wrote it.
    unsafe {
        let claimed = claim(mpi, array, count);
        report.clear(mpi);
        let outcome = call.forward(&arguments);
        let (code, mut stored) = (Error::code_of(&outcome), Ok(()));
        let is_in_status = status::class_of(code) == mpi.err_in_status;
        let slots = report.slots(count, is_in_status);
        for (at, request, mut entry) in claimed {
            let is_gone = mpi.handle_at(array, at) == mpi.request_null;
            let mut is_done = false;
            if let Some(slot) = slots[at] {
                let status = arguments[last] + slot * mpi.status_bytes;
                let code = if is_in_status { *((status + mpi.error_offset) as *const i32) } else { code };
                is_done = is_gone || status::has_data(mpi, code) || (is_in_status && code != mpi.err_pending);
                if is_done {
                    let this = entry.finish(mpi, status, code);
                    // The request is still open, and the call that ends it must not pass over the loss.
                    if this.is_err() && call.name.contains("get_status") {
                        (entry.is_active, is_done) = (true, false);
                    }
                    stored = stored.and(this);
                }
            }
            if !is_gone && (entry.is_persistent || !is_done) {
                put(request, entry);
            }
        }
        stored.and(outcome)
    }
}

wrappers! { |mpi, call|
    fn MPI_Wait(request, status) if (any_known(mpi, request, 1)) {
        complete(mpi, call, &[request, status], request, 1, Report::All { flag: None })
    }

    fn MPI_Test(request, flag, status) if (any_known(mpi, request, 1)) {
        complete(mpi, call, &[request, flag, status], request, 1, Report::All { flag: Some(flag) })
    }

    fn MPI_Request_get_status(request, flag, status) if (any_known(mpi, &raw const request as Word, 1)) {
        let array = &raw const request as Word;
        complete(mpi, call, &[request, flag, status], array, 1, Report::All { flag: Some(flag) })
    }

    fn MPI_Waitall(count, array, statuses) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, statuses], array, count, Report::All { flag: None })
    }

    fn MPI_Testall(count, array, flag, statuses) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, flag, statuses], array, count, Report::All { flag: Some(flag) })
    }

    fn MPI_Request_get_status_all(count, array, flag, statuses) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, flag, statuses], array, count, Report::All { flag: Some(flag) })
    }

    fn MPI_Waitany(count, array, index, status) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, index, status], array, count, Report::Any { index })
    }

    fn MPI_Testany(count, array, index, flag, status) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, index, flag, status], array, count, Report::Any { index })
    }

    fn MPI_Request_get_status_any(count, array, index, flag, status) if (any_known(mpi, array, count)) {
        complete(mpi, call, &[count, array, index, flag, status], array, count, Report::Any { index })
    }

    fn MPI_Waitsome(count, array, done, indices, statuses) if (any_known(mpi, array, count)) {
        let report = Report::Some { count: done, indices };
        complete(mpi, call, &[count, array, done, indices, statuses], array, count, report)
    }

    fn MPI_Testsome(count, array, done, indices, statuses) if (any_known(mpi, array, count)) {
        let report = Report::Some { count: done, indices };
        complete(mpi, call, &[count, array, done, indices, statuses], array, count, report)
    }

    fn MPI_Request_get_status_some(count, array, done, indices, statuses) if (any_known(mpi, array, count)) {
        let report = Report::Some { count: done, indices };
        complete(mpi, call, &[count, array, done, indices, statuses], array, count, report)
    }
}
