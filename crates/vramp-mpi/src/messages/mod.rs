//! Point-to-point calls on device memory. The library gets a shadow in place of each buffer.

mod exchange;

use crate::shadow::{Flow, Shadow, may_need};
use crate::status::{self, Status};
use crate::{Call, Error, Mpi, Result, Word, requests};

/// Whether a message to or from `peer` may be in device memory.
#[inline]
fn concerns(mpi: &Mpi, buffer: Word, peer: Word) -> bool {
    may_need(buffer) && peer as i32 != mpi.proc_null
}

/// The shadow of the buffer, count and datatype that `message` starts with. It replaces the buffer there.
fn substitute(mpi: &Mpi, call: &Call, message: &mut [Word], flow: Flow) -> Result<Option<Shadow>> {
    let shadow = Shadow::of(mpi, message[0], call.count(message[1]), message[2], flow)?;
    message[0] = shadow.as_ref().map_or(message[0], Shadow::address);
    Ok(shadow)
}

/// The same, and the shadow is loaded.
///
/// # Safety
/// The message must be valid.
unsafe fn loaded(mpi: &Mpi, call: &Call, message: &mut [Word], flow: Flow) -> Result<Option<Shadow>> {
    let shadow = substitute(mpi, call, message, flow)?;
    // SAFETY: the caller ensures it, and the library has not seen the shadow yet.
    shadow.iter().try_for_each(|shadow| unsafe { shadow.load() })?;
    Ok(shadow)
}

/// Makes a blocking call that receives into `shadow`, and whose last argument is its status.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn deliver(mpi: &Mpi, call: &Call, arguments: &mut [Word], shadow: Option<Shadow>) -> Result<()> {
    let (mut own, last) = (Status::default(), arguments.len() - 1);
    arguments[last] = own.unless(mpi, arguments[last]);
    // SAFETY: the caller ensures it, and the library is done with the shadow when it returns.
    unsafe {
        let outcome = call.forward(arguments);
        if let Some(shadow) = shadow {
            shadow.store(status::arrived(mpi, arguments[last], Error::code_of(&outcome))?)?;
        }
        outcome
    }
}

/// Makes a call whose last argument is for a request, and gives the request.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn open(mpi: &Mpi, call: &Call, arguments: &[Word]) -> Result<Word> {
    // SAFETY: the caller ensures it, and a call that succeeds has written the request.
    unsafe { call.forward(arguments).map(|()| mpi.handle_at(arguments[arguments.len() - 1], 0)) }
}

macro_rules! sends {
    ($($blocking:ident $blocking_c:ident, $immediate:ident $immediate_c:ident, $persistent:ident $persistent_c:ident;)*) => {$(
        wrappers! { |mpi, call|
            fn $blocking | $blocking_c (buffer, count: Count, datatype, peer, tag, comm) if (concerns(mpi, buffer, peer)) {
                let mut arguments = [buffer, count, datatype, peer, tag, comm];
                let _shadow = loaded(mpi, call, &mut arguments, Flow::Send)?.ok_or(Error::NotOurs)?;
                call.forward(&arguments)
            }

            fn $immediate | $immediate_c (buffer, count: Count, datatype, peer, tag, comm, request)
            if (concerns(mpi, buffer, peer)) {
                let mut arguments = [buffer, count, datatype, peer, tag, comm, request];
                let shadow = loaded(mpi, call, &mut arguments, Flow::Send)?.ok_or(Error::NotOurs)?;
                requests::track(open(mpi, call, &arguments)?, vec![shadow], false)
            }

            fn $persistent | $persistent_c (buffer, count: Count, datatype, peer, tag, comm, request)
            if (concerns(mpi, buffer, peer)) {
                let mut arguments = [buffer, count, datatype, peer, tag, comm, request];
                let shadow = substitute(mpi, call, &mut arguments, Flow::Send)?.ok_or(Error::NotOurs)?;
                requests::track(open(mpi, call, &arguments)?, vec![shadow], true)
            }
        }
    )*};
}

sends! {
    MPI_Send MPI_Send_c, MPI_Isend MPI_Isend_c, MPI_Send_init MPI_Send_init_c;
    MPI_Ssend MPI_Ssend_c, MPI_Issend MPI_Issend_c, MPI_Ssend_init MPI_Ssend_init_c;
    MPI_Bsend MPI_Bsend_c, MPI_Ibsend MPI_Ibsend_c, MPI_Bsend_init MPI_Bsend_init_c;
    MPI_Rsend MPI_Rsend_c, MPI_Irsend MPI_Irsend_c, MPI_Rsend_init MPI_Rsend_init_c;
}

/// # Safety
/// The arguments must be the program's.
unsafe fn receive(mpi: &Mpi, call: &Call, arguments: &mut [Word]) -> Result<()> {
    let shadow = substitute(mpi, call, arguments, Flow::Receive)?.ok_or(Error::NotOurs)?;
    // SAFETY: the caller ensures it.
    unsafe { deliver(mpi, call, arguments, Some(shadow)) }
}

/// # Safety
/// The arguments must be the program's.
unsafe fn receive_later(mpi: &Mpi, call: &Call, arguments: &mut [Word], is_persistent: bool) -> Result<()> {
    let shadow = substitute(mpi, call, arguments, Flow::Receive)?.ok_or(Error::NotOurs)?;
    // SAFETY: the caller ensures it.
    requests::track_receive(unsafe { open(mpi, call, arguments) }?, shadow, is_persistent)
}

/// Refuses a partitioned call on device memory. Its count is 64 bits wide.
fn partitioned(mpi: &Mpi, buffer: Word, count: Word, datatype: Word) -> Result<()> {
    Shadow::of(mpi, buffer, (count as i64).min(1), datatype, Flow::Send)?.ok_or(Error::NotOurs)?;
    Err(Error::unsupported(
        "partitioned calls are not supported on device memory; use MPI_Send_init and MPI_Recv_init, or a host buffer",
    ))
}

wrappers! { |mpi, call|
    fn MPI_Recv | MPI_Recv_c (buffer, count: Count, datatype, peer, tag, comm, status) if (concerns(mpi, buffer, peer)) {
        receive(mpi, call, &mut [buffer, count, datatype, peer, tag, comm, status])
    }

    fn MPI_Mrecv | MPI_Mrecv_c (buffer, count: Count, datatype, message, status) if (may_need(buffer)) {
        receive(mpi, call, &mut [buffer, count, datatype, message, status])
    }

    fn MPI_Irecv | MPI_Irecv_c (buffer, count: Count, datatype, peer, tag, comm, request)
    if (concerns(mpi, buffer, peer)) {
        receive_later(mpi, call, &mut [buffer, count, datatype, peer, tag, comm, request], false)
    }

    fn MPI_Imrecv | MPI_Imrecv_c (buffer, count: Count, datatype, message, request) if (may_need(buffer)) {
        receive_later(mpi, call, &mut [buffer, count, datatype, message, request], false)
    }

    fn MPI_Recv_init | MPI_Recv_init_c (buffer, count: Count, datatype, peer, tag, comm, request)
    if (concerns(mpi, buffer, peer)) {
        receive_later(mpi, call, &mut [buffer, count, datatype, peer, tag, comm, request], true)
    }

    fn MPI_Psend_init(buffer, parts, count, datatype, peer, tag, comm, info, request) if (concerns(mpi, buffer, peer)) {
        partitioned(mpi, buffer, count, datatype)
    }

    fn MPI_Precv_init(buffer, parts, count, datatype, peer, tag, comm, info, request) if (concerns(mpi, buffer, peer)) {
        partitioned(mpi, buffer, count, datatype)
    }
}
