//! What a status and an error code say about the bytes that a receive brought.

use crate::{Mpi, Result, Word};

/// Room for an `MPI_Status` of any ABI.
#[derive(Clone, Copy, Default)]
pub struct Status([u64; 4]);

impl Status {
    pub fn address(&mut self) -> Word {
        self.0.as_mut_ptr() as Word
    }

    /// The program's status, or this one if the program wants none.
    pub fn unless(&mut self, mpi: &Mpi, given: Word) -> Word {
        if given == mpi.status_ignore { self.address() } else { given }
    }
}

/// The class of an error code. MPICH's codes say more than their class.
pub fn class_of(code: i32) -> i32 {
    let mut class = code;
    if code > 0 {
        // SAFETY: the query only writes its result.
        _ = unsafe { native!(PMPI_Error_class(code, &raw mut class)) };
    }
    class
}

/// Whether a receive that ended with `code` wrote to its buffer, as one of too long a message does.
pub fn has_data(mpi: &Mpi, code: i32) -> bool {
    code == 0 || class_of(code) == mpi.err_truncate
}

/// How many bytes arrived for a receive that ended with `code`. It may be more than there was room for.
///
/// # Safety
/// `status` must be the receive's.
pub unsafe fn arrived(mpi: &Mpi, status: Word, code: i32) -> Result<u64> {
    let (mut is_cancelled, mut bytes) = (0i32, 0i64);
    if has_data(mpi, code) {
        // SAFETY: the caller ensures it, and the queries only write their results.
        unsafe {
            native!(PMPI_Test_cancelled(status, &raw mut is_cancelled))?;
            native!(PMPI_Get_elements_x(status, mpi.byte, &raw mut bytes))?;
        }
    }
    Ok(if is_cancelled == 0 { bytes.max(0) as u64 } else { 0 })
}
