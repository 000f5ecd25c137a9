//! The calls that send and receive at once.

use super::{concerns, deliver, loaded, open};
use crate::datatype::{self, Datatype};
use crate::memory::device_of;
use crate::shadow::{Flow, Shadow};
use crate::{Call, Error, Mpi, Result, Word, requests};

/// The arguments of `MPI_Sendrecv`: two messages of five, the communicator, and a status or request.
type Arguments = [Word; 12];

/// Copies on the device if this rank sends to itself between device buffers, and tells whether it did.
///
/// # Safety
/// The arguments must be the program's.
unsafe fn copy_to_self(mpi: &Mpi, call: &Call, arguments: &Arguments) -> Result<bool> {
    let [from, from_count, from_type, target, tag, to, to_count, to_type, source, wanted, comm, status] =
        *arguments;
    let (from_count, to_count) = (call.count(from_count), call.count(to_count));
    if target as i32 != source as i32
        || ![tag as i32, mpi.any_tag].contains(&(wanted as i32))
        || from_count.min(to_count) <= 0
        || device_of(from).and(device_of(to)).is_none()
        || mpi.is_inter(comm)?
        || mpi.rank(comm)? as i32 != target as i32
    {
        return Ok(false);
    }
    let bytes = |count, datatype| Ok::<_, Error>(Datatype::of(mpi, datatype)?.times(count)?.bytes());
    let (sent, mut is_waiting, mut threads) = (bytes(from_count, from_type)?, 0i32, 0i32);
    // SAFETY: the caller ensures it, and MPI wants the two buffers disjoint.
    unsafe {
        // An earlier message would be received first, and one that is too long is the library's to report.
        native!(PMPI_Iprobe(source, wanted, comm, &raw mut is_waiting, mpi.status_ignore))?;
        // Another thread's message might be too.
        native!(PMPI_Query_thread(&raw mut threads))?;
        if is_waiting != 0 || threads == mpi.thread_multiple || sent > bytes(to_count, to_type)? {
            return Ok(false);
        }
        // An empty message checks the other arguments, and fills the status.
        call.forward(&[0, 0, from_type, target, tag, 0, 0, to_type, source, wanted, comm, status])?;
        datatype::copy(mpi, (to, to_count, to_type), (from, from_count, from_type))?;
        if status != mpi.status_ignore {
            native!(PMPI_Status_set_elements_x(status, mpi.byte, sent))?;
        }
    }
    Ok(true)
}

/// Puts shadows in place of both buffers, and loads what is read.
///
/// # Safety
/// The arguments must be the program's.
unsafe fn both(mpi: &Mpi, call: &Call, arguments: &mut Arguments, flow: Flow) -> Result<[Option<Shadow>; 2]> {
    let mut shadows = [None, None];
    for ((shadow, message), flow) in shadows.iter_mut().zip(arguments.chunks_mut(5)).zip([Flow::Send, flow]) {
        if concerns(mpi, message[0], message[3]) {
            // SAFETY: the caller ensures it.
            *shadow = unsafe { loaded(mpi, call, message, flow) }?;
        }
    }
    if matches!(shadows, [None, None]) { Err(Error::NotOurs) } else { Ok(shadows) }
}

wrappers! { |mpi, call|
    fn MPI_Sendrecv | MPI_Sendrecv_c (
        from, from_count: Count, from_type, target, tag, to, to_count: Count, to_type, source, wanted, comm, status
    ) if (concerns(mpi, from, target) || concerns(mpi, to, source)) {
        let mut arguments =
            [from, from_count, from_type, target, tag, to, to_count, to_type, source, wanted, comm, status];
        if copy_to_self(mpi, call, &arguments)? {
            return Ok(());
        }
        let [_sent, received] = both(mpi, call, &mut arguments, Flow::Receive)?;
        deliver(mpi, call, &mut arguments, received)
    }

    fn MPI_Sendrecv_replace | MPI_Sendrecv_replace_c (
        buffer, count: Count, datatype, target, tag, source, wanted, comm, status
    ) if (concerns(mpi, buffer, target) || concerns(mpi, buffer, source)) {
        let mut arguments = [buffer, count, datatype, target, tag, source, wanted, comm, status];
        let shadow = loaded(mpi, call, &mut arguments, Flow::Both)?.ok_or(Error::NotOurs)?;
        deliver(mpi, call, &mut arguments, Some(shadow))
    }

    // MPICH leaves the status of these two empty. So the buffer is loaded too, and stored whole.
    fn MPI_Isendrecv | MPI_Isendrecv_c (
        from, from_count: Count, from_type, target, tag, to, to_count: Count, to_type, source, wanted, comm, request
    ) if (concerns(mpi, from, target) || concerns(mpi, to, source)) {
        let mut arguments =
            [from, from_count, from_type, target, tag, to, to_count, to_type, source, wanted, comm, request];
        let shadows = both(mpi, call, &mut arguments, Flow::Both)?;
        requests::track(open(mpi, call, &arguments)?, shadows.into_iter().flatten().collect(), false)
    }

    fn MPI_Isendrecv_replace | MPI_Isendrecv_replace_c (
        buffer, count: Count, datatype, target, tag, source, wanted, comm, request
    ) if (concerns(mpi, buffer, target) || concerns(mpi, buffer, source)) {
        let mut arguments = [buffer, count, datatype, target, tag, source, wanted, comm, request];
        let shadow = loaded(mpi, call, &mut arguments, Flow::Both)?.ok_or(Error::NotOurs)?;
        requests::track(open(mpi, call, &arguments)?, vec![shadow], false)
    }
}
