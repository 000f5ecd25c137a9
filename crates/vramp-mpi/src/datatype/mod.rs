//! The bytes that an MPI datatype names, and copies of just those bytes between any kinds of memory.

mod flatten;
mod layout;
mod transfer;

pub use flatten::Datatype;
pub use layout::{Layout, scaled};
pub use transfer::{View, transfer};

use crate::{Error, Mpi, Result, Word};

/// A buffer, a count and a datatype.
pub type Message = (Word, i64, Word);

/// Copies a message as sending it to oneself would, and gives its bytes. Between buffers of one device,
/// none leaves it.
///
/// # Safety
/// Both must be valid, and disjoint.
pub unsafe fn copy(mpi: &Mpi, to: Message, from: Message) -> Result<u64> {
    let layout = |(_, count, datatype): Message| Datatype::of(mpi, datatype)?.times(count);
    let (target, source) = (layout(to)?, layout(from)?);
    let (room, bytes) = (target.bytes(), source.bytes());
    if bytes > room {
        return Err(Error::unsupported(format_args!(
            "{bytes} bytes do not fit in {room}; receive into a larger buffer"
        )));
    }
    // SAFETY: as the caller promises.
    unsafe { transfer(View::of(to.0, &target), View::of(from.0, &source), bytes) }.map(|()| bytes)
}
