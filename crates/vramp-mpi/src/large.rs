//! Serves a large-count call that the library lacks through its `int` form.
//!
//! A program that looks the `_c` forms up at run time may find vramp's.

use smallvec::SmallVec;

use crate::export::{invoke, missing};
use crate::{Call, Error, Mpi, Result, Word, requests};

/// An argument that is 64 bits wide in the `_c` form, and `int` in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A count or size.
    Count,
    /// A pointer to one that the call reads and writes.
    Position,
    /// An array with an element for each rank of `comm`, or of its remote group.
    Counts,
    /// The same, which only the argument named `root` reads.
    RootCounts,
    /// The same, which is not read if the first argument is `MPI_IN_PLACE`.
    SendCounts,
    /// An array with an element for each rank of the local group.
    LocalCounts,
    /// An array with an element for each neighbour that sends to this rank.
    Sources,
    /// An array with an element for each neighbour that this rank sends to.
    Targets,
}

fn fit(count: i64) -> Result<i32> {
    i32::try_from(count).map_err(|_| {
        Error::unsupported(format_args!(
            "this MPI has no large-count calls, and {count} is too much for the others; split the message"
        ))
    })
}

/// How many elements of an argument the call reads.
fn length(mpi: &Mpi, call: &Call, kind: Argument, arguments: &[Word]) -> Result<usize> {
    let comm = call.named("comm", arguments).unwrap_or(mpi.comm_world);
    let is_root = || -> Result<bool> {
        let root = call.named("root", arguments).map_or(mpi.proc_null, |root| root as i32);
        Ok(root == if mpi.is_inter(comm)? { mpi.root } else { mpi.rank(comm)? as i32 })
    };
    match kind {
        Argument::Count | Argument::Position => Ok(1),
        Argument::RootCounts if !is_root()? => Ok(0),
        Argument::SendCounts if arguments[0] == mpi.in_place => Ok(0),
        Argument::Counts | Argument::RootCounts | Argument::SendCounts => mpi.peers(comm),
        Argument::LocalCounts => mpi.size(comm),
        Argument::Sources => Ok(mpi.neighbours(comm)?.0),
        Argument::Targets => Ok(mpi.neighbours(comm)?.1),
    }
}

/// Makes a `_c` call through the `int` form, if all its counts fit.
///
/// # Safety
/// The arguments must be as MPI documents them for the `_c` form.
pub(crate) unsafe fn narrowed(mpi: &Mpi, call: &Call, arguments: &[Word]) -> Result<()> {
    let small = call.small.address().ok_or_else(|| missing(call.next))?;
    let mut narrow: SmallVec<[Word; 14]> = arguments.into();
    let (mut arrays, mut position) = (Vec::new(), None);
    for (word, (_, mark)) in narrow.iter_mut().zip(call.arguments) {
        match *mark {
            [Argument::Count] => _ = fit(*word as i64)?,
            &[kind] if *word != 0 => {
                // SAFETY: the array has as many elements as the call reads.
                let wide =
                    (0..length(mpi, call, kind, arguments)?).map(|at| unsafe { call.count_at(*word, at) });
                let mut array = wide.map(fit).collect::<Result<Vec<_>>>()?;
                if kind == Argument::Position {
                    position = Some((*word as *mut i64, arrays.len()));
                }
                *word = array.as_mut_ptr() as Word;
                arrays.push(array);
            }
            _ => {}
        }
    }
    // SAFETY: the arguments are now those of the `int` form, and a position is the program's to write.
    unsafe {
        Error::check(invoke(small, &narrow))?;
        if let Some((wide, at)) = position {
            *wide = arrays[at][0].into();
        }
        if let Some(request) = call.named("request", arguments).filter(|_| !arrays.is_empty()) {
            requests::keep(mpi.handle_at(request, 0), Box::new(arrays), call.name.ends_with("_init_c"))?;
        }
    }
    Ok(())
}
