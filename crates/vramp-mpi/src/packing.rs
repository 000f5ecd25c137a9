//! Packing and unpacking. Among machines of one kind, packed data is just a message's bytes in order.

use crate::collectives::forward_with;
use crate::datatype::{Datatype, Layout, Message, View, transfer};
use crate::shadow::{Flow, Parts, Shadow, may_need};
use crate::{Call, Error, Mpi, Result, Word};

/// Packs a message if `flow` is `Send`, or else unpacks it. Tells whether that involved a device, without
/// which nothing is done.
///
/// # Safety
/// The arguments must be as MPI documents them.
unsafe fn convert(
    mpi: &Mpi,
    call: &Call,
    (buffer, count, datatype): Message,
    [packed, size, position]: [Word; 3],
    flow: Flow,
) -> Result<bool> {
    if position == 0 || packed == 0 {
        return Ok(false);
    }
    // SAFETY: as the caller promises, and the bytes are checked to lie within the packed buffer.
    unsafe {
        let (layout, start, size) =
            (Datatype::of(mpi, datatype)?.times(count)?, call.count_at(position, 0), call.count(size));
        let (bytes, run) = (layout.bytes(), Layout::dense(start, layout.bytes()));
        let (loose, packed) = (View::of(buffer, &layout), View::of(packed, &run));
        if bytes == 0 || loose.device.or(packed.device).is_none() {
            return Ok(false);
        }
        let end = start.saturating_add(bytes as i64);
        if start < 0 || end > size {
            return Err(Error::unsupported(format_args!(
                "{bytes} bytes at position {start} pass the end of a packed buffer of {size}; size it with MPI_Pack_size"
            )));
        }
        if flow == Flow::Send { transfer(packed, loose, bytes) } else { transfer(loose, packed, bytes) }?;
        if call.is_large { *(position as *mut i64) = end } else { *(position as *mut i32) = end as i32 }
    }
    Ok(true)
}

/// The shadow of what follows `start` in a packed buffer.
fn rest_of(mpi: &Mpi, packed: Word, size: Word, start: i64, flow: Flow) -> Result<Option<Shadow>> {
    let mut parts = Parts::default();
    parts.add(start, (size as i64).saturating_sub(start), &Datatype::of(mpi, mpi.byte)?, flow)?;
    Shadow::of_parts(packed, parts)
}

wrappers! { |mpi, call|
    fn MPI_Pack | MPI_Pack_c (buffer, count: Count, datatype, packed, size: Count, position: Position, comm)
        if (may_need(buffer) || may_need(packed)) {
        match convert(mpi, call, (buffer, call.count(count), datatype), [packed, size, position], Flow::Send)? {
            true => Ok(()),
            false => Err(Error::NotOurs),
        }
    }
    fn MPI_Unpack | MPI_Unpack_c (packed, size: Count, position: Position, buffer, count: Count, datatype, comm)
        if (may_need(buffer) || may_need(packed)) {
        match convert(mpi, call, (buffer, call.count(count), datatype), [packed, size, position], Flow::Receive)? {
            true => Ok(()),
            false => Err(Error::NotOurs),
        }
    }

    fn MPI_Pack_external | MPI_Pack_external_c (format, buffer, count: Count, datatype, packed, size, position)
        if (position != 0 && (may_need(buffer) || may_need(packed))) {
        let start = *(position as *const i64);
        let source = Shadow::of(mpi, buffer, call.count(count), datatype, Flow::Send)?;
        let target = rest_of(mpi, packed, size, start, Flow::Receive)?;
        let packed = target.as_ref().map_or(packed, Shadow::address);
        let arguments = [format, buffer, count, datatype, packed, size, position];
        match (source, &target) {
            (None, Some(_)) => call.forward(&arguments),
            (source, _) => forward_with(mpi, call, &arguments, [("buffer", source)]),
        }?;
        target.map_or(Ok(()), |target| target.store((*(position as *const i64) - start) as u64))
    }
    fn MPI_Unpack_external | MPI_Unpack_external_c (format, packed, size, position, buffer, count: Count, datatype)
        if (position != 0 && (may_need(buffer) || may_need(packed))) {
        let source = rest_of(mpi, packed, size, *(position as *const i64), Flow::Send)?;
        let target = Shadow::of(mpi, buffer, call.count(count), datatype, Flow::Receive)?;
        let arguments = [format, packed, size, position, buffer, count, datatype];
        forward_with(mpi, call, &arguments, [("packed", source), ("buffer", target)])
    }
}
