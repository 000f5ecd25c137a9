//! Large reductions across ranks.

use crate::{Mpi, Result, Word};

/// Which ranks get which results.
pub enum Kind<'a> {
    /// Every rank gets all of it.
    All,
    /// This rank does.
    Rooted(usize),
    /// Each rank gets this many elements.
    Scatter(&'a dyn Fn(usize) -> u64),
    /// Each rank gets the reduction up to and including its own input.
    Scan,
    /// The same without its own.
    Exscan,
}

/// Smaller reductions are left to the library.
pub const LEAST_BYTES: u64 = 2 << 20;

/// Tells whether it has done a reduction, which is otherwise left to the library.
///
/// # Safety
/// The arguments must be as MPI documents them.
#[allow(clippy::too_many_arguments)]
pub unsafe fn run(_: &Mpi, _: Kind, _: Word, _: Word, _: u64, _: Word, _: Word, _: Word) -> Result<bool> {
    Ok(false)
}
